//! What the comparison times. A case is a row of data.

mod drawn;
mod fixed;

pub use drawn::drawn;
pub use fixed::fixed;

use std::{fmt, time::Duration};

pub const SECOND: Duration = Duration::from_secs(1);
pub const MINUTE: Duration = Duration::from_secs(60);
pub const DAY: Duration = Duration::from_secs(86_400);

/// A limit for an address or an account that a fast loop over many clients stays under.
pub const ROOMY_LAYER: u32 = 10_000_000;
/// The same for a quota or a named limit.
pub const ROOMY_QUOTA: u32 = 1_000_000_000;
/// What a request reserves under [`Features::settling`], and what it settles to.
pub const TOKENS: (u32, u32) = (400, 150);

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Group {
    /// governor answers only yes or no, and a tenth of the requests with an account have an action.
    Original,
    /// Eight ordinary uses, which get a mean of their own.
    Use,
    /// The quotas are buckets, so they do the same job as governor's.
    Bucket,
    /// Like the next, it has a twin with a rolling window to compare its time with.
    Calendar,
    InFlight,
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// `KeyedLimiter::check`.
    Check,
    /// `KeyedLimiter::check_n`.
    CheckN,
    /// `KeyedLimiter::reserve`, settled to half. governor cannot give back, so it only charges.
    Reserve,
    /// `Limiter::check_ip`.
    CheckIp,
    /// `Limiter::check`, where an API key yields the limiter's best handle on the account.
    CheckAccount,
    /// `Limiter::check`, where an API key yields the account's id as text.
    CheckAccountById,
    /// `Limiter::decide`, with an address and an account.
    Decide(Features),
}

/// What the policy has, beside a named limit for each of the case's periods.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Features {
    pub routes: bool,
    /// Every account is on one of two plans, which set its limits.
    pub plans: bool,
    /// A limit on an account's tokens a minute, which each request reserves and settles.
    pub settling: bool,
}

/// Under `decide`, text is an attribute that keys the named limits in place of the account.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    None,
    Integer,
    Ipv4,
    /// Each has a /64 of its own.
    Ipv6,
    /// 12 bytes.
    ShortText,
    /// 32 bytes.
    Text,
    /// 80 bytes.
    LongText,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spread {
    Even,
    /// Popularity falls as 1/rank.
    Skewed,
    /// The mix of a web server's log, on one thread and a simulated clock.
    Visits,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cost {
    One,
    Hundreds,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Admitted,
    /// Nine in ten or more: by the first quota, else by the account, else by the address.
    Refused,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub name: String,
    pub group: Group,
    pub call: Call,
    pub key: Key,
    pub keys: usize,
    pub spread: Spread,
    /// One for each quota of a `KeyedLimiter`, or each named limit of a `Limiter`.
    pub periods: Vec<Duration>,
    pub cost: Cost,
    pub verdict: Verdict,
}

impl Group {
    pub fn has_rolling_windows(self) -> bool {
        !matches!(self, Group::Bucket | Group::Calendar | Group::InFlight)
    }
}

impl Call {
    pub fn is_keyed(self) -> bool {
        matches!(self, Call::Check | Call::CheckN | Call::Reserve)
    }
}

impl Key {
    pub fn text_length(self) -> Option<usize> {
        match self {
            Key::ShortText => Some(12),
            Key::Text => Some(32),
            Key::LongText => Some(80),
            Key::None | Key::Integer | Key::Ipv4 | Key::Ipv6 => None,
        }
    }
}

impl Cost {
    /// The least and the most. No two fit in the most, so one request fills a limit of that size.
    pub fn bounds(self) -> (u16, u16) {
        match self {
            Cost::One => (1, 1),
            Cost::Hundreds => (200, 399),
        }
    }
}

impl Case {
    pub fn threads(&self) -> &'static [usize] {
        match self.spread {
            Spread::Visits => &[1],
            _ => &[1, 2],
        }
    }

    pub fn accounts(&self) -> usize {
        match self.call.is_keyed() || self.call == Call::CheckIp {
            true => 0,
            false => self.keys.min(10_000),
        }
    }

    /// How many requests of each key fill the limit that refuses.
    pub fn allowance(&self) -> Option<u32> {
        (self.verdict == Verdict::Refused).then_some(match self.keys {
            1 if self.group == Group::Original => 20_000,
            ..=10_000 => 10,
            _ => 1,
        })
    }

    fn limit(&self, refuses: bool, roomy: u32) -> u32 {
        let allowance = self.allowance().filter(|_| refuses);
        allowance.map_or(roomy, |it| it * u32::from(self.cost.bounds().1))
    }

    pub fn ip_limit(&self) -> u32 {
        self.limit(self.call == Call::CheckIp, ROOMY_LAYER)
    }

    pub fn account_limit(&self) -> u32 {
        self.limit(self.periods.is_empty(), ROOMY_LAYER)
    }

    /// The limit for each of the periods.
    pub fn quotas(&self) -> Vec<(u32, Duration)> {
        let quota = |(at, &period)| (self.limit(at == 0, ROOMY_QUOTA), period);
        self.periods.iter().enumerate().map(quota).collect()
    }

    /// Whether a run with these counts timed what the case claims.
    pub fn is_as_meant(&self, admitted: u64, denied: u64) -> bool {
        match self.verdict {
            Verdict::Admitted => admitted >= 99 * denied,
            Verdict::Refused => denied >= 9 * admitted,
        }
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.call {
            Call::Decide(has) => {
                let parts = [
                    ("Decide", true),
                    ("+routes", has.routes),
                    ("+plans", has.plans),
                    ("+settling", has.settling),
                ];
                (parts.iter().filter(|it| it.1)).try_for_each(|it| f.write_str(it.0))?;
            }
            call => write!(f, "{call:?}")?,
        }
        write!(f, ", {} {:?} {:?}", self.keys, self.key, self.spread)?;
        if !self.periods.is_empty() {
            write!(f, ", per {:?}", self.periods)?;
        }
        if !self.group.has_rolling_windows() {
            write!(f, ", {:?}", self.group)?;
        }
        write!(f, ", cost {:?}, {:?}", self.cost, self.verdict)
    }
}
