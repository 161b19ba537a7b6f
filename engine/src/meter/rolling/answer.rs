//! What a window says to a request. Pure: no atomics here.

use super::arithmetic::{Total, WindowRequest};
use crate::{
    sync::size::WINDOW,
    value::{
        period::Period,
        usage::{LayerAnswer, Usage, Wait},
    },
};
use std::{fmt, num::NonZeroU64};

/// For a wait that never ends, and a reset where no room can be gained.
const ENDLESS: u8 = u8::MAX;
const NOT_ZERO: NonZeroU64 = NonZeroU64::new(1 << 16).unwrap();

/// A window's answer and its state afterwards, in ticks.
///
/// Two words, even in an `Option`, so that it is returned in registers.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WindowAnswer {
    /// The limit (the upper half) and what is used.
    amounts: u64,
    /// From the top: the tick (32 bits), 16 bits that are not all zero, the wait (8) and the reset (8).
    times: NonZeroU64,
}

impl WindowAnswer {
    /// Stands in until a window has been asked.
    pub(crate) const NONE_YET: WindowAnswer = WindowAnswer {
        amounts: 0,
        times: NOT_ZERO,
    };

    #[inline]
    fn new(request: WindowRequest, used: u64, reset: u8, wait: u8) -> WindowAnswer {
        let low = (u64::from(wait) << 8) | u64::from(reset);
        WindowAnswer {
            amounts: (u64::from(request.limit) << 32) | used.min(u32::MAX.into()),
            times: NOT_ZERO | ((u64::from(request.now) << 32) | low),
        }
    }

    /// The cost was charged, and `total` includes it.
    #[inline]
    pub(super) fn charged(request: WindowRequest, total: Total) -> WindowAnswer {
        WindowAnswer::new(request, total.sum, request.left(total.oldest), 0)
    }

    /// The refusal that needs no counts, if this is the case for it: a cost of 1 meets a window
    /// that holds exactly its limit.
    #[inline]
    pub(super) fn if_just_full(request: WindowRequest, total: Total) -> Option<WindowAnswer> {
        let just_full = total.sum == u64::from(request.limit) && request.limit > 0;
        // The range says that the oldest counts, and shows the compiler that the wait is short.
        let left = (total.oldest + request.span).wrapping_sub(request.now);
        (just_full && request.cost == 1 && (1..=WINDOW + 1).contains(&left))
            .then(|| WindowAnswer::new(request, request.limit.into(), left as u8, left as u8))
    }

    /// Nothing was charged. `total` is of the time of the request, and `counts` make it up.
    #[inline]
    pub(super) fn uncharged(
        request: WindowRequest,
        total: Total,
        counts: impl Iterator<Item = (u32, u32)> + Clone,
    ) -> WindowAnswer {
        let until_freed = |amount: u64| {
            let mut freed = 0;
            let enough = |&(_, count): &(u32, u32)| {
                freed += u64::from(count);
                freed >= amount
            };
            let last = match amount {
                1 => total.oldest,
                // They run out only if a charge was given back meanwhile.
                _ => (counts.clone().find(enough)).map_or(total.oldest, |(tick, _)| tick),
            };
            request.left(last)
        };
        let (used, limit) = (total.sum, u64::from(request.limit));
        let reset = if used == 0 || limit == 0 {
            ENDLESS
        } else {
            until_freed(used.saturating_sub(limit) + 1)
        };
        let wait = match (used + u64::from(request.cost)).saturating_sub(limit) {
            0 => 0,
            _ if request.cost > request.limit => ENDLESS,
            excess => until_freed(excess),
        };
        WindowAnswer::new(request, used, reset, wait)
    }

    /// What a window with these counts says. If it was `charged`, they include the cost.
    #[inline]
    pub(crate) fn of_counts(
        request: WindowRequest,
        charged: bool,
        counts: impl Iterator<Item = (u32, u32)> + Clone,
    ) -> WindowAnswer {
        let request = request.not_before(counts.clone().last().map_or(0, |(tick, _)| tick));
        let counts = counts.filter(move |&(tick, count)| count > 0 && request.counts(tick));
        let total = Total::of(counts.clone(), request.now);
        match charged {
            true => WindowAnswer::charged(request, total),
            false => WindowAnswer::uncharged(request, total, counts),
        }
    }

    /// What a window that counts nothing would say.
    pub(crate) fn of_empty(request: WindowRequest) -> WindowAnswer {
        WindowAnswer::of_counts(request, false, std::iter::empty())
    }

    /// The tick in which the window answered, and in which any charge was made.
    #[inline]
    pub(crate) fn tick(self) -> u32 {
        (self.times.get() >> 32) as u32
    }

    #[inline]
    fn wait(self) -> u8 {
        (self.times.get() >> 8) as u8
    }

    #[inline]
    fn reset(self) -> u8 {
        self.times.get() as u8
    }

    #[inline]
    pub(crate) fn fits(self) -> bool {
        self.wait() == 0
    }

    /// The sum of the charges that count.
    #[inline]
    pub(crate) fn used(self) -> u32 {
        self.amounts as u32
    }

    /// Tenths of a second until the cost would fit. `spent` tenths of the answer's tick have passed.
    #[inline]
    pub(crate) fn wait_in_tenths(self, period: Period, spent: u32) -> Wait {
        self.wait_by(|ticks| tenths(ticks, period, spent))
    }

    #[inline(always)]
    fn wait_by(self, length: impl Fn(u8) -> u32) -> Wait {
        match self.wait() {
            0 => Wait::NONE,
            ENDLESS => Wait::ENDLESS,
            ticks => Wait(length(ticks)),
        }
    }

    /// The answer in whole seconds, rounded up. `spent` tenths of its tick have passed.
    #[inline(always)]
    pub(crate) fn in_seconds(self, period: Period, spent: u32) -> LayerAnswer {
        let seconds = |ticks: u8| match period.tick_tenths() {
            10 => ticks.into(),
            _ => tenths(ticks, period, spent).div_ceil(10),
        };
        let reset = match self.reset() {
            ENDLESS => period.seconds(),
            ticks => seconds(ticks),
        };
        let (limit, used) = ((self.amounts >> 32) as u32, self.used());
        LayerAnswer {
            usage: Usage { limit, used, reset },
            wait: self.wait_by(seconds),
        }
    }
}

#[inline(always)]
fn tenths(ticks: u8, period: Period, spent: u32) -> u32 {
    (u32::from(ticks) * period.tick_tenths()).saturating_sub(spent)
}

impl fmt::Debug for WindowAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.tick(), self.in_seconds(Period::MINUTE, 0)).fmt(f)
    }
}
