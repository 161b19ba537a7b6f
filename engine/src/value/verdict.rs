//! What one window says about one request, wherever that window is kept.

use crate::sync::size::WINDOW;
use std::{fmt, num::NonZeroU64};

/// A request, as one window sees it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ask {
    /// The caller's reading of the clock. A window that has seen a later second uses that.
    pub(crate) now: u32,
    /// The seconds for which a charge counts.
    pub(crate) span: u32,
    pub(crate) limit: u32,
    /// From 1 to just above the highest limit; see [`bounded_cost`].
    pub(crate) cost: u32,
}

impl Ask {
    #[inline]
    pub(crate) fn fits(self, used: u32) -> bool {
        used + self.cost <= self.limit
    }
}

/// Every cost above the highest limit is refused alike, so sums cannot overflow.
#[inline]
pub(crate) fn bounded_cost(cost: u64) -> u32 {
    cost.clamp(1, u64::from(crate::MAX_LIMIT) + 1) as u32
}

/// Whole seconds until a cost would fit. Longer waits compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wait(u8);

impl Wait {
    pub(crate) const NONE: Wait = Wait(0);
    pub(crate) const ENDLESS: Wait = Wait(u8::MAX);

    #[inline]
    pub(crate) fn seconds(self) -> Option<u32> {
        (self != Wait::NONE && self != Wait::ENDLESS).then_some(self.0.into())
    }
}

/// The state of one window.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Usage(u64);

impl Usage {
    /// The window's limit.
    #[inline]
    pub fn limit(&self) -> u32 {
        (self.0 >> 16) as u32 % (1 << 24)
    }

    /// The sum of the charges that still count. It is above the limit if that was lowered.
    #[inline]
    pub fn used(&self) -> u32 {
        (self.0 >> 40) as u32
    }

    /// What still fits.
    #[inline]
    pub fn remaining(&self) -> u32 {
        self.limit().saturating_sub(self.used())
    }

    /// Seconds, rounded up, until [`remaining`](Self::remaining) next rises; 60 where it cannot.
    #[inline]
    pub fn reset(&self) -> u32 {
        u32::from(self.0 as u8 >> 1)
    }
}

impl fmt::Debug for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Usage")
            .field("limit", &self.limit())
            .field("used", &self.used())
            .field("reset", &self.reset())
            .finish()
    }
}

/// A window's answer, and its state afterwards. From the top: used (24 bits), the limit (24), the
/// wait (8), the reset (7) and a 1.
///
/// One word, even in an `Option`. Anything larger goes through the stack in pieces, and reading
/// it back stalls the processor until all earlier cache misses are over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Verdict(NonZeroU64);

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (self.usage(), self.wait()).fmt(f)
    }
}

impl Verdict {
    #[inline]
    fn new(limit: u32, used: u32, reset: u32, Wait(wait): Wait) -> Verdict {
        let low = (u32::from(wait) << 8) + u32::from((reset << 1) as u8);
        Verdict(
            NonZeroU64::MIN | ((u64::from(used) << 40) + (u64::from(limit) << 16) + u64::from(low)),
        )
    }

    #[inline]
    pub(crate) fn usage(self) -> Usage {
        Usage(self.0.get() & !0xff00)
    }

    #[inline]
    pub(crate) fn wait(self) -> Wait {
        Wait((self.0.get() >> 8) as u8)
    }

    /// The cost was charged, and `used` includes it. The oldest charge leaves in `reset` seconds.
    #[inline]
    pub(crate) fn charged(limit: u32, used: u32, reset: u32) -> Verdict {
        Verdict::new(limit, used, reset, Wait::NONE)
    }

    /// A cost of 1 meets a window that holds exactly its limit, for `left` more seconds.
    #[inline]
    pub(crate) fn full(limit: u32, left: u32) -> Verdict {
        Verdict::new(limit, limit, left, Wait(left as u8))
    }

    /// Nothing was charged. `until_freed(n)` gives the seconds until `n` of `used` have left.
    #[inline]
    pub(crate) fn uncharged(
        limit: u32,
        used: u32,
        cost: u32,
        until_freed: impl Fn(u32) -> u32,
    ) -> Verdict {
        let reset = if used == 0 || limit == 0 {
            WINDOW
        } else {
            until_freed(used.saturating_sub(limit) + 1)
        };
        let wait = match (used + cost).saturating_sub(limit) {
            0 => Wait::NONE,
            _ if cost > limit => Wait::ENDLESS,
            excess => Wait(until_freed(excess) as u8),
        };
        // A sum that still holds charges on their way back can be above every limit.
        Verdict::new(limit, used.min(crate::MAX_LIMIT), reset, wait)
    }

    /// What a window that counts nothing would say.
    pub(crate) fn of_empty(ask: Ask) -> Verdict {
        Verdict::uncharged(ask.limit, 0, ask.cost, |_| ask.span)
    }

    #[inline]
    pub(crate) fn fits(&self) -> bool {
        self.wait() == Wait::NONE
    }
}
