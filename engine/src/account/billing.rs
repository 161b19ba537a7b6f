//! What a host sets on an account, and the limit that follows from it.

use crate::{
    Error, MAX_LIMIT, Money, Policy,
    policy::rules::{LiveRules, MAX_ACTION_SKEW, Rules},
    policy::{Extras, MAX_TIERS},
    sync::size::RING_BUCKETS,
    sync::{Acquire, AtomicU32, AtomicU64, Relaxed, Release},
    time::timer::LAST_SECOND,
    value::{name::Name, packed::EffectiveLimit},
};

const NO_OVERRIDE: u32 = u32::MAX;
const REMOVED: u32 = 1 << 16;
/// How far an account's time may be moved on: 17 million clears.
const MAX_SKEW: u32 = 1 << 30;

const _: () =
    assert!(LAST_SECOND < u32::MAX - MAX_SKEW - MAX_ACTION_SKEW - 2 * RING_BUCKETS as u32);

/// An [`EffectiveLimit`] below a stamp (32 bits each).
///
/// The stamp is the sum of the policy's generation and the account's revision. Both only rise,
/// so for a thread that reads them after this word, an equal sum means that neither has moved.
///
/// It is kept only for an account on no plan, while no named limit applies to all its requests.
#[derive(Clone, Copy)]
pub(super) struct Cached(u64);

const _: () = assert!(MAX_TIERS <= EffectiveLimit::TIERS && MAX_LIMIT < EffectiveLimit::LIMITS);

impl Cached {
    fn new(stamp: u32, granted: EffectiveLimit) -> Option<Cached> {
        let granted = granted.to_bits()?;
        Some(Cached((u64::from(stamp) << 32) + u64::from(granted)))
    }

    #[inline]
    fn at(self, stamp: u32) -> Option<EffectiveLimit> {
        ((self.0 >> 32) as u32 == stamp).then_some(EffectiveLimit::from_bits(self.0 as u32))
    }
}

#[inline]
fn stamp(generation: u64, revision: u32) -> u32 {
    (generation as u32).wrapping_add(revision)
}

/// What a host has set on an account, at one moment.
#[derive(Clone, Copy, Default)]
pub(crate) struct BillingSnapshot {
    pub(crate) spend: Money,
    pub(crate) custom: Option<u32>,
    pub(crate) plan: Option<Name>,
    pub(crate) is_removed: bool,
}

impl BillingSnapshot {
    #[inline]
    pub(super) fn limit_under(self, policy: &Policy) -> EffectiveLimit {
        policy.effective_limit(self.spend, self.custom, self.plan)
    }
}

/// What every decision reads comes last, next to the account's head.
#[repr(C)]
pub(super) struct Billing {
    spend: AtomicU64,
    custom: AtomicU32,
    /// The plan's name (the low 16 bits), and [`REMOVED`].
    plan: AtomicU32,
    /// Rises after each change to the fields above, and publishes them.
    revision: AtomicU32,
    /// Added to the time of all the account's windows. Clearing moves it on by a whole window,
    /// so everything expires at once and no head ever repeats. Relaxed: it publishes nothing.
    skew: AtomicU32,
    cached: AtomicU64,
}

impl Billing {
    pub(super) fn new(rules: &Rules) -> Billing {
        let granted = BillingSnapshot::default().limit_under(&rules.policy);
        // Under such limits it starts out of date.
        let generation =
            rules.generation - u64::from(rules.summary.has_any(Extras::ACCOUNT_LIMITS));
        let cached = Cached::new(stamp(generation, 0), granted);
        Billing {
            cached: AtomicU64::new(cached.expect("a new account is on no plan").0),
            skew: AtomicU32::new(0),
            revision: AtomicU32::new(0),
            custom: AtomicU32::new(NO_OVERRIDE),
            spend: AtomicU64::new(0),
            plan: AtomicU32::new(0),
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

    #[inline]
    pub(super) fn snapshot(&self) -> BillingSnapshot {
        loop {
            let revision = self.revision();
            // Acquire: pairs with the Release of each write, so that a later write comes with the
            // revisions before it.
            let (spend, custom) = (self.spend.load(Acquire), self.custom.load(Acquire));
            let plan = self.plan.load(Acquire);
            if self.revision() == revision {
                return BillingSnapshot {
                    spend: Money(spend),
                    custom: (custom != NO_OVERRIDE).then_some(custom),
                    plan: Name::from_bits(plan as u16),
                    is_removed: plan & REMOVED != 0,
                };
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
            // Release, here and below: pairs with the Acquire in `snapshot`.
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
        self.change_plan(|word| word | REMOVED);
    }

    pub(super) fn set_plan(&self, plan: Option<Name>) {
        self.change_plan(|word| word & REMOVED | u32::from(Name::to_bits(plan)));
    }

    fn change_plan(&self, change: impl Fn(u32) -> u32) {
        let _ = (self.plan).fetch_update(Release, Relaxed, |word| Some(change(word)));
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

    /// The limit, if nothing has changed since it was last worked out, and the policy has none
    /// of these extras.
    #[inline]
    pub(super) fn unchanged_limit(
        &self,
        rules: &LiveRules,
        extras: Extras,
    ) -> Option<EffectiveLimit> {
        let (cached, summary) = (self.cached(), rules.summary());
        (cached.at(stamp(summary.generation(), self.revision())))
            .filter(|_| !summary.has_any(extras))
    }

    /// `None` once the account has been removed.
    #[inline]
    pub(super) fn limit_under(&self, cached: Cached, rules: &Rules) -> Option<EffectiveLimit> {
        let stamp = stamp(rules.generation, self.revision());
        cached
            .at(stamp)
            .or_else(|| self.work_out_and_cache(stamp, rules))
    }

    #[inline(never)]
    fn work_out_and_cache(&self, stamp: u32, rules: &Rules) -> Option<EffectiveLimit> {
        let granted = self.work_out(rules)?;
        if let Some(cached) = Cached::new(stamp, granted)
            && !rules.summary.has_any(Extras::ACCOUNT_LIMITS)
        {
            // Release: pairs with the Acquire in `cached`. A late store has an old stamp.
            self.cached.store(cached.0, Release);
        }
        Some(granted)
    }

    /// `None` once the account has been removed.
    #[inline]
    pub(super) fn work_out(&self, rules: &Rules) -> Option<EffectiveLimit> {
        let snapshot = self.snapshot();
        (!snapshot.is_removed).then(|| snapshot.limit_under(&rules.policy))
    }
}
