//! What a table knows of each window that its keys have.

use crate::{
    meter::rolling::WindowRequest,
    time::ticks::{Now, Ticks},
};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const DROPPED: u32 = u32::MAX;

/// The windows of one period. Every request to them has the span of these ticks.
pub(crate) struct Column {
    pub(crate) ticks: Ticks,
    /// Weighs this column against the others when a key must be evicted, or is [`DROPPED`].
    /// Relaxed: an old value only keeps a key for longer.
    usual_limit: AtomicU32,
}

impl Column {
    pub(super) fn new(ticks: Ticks) -> Column {
        let usual_limit = AtomicU32::new(1);
        Column { ticks, usual_limit }
    }

    pub(super) fn usual_limit(&self) -> u32 {
        self.usual_limit.load(Relaxed)
    }

    pub(crate) fn set_usual_limit(&self, limit: u32) {
        self.usual_limit.store(limit, Relaxed);
    }

    /// From now on its windows keep no key in the table.
    pub(crate) fn mark_dropped(&self) {
        self.set_usual_limit(DROPPED);
    }

    /// `None` once it has been dropped.
    #[inline]
    pub(super) fn present(&self, now: Now) -> Option<WindowRequest> {
        (self.usual_limit() != DROPPED).then(|| self.ticks.present(now))
    }
}
