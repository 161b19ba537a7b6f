//! Why a keyed limiter said no.

use crate::{
    Usage,
    value::usage::{LayerAnswer, Wait},
};
use std::{fmt, time::Duration};

const PAUSED: u64 = 1 << 63;

/// A cost did not fit, and nothing was charged. Of several quotas that refuse, it describes the
/// one with the longest wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refused {
    pub(super) wait: Wait,
    /// In nanoseconds, with [`PAUSED`]. A field of its own would make every result slow to copy.
    period: u64,
    pub(super) usage: Usage,
}

impl Refused {
    /// What the quota of this period says, unless the key's pause lasts longer than its wait.
    #[inline(always)]
    pub(crate) fn unless_it_fits(
        answer: LayerAnswer,
        period: u64,
        pause: Wait,
    ) -> Result<Usage, Refused> {
        let LayerAnswer { usage, wait } = answer;
        match wait.max(pause) {
            Wait::NONE => Ok(usage),
            longest => Err(Refused {
                wait: longest,
                period: period | if pause > wait { PAUSED } else { 0 },
                usage,
            }),
        }
    }

    #[inline(always)]
    pub(super) fn by_fields(&self) -> Refused {
        let usage = Usage { ..self.usage };
        Refused { usage, ..*self }
    }

    /// Whether the wait is for the end of a [pause](crate::KeyedLimiter::pause_for).
    pub fn is_paused(&self) -> bool {
        self.period & PAUSED != 0
    }

    /// How long until the cost fits, if nothing else is charged. A rolling window rounds that up to
    /// a tenth of a second, and for requests in flight it is a second. `None` if the cost is above
    /// the limit, and never will fit.
    pub fn wait(&self) -> Option<Duration> {
        self.wait.finite()
    }

    /// The [period](crate::Kind::period) of the quota that refused.
    pub fn period(&self) -> Duration {
        Duration::from_nanos(self.period & !PAUSED)
    }

    /// The key's window under that quota.
    pub fn usage(&self) -> Usage {
        self.usage
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let limit = match (self.usage.limit(), self.period()) {
            (limit, Duration::ZERO) => format!("{limit} at once"),
            (limit, period) => format!("{limit} in {period:?}"),
        };
        match self.wait() {
            Some(wait) if self.is_paused() => write!(f, "the key is paused; wait {wait:?}"),
            Some(wait) => write!(f, "over the limit of {limit}; wait {wait:?}"),
            None => write!(f, "the cost is above the limit of {limit}"),
        }
    }
}

impl std::error::Error for Refused {}
