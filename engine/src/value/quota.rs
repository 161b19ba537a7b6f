//! A limit with its period.

use super::{period::Period, usage::MAX_QUOTA};
use crate::Error;
use std::time::Duration;

/// How much one key may use in a rolling period.
///
/// A limit is from 0 to [`MAX_QUOTA`]. A period is whole seconds up to 60, or whole minutes up
/// to 31 days. Both are checked by the [`KeyedLimiter`](crate::KeyedLimiter) that gets the quota.
///
/// Time is cut into ticks: 0.1 s for periods up to 6 s, 1 s up to a minute, and a sixtieth of a
/// longer period. A charge counts until one period after its tick began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Quota {
    limit: u32,
    period: Duration,
    strict: bool,
}

impl Quota {
    /// At most `limit` in `period`.
    pub const fn new(limit: u32, period: Duration) -> Quota {
        Quota {
            limit,
            period,
            strict: false,
        }
    }

    /// At most `limit` in a second.
    pub const fn per_second(limit: u32) -> Quota {
        Quota::new(limit, Duration::from_secs(1))
    }

    /// At most `limit` in a minute.
    pub const fn per_minute(limit: u32) -> Quota {
        Quota::new(limit, Duration::from_secs(60))
    }

    /// At most `limit` in an hour.
    pub const fn per_hour(limit: u32) -> Quota {
        Quota::new(limit, Duration::from_secs(3600))
    }

    /// At most `limit` in 24 hours.
    pub const fn per_day(limit: u32) -> Quota {
        Quota::new(limit, Duration::from_secs(86_400))
    }

    /// Holds each charge one tick longer, so that no span of a whole period ever has more than
    /// the limit. Use it to keep inside someone else's limit.
    pub const fn strict(self) -> Quota {
        let strict = true;
        Quota { strict, ..self }
    }

    /// The most that the period may hold.
    pub const fn limit(&self) -> u32 {
        self.limit
    }

    /// The length of the rolling window.
    pub const fn period(&self) -> Duration {
        self.period
    }

    /// Whether it is [strict](Self::strict).
    pub const fn is_strict(&self) -> bool {
        self.strict
    }

    /// The period of a quota that is in range.
    pub(crate) fn checked(self) -> Result<Period, Error> {
        if self.limit > MAX_QUOTA {
            let limit = self.limit;
            return Err(Error::invalid(format!(
                "the limit {limit} is above the highest, {MAX_QUOTA}"
            )));
        }
        Period::new(self.period)
    }
}
