//! A limit with its period.

use super::kind::FOUR_KINDS;
use crate::{Error, Kind, Resets, TimeZone};
use std::time::Duration;

/// How much one key may use.
///
/// ```
/// use ringlimit::{Quota, Resets};
///
/// let rolling = Quota::per_minute(100);
/// let bucket = Quota::per_second(10).burst(50);
/// let monthly = Quota::calendar(5_000_000_000, Resets::Month);
/// let streams = Quota::in_flight(4);
/// ```
///
/// [`Kind`] gives the ranges, which are checked by the [`KeyedLimiter`](crate::KeyedLimiter) that
/// gets the quota.
///
/// A rolling window cuts time into ticks: 0.1 s for periods up to 6 s, 1 s up to a minute, and a
/// sixtieth of a longer period. A charge counts until one period after its tick began.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Quota {
    limit: u64,
    kind: Kind,
    strict: bool,
    /// It was given a setting of another kind.
    is_mixed: bool,
}

impl Quota {
    const fn of_kind(limit: u64, kind: Kind) -> Quota {
        Quota {
            limit,
            kind,
            strict: false,
            is_mixed: false,
        }
    }

    /// At most `limit` in a rolling `period`.
    pub const fn new(limit: u64, period: Duration) -> Quota {
        Quota::of_kind(limit, Kind::Rolling { per: period })
    }

    /// At most `limit` in a second.
    pub const fn per_second(limit: u64) -> Quota {
        Quota::new(limit, Duration::from_secs(1))
    }

    /// At most `limit` in a minute.
    pub const fn per_minute(limit: u64) -> Quota {
        Quota::new(limit, Duration::from_secs(60))
    }

    /// At most `limit` in an hour.
    pub const fn per_hour(limit: u64) -> Quota {
        Quota::new(limit, Duration::from_secs(3600))
    }

    /// At most `limit` in 24 hours.
    pub const fn per_day(limit: u64) -> Quota {
        Quota::new(limit, Duration::from_secs(86_400))
    }

    /// At most `limit` in each day, week, month or year, which begins in UTC unless a
    /// [`time_zone`](Self::time_zone) is given.
    pub const fn calendar(limit: u64, resets: Resets) -> Quota {
        let zone = TimeZone::UTC;
        Quota::of_kind(limit, Kind::Calendar { resets, zone })
    }

    /// At most `limit` requests at once. See [`KeyedLimiter::enter`](crate::KeyedLimiter::enter).
    pub const fn in_flight(limit: u64) -> Quota {
        Quota::of_kind(limit, Kind::InFlight { max_hold: None })
    }

    /// Makes it a bucket, which holds `size`, starts full, and refills steadily at the limit in
    /// each period.
    pub const fn burst(self, size: u64) -> Quota {
        self.with_kind(self.kind.with_burst(size))
    }

    /// Where the dates of a [calendar](Self::calendar) quota begin.
    pub const fn time_zone(self, zone: TimeZone) -> Quota {
        self.with_kind(self.kind.with_zone(zone))
    }

    const fn with_kind(mut self, kind: Option<Kind>) -> Quota {
        match kind {
            Some(kind) => self.kind = kind,
            None => self.is_mixed = true,
        }
        self
    }

    /// Holds each charge of a rolling window one tick longer, so that no span of a whole period
    /// ever has more than the limit. Use it to keep inside someone else's limit.
    pub const fn strict(self) -> Quota {
        let strict = true;
        Quota { strict, ..self }
    }

    /// The most in one period, or at once.
    pub const fn limit(&self) -> u64 {
        self.limit
    }

    /// How it counts.
    pub const fn kind(&self) -> Kind {
        self.kind
    }

    /// See [`Kind::period`].
    pub const fn period(&self) -> Duration {
        self.kind.period()
    }

    /// Whether it is [strict](Self::strict).
    pub const fn is_strict(&self) -> bool {
        self.strict
    }

    pub(crate) fn check(self) -> Result<(), Error> {
        if self.is_mixed {
            return Err(Error::invalid(FOUR_KINDS));
        }
        if self.kind.is_by_billing_day() {
            return Err(Error::invalid(
                "only an account has a billing day; use Resets::Month, or a Limiter",
            ));
        }
        let checked = self.kind.check(self.limit);
        checked.map_err(|(field, cause)| Error::invalid(format!("a quota's {field}: {cause}")))
    }
}
