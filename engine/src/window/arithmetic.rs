//! The rules of a rolling window, wherever its counts are kept. Pure: no atomics here.
//!
//! Time is in ticks. Counts come as pairs of tick and count, oldest first, and none is zero.

use crate::{
    sync::size::WINDOW,
    value::{
        period::Period,
        usage::{LayerAnswer, Usage, Wait, bounded_cost},
    },
};
use std::{fmt, num::NonZeroU64, ops::Range};

/// A request, as one window sees it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct WindowRequest {
    /// The caller's tick. A window that has seen a later one uses that.
    pub(crate) now: u32,
    /// The ticks for which a charge counts. It never changes for one window.
    pub(crate) span: u32,
    pub(crate) limit: u32,
    /// From 1 to just above the highest limit.
    pub(crate) cost: u32,
}

impl WindowRequest {
    /// The limit of a charge that is made whether or not it fits.
    pub(super) const NO_LIMIT: u32 = u32::MAX;

    #[inline]
    pub(crate) fn new(now: u32, span: u32, limit: u32, cost: u32) -> WindowRequest {
        WindowRequest {
            now,
            span,
            limit,
            cost,
        }
    }

    /// The same cost as a charge that is never refused. A tick's count then saturates.
    pub(crate) fn regardless(self) -> WindowRequest {
        let limit = WindowRequest::NO_LIMIT;
        WindowRequest { limit, ..self }
    }

    /// The charge that gives a window this count in a past tick.
    pub(crate) fn replay(self, tick: u32, count: u32) -> WindowRequest {
        WindowRequest {
            now: tick,
            cost: bounded_cost(count.into()),
            ..self.regardless()
        }
    }

    /// What it takes, at this time, to bring a reserved amount to the true one.
    pub(crate) fn settlement(self, reserved: u32, amount: u64) -> Settlement {
        match amount.saturating_sub(reserved.into()) {
            0 => Settlement::GiveBack(reserved - amount as u32),
            excess => Settlement::Charge(WindowRequest {
                cost: bounded_cost(excess),
                ..self.regardless()
            }),
        }
    }

    #[inline]
    pub(crate) fn fits(self, used: u64) -> bool {
        used + u64::from(self.cost) <= u64::from(self.limit)
    }

    /// Whether a charge made in `tick` still counts.
    #[inline]
    pub(crate) fn counts(self, tick: u32) -> bool {
        self.now < tick + self.span
    }

    #[inline]
    pub(crate) fn not_before(self, tick: u32) -> WindowRequest {
        let now = self.now.max(tick);
        WindowRequest { now, ..self }
    }

    /// The ticks until a charge made in `tick` leaves.
    #[inline]
    fn left(self, tick: u32) -> u8 {
        (tick + self.span).wrapping_sub(self.now) as u8
    }
}

pub(crate) enum Settlement {
    /// This much leaves the tick in which it was charged.
    GiveBack(u32),
    /// The excess is charged now, whether or not it fits.
    Charge(WindowRequest),
}

/// What some ticks add up to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Total {
    pub(super) sum: u64,
    /// The first of them with a count. If there is none, the tick in which the next will be made.
    pub(super) oldest: u32,
}

impl Total {
    #[inline]
    pub(super) fn of(counts: impl Iterator<Item = (u32, u32)>, next: u32) -> Total {
        let add = |total: Total, (tick, count): (u32, u32)| Total {
            sum: total.sum + u64::from(count),
            oldest: total.oldest.min(tick),
        };
        counts.fold(Total::empty(next), add)
    }

    #[inline]
    pub(super) fn empty(next: u32) -> Total {
        Total {
            sum: 0,
            oldest: next,
        }
    }

    /// With a count in the newest tick.
    #[inline]
    pub(super) fn plus(self, count: u32) -> Total {
        let sum = self.sum + u64::from(count);
        Total { sum, ..self }
    }

    /// Without a count that the newest tick is known to hold.
    #[inline]
    pub(super) fn minus(self, count: u32) -> Total {
        let sum = self.sum - u64::from(count);
        Total { sum, ..self }
    }

