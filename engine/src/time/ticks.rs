//! From a timer's time to the ticks of one period, and back.

use crate::{
    meter::rolling::{WindowAnswer, WindowRequest},
    value::{
        period::Period,
        usage::{LayerAnswer, Wait},
    },
};
use std::time::Duration;

/// 101 years of seconds, where ticks stand still. The numbers above are left for windows whose
/// time has been moved on.
pub(crate) const LAST_TICK: u32 = 3_187_317_600;

/// The whole tenths of a second since a timer's numbering began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Now(pub(crate) u64);

impl Now {
    #[inline]
    pub(super) fn at(elapsed: Duration) -> Now {
        let seconds = elapsed.as_secs().min(u64::from(LAST_TICK) - 1);
        Now(seconds * 10 + u64::from(elapsed.subsec_nanos() / 100_000_000))
    }

    pub(super) fn elapsed(self) -> Duration {
        Duration::from_millis(self.0 * 100)
    }
}

/// The ticks of a period. They begin at whole multiples of their length on the clock, and their
/// numbers start above the 0 of an untouched window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticks {
    period: Period,
    span: u32,
    /// What to add to a time, so that dividing it by a tick's length gives that tick's number.
    shift: u32,
    /// 2^63 over a tick's length, rounded up. Multiplying by it is quicker than dividing.
    reciprocal: u64,
}

impl Ticks {
    /// `base` is the clock's second at which the timer's numbering begins.
    #[inline]
    pub(super) fn new(period: Period, strict: bool, base: u64) -> Ticks {
        let length = u64::from(period.tick_tenths());
        Ticks {
            period,
            span: period.span(strict),
            shift: (base % length * 10 % length + length.max(10)) as u32,
            reciprocal: (1 << 63) / length + 1,
        }
    }

    /// Those of the built-in layers, which are the same on every timer.
    #[inline(always)]
    pub(crate) fn of_minute(strict: bool) -> Ticks {
        Ticks::new(Period::MINUTE, strict, 0)
    }

    #[inline]
    pub(crate) fn period(&self) -> Period {
        self.period
    }

    #[inline(always)]
    fn unbounded(&self, now: Now) -> u64 {
        let doubled = 2 * (now.0 + u64::from(self.shift));
        ((u128::from(doubled) * u128::from(self.reciprocal)) >> 64) as u64
    }

    #[inline(always)]
    pub(crate) fn request(&self, now: Now, limit: u32, cost: u32) -> WindowRequest {
        let tick = self.unbounded(now).min(LAST_TICK.into()) as u32;
        WindowRequest::new(tick, self.span, limit, cost)
    }

    /// For steps that need a window's time, but no limit.
    #[inline]
    pub(crate) fn present(&self, now: Now) -> WindowRequest {
        self.request(now, 0, 1)
    }

    /// The tenths of a second that have passed of the answer's tick. If the window was ahead
    /// of the caller's reading, its tick had only just begun.
    #[inline(always)]
    fn spent(&self, answer: WindowAnswer, request: WindowRequest, now: Now) -> u32 {
        let began = self.unbounded(now) * u64::from(self.period.tick_tenths());
        match answer.tick() == request.now {
            true => (now.0 + u64::from(self.shift) - began) as u32,
            false => 0,
        }
    }

    /// `request` is what the window was asked at `now`, with any skew.
    #[inline(always)]
    pub(crate) fn in_seconds(&self, answer: WindowAnswer, request: WindowRequest, now: Now) -> LayerAnswer {
        answer.in_seconds(self.period, self.spent(answer, request, now))
    }

    #[inline(always)]
    pub(crate) fn wait_in_tenths(&self, answer: WindowAnswer, request: WindowRequest, now: Now) -> Wait {
        answer.wait_in_tenths(self.period, self.spent(answer, request, now))
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;

    #[test]
    fn multiplying_gives_what_dividing_would_at_the_edges_of_ticks() {
        for seconds in [1, 60, 120, 420, 86_400, 31 * 86_400] {
            let period = Period::new(Duration::from_secs(seconds)).unwrap();
            let (ticks, length) = (Ticks::new(period, false, 77), u64::from(period.tick_tenths()));
            let last = Now::at(Duration::MAX).0;
            for around in [length, last / 3 / length * length, last / length * length] {
                for shifted in (around..around + 2 * length).step_by(1 + length as usize / 999).chain([around + length - 1]) {
                    let now = Now(shifted.saturating_sub(ticks.shift.into()));
                    assert_eq!(ticks.unbounded(now), (now.0 + u64::from(ticks.shift)) / length);
                }
            }
        }
    }
}
