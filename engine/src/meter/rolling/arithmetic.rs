//! The rules of a rolling window, wherever its counts are kept. Pure: no atomics here.
//!
//! Time is in ticks. Counts come as pairs of tick and count, oldest first, and none is zero.

use crate::value::usage::bounded_cost;
use std::ops::Range;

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

    /// For a window whose time has been moved on by so many ticks.
    #[inline]
    pub(crate) fn later_by(self, skew: u32) -> WindowRequest {
        let now = self.now + skew;
        WindowRequest { now, ..self }
    }

    /// The charge that gives a window this count in a past tick.
    pub(crate) fn replay(self, tick: u32, count: u32) -> WindowRequest {
        WindowRequest {
            now: tick,
            cost: bounded_cost(count.into()),
            ..self.regardless()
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
    pub(super) fn left(self, tick: u32) -> u8 {
        // The remainder changes nothing, but shows the compiler that the wait has an end.
        (tick + self.span).wrapping_sub(self.now) as u8 % 64
    }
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
