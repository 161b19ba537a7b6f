//! The answer to a request.

use crate::value::{
    name::Name,
    outcome::{Layer, Outcome, Source},
    terms::Standing,
    usage::{LayerAnswer, Usage, Wait},
};
use std::{fmt, num::NonZeroU32};

/// By their codes in a decision.
const OUTCOMES: [Outcome; 8] = [
    Outcome::Admitted,
    Outcome::Unauthorized,
    Outcome::Unavailable,
    Outcome::AmbiguousPath,
    Outcome::Denied(Layer::Ip),
    Outcome::Denied(Layer::Account),
    Outcome::Denied(Layer::Action),
    Outcome::Denied(Layer::Limit),
];
const FIRST_DENIAL: u64 = 4;
const MET_A_WINDOW: u64 = 1 << 3;
const LIMIT_NAME: u32 = 16;
const STANDING: u32 = 32;

/// The answer to one request, with what its headers say.
///
/// The figures describe the *reported layer* after the decision: the refusing layer, or else
/// the account, or else the window with the least room. They are `None` where the header is not sent.
#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use = "a refused request must not reach the handler"]
pub struct Decision {
    // Whole words, since copying fields that were written one by one stalls the processor.
    limit_and_used: u64,
    wait_and_reset: u64,
    /// From the top: the account's [`Standing`] (32 bits), the name of a reported named limit (16),
    /// [`MET_A_WINDOW`], and the outcome's code (3).
    details: u64,
}

impl Decision {
    /// Admitted without meeting a window.
    pub(crate) const UNLIMITED: Decision = Decision::without_window(0, Wait::NONE);
    pub(crate) const UNAUTHORIZED: Decision = Decision::without_window(1, Wait::NONE);
    pub(crate) const UNAVAILABLE: Decision = Decision::without_window(2, Wait(1));
    pub(crate) const AMBIGUOUS_PATH: Decision = Decision::without_window(3, Wait::NONE);

    const fn without_window(code: u64, wait: Wait) -> Decision {
        Decision {
            limit_and_used: 0,
            wait_and_reset: (wait.0 as u64) << 32,
            details: code,
        }
    }

    /// A copy for a call that is seldom made. The original can then stay in registers.
    #[inline(always)]
    pub(crate) fn by_fields(&self) -> Decision {
        Decision::UNLIMITED.with_words([self.limit_and_used, self.wait_and_reset, self.details])
    }

    #[inline]
    fn with_words(self, [limit_and_used, wait_and_reset, details]: [u64; 3]) -> Decision {
        Decision {
            limit_and_used,
            wait_and_reset,
            details,
        }
    }

    /// It reports one window. `name` is that of a named limit.
    #[inline(always)]
    pub(crate) fn of_window(layer: Layer, name: Option<Name>, answer: LayerAnswer) -> Decision {
        let LayerAnswer { usage, wait } = answer;
        let code = if answer.fits() {
            0
        } else {
            FIRST_DENIAL + layer as u64
        };
        Decision {
            limit_and_used: u64::from(usage.limit) << 32 | u64::from(usage.used),
            wait_and_reset: u64::from(wait.0) << 32 | u64::from(usage.reset),
            details: u64::from(Name::to_bits(name)) << LIMIT_NAME | MET_A_WINDOW | code,
        }
    }

    #[inline(always)]
    pub(crate) fn of_address(answer: LayerAnswer) -> Decision {
        Decision::of_window(Layer::Ip, None, answer)
    }

    #[inline]
    pub(crate) fn with_standing(self, standing: Option<Standing>) -> Decision {
        let details = self.details | u64::from(standing.map_or(0, |it| it.0.get())) << STANDING;
        Decision { details, ..self }
    }

    /// `None` unless the request got as far as an account.
    #[cfg(feature = "tower")]
    pub(crate) fn with_used(mut self, used: u32) -> Decision {
        self.limit_and_used = (self.limit_and_used >> 32 << 32) + u64::from(used);
        self
    }

    #[inline]
    pub(crate) fn standing(&self) -> Option<Standing> {
        NonZeroU32::new((self.details >> STANDING) as u32).map(Standing)
    }

