//! The parts of a decision, in whole words.
//!
//! Fields that are written one by one and then copied together stall the processor until every
//! earlier cache miss is over. That cost as much as the rest of a refusal.

use super::{
    name::Name,
    outcome::{Layer, Outcome, Source},
    usage::{LayerAnswer, Usage, Wait},
};
use std::num::NonZeroU64;

const OUTCOME: u32 = 1;
const MET_A_WINDOW: u64 = 1 << 7;
const SOURCE: u32 = 8;
const TIER: u32 = 16;
const PLAN: u32 = 32;
const NAMED: u32 = 48;

/// What a policy grants an account.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EffectiveLimit {
    pub(crate) limit: u32,
    pub(crate) tier: u8,
    pub(crate) source: Source,
    /// The account's plan, if the policy has it.
    pub(crate) plan: Option<Name>,
}

/// A [`LayerAnswer`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Figures {
    limit_and_used: u64,
    wait_and_reset: u64,
}

impl Figures {
    #[inline]
    pub(super) const fn new(LayerAnswer { usage, wait }: LayerAnswer) -> Figures {
        Figures {
            limit_and_used: (usage.limit as u64) << 32 | usage.used as u64,
            wait_and_reset: (wait.0 as u64) << 32 | usage.reset as u64,
        }
    }

    #[inline(always)]
    pub(super) fn word_by_word(self) -> Figures {
        Figures {
            limit_and_used: self.limit_and_used,
            wait_and_reset: self.wait_and_reset,
        }
    }

    #[inline]
    pub(super) fn usage(self) -> Usage {
        Usage {
            limit: (self.limit_and_used >> 32) as u32,
            used: self.limit_and_used as u32,
            reset: self.wait_and_reset as u32,
        }
    }

    #[inline]
    pub(super) fn wait(self) -> Wait {
        Wait((self.wait_and_reset >> 32) as u32)
    }
}

/// All else. The constants above say where each part begins, and the lowest bit is always set.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Facts(NonZeroU64);

impl Facts {
    /// Of a request that met no window.
    #[inline]
    pub(super) const fn new(outcome: Outcome) -> Facts {
        let code = match outcome {
            Outcome::Admitted => 0,
            Outcome::Unauthorized => 1,
            Outcome::Unavailable => 2,
            Outcome::Denied(Layer::Ip) => 3,
            Outcome::Denied(Layer::Account) => 4,
            Outcome::Denied(Layer::Action) => 5,
            Outcome::Denied(Layer::Limit) => 6,
        };
        Facts(NonZeroU64::MIN.saturating_add(code << OUTCOME))
    }

    #[inline]
    pub(super) fn of_window(layer: Layer, fits: bool) -> Facts {
        let facts = match fits {
            true => Facts::new(Outcome::Admitted),
            false => Facts::new(Outcome::Denied(layer)),
        };
        Facts(facts.0 | MET_A_WINDOW)
    }

    #[inline]
    pub(super) fn with_account(self, granted: EffectiveLimit) -> Facts {
        let source: u64 = match granted.source {
            Source::Tier => 1,
            Source::Custom => 2,
            Source::Plan => 3,
        };
        let (tier, plan) = (granted.tier, Name::to_bits(granted.plan));
        Facts(self.0 | source << SOURCE | u64::from(tier) << TIER | u64::from(plan) << PLAN)
    }

    /// The same account, with a named limit as the window that is reported.
    #[inline]
    pub(super) fn reporting_limit(self, name: Name, fits: bool) -> Facts {
        let account = self.0.get() & ((1 << NAMED) - (1 << SOURCE));
        let named = u64::from(Name::to_bits(Some(name))) << NAMED;
        Facts(Facts::of_window(Layer::Limit, fits).0 | account | named)
    }

    #[inline]
    pub(super) fn outcome(self) -> Outcome {
        match self.0.get() >> OUTCOME & 7 {
            0 => Outcome::Admitted,
            1 => Outcome::Unauthorized,
            2 => Outcome::Unavailable,
            3 => Outcome::Denied(Layer::Ip),
            4 => Outcome::Denied(Layer::Account),
            5 => Outcome::Denied(Layer::Action),
            _ => Outcome::Denied(Layer::Limit),
        }
    }

    #[inline]
    pub(super) fn met_a_window(self) -> bool {
        self.0.get() & MET_A_WINDOW != 0
    }

    /// `None` unless the account's step ran.
    #[inline]
    pub(super) fn source(self) -> Option<Source> {
        match (self.0.get() >> SOURCE) as u8 {
            0 => None,
            1 => Some(Source::Tier),
            2 => Some(Source::Custom),
            _ => Some(Source::Plan),
        }
    }

    #[inline]
    pub(super) fn tier(self) -> u8 {
        (self.0.get() >> TIER) as u8
    }

    #[inline]
    pub(super) fn plan(self) -> Option<Name> {
        Name::from_bits((self.0.get() >> PLAN) as u16)
    }

    /// The named limit whose window is reported.
    #[inline]
    pub(super) fn named(self) -> Option<Name> {
        Name::from_bits((self.0.get() >> NAMED) as u16)
    }
}
