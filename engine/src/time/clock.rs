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
///
/// Moving it wakes those who wait for a keyed limiter that has this clock.
#[derive(Clone, Debug, Default)]
pub struct ManualClock(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    /// Relaxed: a watcher orders it with its waiters' readings.
    nanos: AtomicU64,
    #[cfg(feature = "wait")]
    watchers: std::sync::Mutex<Vec<std::sync::Weak<dyn Watcher>>>,
}

/// Hears when a [`ManualClock`] has been moved.
#[cfg(feature = "wait")]
pub(crate) trait Watcher: Send + Sync + 'static {
    fn time_has_moved(&self);
}

#[cfg(feature = "wait")]
impl ManualClock {
    /// Until the watcher is dropped.
    pub(crate) fn watch(&self, watcher: &Arc<impl Watcher>) {
        let mut watchers = self.0.watchers.lock().unwrap_or_else(|it| it.into_inner());
        watchers.retain(|it| it.strong_count() > 0);
        watchers.push(Arc::downgrade(watcher) as _);
    }

    /// They are told after the lock is released, since a waker may run the host's code.
    fn tell_watchers(&self) {
        let watchers = self.0.watchers.lock().unwrap_or_else(|it| it.into_inner());
        let alive: smallvec::SmallVec<[_; 4]> =
            watchers.iter().filter_map(|it| it.upgrade()).collect();
        drop(watchers);
        alive.iter().for_each(|it| it.time_has_moved());
    }
}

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
        self.0.nanos.store(nanos(time), Relaxed);
        #[cfg(feature = "wait")]
        self.tell_watchers();
    }

    #[inline]
    pub(super) fn nanos(&self) -> u64 {
        self.0.nanos.load(Relaxed)
    }

    /// Moves the time forward.
    pub fn advance(&self, by: Duration) {
        let _ = self.0.nanos.fetch_update(Relaxed, Relaxed, |time| {
            Some(time.saturating_add(nanos(by)))
        });
        #[cfg(feature = "wait")]
        self.tell_watchers();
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
