//! The four ways in which a limit can count.

use super::{
    period::Period,
    usage::{MAX_QUOTA, SECOND, nanos},
    zone::{DAY, TimeZone},
};
use crate::Error;
use std::{str::FromStr, time::Duration};

const SHORTEST_TIME: Duration = Duration::from_millis(1);
const LONGEST_TIME: Duration = Duration::from_secs(366 * DAY);
/// The highest rate and size of a bucket.
pub(crate) const MAX_BUCKET: u64 = 1_000_000_000_000;
/// Ten years, in nanoseconds.
pub(crate) const LONGEST_REFILL: u64 = 10 * nanos(LONGEST_TIME);
pub(crate) const MAX_CALENDAR: u64 = 10_000_000_000_000;

/// How a [`Limit`](crate::Limit) or a [`Quota`](crate::Quota) counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// At most the limit in any period.
    Rolling {
        /// Whole seconds up to 60, or whole minutes up to 31 days.
        per: Duration,
    },
    /// It starts full, and refills steadily at the limit in each period.
    Bucket {
        /// From 1 ms to 366 days.
        per: Duration,
        /// Its size. Refilling that takes at most 10 years.
        burst: u64,
    },
    /// At most the limit in each period of the calendar.
    Calendar {
        /// The period.
        resets: Resets,
        /// Where its dates begin.
        zone: TimeZone,
    },
    /// At most so many requests at once.
    InFlight {
        /// When a decision service frees a place whose ticket has not been settled.
        max_hold: Option<Duration>,
    },
}

/// The period of a calendar quota.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Resets {
    /// At midnight.
    Day,
    /// On Monday.
    Week,
    /// On the first of the month.
    Month,
    /// On the first of January.
    Year,
    /// Each month on the account's [billing day](crate::Account::set_billing_day).
    Billing,
}

impl Resets {
    /// The spelling in a policy file.
    pub const fn as_str(self) -> &'static str {
        match self {
            Resets::Day => "day",
            Resets::Week => "week",
            Resets::Month => "month",
            Resets::Year => "year",
            Resets::Billing => "billing",
        }
    }

    const fn usual_days(self) -> u64 {
        match self {
            Resets::Day => 1,
            Resets::Week => 7,
            Resets::Month | Resets::Billing => 30,
            Resets::Year => 365,
        }
    }
}

impl FromStr for Resets {
    type Err = Error;

    fn from_str(text: &str) -> Result<Resets, Error> {
        use Resets::{Billing, Day, Month, Week, Year};
        let all = [Day, Week, Month, Year, Billing];
        let is_it = |it: &Resets| it.as_str().eq_ignore_ascii_case(text.trim());
        all.into_iter().find(is_it).ok_or_else(|| {
            let known = all.map(Resets::as_str);
            Error::invalid(format!("{text:?} is not one of {known:?}"))
        })
    }
}

