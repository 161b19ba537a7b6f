//! What a table knows of each window that its keys have.

use crate::{
    meter::{
        Ask, Metering,
        rolling::{Head, Salted},
    },
    time::{ticks::Now, timer::Timer},
};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

const DROPPED: u64 = u64::MAX;
/// While a table has room, a key stays for about this many seconds after its last charge. Most
/// clients are back by then, and finding a key is much quicker than adding it.
const PATIENCE: u32 = if cfg!(ringlimit_loom) { 0 } else { 60 };

/// When keys are looked at, to see whether they can go.
#[derive(Clone, Copy)]
pub(super) struct Occasion<'a> {
    pub(super) now: Now,
    pub(super) timer: &'a Timer,
    /// Whether the table could take a new record instead.
    pub(super) has_room: bool,
}

/// The windows of one rule. Every request to them is of its kind and period.
pub(crate) struct Column {
    pub(super) metering: Metering,
    /// The part of [`PATIENCE`] that is left when a window falls idle.
    patience: u32,
    /// Weighs this column against the others when a key must be evicted, or is [`DROPPED`].
    /// Relaxed: an old value only keeps a key for longer.
    usual_limit: AtomicU64,
}

impl Column {
    pub(super) fn new(metering: Metering) -> Column {
        let counts_for = match &metering {
            Metering::Rolling(ticks) => ticks.period().seconds(),
            _ => 0,
        };
        Column {
            metering,
            patience: PATIENCE.saturating_sub(counts_for),
            usual_limit: AtomicU64::new(1),
        }
    }

    pub(crate) fn set_usual_limit(&self, limit: u64) {
        self.usual_limit.store(limit, Relaxed);
    }

    /// From now on its windows keep no key in the table.
    pub(crate) fn mark_dropped(&self) {
        self.set_usual_limit(DROPPED);
    }

    #[inline]
    fn is_dropped(&self) -> bool {
        self.usual_limit.load(Relaxed) == DROPPED
    }

    #[inline(always)]
    pub(super) fn lets_go(
        &self,
        seen: Head,
        Occasion {
            now,
            timer,
            has_room,
        }: Occasion<'_>,
    ) -> bool {
        let then = if has_room && self.patience > 0 {
            now.earlier_by(self.patience)
        } else {
            now
        };
        self.is_dropped() || self.metering.is_idle(seen, then, timer)
    }

    #[inline]
    pub(super) fn try_fence_off(&self, window: Salted<'_>, seen: Head, at: Occasion<'_>) -> bool {
        self.is_dropped() || self.metering.try_fence_off(window, seen, at.now, at.timer)
    }

    /// The share of its usual limit that a window has used, in 2^32ths, and at least 1 if it counts
    /// anything. `None` if its head has changed.
    pub(super) fn try_share_used(
        &self,
        window: Salted<'_>,
        seen: Head,
        now: Now,
        timer: &Timer,
    ) -> Option<u128> {
        let ask = match self.usual_limit.load(Relaxed) {
            DROPPED => return Some(0),
            limit => Ask::new(timer, limit.max(1), 1),
        };
        let [used, most] = self.metering.try_usage(window, seen, now, ask)?;
        Some((u128::from(used) << 32).div_ceil(most.into()))
    }
}
