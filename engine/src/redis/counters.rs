//! How many steps a node has decided by itself, and why it asked Redis for the others.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

/// Why a step goes to Redis. In the order of [`REASONS`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    Exact,
    SmallLimit,
    NewWindow,
    NewAccount,
    NearLimit,
    ShareSpent,
    NotHeard,
    InFlight,
}

const REASONS: [&str; 8] = [
    "exact",
    "small_limit",
    "new_window",
    "new_account",
    "near_limit",
    "share_spent",
    "not_heard",
    "in_flight",
];

#[derive(Default)]
pub(super) struct LiveCounters {
    local: AtomicU64,
    asked: [AtomicU64; REASONS.len()],
}

impl LiveCounters {
    #[inline]
    pub(super) fn count_local(&self) {
        self.local.fetch_add(1, Relaxed);
    }

    pub(super) fn count_asked(&self, reason: Reason, steps: u64) {
        self.asked[reason as usize].fetch_add(steps, Relaxed);
    }

    pub(super) fn read(&self, oldest_unsent: Duration) -> Counters {
        Counters {
            local: self.local.load(Relaxed),
            asked: self.asked.each_ref().map(|count| count.load(Relaxed)),
            oldest_unsent,
        }
    }
}

/// A node's dealings with Redis since it started, from [`RedisStore::counters`](super::RedisStore::counters).
///
/// They count steps. A request has one for its address, and one for all its other windows.
#[derive(Clone, Copy, Debug)]
pub struct Counters {
    local: u64,
    asked: [u64; REASONS.len()],
    oldest_unsent: Duration,
}

impl Counters {
    /// The steps that took no round trip.
    pub fn decided_locally(&self) -> u64 {
        self.local
    }

    /// The steps for which Redis was asked, by reason.
    ///
    /// | Reason | Meaning |
    /// |---|---|
    /// | `exact` | The node counts exactly, so it asks for every step. |
    /// | `small_limit` | A window has a limit under 100, or a bucket such a size. |
    /// | `new_window` | The node has no reading of a window or of its present period yet, or Redis is at its ceiling of windows. |
    /// | `new_account` | The key or the account is new to the node, has changed, or was last read a minute ago. Unknown keys count here. |
    /// | `near_limit` | A window is within a tenth of its limit. |
    /// | `share_spent` | The cost and the node's unconfirmed charges come to more than 5% of a limit, or a third of that for a bucket. |
    /// | `not_heard` | The node has not heard from Redis for 1 s, or Redis does not take its batches. |
    /// | `in_flight` | The request meets a limit on requests in flight. |
    pub fn asked(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        REASONS.into_iter().zip(self.asked)
    }

    /// The age of the oldest charge that Redis has not confirmed. Zero if there is none.
    pub fn oldest_unsent(&self) -> Duration {
        self.oldest_unsent
    }
}
