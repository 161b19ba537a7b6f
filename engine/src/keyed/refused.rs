//! Why a keyed limiter said no.

use crate::{Usage, value::usage::Wait};
use std::{fmt, time::Duration};

/// A cost did not fit, and nothing was charged. Of several quotas that refuse, it describes the
/// one with the longest wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refused {
    pub(super) wait: Wait,
    pub(super) period_seconds: u32,
    pub(super) usage: Usage,
}

impl Refused {
    /// How long until the tick in which the cost fits, if nothing else is charged, rounded up to
    /// a tenth of a second. `None` if the cost is above the limit, and never will fit.
    pub fn wait(&self) -> Option<Duration> {
        self.wait.finite()
    }

    /// The period of the quota that refused.
    pub fn period(&self) -> Duration {
        Duration::from_secs(self.period_seconds.into())
    }

    /// The key's window under that quota.
    pub fn usage(&self) -> Usage {
        self.usage
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (limit, period) = (self.usage.limit(), self.period());
        match self.wait() {
            Some(wait) => write!(f, "over the limit of {limit} in {period:?}; wait {wait:?}"),
            None => write!(f, "the cost is above the limit of {limit} in {period:?}"),
        }
    }
}

impl std::error::Error for Refused {}
