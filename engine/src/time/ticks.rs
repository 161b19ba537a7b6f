//! From a timer's time to the ticks of one period, and back.

use super::timer::Now;
use crate::{
    value::{period::Period, usage::LayerAnswer},
    window::{WindowAnswer, WindowRequest},
};
use std::num::NonZeroU32;

/// The ticks of a period. They begin at whole multiples of their length on the clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticks {
    period: Period,
    span: u32,
    /// The seconds in a tick. `None` for a tenth.
    seconds: Option<NonZeroU32>,
    /// What to add to a second's number, so that dividing it gives its tick's.
    shift: u32,
}

impl Ticks {
    /// `base` is the clock's second that has the number 1.
    pub(super) fn new(period: Period, strict: bool, base: u64) -> Ticks {
        let seconds = NonZeroU32::new(period.tick_tenths() / 10);
        let shift = |seconds: u32| (base % u64::from(seconds)) as u32 + seconds - 1;
        Ticks {
            period,
            span: period.span(strict),
            seconds,
            shift: seconds.map_or(0, |seconds| shift(seconds.get())),
        }
    }

    pub(crate) fn period(self) -> Period {
        self.period
    }

    #[inline]
    pub(crate) fn at(self, now: Now) -> u32 {
        match self.seconds {
            Some(NonZeroU32::MIN) => now.second(),
            Some(seconds) => (now.second() + self.shift) / seconds,
            None => now.tenth(),
        }
    }

    #[inline]
    pub(crate) fn request(self, now: Now, limit: u32, cost: u32) -> WindowRequest {
        WindowRequest::new(self.at(now), self.span, limit, cost)
    }

    /// The tenths of a second that have passed of the answer's tick. If the window was ahead
    /// of the caller's reading, its tick had only just begun.
    #[inline]
    fn spent(self, answer: WindowAnswer, request: WindowRequest, now: Now) -> u32 {
        match self.seconds {
            _ if answer.tick() != request.now => 0,
            Some(NonZeroU32::MIN) => now.tenth() % 10,
            Some(seconds) => (now.second() + self.shift) % seconds * 10 + now.tenth() % 10,
            None => 0,
        }
    }

    /// `request` is what the window was asked at `now`, with any skew.
    #[inline(always)]
    pub(crate) fn in_seconds(
        self,
        answer: WindowAnswer,
        request: WindowRequest,
        now: Now,
    ) -> LayerAnswer {
        match self.seconds {
            // Rounded up, what is left of a second is a second.
            Some(NonZeroU32::MIN) => answer.in_seconds_by(self.period, u32::from),
            _ => answer.in_seconds(self.period, self.spent(answer, request, now)),
        }
    }

    /// Tenths of a second until the cost would fit. `None` if it never will.
    #[inline]
    pub(crate) fn wait_in_tenths(
        self,
        answer: WindowAnswer,
        request: WindowRequest,
        now: Now,
    ) -> Option<u32> {
        answer.wait_in_tenths(self.period, self.spent(answer, request, now))
    }
}
