//! What was truly admitted, and the promises that are held against it.

use crate::redis::counting::reading::Reading;
use std::collections::{BTreeMap, BTreeSet};

/// Each promise that was broken, with its first example.
pub(super) type Broken = BTreeMap<&'static str, String>;

/// How much of the hard cases the runs have met.
#[derive(Debug, Default)]
pub(super) struct Seen {
    pub(super) local: u32,
    pub(super) refused: u32,
    pub(super) stops: u32,
    pub(super) repeats: u32,
    pub(super) most_over: u32,
}

pub(super) struct Charge {
    pub(super) tick: u64,
    pub(super) reserved: u32,
    pub(super) settled: u32,
    /// The process that admitted it. `None` if Redis did.
    pub(super) process: Option<usize>,
}

/// Every charge of one window, whose ticks are seconds.
pub(super) struct Book {
    pub(super) limit: u32,
    pub(super) span: u64,
    pub(super) charges: Vec<Charge>,
}

pub(super) fn check(
    broken: &mut Broken,
    holds: bool,
    promise: &'static str,
    example: impl FnOnce() -> String,
) {
    if !holds {
        broken.entry(promise).or_insert_with(example);
    }
}

impl Book {
    /// Adds a charge that was made in the store's tick `now`, and gives by how much it leaves the
    /// window over its limit.
    pub(super) fn add(&mut self, charge: Charge, now: u64, broken: &mut Broken) -> u32 {
        let tick = charge.tick;
        let is_timely = (now - 2..=now).contains(&tick);
        check(
            broken,
            is_timely,
            "a charge counts from its own tick or just before",
            || format!("{tick} in {now}"),
        );
        self.charges.push(charge);
        let over = (tick..=now).map(|last| {
            let counting = self
                .charges
                .iter()
                .filter(|it| it.tick <= last && last < it.tick + self.span);
            let processes: BTreeSet<_> = counting.clone().filter_map(|it| it.process).collect();
            let held: u32 = counting.map(|it| it.settled).sum();
            let bound = self.limit + processes.len() as u32 * (self.limit / 20);
            check(
                broken,
                held <= bound,
                "a window stays within the bound",
                || format!("{held} of {bound} in {last}"),
            );
            held.saturating_sub(self.limit)
        });
        over.max().unwrap_or(0)
    }

    fn in_tick(&self, tick: u64, amount: impl Fn(&Charge) -> u32) -> u32 {
        self.charges
            .iter()
            .filter(|it| it.tick == tick)
            .map(amount)
            .sum()
    }

    pub(super) fn check_reading(&self, reading: &Reading, broken: &mut Broken) {
        // A batch reaches back a few seconds, and the last check reads the rest.
        for &(tick, count) in reading.counts.iter().rev().take(3) {
            let most = self.in_tick(tick, |it| it.reserved);
            check(broken, count <= most, "no charge counts twice", || {
                format!("{count} of {most} in {tick}")
            });
        }
    }

    /// Once every running process has delivered all it had.
    pub(super) fn check_last_reading(
        &self,
        reading: &Reading,
        has_stopped: impl Fn(usize) -> bool,
        broken: &mut Broken,
    ) {
        let is_in_doubt = |charge: &Charge| charge.process.is_some_and(&has_stopped);
        for tick in reading.mark + 1 - self.span..=reading.mark {
            let count = reading
                .counts
                .iter()
                .find(|it| it.0 == tick)
                .map_or(0, |it| it.1);
            let least = self.in_tick(tick, |it| if is_in_doubt(it) { 0 } else { it.settled });
            let most = self.in_tick(tick, |it| {
                if is_in_doubt(it) {
                    it.reserved
                } else {
                    it.settled
                }
            });
            check(broken, count >= least, "no charge is lost", || {
                format!("{count} of {least} in {tick}")
            });
            check(broken, count <= most, "no charge counts twice", || {
                format!("{count} of {most} in {tick}")
            });
        }
    }
}
