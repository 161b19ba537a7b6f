//! What one layer or limit says about one request, in whole seconds.

/// The highest limit of a [`Quota`](crate::Quota) or a named limit.
pub const MAX_QUOTA: u32 = 1_000_000_000;

/// Every cost above the highest limit is refused alike, so sums cannot overflow.
#[inline]
pub(crate) fn bounded_cost(cost: u64) -> u32 {
    cost.clamp(1, u64::from(MAX_QUOTA) + 1) as u32
}

/// The time until a cost would fit, in seconds unless its source says otherwise. Longer waits compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wait(pub(crate) u32);

impl Wait {
    pub(crate) const NONE: Wait = Wait(0);
    pub(crate) const ENDLESS: Wait = Wait(u32::MAX);

    #[inline]
    pub(crate) fn finite(self) -> Option<u32> {
        (self != Wait::NONE && self != Wait::ENDLESS).then_some(self.0)
    }
}

/// The state of one window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub(crate) limit: u32,
    pub(crate) used: u32,
    pub(crate) reset: u32,
}

impl Usage {
    /// The window's limit.
    #[inline]
    pub fn limit(&self) -> u32 {
        self.limit
    }

    /// The sum of the charges that still count. It is above the limit if that was lowered, or
    /// if more was settled than reserved.
    #[inline]
    pub fn used(&self) -> u32 {
        self.used
    }

    /// What still fits.
    #[inline]
    pub fn remaining(&self) -> u32 {
        self.limit.saturating_sub(self.used)
    }

    /// Seconds, rounded up, until [`remaining`](Self::remaining) next rises; the window's period
    /// where it cannot.
    #[inline]
    pub fn reset(&self) -> u32 {
        self.reset
    }
}

/// Whether a request fits a window, wherever that is kept, and the window's state afterwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LayerAnswer {
    pub(crate) usage: Usage,
    pub(crate) wait: Wait,
}

impl LayerAnswer {
    #[inline]
    pub(crate) fn fits(&self) -> bool {
        self.wait == Wait::NONE
    }
}
