//! What one layer or limit says about one request.

use std::time::Duration;

/// The highest limit of a rolling window. Buckets and calendar quotas go higher: see
/// [`Kind::highest_limit`](crate::Kind::highest_limit).
pub const MAX_QUOTA: u64 = 1_000_000_000;

/// A second, in nanoseconds.
pub(crate) const SECOND: u64 = 1_000_000_000;

/// A rolling window refuses every cost above the highest limit alike, so its sums cannot overflow.
#[inline]
pub(crate) fn bounded_cost(cost: u64) -> u32 {
    cost.clamp(1, MAX_QUOTA + 1) as u32
}

#[inline]
pub(crate) const fn nanos(time: Duration) -> u64 {
    (time.as_secs().saturating_mul(SECOND)).saturating_add(time.subsec_nanos() as u64)
}

/// The time until a cost would fit, in nanoseconds. Longer waits compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Wait(pub(crate) u64);

impl Wait {
    pub(crate) const NONE: Wait = Wait(0);
    pub(crate) const ENDLESS: Wait = Wait(u64::MAX);

    #[inline]
    pub(crate) const fn of_seconds(seconds: u32) -> Wait {
        Wait(seconds as u64 * SECOND)
    }

    #[inline]
    pub(crate) fn finite(self) -> Option<Duration> {
        (self != Wait::NONE && self != Wait::ENDLESS).then(|| Duration::from_nanos(self.0))
    }

    /// Rounded up.
    #[inline]
    pub(crate) fn seconds(self) -> Option<u64> {
        self.finite().map(|_| self.0.div_ceil(SECOND))
    }

    #[inline]
    pub(crate) fn in_whole_seconds(self) -> Wait {
        self.seconds().map_or(self, |it| Wait(it * SECOND))
    }
}

/// The state of one window, bucket or count of requests in flight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Usage {
    pub(crate) limit: u64,
    pub(crate) used: u64,
    pub(crate) reset: u32,
}

impl Usage {
    /// The limit, or a bucket's size.
    #[inline]
    pub fn limit(&self) -> u64 {
        self.limit
    }

    /// The sum of the charges that still count. It is above the limit if that was lowered, or
    /// if more was settled than reserved.
    #[inline]
    pub fn used(&self) -> u64 {
        self.used
    }

    /// What still fits.
    #[inline]
    pub fn remaining(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }

    /// Seconds, rounded up, until [`remaining`](Self::remaining) next rises; the limit's period
    /// where it cannot. For a calendar quota it is the time until the period ends, and for requests
    /// in flight it is 1.
    #[inline]
    pub fn reset(&self) -> u64 {
        self.reset.into()
    }
}

/// Whether a request fits a limit, wherever that is counted, and the limit's state afterwards.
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
