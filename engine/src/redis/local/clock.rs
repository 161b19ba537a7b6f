//! What a node knows of the store's time.

use std::{
    ops::Range,
    sync::atomic::{
        AtomicI64, AtomicU64,
        Ordering::{Acquire, Relaxed, Release},
    },
};

/// For how many milliseconds after asking a node trusts what it heard. A slow clock still keeps
/// that under 1 s.
pub(super) const TRUSTED_FOR: u64 = 980;

/// The least that passes on the store's clock meanwhile: a node's may run 1.5% fast.
fn at_least(millis: u64) -> i64 {
    (millis - millis / 64) as i64
}

/// The most that passes on it, with what rounding to milliseconds may have taken.
pub(super) fn at_most(millis: u64) -> u64 {
    millis + millis / 64 + 2
}

#[derive(Default)]
pub(super) struct StoreClock {
    /// The store's time at the node's zero. Relaxed: `trusted_until` publishes it.
    offset: AtomicI64,
    trusted_until: AtomicU64,
}

impl StoreClock {
    /// A time that the store's clock has reached. `None` if the node has not heard from it lately.
    #[inline]
    pub(super) fn at(&self, now: u64) -> Option<u64> {
        // Acquire: pairs with the Release in `hear`.
        (now < self.trusted_until.load(Acquire)).then(|| self.estimate(now))
    }

    /// As `at`, however long ago that was.
    #[inline]
    pub(super) fn estimate(&self, now: u64) -> u64 {
        // Less what rounding to milliseconds may have added.
        (self.offset.load(Relaxed) + at_least(now) - 2).max(0) as u64
    }

    /// The store read `time` at some moment of `asked`. One caller at a time.
    pub(super) fn hear(&self, time: u64, asked: Range<u64>) {
        let offset = time as i64 - at_least(asked.end);
        if self.estimate(asked.start) > time {
            // The store's clock has been set back.
            self.offset.store(offset, Relaxed);
        } else {
            self.offset.fetch_max(offset, Relaxed);
        }
        // Release: pairs with the Acquire in `at`.
        self.trusted_until
            .fetch_max(asked.start + TRUSTED_FOR, Release);
    }
}
