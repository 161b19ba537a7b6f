//! Finds connections that hold buffers and get nowhere.

use super::{Activity, Capacity};
use std::time::Duration;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at};

/// How often a connection with buffers is looked at.
pub(super) const TICK: Duration = Duration::from_millis(500);
/// While memory is tight, what a client must send or read in a tick for each body that waits.
const LEAST_PROGRESS: usize = 8 << 10;

pub(super) struct Watch<'a> {
    capacity: &'a Capacity,
    activity: &'a Activity,
    pub(super) ticks: Interval,
    last_moved: Instant,
    was_waiting: bool,
}

impl<'a> Watch<'a> {
    pub(super) fn new(capacity: &'a Capacity, activity: &'a Activity) -> Watch<'a> {
        let (now, tick) = (Instant::now(), TICK.min(capacity.timeout));
        let mut ticks = interval_at(now + tick, tick);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Watch {
            capacity,
            activity,
            ticks,
            last_moved: now,
            was_waiting: true,
        }
    }

    /// To be asked at each tick.
    pub(super) fn must_close(&mut self) -> bool {
        let (moved, waits) = (self.activity.take_moved(), self.activity.waits_for_client());
        if moved > 0 || self.activity.owes_an_answer() {
            self.last_moved = Instant::now();
        }
        // An HTTP/2 client can hold back every answer by flow control, while it reads the socket
        // and answers pings. Twice the timeout is longer than any pause of the upstream's.
        let is_stuck = self.last_moved.elapsed() >= 2 * self.capacity.timeout;
        let is_working = self.activity.is_idle() && moved > 0;
        let is_slow = moved < waits * LEAST_PROGRESS && !is_working;
        let was_waiting = std::mem::replace(&mut self.was_waiting, waits > 0);
        let is_in_the_way = is_slow && was_waiting && self.capacity.memory.is_tight();
        if is_in_the_way {
            self.capacity.count_shed("--max-memory");
        }
        is_stuck || is_in_the_way
    }
}
