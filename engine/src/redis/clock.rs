//! The time by which the scripts count: Redis's own, unless the host has given a clock.

use crate::{
    Clock, LimiterBuilder, ManualClock,
    store::StoreError,
    value::usage::{SECOND, nanos},
};
use std::{
    any::Any,
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

/// A millisecond, in nanoseconds.
pub(super) const MILLISECOND: u64 = 1_000_000;

#[derive(Default)]
pub(crate) struct StoreClock {
    host: Option<HostClock>,
    /// The same clock, if it can wake those who wait.
    manual: Option<ManualClock>,
    /// Redis's time less this machine's when it last told it, wrapping. Relaxed: it is a hint.
    offset: AtomicU64,
}

impl Clone for StoreClock {
    fn clone(&self) -> StoreClock {
        let (host, offset) = (self.host.clone(), self.offset.load(Relaxed).into());
        StoreClock {
            host,
            manual: self.manual.clone(),
            offset,
        }
    }
}

#[derive(Clone)]
struct HostClock(Arc<AssertUnwindSafe<Box<dyn Clock>>>);

/// The scripts have one time for everything.
impl Clock for HostClock {
    fn now(&self) -> Duration {
        self.0.0.now()
    }

    fn unix_time(&self) -> Duration {
        self.now()
    }
}

fn wall_clock() -> u64 {
    nanos(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

impl StoreClock {
    pub(super) fn of_host(clock: impl Clock) -> StoreClock {
        StoreClock {
            manual: (&clock as &dyn Any).downcast_ref().cloned(),
            host: Some(HostClock(Arc::new(AssertUnwindSafe(Box::new(clock))))),
            ..StoreClock::default()
        }
    }

    #[cfg(feature = "wait")]
    pub(super) fn manual(&self) -> Option<&ManualClock> {
        self.manual.as_ref()
    }

    pub(super) fn is_real_time(&self) -> bool {
        self.host.is_none()
    }

    /// The store's time as far as this node knows, in nanoseconds since 1970.
    pub(super) fn estimate(&self) -> u64 {
        match &self.host {
            Some(clock) => nanos(clock.now()),
            None => wall_clock().wrapping_add(self.offset.load(Relaxed)),
        }
    }

    /// Takes the time with which a script's reply begins, and gives it in nanoseconds.
    pub(super) fn hear(&self, seconds: u64, nanos: u64) -> u64 {
        let time = seconds.saturating_mul(SECOND).saturating_add(nanos);
        self.offset.store(time.wrapping_sub(wall_clock()), Relaxed);
        time
    }

    /// The first argument of the scripts that count: nanoseconds, or nothing for Redis's clock.
    pub(super) fn script_argument(&self) -> Result<String, StoreError> {
        match self.host.as_ref().map(HostClock::now) {
            None => Ok(String::new()),
            // A one-minute window stores its seconds in four bytes.
            Some(time) if time.as_secs() <= u32::MAX.into() => Ok(time.as_nanos().to_string()),
            Some(_) => Err(StoreError::invalid(
                "the clock reads more than the 136 years that windows in Redis can count",
            )),
        }
    }

    /// When this clock will be `length` past what it read at `start`. Of a host's, nobody can tell.
    pub(super) fn instant_after(&self, start: Instant, length: Duration) -> Option<Instant> {
        self.is_real_time().then(|| start + length)
    }

    /// Has a limiter in this process go by the same clock.
    pub(super) fn lend_to(&self, limiter: LimiterBuilder) -> LimiterBuilder {
        match &self.host {
            Some(clock) => limiter.clock(clock.clone()),
            None => limiter,
        }
    }
}
