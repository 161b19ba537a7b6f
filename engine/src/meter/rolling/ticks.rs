//! From a timer's time to the ticks of one period, and back.

use super::{WindowAnswer, WindowRequest};
use crate::{
    time::{
        ticks::{Now, TENTH},
        timer::Timer,
    },
    value::{
        period::Period,
        usage::{LayerAnswer, Wait, bounded_cost},
    },
};

/// How finely a rolling window tells a wait. It is always rounded up.
#[derive(Clone, Copy)]
pub(crate) enum Precision<'a> {
    Second,
    /// For a time that was read to the tenth.
    Tenth,
    /// It takes one more reading of this timer.
    Exact(&'a Timer),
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
    pub(crate) fn new(period: Period, strict: bool, base: u64) -> Ticks {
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
    pub(crate) fn report(
        &self,
        answer: WindowAnswer,
        request: WindowRequest,
        now: Now,
        precision: Precision<'_>,
    ) -> LayerAnswer {
        let is_ahead = answer.tick() != request.now;
        let spent = if is_ahead { 0 } else { self.at(now).1 };
        let in_seconds = answer.in_seconds(self.period, spent);
        if answer.fits() {
            return in_seconds;
        }
        let in_tenths = || {
            answer.wait_by(TENTH, |ticks| match self.period.tick_seconds() {
                None => ticks,
                Some(length) if is_ahead => ticks * length * 10,
                Some(length) => (ticks * length - spent) * 10 - now.tenth() % 10,
            })
        };
        let wait = match precision {
            Precision::Second => in_seconds.wait,
            Precision::Tenth => in_tenths(),
            Precision::Exact(timer) => less_what_has_passed(in_tenths(), now, timer),
        };
        LayerAnswer { wait, ..in_seconds }
    }

    /// What to add to the number of a tick, for one that every later timer would give it too.
    pub(crate) fn before_numbering(&self, timer: &Timer) -> u64 {
        timer.base_seconds().saturating_mul(10) / u64::from(self.period.tick_tenths())
    }
}

#[cold]
fn less_what_has_passed(wait: Wait, since: Now, timer: &Timer) -> Wait {
    let passed = timer.nanos().saturating_sub(since.nanos());
    (wait.finite()).map_or(wait, |_| Wait(wait.0.saturating_sub(passed).max(1)))
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;
    use crate::time::ticks::LAST_TICK;
    use std::time::Duration;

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
