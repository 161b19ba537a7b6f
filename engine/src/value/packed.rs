//! The parts of a decision, in whole words.
//!
//! Fields that are written one by one and then copied together stall the processor until every
//! earlier cache miss is over. That cost as much as the rest of a refusal.

use super::{
    name::Name,
    outcome::{Layer, Outcome, Source},
    usage::{LayerAnswer, Usage, Wait},
};
use std::{
    fmt,
    num::{NonZeroU32, NonZeroU64},
};

const OUTCOME: u32 = 1;
const MET_A_WINDOW: u64 = 1 << 4;
const PLAN: u32 = 7;
const SOURCE: u32 = 23;
const TIER: u32 = 25;
const NAMED: u32 = 32;

/// Where an account's limit comes from: its plan, source and tier, placed as in [`Facts`].
#[derive(Clone, Copy, PartialEq, Eq)]
struct Origin(NonZeroU32);

impl Origin {
    const FROM_TIER: NonZeroU32 = NonZeroU32::new(1 << SOURCE).unwrap();
    const FROM_PLAN: NonZeroU32 = NonZeroU32::new(2 << SOURCE).unwrap();
    const CUSTOM: NonZeroU32 = NonZeroU32::new(3 << SOURCE).unwrap();

    #[inline]
    fn source(self) -> Source {
        match NonZeroU32::new(self.0.get() & Origin::CUSTOM.get()) {
            Some(Origin::FROM_TIER) => Source::Tier,
            Some(Origin::FROM_PLAN) => Source::Plan,
            _ => Source::Custom,
        }
    }

    #[inline]
    fn tier(self) -> u8 {
        (self.0.get() >> TIER) as u8
    }

    #[inline]
    fn plan(self) -> Option<Name> {
        Name::from_bits((self.0.get() >> PLAN) as u16)
    }
}

/// What a policy grants an account.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct EffectiveLimit {
    pub(crate) limit: u32,
    origin: Origin,
}

impl EffectiveLimit {
    /// The tiers and the limits that fit are below these.
    pub(crate) const TIERS: usize = 1 << (u32::BITS - TIER);
    pub(crate) const LIMITS: u32 = 1 << (SOURCE + 1);

    #[inline]
    pub(crate) fn new(limit: u32, tier: u8, source: Source, plan: Option<Name>) -> EffectiveLimit {
        let source = match source {
            Source::Tier => Origin::FROM_TIER,
            Source::Plan => Origin::FROM_PLAN,
            Source::Custom => Origin::CUSTOM,
        };
        let (tier, plan) = (u32::from(tier), u32::from(Name::to_bits(plan)));
        let origin = Origin(source | tier << TIER | plan << PLAN);
        EffectiveLimit { limit, origin }
    }

    /// As one word, unless the account is on a plan.
    pub(crate) fn to_bits(self) -> Option<u32> {
        let origin = self.origin.0.get() & !(Self::LIMITS - 1);
        self.plan().is_none().then_some(origin | self.limit)
    }

    #[inline(always)]
    pub(crate) fn from_bits(bits: u32) -> EffectiveLimit {
        let limit = bits % Self::LIMITS;
        // Both sources without a plan have this bit, so the limit can take its place.
        let origin = Origin(Origin::FROM_TIER | (bits - limit));
        EffectiveLimit { limit, origin }
    }

    #[inline]
    pub(crate) fn tier(self) -> u8 {
        self.origin.tier()
    }

    #[inline]
    pub(crate) fn source(self) -> Source {
        self.origin.source()
    }

    /// The account's plan, if the policy has it.
    #[inline]
    pub(crate) fn plan(self) -> Option<Name> {
        self.origin.plan()
    }
}

impl fmt::Debug for EffectiveLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("EffectiveLimit")
            .field("limit", &self.limit)
            .field("tier", &self.tier())
            .field("source", &self.source())
            .field("plan", &self.plan())
            .finish()
    }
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
        Facts(self.0 | u64::from(granted.origin.0.get()))
    }

    /// The same account, with a named limit as the window that is reported.
    #[inline]
    pub(super) fn reporting_limit(self, name: Name, fits: bool) -> Facts {
        let account = self.0.get() & ((1 << NAMED) - (1 << PLAN));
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
    fn origin(self) -> Option<Origin> {
        NonZeroU32::new(self.0.get() as u32 >> PLAN << PLAN).map(Origin)
    }

    /// `None` unless the account's step ran.
    #[inline]
    pub(super) fn source(self) -> Option<Source> {
        self.origin().map(Origin::source)
    }

    #[inline]
    pub(super) fn tier(self) -> Option<u8> {
        self.origin().map(Origin::tier)
    }

    #[inline]
    pub(super) fn plan(self) -> Option<Name> {
        self.origin()?.plan()
    }

    /// The named limit whose window is reported.
    #[inline]
    pub(super) fn named(self) -> Option<Name> {
        Name::from_bits((self.0.get() >> NAMED) as u16)
    }
}
