//! The answer to a request, and the rule for which layer it reports.

use crate::value::usage::{LayerAnswer, Usage};

/// One of the three windows that a request passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Layer {
    /// The client's address.
    Ip,
    /// The account, shared by all its keys.
    Account,
    /// One limited action of the account.
    Action,
}

impl Layer {
    /// The name in a refusal: `ip`, `api_requests_per_minute` or `action`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Layer::Ip => "ip",
            Layer::Account => "api_requests_per_minute",
            Layer::Action => "action",
        }
    }
}

/// Where an account's limit comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Source {
    /// The tier that its spend has earned.
    Tier,
    /// An override.
    Custom,
}

impl Source {
    /// The name in a header: `tier` or `custom`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Source::Tier => "tier",
            Source::Custom => "custom",
        }
    }
}

/// What is to become of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// It goes to the handler.
    Admitted,
    /// Its key is unknown: a 401.
    Unauthorized,
    /// This layer refused it: a 429.
    Denied(Layer),
}

/// What a policy grants an account.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EffectiveLimit {
    pub(crate) limit: u32,
    pub(crate) tier: u8,
    pub(crate) source: Source,
}

/// The answer to one request, with what its headers say.
///
/// The figures describe the *reported layer* after the decision: the refusing layer, or else
/// the account, or else the address. They are `None` where the header is not sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a refused request must not reach the handler"]
pub struct Decision {
    /// Of the reported layer, if there is one.
    answer: LayerAnswer,
    met_a_window: bool,
    outcome: Outcome,
    tier: u8,
    /// `None` unless the account's step ran.
    source: Option<Source>,
}

impl Decision {
    /// Admitted without meeting a window.
    pub(crate) const UNLIMITED: Decision = Decision {
        outcome: Outcome::Admitted,
        answer: LayerAnswer::BLANK,
        met_a_window: false,
        tier: 0,
        source: None,
    };

    pub(crate) const UNAUTHORIZED: Decision = Decision {
        outcome: Outcome::Unauthorized,
        ..Decision::UNLIMITED
    };

    #[inline]
    fn reporting(layer: Layer, answer: LayerAnswer) -> Decision {
        Decision {
            outcome: if answer.fits() {
                Outcome::Admitted
            } else {
                Outcome::Denied(layer)
            },
            answer,
            met_a_window: true,
            ..Decision::UNLIMITED
        }
    }

    #[inline]
    pub(crate) fn of_address(answer: LayerAnswer) -> Decision {
        Decision::reporting(Layer::Ip, answer)
    }

    /// Of two refusals it reports the longer wait, and the action on a tie.
    #[inline]
    pub(crate) fn of_account(
        terms: EffectiveLimit,
        account: LayerAnswer,
        action: Option<LayerAnswer>,
    ) -> Decision {
        let reported = match action {
            Some(action) if !action.fits() && action.wait() >= account.wait() => {
                Decision::reporting(Layer::Action, action)
            }
            _ => Decision::reporting(Layer::Account, account),
        };
        Decision {
            tier: terms.tier,
            source: Some(terms.source),
            ..reported
        }
    }

    #[inline]
    fn usage(&self) -> Option<Usage> {
        self.met_a_window.then_some(self.answer.usage())
    }

    /// What is to become of the request.
    #[inline]
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// Whether the request may reach the handler.
    #[inline]
    pub fn is_admitted(&self) -> bool {
        self.outcome == Outcome::Admitted
    }

    /// The HTTP status of the outcome: 200, 401 or 429.
    pub fn status(&self) -> u16 {
        match self.outcome {
            Outcome::Admitted => 200,
            Outcome::Unauthorized => 401,
            Outcome::Denied(_) => 429,
        }
    }

    /// The layer that refused the request.
    #[inline]
    pub fn denied_by(&self) -> Option<Layer> {
        match self.outcome {
            Outcome::Denied(layer) => Some(layer),
            _ => None,
        }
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

    /// Seconds, rounded up, until [`remaining`](Self::remaining) next rises; 60 where it cannot.
    #[inline]
    pub fn reset(&self) -> Option<u32> {
        self.usage().map(|usage| usage.reset())
    }

    /// Seconds, rounded up, until a refused request would fit the layer that refused it.
    /// `None` if it was not refused, or never will fit.
    #[inline]
    pub fn retry_after(&self) -> Option<u32> {
        self.answer.wait().seconds()
    }

    /// The tier that the account has earned, also under an override.
    #[inline]
    pub fn tier(&self) -> Option<u32> {
        self.source.map(|_| self.tier.into())
    }

    /// Where the account's limit comes from.
    #[inline]
    pub fn source(&self) -> Option<Source> {
        self.source
    }
}
