//! Why a keyed limiter said no.

use crate::{Usage, value::usage::Wait};
use std::{fmt, time::Duration};

/// A cost did not fit, and nothing was charged. Of several quotas that refuse, it describes the
/// one with the longest wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refused {
    pub(super) wait: Wait,
    pub(super) period: Duration,
    pub(super) usage: Usage,
}

impl Refused {
    /// How long until the cost fits, if nothing else is charged. A rolling window rounds that up to
    /// a tenth of a second, and for requests in flight it is a second. `None` if the cost is above
    /// the limit, and never will fit.
    pub fn wait(&self) -> Option<Duration> {
        self.wait.finite()
    }

    /// The [period](crate::Kind::period) of the quota that refused.
    pub fn period(&self) -> Duration {
        self.period
    }

    /// The key's window under that quota.
    pub fn usage(&self) -> Usage {
        self.usage
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = match (self.usage.limit(), self.period) {
            (limit, Duration::ZERO) => format!("{limit} at once"),
            (limit, period) => format!("{limit} in {period:?}"),
        };
        match self.wait() {
            Some(wait) => write!(f, "over the limit of {limit}; wait {wait:?}"),
            None => write!(f, "the cost is above the limit of {limit}"),
        }
    }
}

impl std::error::Error for Refused {}
