//! Time that a host supplies.

use crate::value::usage::nanos;
use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

/// A source of time, in place of the system's monotonic clock.
///
/// To rolling windows only whole tenths of a second matter. The limiter reads it once when it is built, and its
/// time never goes back: an earlier reading counts as the latest seen. From then it runs for 100
/// years, and for 10 in windows whose period is 6 s or less.
pub trait Clock: Send + Sync + 'static {
    /// The time since a fixed origin. Every decision calls this, so it should neither block nor panic.
    fn now(&self) -> Duration;

    /// The time since 1970, for calendar quotas and for limits that have an end. It may go back.
    /// Unless this is replaced, it is the system's.
    fn unix_time(&self) -> Duration {
        wall_clock()
    }
}

/// A clock that moves only when told to, for tests and replays. Clones share one time, which
/// starts at zero. That is its [Unix time](Clock::unix_time) too.
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<AtomicU64>);

pub(super) fn wall_clock() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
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

    fn unix_time(&self) -> Duration {
        self.now()
    }
}
