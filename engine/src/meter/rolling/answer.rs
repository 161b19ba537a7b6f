//! What a window says to a request. Pure: no atomics here.

use super::arithmetic::{Total, WindowRequest};
use crate::{
    sync::size::WINDOW,
    value::{
        period::Period,
        usage::{LayerAnswer, SECOND, Usage, Wait},
    },
};

/// For a wait that never ends, and a reset where no room can be gained.
const ENDLESS: u8 = u8::MAX;

/// A window's answer and its state afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WindowAnswer {
    limit: u32,
    used: u32,
    tick: u32,
    /// Both are in ticks.
    reset: u8,
    wait: u8,
}

impl WindowAnswer {
    #[inline(always)]
    fn new(request: WindowRequest, used: u64, reset: u8, wait: u8) -> WindowAnswer {
        WindowAnswer {
            limit: request.limit,
            used: used.min(u32::MAX.into()) as u32,
            tick: request.now,
            reset,
            wait,
        }
    }

    /// Stands in for a cost that is known to fit, until the window has been asked.
    #[inline]
    pub(crate) fn provisional(request: WindowRequest) -> WindowAnswer {
        WindowAnswer::new(request, 0, ENDLESS, 0)
    }

    /// For a charge that fitted, and is not made after all.
    #[inline]
    pub(crate) fn without(self, cost: u32) -> WindowAnswer {
        let used = self.used - cost;
        let reset = if used == 0 { ENDLESS } else { self.reset };
        WindowAnswer {
            used,
            reset,
            ..self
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
        self.tick
    }

    #[inline(always)]
    pub(crate) fn fits(self) -> bool {
        self.wait == 0
    }

    /// The sum of the charges that count.
    #[inline]
    pub(crate) fn used(self) -> u32 {
        self.used
    }

    /// `length` gives the time until so many ticks have ended, in units of so many nanoseconds.
    #[inline(always)]
    pub(crate) fn wait_by(self, unit: u64, length: impl Fn(u32) -> u32) -> Wait {
        match self.wait {
            0 => Wait::NONE,
            ENDLESS => Wait::ENDLESS,
            ticks => Wait(u64::from(length(ticks.into())) * unit),
        }
    }

    /// The answer in whole seconds, rounded up. `spent` whole seconds of its tick have passed.
    #[inline(always)]
    pub(crate) fn in_seconds(self, period: Period, spent: u32) -> LayerAnswer {
        let reset = match self.reset {
            ENDLESS => period.seconds(),
            ticks => period.seconds_in(ticks.into(), spent),
        };
        let (limit, used) = (self.limit.into(), self.used.into());
        LayerAnswer {
            usage: Usage { limit, used, reset },
            wait: self.wait_by(SECOND, |ticks| period.seconds_in(ticks, spent)),
        }
    }
}