    /// The named limit whose window is reported.
    #[inline]
    pub(crate) fn limit_name(&self) -> Option<Name> {
        Name::from_bits((self.details >> LIMIT_NAME) as u16)
    }

    #[inline]
    pub(crate) fn usage(&self) -> Option<Usage> {
        (self.details & MET_A_WINDOW != 0).then_some(Usage {
            limit: (self.limit_and_used >> 32) as u32,
            used: self.limit_and_used as u32,
            reset: self.wait_and_reset as u32,
        })
    }

    /// What is to become of the request.
    #[inline]
    pub fn outcome(&self) -> Outcome {
        OUTCOMES[self.details as usize % OUTCOMES.len()]
    }

    /// Whether the request may reach the handler.
    #[inline]
    pub fn is_admitted(&self) -> bool {
        self.details.is_multiple_of(OUTCOMES.len() as u64)
    }

    /// The HTTP status of the outcome: 200, 400, 401, 429 or 503.
    pub fn status(&self) -> u16 {
        match self.outcome() {
            Outcome::Admitted => 200,
            Outcome::Unauthorized => 401,
            Outcome::Denied(_) => 429,
            Outcome::Unavailable => 503,
            Outcome::AmbiguousPath => 400,
        }
    }

    /// The layer that refused the request.
    #[inline]
    pub fn denied_by(&self) -> Option<Layer> {
        match self.outcome() {
            Outcome::Denied(layer) => Some(layer),
            _ => None,
        }
    }

    /// The name of the layer or the named limit that refused the request.
    #[inline]
    pub fn denied_by_name(&self) -> Option<&'static str> {
        let layer = self.denied_by()?;
        Some(self.limit_name().map_or(layer.as_str(), Name::as_str))
    }

    /// The reported layer's limit.
    #[inline]
    pub fn limit(&self) -> Option<u32> {
        self.usage().map(|usage| usage.limit())
    }

    /// What still fits in the reported layer.
    #[inline]
    pub fn remaining(&self) -> Option<u32> {
        self.usage().map(|usage| usage.remaining())
    }

    /// Seconds, rounded up, until [`remaining`](Self::remaining) next rises; the window's period
    /// where it cannot.
    #[inline]
    pub fn reset(&self) -> Option<u32> {
        self.usage().map(|usage| usage.reset())
    }

    /// Seconds, rounded up, until a refused request would fit the layer that refused it.
    /// `None` if it was not refused, or never will fit.
    #[inline]
    pub fn retry_after(&self) -> Option<u32> {
        Wait((self.wait_and_reset >> 32) as u32).finite()
    }

    /// The tier that the account has earned, also under an override. `None` under a policy without
    /// tiers.
    #[inline]
    pub fn tier(&self) -> Option<u32> {
        self.standing()?.tier()
    }

    /// Where the account's limit comes from.
    #[inline]
    pub fn source(&self) -> Option<Source> {
        self.standing()?.source()
    }

    /// The account's plan, if it is on one that the policy has.
    #[inline]
    pub fn plan(&self) -> Option<&'static str> {
        self.standing()?.plan().map(Name::as_str)
    }
}

impl fmt::Debug for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decision")
            .field("outcome", &self.outcome())
            .field("usage", &self.usage())
            .field("retry_after", &self.retry_after())
            .field("named_limit", &self.limit_name())
            .field("tier", &self.tier())
            .field("source", &self.source())
            .field("plan", &self.plan())
            .finish()
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.outcome(), self.denied_by_name(), self.retry_after()) {
            (_, Some(name), Some(wait)) => write!(f, "refused by {name}; retry in {wait} s"),
            (_, Some(name), None) => write!(f, "refused by {name}; it will never fit"),
            (Outcome::Admitted, ..) => f.write_str("admitted"),
            (Outcome::Unavailable, ..) => f.write_str("the key cannot be checked now"),
            (Outcome::AmbiguousPath, ..) => {
                f.write_str("the path can be read as two different routes")
            }
            _ => f.write_str("the key is missing or unknown"),
        }
    }
}

/// So that `?` passes on the refusal of [`Limiter::admit_ip`](crate::Limiter::admit_ip).
impl std::error::Error for Decision {}
