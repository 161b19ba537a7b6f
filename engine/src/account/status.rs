//! What an account may do now.

use crate::{Layer, Money, Source, Usage, value::terms::Standing};
use smol_str::SmolStr;

/// An account's spend, tier and its window at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AccountStatus {
    pub(crate) spend: Money,
    pub(crate) standing: Standing,
    pub(crate) usage: Usage,
}

impl AccountStatus {
    /// Lifetime spend.
    pub fn spend(&self) -> Money {
        self.spend
    }

    /// The tier that the spend has earned, also under an override. 0 under a policy without tiers.
    pub fn tier(&self) -> u32 {
        self.standing.tier().unwrap_or(0)
    }

    /// Where the limit comes from. `None` if neither a tier, a plan nor an override gives one.
    pub fn source(&self) -> Option<Source> {
        self.standing.source()
    }

    /// The account's plan, if it is on one that the policy has.
    pub fn plan(&self) -> Option<&'static str> {
        self.standing.plan().map(|name| name.as_str())
    }

    /// The account's requests a minute, and how many of them are used. Without a
    /// [`source`](Self::source) the limit is `u32::MAX`, and no request is counted.
    pub fn usage(&self) -> Usage {
        self.usage
    }
}

/// The window that an account or an address has for one action or one limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccountWindow {
    name: SmolStr,
    layer: Layer,
    usage: Usage,
}

impl AccountWindow {
    pub(crate) fn new(name: &str, layer: Layer, usage: Usage) -> AccountWindow {
        let name = name.into();
        AccountWindow { name, layer, usage }
    }

    /// The name of the action or the limit.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// [`Layer::Action`], [`Layer::Limit`], or for an address [`Layer::Ip`].
    pub fn layer(&self) -> Layer {
        self.layer
    }

    /// Its limit, and how much of it is used.
    pub fn usage(&self) -> Usage {
        self.usage
    }
}
