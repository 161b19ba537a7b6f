//! The answer to a request.

use crate::value::{
    caption::Caption,
    name::Name,
    outcome::{Layer, Outcome, Source},
    style::Styles,
    terms::Standing,
    usage::{LayerAnswer, SECOND, Usage, Wait},
};
use std::{fmt, num::NonZeroU32};

/// The outcomes' codes.
const ADMITTED: u64 = 0;
const DENIED: u64 = 1;
const UNAUTHORIZED: u64 = 2;
const UNAVAILABLE: u64 = 3;
const AMBIGUOUS_PATH: u64 = 4;
const BLOCKED: u64 = 5;
const OUTCOME: u64 = 7;
const MET_A_WINDOW: u64 = 1 << 3;
const STYLES: u32 = 4;

/// The answer to one request, with what its headers say.
///
/// The figures describe the *reported layer* after the decision: the refusing layer, or else
/// the account, or else the window with the least room. They are `None` where the header is not sent.
#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use = "a refused request must not reach the handler"]
pub struct Decision {
    // Whole words, since copying fields that were written one by one stalls the processor.
    limit: u64,
    used: u64,
    wait: Wait,
    standing_and_reset: u64,
    /// A [`Caption`], and in its lowest byte [`Styles`], [`MET_A_WINDOW`] and the outcome's code.
    details: u64,
}

impl Decision {
    /// Admitted without meeting a window.
    pub(crate) const UNLIMITED: Decision = Decision::without_window(ADMITTED, Wait::NONE);
    pub(crate) const UNAUTHORIZED: Decision = Decision::without_window(UNAUTHORIZED, Wait::NONE);
    pub(crate) const UNAVAILABLE: Decision = Decision::without_window(UNAVAILABLE, Wait(SECOND));
    pub(crate) const AMBIGUOUS_PATH: Decision =
        Decision::without_window(AMBIGUOUS_PATH, Wait::NONE);
    pub(crate) const BLOCKED: Decision = Decision::without_window(BLOCKED, Wait::NONE);

    const fn without_window(code: u64, wait: Wait) -> Decision {
        Decision {
            limit: 0,
            used: 0,
            wait,
            standing_and_reset: 0,
            details: code,
        }
    }

    /// A copy for a call that is seldom made. The original can then stay in registers.
    #[inline(always)]
    pub(crate) fn by_fields(&self) -> Decision {
        Decision { ..*self }
    }

    /// It reports one window.
    #[inline(always)]
    pub(crate) fn of_window(caption: Caption, answer: LayerAnswer) -> Decision {
        let LayerAnswer { usage, wait } = answer;
        let code = if answer.fits() { ADMITTED } else { DENIED };
        Decision {
            limit: usage.limit,
            used: usage.used,
            wait,
            standing_and_reset: usage.reset.into(),
            details: caption.0 | MET_A_WINDOW | code,
        }
    }

    #[inline(always)]
    pub(crate) fn of_address(answer: LayerAnswer, styles: Styles) -> Decision {
        Decision::of_window(Caption::of_layer(Layer::Ip), answer).with_styles(styles)
    }

    #[inline]
    pub(crate) fn with_styles(mut self, styles: Styles) -> Decision {
        self.details |= u64::from(styles.0) << STYLES;
        self
    }

    #[inline]
    pub(crate) fn with_standing(mut self, standing: Option<Standing>) -> Decision {
        self.standing_and_reset |= u64::from(standing.map_or(0, |it| it.0.get())) << 32;
        self
    }

    #[inline]
    pub(crate) fn with_wait(self, wait: Wait) -> Decision {
        Decision { wait, ..self }
    }

    #[cfg(feature = "tower")]
    pub(crate) fn with_used(self, used: u64) -> Decision {
        Decision { used, ..self }
    }

    /// `None` unless the request got as far as an account.
    #[inline]
    pub(crate) fn standing(&self) -> Option<Standing> {
        NonZeroU32::new((self.standing_and_reset >> 32) as u32).map(Standing)
    }

    /// That of the window which is reported.
    #[inline]
    pub(crate) fn caption(&self) -> Caption {
        Caption(self.details & !0xff)
    }

    #[inline]
    pub(crate) fn styles(&self) -> Styles {
        Styles(self.details as u8 >> STYLES)
    }

    #[inline]
    pub(super) fn wait(&self) -> Wait {
        self.wait
    }

    /// The named limit whose window is reported.
    #[inline]
    pub(crate) fn limit_name(&self) -> Option<Name> {
        self.caption().name()
    }

    /// The window that is reported, after the decision.
    #[inline]
    pub fn usage(&self) -> Option<Usage> {
        (self.details & MET_A_WINDOW != 0).then_some(Usage {
            limit: self.limit,
            used: self.used,
            reset: self.standing_and_reset as u32,
        })
    }

    /// What is to become of the request.
    #[inline]
    pub fn outcome(&self) -> Outcome {
        match self.details & OUTCOME {
            ADMITTED => Outcome::Admitted,
            DENIED => Outcome::Denied(self.caption().layer()),
            UNAUTHORIZED => Outcome::Unauthorized,
            UNAVAILABLE => Outcome::Unavailable,
            AMBIGUOUS_PATH => Outcome::AmbiguousPath,
            _ => Outcome::Blocked,
        }
    }

    /// Whether the request may reach the handler.
    #[inline]
    pub fn is_admitted(&self) -> bool {
        self.details & OUTCOME == ADMITTED
    }

    /// The HTTP status of the outcome: 200, 400, 401, 403, 429 or 503.
    pub fn status(&self) -> u16 {
        match self.outcome() {
            Outcome::Admitted => 200,
            Outcome::Unauthorized => 401,
            Outcome::Denied(_) => 429,
            Outcome::Unavailable => 503,
            Outcome::AmbiguousPath => 400,
            Outcome::Blocked => 403,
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
    pub fn limit(&self) -> Option<u64> {
        self.usage().map(|usage| usage.limit())
    }

    /// What still fits in the reported layer.
    #[inline]
    pub fn remaining(&self) -> Option<u64> {
        self.usage().map(|usage| usage.remaining())
    }

    /// Seconds, rounded up, until [`remaining`](Self::remaining) next rises; the window's period
    /// where it cannot.
    #[inline]
    pub fn reset(&self) -> Option<u64> {
        self.usage().map(|usage| usage.reset())
    }

    /// Seconds, rounded up, until a refused request would fit the layer that refused it.
    /// `None` if it was not refused, or never will fit.
    #[inline]
    pub fn retry_after(&self) -> Option<u64> {
        self.wait.seconds()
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
            (Outcome::Blocked, ..) => f.write_str("the address is blocked"),
            _ => f.write_str("the key is missing or unknown"),
        }
    }
}

/// So that `?` passes on the refusal of [`Limiter::admit_ip`](crate::Limiter::admit_ip).
impl std::error::Error for Decision {}
