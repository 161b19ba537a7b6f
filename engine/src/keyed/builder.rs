//! The settings that are fixed when a keyed limiter starts.

use super::{KeyedLimiter, Shared, quotas::Quotas};
use crate::{
    Clock, Error, Quota,
    table::{DEFAULT_CEILING, FastHasher, Memory, check_ceiling},
    time::timer::{TimeSource, Timer},
};
use std::{fmt, sync::Arc};

/// Makes a [`KeyedLimiter`] with several quotas, another ceiling or clock, or tuned for speed.
///
/// ```
/// use ringlimit::{KeyedLimiter, Quota};
///
/// let limiter = KeyedLimiter::builder()
///     .quota(Quota::per_second(20))
///     .quota(Quota::per_day(10_000))
///     .max_keys(50_000)
///     .build()?;
/// # Ok::<(), ringlimit::Error>(())
/// ```
#[must_use]
pub struct KeyedLimiterBuilder {
    quotas: Vec<Quota>,
    max_keys: usize,
    memory: Memory,
    time: TimeSource,
}

impl KeyedLimiterBuilder {
    pub(super) fn new() -> Self {
        Self {
            quotas: Vec::new(),
            max_keys: DEFAULT_CEILING,
            memory: Memory::AsNeeded,
            time: TimeSource::System,
        }
    }

    /// Adds a quota. A limiter has 1 to 16, each of another period.
    pub fn quota(mut self, quota: Quota) -> Self {
        self.quotas.push(quota);
        self
    }

    /// How many keys in a period have room for a window of their own: a million unless set.
    ///
    /// Memory is taken as it is needed. Keys that find no room share windows, and
    /// [`KeyedLimiter::overflowed_requests`] counts them.
    pub fn max_keys(self, max_keys: usize) -> Self {
        Self { max_keys, ..self }
    }

    /// Takes each quota's table whole at the start: 61 B for each key of the ceiling. See
    /// [`LimiterBuilder::preallocate`](crate::LimiterBuilder::preallocate).
    pub fn preallocate(self) -> Self {
        let memory = Memory::UpFront;
        Self { memory, ..self }
    }

    /// See [`LimiterBuilder::ticking_clock`](crate::LimiterBuilder::ticking_clock).
    pub fn ticking_clock(self) -> Self {
        let time = TimeSource::Ticking;
        Self { time, ..self }
    }

    /// A clock in place of the system's.
    pub fn clock(self, clock: impl Clock) -> Self {
        let time = TimeSource::of(clock);
        Self { time, ..self }
    }

    /// Makes the limiter.
    ///
    /// # Errors
    /// If a [`Quota`] is out of range, two have one period, the ceiling is not from 1 to a
    /// billion, or the ticking clock's thread cannot start.
    pub fn build(self) -> Result<KeyedLimiter, Error> {
        let ceiling = check_ceiling(self.max_keys, "keys")?;
        let timer = Timer::unstarted(self.time, None);
        let shared = Arc::new(Shared {
            hasher: FastHasher::new(),
            quotas: Quotas::new(&self.quotas, ceiling, self.memory, &timer)?,
            timer,
            #[cfg(feature = "wait")]
            queues: super::queues::Queues::new(),
        });
        Timer::start(&shared, |shared| &shared.timer)?;
        Ok(KeyedLimiter(shared))
    }
}

impl fmt::Debug for KeyedLimiterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedLimiterBuilder")
            .field("quotas", &self.quotas)
            .field("max_keys", &self.max_keys)
            .finish_non_exhaustive()
    }
}
