//! The answer to a request, and the rule for which layer it reports.

use crate::value::{
    name::Name,
    outcome::{Layer, Outcome, Source},
    packed::{EffectiveLimit, Facts, Figures},
    usage::{LayerAnswer, Usage, Wait},
};
use std::fmt;

/// The answer to one request, with what its headers say.
///
/// The figures describe the *reported layer* after the decision: the refusing layer, or else
/// the account, or else the window with the least room. They are `None` where the header is not sent.
#[derive(Clone, Copy, PartialEq, Eq)]
#[must_use = "a refused request must not reach the handler"]
pub struct Decision {
    /// Of the reported layer, if there is one.
    figures: Figures,
    facts: Facts,
}

impl Decision {
    /// Admitted without meeting a window.
    pub(crate) const UNLIMITED: Decision = Decision {
        figures: Figures::new(LayerAnswer::BLANK),
        facts: Facts::new(Outcome::Admitted),
    };

    pub(crate) const UNAUTHORIZED: Decision = Decision {
        figures: Figures::new(LayerAnswer::BLANK),
        facts: Facts::new(Outcome::Unauthorized),
    };

    pub(crate) const UNAVAILABLE: Decision = Decision {
        figures: Figures::new(LayerAnswer {
            wait: Wait(1),
            ..LayerAnswer::BLANK
        }),
        facts: Facts::new(Outcome::Unavailable),
    };

    /// The same, word by word. A call leaves its result in memory, and without this every path
    /// that joins the call's would go through that memory too.
    #[inline(always)]
    pub(crate) fn in_registers(self) -> Decision {
        Decision {
            figures: self.figures.word_by_word(),
            facts: self.facts,
        }
    }

    #[inline]
    fn reporting(layer: Layer, answer: LayerAnswer) -> Decision {
        let facts = Facts::of_window(layer, answer.fits());
        Decision {
            figures: Figures::new(answer),
            facts,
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
        let facts = reported.facts.with_account(terms);
        Decision { facts, ..reported }
    }

    /// Takes in the named limits that applied, in the policy's order. The longest wait is reported
    /// or, without a refusal or an account, the least room. On a tie, the first limit is.
    #[inline]
    pub(crate) fn weigh_limit(&mut self, name: Name, answer: LayerAnswer) {
        let standing = if !answer.fits() {
            answer.wait().cmp(&self.figures.wait())
        } else if !self.is_admitted() || self.facts.source().is_some() {
            return;
        } else {
            (self.remaining().unwrap_or(u32::MAX)).cmp(&answer.usage().remaining())
        };
        if standing.is_gt() || standing.is_eq() && self.facts.named().is_none() {
            let facts = self.facts.reporting_limit(name, answer.fits());
            *self = Decision {
                figures: Figures::new(answer),
                facts,
            };
        }
    }

    #[cfg(feature = "tower")]
    pub(crate) fn refusing_limit(&self) -> Option<Name> {
        self.facts.named().filter(|_| !self.is_admitted())
    }

    #[inline]
    fn usage(&self) -> Option<Usage> {
        self.facts.met_a_window().then_some(self.figures.usage())
    }

    /// What is to become of the request.
    #[inline]
    pub fn outcome(&self) -> Outcome {
        self.facts.outcome()
    }

    /// Whether the request may reach the handler.
    #[inline]
    pub fn is_admitted(&self) -> bool {
        self.outcome() == Outcome::Admitted
    }

    /// The HTTP status of the outcome: 200, 401, 429 or 503.
    pub fn status(&self) -> u16 {
        match self.outcome() {
            Outcome::Admitted => 200,
            Outcome::Unauthorized => 401,
            Outcome::Denied(_) => 429,
            Outcome::Unavailable => 503,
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
        Some(self.facts.named().map_or(layer.as_str(), Name::as_str))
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
        self.figures.wait().seconds()
    }

    /// The tier that the account has earned, also under an override.
    #[inline]
    pub fn tier(&self) -> Option<u32> {
        self.facts.tier().map(u32::from)
    }

    /// Where the account's limit comes from.
    #[inline]
    pub fn source(&self) -> Option<Source> {
        self.facts.source()
    }

    /// The account's plan, if it is on one that the policy has.
    #[inline]
    pub fn plan(&self) -> Option<&'static str> {
        self.facts.plan().map(Name::as_str)
    }
}

impl fmt::Debug for Decision {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Decision")
            .field("outcome", &self.outcome())
            .field("usage", &self.usage())
            .field("retry_after", &self.retry_after())
            .field("named_limit", &self.facts.named())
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
            _ => f.write_str("the key is missing or unknown"),
        }
    }
}

/// So that `?` passes on the refusal of [`Limiter::admit_ip`](crate::Limiter::admit_ip).
impl std::error::Error for Decision {}
