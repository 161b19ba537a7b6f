//! The answer to a request, and the rule for which layer it reports.

use crate::value::{
    name::Name,
    usage::{LayerAnswer, Usage, Wait},
};
use std::fmt;

/// A kind of window that a request passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Layer {
    /// The client's address.
    Ip,
    /// The account, shared by all its keys.
    Account,
    /// One limited action of the account.
    Action,
    /// One of the policy's named limits. [`Decision::denied_by_name`] tells which.
    Limit,
}

impl Layer {
    /// The name in a refusal: `ip`, `api_requests_per_minute` or `action`. A named limit
    /// has its own name there, and `limit` here.
    pub const fn as_str(self) -> &'static str {
        match self {
            Layer::Ip => "ip",
            Layer::Account => "api_requests_per_minute",
            Layer::Action => "action",
            Layer::Limit => "limit",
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
    /// The account's plan.
    Plan,
}

impl Source {
    /// The name in a header: `tier`, `custom` or `plan`.
    pub const fn as_str(self) -> &'static str {
        match self {
            Source::Tier => "tier",
            Source::Custom => "custom",
            Source::Plan => "plan",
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
    /// Its key cannot be checked now: a 503. Only [`Caller::unavailable`](crate::Caller::unavailable)
    /// leads here.
    Unavailable,
}

/// What a policy grants an account.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EffectiveLimit {
    pub(crate) limit: u32,
    pub(crate) tier: u8,
    pub(crate) source: Source,
    /// The account's plan, if the policy has it.
    pub(crate) plan: Option<Name>,
}

/// The answer to one request, with what its headers say.
///
/// The figures describe the *reported layer* after the decision: the refusing layer, or else
/// the account, or else the window with the least room. They are `None` where the header is not sent.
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
    plan: Option<Name>,
    /// The named limit whose window is reported.
    named: Option<Name>,
}

impl Decision {
    /// Admitted without meeting a window.
    pub(crate) const UNLIMITED: Decision = Decision {
        outcome: Outcome::Admitted,
        answer: LayerAnswer::BLANK,
        met_a_window: false,
        tier: 0,
        source: None,
        plan: None,
        named: None,
    };

    pub(crate) const UNAUTHORIZED: Decision = Decision {
        outcome: Outcome::Unauthorized,
        ..Decision::UNLIMITED
    };

    pub(crate) const UNAVAILABLE: Decision = Decision {
        outcome: Outcome::Unavailable,
        answer: LayerAnswer {
            wait: Wait(1),
            ..LayerAnswer::BLANK
        },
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
            plan: terms.plan,
            ..reported
        }
    }

    /// Takes in the named limits that applied, in the policy's order. The longest wait is reported
    /// or, without a refusal or an account, the least room. On a tie, the first limit is.
    #[inline]
    pub(crate) fn weigh_limit(&mut self, name: Name, answer: LayerAnswer) {
        let standing = if !answer.fits() {
            answer.wait().cmp(&self.answer.wait())
        } else if !self.is_admitted() || self.source.is_some() {
            return;
        } else {
            (self.remaining().unwrap_or(u32::MAX)).cmp(&answer.usage().remaining())
        };
        if standing.is_gt() || standing.is_eq() && self.named.is_none() {
            *self = Decision {
                tier: self.tier,
                source: self.source,
                plan: self.plan,
                named: Some(name),
                ..Decision::reporting(Layer::Limit, answer)
            };
        }
    }

    #[cfg(feature = "tower")]
    pub(crate) fn refusing_limit(&self) -> Option<Name> {
        self.named.filter(|_| !self.is_admitted())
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

    /// The HTTP status of the outcome: 200, 401, 429 or 503.
    pub fn status(&self) -> u16 {
        match self.outcome {
            Outcome::Admitted => 200,
            Outcome::Unauthorized => 401,
            Outcome::Denied(_) => 429,
            Outcome::Unavailable => 503,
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

    /// The name of the layer or the named limit that refused the request.
    #[inline]
    pub fn denied_by_name(&self) -> Option<&'static str> {
        let layer = self.denied_by()?;
        Some(self.named.map_or(layer.as_str(), Name::as_str))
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

    /// The account's plan, if it is on one that the policy has.
    #[inline]
    pub fn plan(&self) -> Option<&'static str> {
        self.plan.map(Name::as_str)
    }
}

impl fmt::Display for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.outcome, self.denied_by_name(), self.retry_after()) {
            (_, Some(name), Some(wait)) => write!(f, "refused by {name}; retry in {wait} s"),
            (_, Some(name), None) => write!(f, "refused by {name}; it will never fit"),
            (Outcome::Admitted, ..) => f.write_str("admitted"),
            (Outcome::Unavailable, ..) => f.write_str("the key cannot be checked now"),
            _ => f.write_str("the key is missing or unknown"),
        }
    }
}

/// So that `?` passes on the refusal of [`Limiter::admit_ip`](crate::Limiter::admit_ip).
impl std::error::Error for Decision {}
