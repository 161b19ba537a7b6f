//! What an account is entitled to.

use super::{money::Money, name::Name, outcome::Source};
use std::{fmt, num::NonZeroU32};

/// What a host has set on an account.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Terms {
    pub(crate) spend: Money,
    /// The override of its requests a minute.
    pub(crate) custom: Option<u32>,
    /// The policy may lack it.
    pub(crate) plan: Option<Name>,
}

const SOURCE: u32 = 1;
const TIER: u32 = 3;
const PLAN: u32 = 16;

/// What a policy makes of an account's terms, as headers tell it. It is one word, which is never 0:
/// from the top the plan (16 bits), the tier plus 1 (13), and the source of its limit (2).
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Standing(pub(super) NonZeroU32);

impl Standing {
    /// `tiers_reached` is 0 under a policy without tiers, and `source` is `None` for an account
    /// that has no limit on its requests a minute.
    #[inline]
    pub(crate) fn new(tiers_reached: u32, source: Option<Source>, plan: Option<Name>) -> Standing {
        let source = source.map_or(0, |source| source as u32 + 1);
        let plan = u32::from(Name::to_bits(plan));
        Standing(NonZeroU32::MIN | source << SOURCE | tiers_reached << TIER | plan << PLAN)
    }

    #[inline]
    pub(crate) fn tier(self) -> Option<u32> {
        (self.0.get() as u16 >> TIER).checked_sub(1).map(u32::from)
    }

    #[inline]
    pub(crate) fn source(self) -> Option<Source> {
        let sources = [
            None,
            Some(Source::Tier),
            Some(Source::Custom),
            Some(Source::Plan),
        ];
        sources[(self.0.get() >> SOURCE) as usize % 4]
    }

    /// The account's plan, if the policy has it.
    #[inline]
    pub(crate) fn plan(self) -> Option<Name> {
        Name::from_bits((self.0.get() >> PLAN) as u16)
    }
}

impl fmt::Debug for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Standing")
            .field("tier", &self.tier())
            .field("source", &self.source())
            .field("plan", &self.plan())
            .finish()
    }
}
