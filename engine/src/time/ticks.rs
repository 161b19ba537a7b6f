//! From a timer's time to the ticks of one period, and back.

use crate::{
    meter::rolling::{WindowAnswer, WindowRequest},
    value::{
        period::Period,
        usage::{LayerAnswer, Wait, bounded_cost},
    },
};
use std::time::Duration;

/// 101 years of seconds, where ticks stand still. The numbers above are left for windows whose
/// time has been moved on.
pub(crate) const LAST_TICK: u32 = 3_187_317_600;

/// A time since a timer's numbering began, as the number of its second (the upper half) and of its
/// tenth of a second. Both start above the 0 of an untouched window, and stop at [`LAST_TICK`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Now(pub(crate) u64);

impl Now {
    #[inline]
    pub(super) fn at(elapsed: Duration) -> Now {
        let (last, tenths) = (u64::from(LAST_TICK), elapsed.subsec_nanos() / 100_000_000);
        let second = elapsed.as_secs().min(last - 1) + 1;
        // The last digit stays true after the tenths have run out, since waits are rounded by it.
        Now((second << 32) + (second * 10).min(last - 10) + u64::from(tenths))
    }

    #[inline]
    fn second(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    fn tenth(self) -> u32 {
        self.0 as u32
    }

    /// In whole seconds.
    pub(super) fn elapsed(self) -> Duration {
        Duration::from_secs(u64::from(self.second()) - 1)
    }
}

/// The ticks of a period. They begin at whole multiples of their length on the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticks {
    period: Period,
    span: u32,
    /// What to add to a second's number, so that dividing it by a tick's length gives that tick's.
    shift: u32,
    /// 2^64 over that length, rounded up. Multiplying by it is quicker than dividing.
    reciprocal: u64,
}

impl Ticks {
    /// `base` is the clock's second that has the number 1.
    #[inline]
    pub(super) fn new(period: Period, strict: bool, base: u64) -> Ticks {
        let length = u64::from(period.tick_seconds().unwrap_or(1));
        Ticks {
            period,
            span: period.span(strict),
            shift: (base % length + length - 1) as u32,
            reciprocal: (u64::MAX / length).wrapping_add(1),
        }
    }

    /// Those of the built-in layers, which are the same on every timer.
    #[inline]
    pub(crate) fn of_minute(strict: bool) -> Ticks {
        Ticks::new(Period::MINUTE, strict, 0)
    }

    #[inline]
    pub(crate) fn period(&self) -> Period {
        self.period
    }

    /// The number of the tick, and the whole seconds of it that have passed.
    #[inline(always)]
    fn at(&self, now: Now) -> (u32, u32) {
        match self.period.tick_seconds() {
            None => (now.tenth(), 0),
            Some(1) => (now.second(), 0),
            Some(length) => {
                let second = now.second() + self.shift;
                let tick = ((u128::from(second) * u128::from(self.reciprocal)) >> 64) as u32;
                (tick, second - tick * length)
            }
        }
    }

    #[inline(always)]
    pub(crate) fn request(&self, now: Now, limit: u64, cost: u64) -> WindowRequest {
        WindowRequest::new(self.at(now).0, self.span, limit as u32, bounded_cost(cost))
    }

    /// For steps that need a window's time, but no limit.
    #[inline(always)]
    pub(crate) fn present(&self, now: Now) -> WindowRequest {
        self.request(now, 0, 1)
    }

    /// `request` is what the window was asked at `now`, with any skew. If the window was ahead of
    /// that, its tick had only just begun.
    #[inline(always)]
    pub(crate) fn in_seconds(
        &self,
        answer: WindowAnswer,
        request: WindowRequest,
        now: Now,
    ) -> LayerAnswer {
        let spent = if answer.tick() == request.now {
            self.at(now).1
        } else {
            0
        };
        answer.in_seconds(self.period, spent)
    }

    #[inline(always)]
    pub(crate) fn wait_in_tenths(
        &self,
        answer: WindowAnswer,
        request: WindowRequest,
        now: Now,
    ) -> Wait {
        answer.wait_by(100_000_000, |ticks| match self.period.tick_seconds() {
            None => ticks,
            Some(length) if answer.tick() != request.now => ticks * length * 10,
            Some(length) => (ticks * length - self.at(now).1) * 10 - now.tenth() % 10,
        })
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;

    #[test]
    fn multiplying_gives_what_dividing_would_at_the_edges_of_ticks() {
        for length in [2, 7, 1440, 31 * 1440] {
            let period = Period::new(Duration::from_secs(60) * length).unwrap();
            let ticks = Ticks::new(period, false, 77);
            let last = LAST_TICK / length - 2;
            for (tick, spent) in [3, last / 3, last]
                .into_iter()
                .flat_map(|it| [(it, 0), (it, length - 1)])
            {
                let second = tick * length + spent - ticks.shift;
                assert_eq!(ticks.at(Now(u64::from(second) << 32)), (tick, spent));
            }
        }
    }
}
