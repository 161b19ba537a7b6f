//! The settings that are fixed when a keyed limiter starts.

use super::{Common, KeyedLimiter, Shared, quotas::Quotas};
use crate::{
    Clock, Error, Quota,
    policy::DEFAULT_CEILING,
    sync::{Mutex, live::Live},
    table::{FastHasher, Sizing},
    time::{source::ClockChoice, ticker, timer::Timer},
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
    keys: Sizing,
    time: ClockChoice,
}

impl KeyedLimiterBuilder {
    pub(super) fn new() -> Self {
        Self {
            quotas: Vec::new(),
            keys: Sizing::as_needed(DEFAULT_CEILING),
            time: ClockChoice::System,
        }
    }

    /// Adds a quota. A limiter has 1 to 16, each of another kind or period.
    pub fn quota(mut self, quota: Quota) -> Self {
        self.quotas.push(quota);
        self
    }

    /// How many keys in the longest period are sure to keep their windows: a million unless set.
    ///
    /// Memory is taken as it is needed. Well past this ceiling, each new key makes the table forget
    /// one that has used little, and [`KeyedLimiter::overflowed_requests`] counts that.
    pub fn max_keys(mut self, max_keys: usize) -> Self {
        self.keys.ceiling = max_keys;
        self
    }

    /// Takes the table at the start: 43 B for each key of the ceiling, and 16 B more for each quota
    /// after the first. See [`LimiterBuilder::preallocate`](crate::LimiterBuilder::preallocate).
    pub fn preallocate(mut self) -> Self {
        self.keys.is_up_front = true;
        self
    }

    /// See [`LimiterBuilder::ticking_clock`](crate::LimiterBuilder::ticking_clock).
    pub fn ticking_clock(self) -> Self {
        let time = ClockChoice::Ticking;
        Self { time, ..self }
    }

    /// A clock in place of the system's.
    pub fn clock(self, clock: impl Clock) -> Self {
        let time = ClockChoice::of(clock);
        Self { time, ..self }
    }

    /// Makes the limiter.
    ///
    /// # Errors
    /// If a [`Quota`] is out of range, two have one kind and period, the ceiling is not from 1 to a
    /// billion, or the ticking clock's thread cannot start.
    pub fn build(self) -> Result<KeyedLimiter, Error> {
        let sizing = self.keys.check("keys")?;
        #[cfg(feature = "wait")]
        let manual_clock = self.time.manual_clock().cloned();
        let common = Arc::new(Common {
            timer: Timer::new(self.time, None),
            #[cfg(feature = "wait")]
            queues: super::queues::Queues::new(),
            #[cfg(feature = "wait")]
            is_woken_by_clock: manual_clock.is_some(),
        });
        #[cfg(feature = "wait")]
        manual_clock.inspect(|clock| clock.watch(&common));
        let quotas = Quotas::none(common.clone()).followed_by(&self.quotas, sizing)?;
        ticker::start(&common, |common| &common.timer)?;
        Ok(KeyedLimiter(Arc::new(Shared {
            hasher: FastHasher::new(),
            quotas: Live::new(quotas),
            common,
            changing: Mutex::new(sizing),
        })))
    }
}

impl TryFrom<Quota> for KeyedLimiter {
    type Error = Error;

    fn try_from(quota: Quota) -> Result<KeyedLimiter, Error> {
        KeyedLimiter::new(quota)
    }
}

impl<const N: usize> TryFrom<[Quota; N]> for KeyedLimiter {
    type Error = Error;

    fn try_from(quotas: [Quota; N]) -> Result<KeyedLimiter, Error> {
        (quotas
            .into_iter()
            .fold(KeyedLimiter::builder(), KeyedLimiterBuilder::quota))
        .build()
    }
}

impl fmt::Debug for KeyedLimiterBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedLimiterBuilder")
            .field("quotas", &self.quotas)
            .field("keys", &self.keys)
            .finish_non_exhaustive()
    }
}