    /// Less what has left by the time of the request. It reads only as many of the counts that
    /// make up the total as it must.
    #[inline(always)]
    pub(super) fn at(
        mut self,
        request: WindowRequest,
        counts: impl Iterator<Item = (u32, u32)>,
    ) -> Total {
        if let Some(all) = self.if_all_counts(request) {
            return all;
        }
        for (tick, count) in counts {
            if request.counts(tick) {
                self.oldest = tick;
                return self;
            }
            // A reader whose window has moved on may see anything, and throws it away.
            self.sum = self.sum.saturating_sub(count.into());
        }
        Total::empty(request.now)
    }

    /// `at`, if there is a count and none has left.
    #[inline(always)]
    pub(super) fn if_all_counts(self, request: WindowRequest) -> Option<Total> {
        (self.sum > 0 && request.counts(self.oldest)).then_some(self)
    }

    /// `at` without a walk, if `split` can give the sum of the ticks that have left, and the first
    /// after them that has a count.
    #[inline(always)]
    pub(super) fn at_once(
        self,
        request: WindowRequest,
        split: impl FnOnce(Range<u32>) -> Option<(u32, u32)>,
    ) -> Option<Total> {
        if request.counts(self.oldest) {
            return self.if_all_counts(request);
        }
        let (gone, oldest) = split(self.oldest..request.now + 1 - request.span)?;
        let sum = self.sum.saturating_sub(gone.into());
        Some(Total { sum, oldest })
    }
}

const ENDLESS: u8 = u8::MAX;
const NOT_ZERO: NonZeroU64 = NonZeroU64::new(1 << 16).unwrap();

/// A window's answer and its state afterwards, in ticks.
///
/// Two words, even in an `Option`, so that it is returned in registers. Anything larger goes
/// through the stack, and reading it back stalls the processor behind earlier cache misses.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct WindowAnswer {
    /// The limit (the upper half) and what is used.
    amounts: u64,
    /// From the top: the tick (32 bits), 16 bits that are not all zero, the wait (8) and the reset (8).
    times: NonZeroU64,
}

impl WindowAnswer {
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
            WINDOW as u8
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

    /// The answer of a window whose ticks are seconds, and whose period is a minute.
    #[inline]
    pub(crate) fn of_seconds(self) -> LayerAnswer {
        LayerAnswer {
            usage: Usage {
                limit: (self.amounts >> 32) as u32,
                used: self.amounts as u32,
                reset: self.reset().into(),
            },
            // The sign carries an endless wait over.
            wait: Wait(self.wait() as i8 as u32),
        }
    }

    /// Tenths of a second, rounded up, until the cost would fit; `None` if it never will.
    /// `spent` tenths of the answer's tick have passed.
    #[inline]
    pub(crate) fn wait_in_tenths(self, period: Period, spent: u32) -> Option<u32> {
        (self.wait() != ENDLESS).then(|| tenths(self.wait(), period, spent))
    }

    /// The answer in whole seconds, when `spent` tenths of a second of its tick have passed.
    #[inline]
    pub(crate) fn in_seconds(self, period: Period, spent: u32) -> LayerAnswer {
        self.in_seconds_by(period, |ticks| tenths(ticks, period, spent).div_ceil(10))
    }

    /// `seconds` gives the time until so many ticks have ended.
    #[inline(always)]
    pub(crate) fn in_seconds_by(self, period: Period, seconds: impl Fn(u8) -> u32) -> LayerAnswer {
        let usage = self.of_seconds().usage;
        let reset = if usage.used == 0 || usage.limit == 0 {
            period.seconds()
        } else {
            seconds(self.reset())
        };
        let wait = match self.wait() {
            ENDLESS => Wait::ENDLESS,
            ticks => Wait(seconds(ticks)),
        };
        LayerAnswer {
            usage: Usage { reset, ..usage },
            wait,
        }
    }
}

#[inline]
fn tenths(ticks: u8, period: Period, spent: u32) -> u32 {
    (u32::from(ticks) * period.tick_tenths()).saturating_sub(spent)
}

impl fmt::Debug for WindowAnswer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.tick(), self.of_seconds()).fmt(f)
    }
}
