//! What an account may do now.

use crate::{Money, Source, Usage, value::packed::EffectiveLimit};

/// An account's spend, tier and its window at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccountStatus {
    pub(crate) spend: Money,
    pub(crate) terms: EffectiveLimit,
    pub(crate) usage: Usage,
}

impl AccountStatus {
    /// Lifetime spend.
    pub fn spend(&self) -> Money {
        self.spend
    }

    /// The tier that the spend has earned, also under an override.
    pub fn tier(&self) -> u32 {
        self.terms.tier().into()
    }

    /// Where the limit comes from.
    pub fn source(&self) -> Source {
        self.terms.source()
    }

    /// The account's plan, if it is on one that the policy has.
    pub fn plan(&self) -> Option<&'static str> {
        self.terms.plan().map(|name| name.as_str())
    }

    /// The account's limit, and how much of it is used.
    pub fn usage(&self) -> Usage {
        self.usage
    }
}
