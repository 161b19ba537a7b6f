//! What the head of a light window holds: its total and its latest charges, so that most
//! decisions leave the ring alone. Pure: no atomics here.

use super::arithmetic::{Total, WindowRequest};
use crate::sync::size::{LOG_BITS, LOW_BITS, MAX_LIGHT_SUM};

/// Where the sum and the age of the oldest count begin. The log is below them.
const SUM: u32 = 12;
const AGE: u32 = 19;
pub(super) const BITS: u32 = 25;

const _: () = assert!(LOG_BITS <= SUM && MAX_LIGHT_SUM < 1 << (AGE - SUM));
const _: () = assert!(LOG_BITS < 1 << LOW_BITS && LOG_BITS * LOW_BITS as u32 <= u64::BITS);

const HALF: u32 = LOG_BITS.div_ceil(2);
/// For each half of a log: its counts as [`Light::digits`] has them, and in the lowest byte, the
/// bits that the ticks which it ends take there.
const HALVES: [u64; 1 << HALF] = {
    let (mut halves, mut at) = ([0; 1 << HALF], 0);
    while at < halves.len() * HALF as usize {
        let (log, bit) = (at / HALF as usize, at % HALF as usize);
        halves[log] += match log >> bit & 1 {
            0 => LOW_BITS as u64,
            _ => 1 << (64 - LOW_BITS as u8 - halves[log] as u8),
        };
        at += 1;
    }
    halves
};

/// A window that has a ring and counts something, but needs no high digit.
///
/// Its *log* has a 1 for each unit charged and a 0 for each new tick, the latest lowest. It holds
/// whole ticks: the newest, and those that the ring may still lack.
#[derive(Clone, Copy)]
pub(super) struct Light {
    pub(super) tick: u32,
    pub(super) fields: u32,
}

impl Light {
    /// For a window whose closed ticks are all in the ring. `None` if it is not light.
    #[inline]
    pub(super) fn new(tick: u32, closed: Total, count: u32) -> Option<Light> {
        let sum = closed.plus(count).sum;
        (count <= LOG_BITS && (1..=MAX_LIGHT_SUM.into()).contains(&sum)).then(|| Light {
            tick,
            fields: ((tick - closed.oldest) << AGE) + ((sum as u32) << SUM) + (1 << count) - 1,
        })
    }

    #[inline]
    fn log(self) -> u32 {
        self.fields % (1 << SUM)
    }

    /// That of the newest tick.
    #[inline]
    pub(super) fn count(self) -> u32 {
        self.log().trailing_ones()
    }

    #[inline(always)]
    pub(super) fn total(self) -> Total {
        Total {
            sum: ((self.fields >> SUM) % (1 << (AGE - SUM))).into(),
            oldest: self.tick - (self.fields >> AGE) % (1 << (BITS - AGE)),
        }
    }

    /// The log's counts as low digits, the newest tick's highest.
    #[inline]
    pub(super) fn digits(self) -> u64 {
        let [newer, older] = [0, HALF].map(|at| HALVES[(self.log() >> at) as usize % HALVES.len()]);
        (newer & !0xff) + ((older & !0xff) >> newer as u8)
    }

    /// With the request's cost, for a window from which no count has left. `None` if the head
    /// cannot hold that.
    #[inline(always)]
    pub(super) fn plus(self, request: WindowRequest) -> Option<Light> {
        let (passed, cost) = (request.now - self.tick, request.cost);
        if self.total().plus(cost).sum > MAX_LIGHT_SUM.into()
            || passed.saturating_add(cost) > LOG_BITS
        {
            return None;
        }
        let log = (((self.log() << passed) + 1) << cost) - 1;
        let next = Light {
            tick: request.now,
            fields: self.fields - self.log() + (passed << AGE) + (cost << SUM) + log,
        };
        (log < 1 << LOG_BITS).then_some(next)
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_latest_time_and_the_highest_cost_do_not_overflow() {
        let light = Light::new(5, Total::empty(5), 1).unwrap();
        for (now, cost) in [(u32::MAX - 100, 1000), (6, u32::MAX)] {
            let request = WindowRequest::new(now, 60, WindowRequest::NO_LIMIT, cost);
            assert!(light.plus(request).is_none());
        }
    }
}