/// The field that is wrong, and why.
pub(crate) type Flaw = (&'static str, String);

/// For settings of different kinds on one limit.
pub(crate) const FOUR_KINDS: &str = "a limit is one of four kinds: a rolling window has per = \"1m\"; \
    a bucket has per = \"1s\" and burst = 50; a calendar quota has resets = \"month\", and perhaps \
    time_zone; and requests at once have in_flight = true, and perhaps max_hold";

fn check_range(field: &'static str, value: i128, lowest: u64, highest: u64) -> Result<u64, Flaw> {
    let value_in_range = u64::try_from(value)
        .ok()
        .filter(|it| (lowest..=highest).contains(it));
    let cause = || format!("{value} is not a whole number from {lowest} to {highest}");
    value_in_range.ok_or_else(|| (field, cause()))
}

pub(crate) fn check_burst(burst: i128) -> Result<u64, Flaw> {
    check_range("burst", burst, 1, MAX_BUCKET)
}

fn check_time(field: &'static str, time: Duration) -> Result<(), Flaw> {
    let is_right = (SHORTEST_TIME..=LONGEST_TIME).contains(&time);
    let cause = || format!("{time:?} is not from 1 ms to 366 days");
    is_right.then_some(()).ok_or_else(|| (field, cause()))
}

impl Kind {
    /// The highest limit: 10<sup>12</sup> for a bucket, 10<sup>13</sup> for a calendar quota, and
    /// otherwise [`MAX_QUOTA`].
    pub const fn highest_limit(&self) -> u64 {
        match self {
            Kind::Rolling { .. } | Kind::InFlight { .. } => MAX_QUOTA,
            Kind::Bucket { .. } => MAX_BUCKET,
            Kind::Calendar { .. } => MAX_CALENDAR,
        }
    }

    /// The time that the limit is for. A month counts as 30 days and a year as 365, and requests in
    /// flight have none.
    pub const fn period(&self) -> Duration {
        match *self {
            Kind::Rolling { per } | Kind::Bucket { per, .. } => per,
            Kind::Calendar { resets, .. } => Duration::from_secs(resets.usual_days() * DAY),
            Kind::InFlight { .. } => Duration::ZERO,
        }
    }

    /// Like the next two, `None` if this kind has no such setting.
    pub(crate) const fn with_burst(self, burst: u64) -> Option<Kind> {
        match self {
            Kind::Rolling { per } | Kind::Bucket { per, .. } => Some(Kind::Bucket { per, burst }),
            _ => None,
        }
    }

    pub(crate) const fn with_zone(self, zone: TimeZone) -> Option<Kind> {
        match self {
            Kind::Calendar { resets, .. } => Some(Kind::Calendar { resets, zone }),
            _ => None,
        }
    }

    pub(crate) fn with_max_hold(self, time: Duration) -> Option<Kind> {
        let max_hold = Some(time);
        self.is_in_flight().then_some(Kind::InFlight { max_hold })
    }

    #[inline]
    pub(crate) fn is_in_flight(&self) -> bool {
        matches!(self, Kind::InFlight { .. })
    }

    pub(crate) fn is_by_billing_day(&self) -> bool {
        matches!(
            self,
            Kind::Calendar {
                resets: Resets::Billing,
                ..
            }
        )
    }

    /// For a plan's or an account's value, which may be 0 for any kind.
    pub(crate) fn check_value(&self, value: i128) -> Result<u64, Flaw> {
        check_range("limit", value, 0, self.highest_limit())
    }

    pub(crate) fn check_limit(&self, limit: i128) -> Result<u64, Flaw> {
        let lowest = matches!(self, Kind::Bucket { .. }).into();
        check_range("limit", limit, lowest, self.highest_limit())
    }

    pub(crate) fn check(&self, limit: u64) -> Result<(), Flaw> {
        self.check_limit(limit.into())?;
        match *self {
            Kind::Rolling { per } => {
                (Period::new(per).map(drop)).map_err(|it| ("per", it.to_string()))
            }
            Kind::Bucket { per, burst } => {
                check_time("per", per)?;
                check_burst(burst.into())?;
                let is_in_time = self.nanos_for_the_limit(limit) <= LONGEST_REFILL.into();
                let cause = || format!("{burst} would take over 10 years to refill");
                is_in_time.then_some(()).ok_or_else(|| ("burst", cause()))
            }
            Kind::Calendar { .. } => Ok(()),
            Kind::InFlight { max_hold } => max_hold.map_or(Ok(()), |it| check_time("max_hold", it)),
        }
    }

    fn nanos_for_the_limit(&self, limit: u64) -> u128 {
        match *self {
            Kind::Bucket { per, burst } => {
                (per.as_nanos() * u128::from(burst)).div_ceil(limit.max(1).into())
            }
            _ => self.period().as_nanos(),
        }
    }

    /// The seconds, rounded up, in which all that the headers call the limit comes back.
    pub(crate) fn seconds_for_the_limit(&self, limit: u64) -> u32 {
        self.nanos_for_the_limit(limit).div_ceil(SECOND.into()) as u32
    }

    /// Whether usage under this kind holds under the other.
    pub(crate) fn counts_like(self, other: Kind) -> bool {
        match (self, other) {
            (Kind::Bucket { per, .. }, Kind::Bucket { per: other, .. }) => per == other,
            (Kind::InFlight { .. }, Kind::InFlight { .. }) => true,
            _ => self == other,
        }
    }

    /// The same for two kinds exactly when one [counts like](Self::counts_like) the other. It has no `/`.
    /// Stored data depends on it.
    pub(crate) fn series(&self) -> String {
        match *self {
            Kind::Rolling { per } => per.as_secs().to_string(),
            Kind::Bucket { per, .. } => format!("bucket@{}", per.as_nanos()),
            Kind::Calendar { resets, zone } => {
                format!("{}@{}", resets.as_str(), zone.name().replace('/', ":"))
            }
            Kind::InFlight { .. } => "in-flight".into(),
        }
    }

    /// Some kind that has this [`series`](Self::series), and is right with a limit of 1.
    pub(crate) fn of_series(series: &str) -> Option<Kind> {
        let kind = match series.split_once('@') {
            None => Kind::Rolling {
                per: Duration::from_secs(series.parse().ok()?),
            },
            Some(("bucket", per)) => Kind::Bucket {
                per: Duration::from_nanos(per.parse().ok()?),
                burst: 1,
            },
            Some((resets, zone)) => Kind::Calendar {
                resets: resets.parse().ok()?,
                zone: zone.replace(':', "/").parse().ok()?,
            },
        };
        kind.check(1).is_ok().then_some(kind)
    }
}
