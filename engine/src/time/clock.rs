//! Time that a host supplies.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

/// A source of time, in place of the system's monotonic clock.
///
/// Only whole tenths of a second matter. The limiter reads it once when it is built, and its
/// time never goes back: an earlier reading counts as the latest seen. From then it runs for 100
/// years, and for 10 in windows whose period is 6 s or less.
pub trait Clock: Send + Sync + 'static {
    /// The time since a fixed origin. Every decision calls this, so it should not block.
    fn now(&self) -> Duration;
}

/// A clock that moves only when told to, for tests and replays. Clones share one time, which
/// starts at zero.
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<AtomicU64>);

pub(super) fn nanos(time: Duration) -> u64 {
    time.as_nanos().try_into().unwrap_or(u64::MAX)
}

impl ManualClock {
    /// A clock at zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the time since the origin.
    pub fn set(&self, time: Duration) {
        self.0.store(nanos(time), Relaxed);
    }

    #[inline]
    pub(super) fn nanos(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Moves the time forward.
    pub fn advance(&self, by: Duration) {
        let _ = self.0.fetch_update(Relaxed, Relaxed, |time| {
            Some(time.saturating_add(nanos(by)))
        });
    }
}

impl Clock for ManualClock {
    fn now(&self) -> Duration {
        Duration::from_nanos(self.nanos())
    }
}
