//! The time by which the scripts count: Redis's own, unless the host has given a clock.

use crate::{Clock, LimiterBuilder, store::StoreError};
use std::{
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

#[derive(Clone, Default)]
pub(crate) struct StoreClock(Option<HostClock>);

#[derive(Clone)]
struct HostClock(Arc<AssertUnwindSafe<Box<dyn Clock>>>);

impl Clock for HostClock {
    fn now(&self) -> Duration {
        self.0.0.now()
    }
}

impl StoreClock {
    pub(super) fn of_host(clock: impl Clock) -> StoreClock {
        StoreClock(Some(HostClock(Arc::new(AssertUnwindSafe(Box::new(clock))))))
    }

    pub(super) fn is_real_time(&self) -> bool {
        self.0.is_none()
    }

    /// In milliseconds. `None` for Redis's clock.
    pub(super) fn host_time(&self) -> Option<u64> {
        Some(self.0.as_ref()?.now().as_millis() as u64)
    }

    /// The first argument of the scripts that count: milliseconds, or nothing for Redis's clock.
    pub(super) fn script_argument(&self) -> Result<String, StoreError> {
        match self.0.as_ref().map(HostClock::now) {
            None => Ok(String::new()),
            // A one-minute window stores its seconds in four bytes.
            Some(time) if time.as_secs() <= u32::MAX.into() => Ok(time.as_millis().to_string()),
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
        match &self.0 {
            Some(clock) => limiter.clock(clock.clone()),
            None => limiter,
        }
    }
}
