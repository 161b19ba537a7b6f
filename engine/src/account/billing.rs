//! What a host sets on an account, and the limit that follows from it.

use crate::{
    Error, Money, Source,
    policy::MAX_TIERS,
    policy::rules::{LiveRules, MAX_ACTION_SKEW, Rules},
    sync::size::RING_BUCKETS,
    sync::{Acquire, AtomicBool, AtomicU32, AtomicU64, Relaxed, Release},
    time::timer::LAST_SECOND,
    value::decision::EffectiveLimit,
};

const NO_OVERRIDE: u32 = u32::MAX;
/// How far an account's time may be moved on: 17 million clears.
const MAX_SKEW: u32 = 1 << 30;

const _: () =
    assert!(LAST_SECOND < u32::MAX - MAX_SKEW - MAX_ACTION_SKEW - 2 * RING_BUCKETS as u32);

/// [`EffectiveLimit`] as a word: a stamp (32 bits), the tier (7), the source (1) and the limit (24).
///
/// The stamp is the sum of the policy's generation and the account's revision. Both only rise,
/// so for a thread that reads them after this word, an equal sum means that neither has moved.
#[derive(Clone, Copy)]
pub(super) struct Cached(u64);

const _: () = assert!(MAX_TIERS < 1 << 7);

impl Cached {
    fn new(
        stamp: u32,
        EffectiveLimit {
            limit,
            tier,
            source,
        }: EffectiveLimit,
    ) -> Cached {
        let low = (u32::from(tier) << 25) + (u32::from(source == Source::Custom) << 24) + limit;
        Cached((u64::from(stamp) << 32) + u64::from(low))
    }

    #[inline]
    fn at(self, stamp: u32) -> Option<EffectiveLimit> {
        let low = self.0 as u32;
        ((self.0 >> 32) as u32 == stamp).then_some(EffectiveLimit {
            limit: low % (1 << 24),
            tier: (low >> 25) as u8,
            source: if low & (1 << 24) == 0 {
                Source::Tier
            } else {
                Source::Custom
            },
        })
    }
}

#[inline]
fn stamp(generation: u64, revision: u32) -> u32 {
    (generation as u32).wrapping_add(revision)
}

/// What every decision reads comes last, next to the account's head.
#[repr(C)]
pub(super) struct Billing {
    spend: AtomicU64,
    custom: AtomicU32,
    removed: AtomicBool,
    /// Rises after each change to the fields above, and publishes them.
    revision: AtomicU32,
    /// Added to the time of all the account's windows. Clearing moves it on by a whole window,
    /// so everything expires at once and no head ever repeats. Relaxed: it publishes nothing.
    skew: AtomicU32,
    cached: AtomicU64,
}

impl Billing {
    pub(super) fn new(rules: &Rules) -> Billing {
        let terms = rules.policy.terms(Money::ZERO, None);
        Billing {
            cached: AtomicU64::new(Cached::new(stamp(rules.generation, 0), terms).0),
            skew: AtomicU32::new(0),
            revision: AtomicU32::new(0),
            custom: AtomicU32::new(NO_OVERRIDE),
            spend: AtomicU64::new(0),
            removed: AtomicBool::new(false),
        }
    }

    #[inline]
    pub(super) fn skew(&self) -> u32 {
        self.skew.load(Relaxed)
    }

    pub(super) fn move_time_on(&self) -> Result<(), Error> {
        let later = |skew| Some(skew + RING_BUCKETS as u32).filter(|&skew| skew < MAX_SKEW);
        let moved = self.skew.fetch_update(Relaxed, Relaxed, later);
        moved.map(drop).map_err(|_| {
            Error::conflict("this account cannot be cleared again; remove it and make it anew")
        })
    }

    /// A spend and an override that held together.
    pub(super) fn spend_and_override(&self) -> (Money, Option<u32>) {
        loop {
            let revision = self.revision();
            // Acquire: pairs with the Release of each write, so that a later write comes with the
            // revisions before it.
            let (spend, custom) = (self.spend.load(Acquire), self.custom.load(Acquire));
            if self.revision() == revision {
                return (Money(spend), (custom != NO_OVERRIDE).then_some(custom));
            }
        }
    }

    pub(super) fn change_spend(
        &self,
        change: impl Fn(Money) -> Result<Money, Error>,
    ) -> Result<Money, Error> {
        loop {
            let before = Money(self.spend.load(Relaxed));
            let after = change(before)?;
            // Release, here and below: pairs with the Acquire in `spend_and_override`.
            if self
                .spend
                .compare_exchange(before.0, after.0, Release, Relaxed)
                .is_ok()
            {
                self.revise();
                return Ok(after);
            }
        }
    }

    pub(super) fn set_spend(&self, total: Money) {
        self.spend.store(total.0, Release);
        self.revise();
    }

    pub(super) fn set_custom(&self, limit: Option<u32>) {
        self.custom.store(limit.unwrap_or(NO_OVERRIDE), Release);
        self.revise();
    }

    pub(super) fn mark_removed(&self) {
        self.removed.store(true, Relaxed);
        self.revise();
    }

    /// Also after a write of the same value: whoever wrote it first may not have got this far.
    fn revise(&self) {
        // Release: pairs with the Acquire in `revision`.
        self.revision.fetch_add(1, Release);
    }

    #[inline]
    fn revision(&self) -> u32 {
        // Acquire: pairs with the Release in `revise`.
        self.revision.load(Acquire)
    }

    /// To be read before the rules that it will be checked against.
    #[inline]
    pub(super) fn cached(&self) -> Cached {
        // Acquire: pairs with the Release in `limit_under`.
        Cached(self.cached.load(Acquire))
    }

    /// The limit, if nothing has changed since it was last worked out.
    #[inline]
    pub(super) fn unchanged_limit(&self, rules: &LiveRules) -> Option<EffectiveLimit> {
        self.cached().at(stamp(rules.generation(), self.revision()))
    }

    /// `None` once the account has been removed.
    #[inline]
    pub(super) fn limit_under(&self, cached: Cached, rules: &Rules) -> Option<EffectiveLimit> {
        let stamp = stamp(rules.generation, self.revision());
        cached.at(stamp).or_else(|| {
            let (spend, custom) = self.spend_and_override();
            let terms = (!self.removed.load(Relaxed)).then(|| rules.policy.terms(spend, custom))?;
            // Release: pairs with the Acquire in `cached`. A late store has an old stamp.
            self.cached.store(Cached::new(stamp, terms).0, Release);
            Some(terms)
        })
    }
}
