//! The limits that an operator sets.

mod actions;
mod builder;
#[cfg(feature = "toml")]
mod file;
pub(crate) mod rules;

pub use builder::PolicyBuilder;

use crate::{
    Error, Money, Network, Source, sync::size::WINDOW, value::address::Address,
    value::decision::EffectiveLimit,
};
use actions::Actions;
use std::net::IpAddr;

/// The highest limit that any window can have, in requests a minute.
pub const MAX_LIMIT: u32 = 10_000_000;

/// The most tiers in a policy.
pub(crate) const MAX_TIERS: usize = 100;

pub(crate) fn check_limit(limit: impl Into<i128>) -> Result<u32, Error> {
    let limit = limit.into();
    u32::try_from(limit)
        .ok()
        .filter(|&limit| limit <= MAX_LIMIT)
        .ok_or_else(|| {
            Error::invalid(format!(
                "the limit {limit} is not a whole number from 0 to {MAX_LIMIT}"
            ))
        })
}

/// The limits of all three layers. Every `Policy` is valid.
///
/// The default allows 20,000 requests a minute from an address, 120 to 2,400 from an account
/// in seven tiers, and 30 `cancel` actions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    strict: bool,
    ip_limit: u32,
    ipv6_prefix: u8,
    exempt: Vec<Network>,
    /// Minimum spend and limit. The first minimum is 0, and they strictly rise.
    tiers: Vec<(Money, u32)>,
    actions: Actions,
}

impl Default for Policy {
    fn default() -> Self {
        let tiers = [
            (0, 120),
            (10, 300),
            (50, 600),
            (100, 900),
            (500, 1200),
            (1000, 1800),
            (2500, 2400),
        ];
        Self {
            strict: false,
            ip_limit: 20_000,
            ipv6_prefix: 64,
            exempt: Vec::new(),
            tiers: tiers
                .map(|(dollars, rpm)| (Money::dollars(dollars), rpm))
                .into(),
            actions: Actions::built_in(),
        }
    }
}

impl Policy {
    /// Starts from the default policy.
    pub fn builder() -> PolicyBuilder {
        PolicyBuilder::new()
    }

    /// Whether a charge counts for 60 to 61 s, in place of 59 to 60 s.
    pub fn is_strict(&self) -> bool {
        self.strict
    }

    /// The requests a minute that one address may make.
    pub fn ip_limit(&self) -> u32 {
        self.ip_limit
    }

    /// The number of leading bits by which IPv6 addresses share a window.
    pub fn ipv6_prefix(&self) -> u8 {
        self.ipv6_prefix
    }

    /// Each tier's minimum spend and requests a minute, from tier 0 up.
    pub fn tiers(&self) -> impl ExactSizeIterator<Item = (Money, u32)> {
        self.tiers.iter().copied()
    }

    /// Each limited action, trimmed and in lower case, with its requests a minute.
    pub fn actions(&self) -> impl ExactSizeIterator<Item = (&str, u32)> {
        self.actions.iter()
    }

    /// The address under which this one is counted: its IPv4 address or its IPv6 prefix.
    /// `None` if it is exempt.
    pub fn client(&self, address: IpAddr) -> Option<IpAddr> {
        (!self.exempts(address)).then(|| Address::new(&address).client(self.ipv6_prefix))
    }

    pub(crate) fn has_exemptions(&self) -> bool {
        !self.exempt.is_empty()
    }

    pub(crate) fn exempts(&self, address: IpAddr) -> bool {
        self.exempt.iter().any(|network| network.contains(address))
    }

    /// The seconds for which a charge counts.
    pub(crate) fn span(&self) -> u32 {
        WINDOW + u32::from(self.strict)
    }

    /// Where the action that a request names stands in [`Policy::actions`].
    #[inline]
    pub(crate) fn action_index(&self, name: &str) -> Option<usize> {
        self.actions.index_of(name)
    }

    pub(crate) fn terms(&self, spend: Money, custom: Option<u32>) -> EffectiveLimit {
        let tier = self.tiers.partition_point(|&(minimum, _)| minimum <= spend) - 1;
        EffectiveLimit {
            tier: tier as u8,
            limit: custom.unwrap_or(self.tiers[tier].1),
            source: if custom.is_some() {
                Source::Custom
            } else {
                Source::Tier
            },
        }
    }

    /// Refuses a successor under which the existing windows would mean something else.
    pub(crate) fn check_swap(&self, next: &Policy) -> Result<(), Error> {
        let fixed = match (
            self.strict == next.strict,
            self.ipv6_prefix == next.ipv6_prefix,
        ) {
            (true, true) => return Ok(()),
            (false, _) => format!("strict = {}", self.strict),
            (_, false) => format!("ipv6_prefix = {}", self.ipv6_prefix),
        };
        Err(Error::conflict(format!(
            "{fixed} is fixed at start-up, and the new policy would change it"
        )))
    }
}
