//! What a host sets on an account, and the limit that follows from it.

use crate::{
    Error, MAX_LIMIT, Money, Policy,
    policy::rules::{MAX_ACTION_SKEW, Rules},
    policy::{Extras, MAX_TIERS, Summary},
    sync::size::RING_BUCKETS,
    sync::{Acquire, AtomicU32, AtomicU64, Relaxed, Release},
    time::timer::LAST_SECOND,
    value::{name::Name, packed::EffectiveLimit},
};

const NO_OVERRIDE: u32 = u32::MAX;
const PLAN: u32 = 0xffff;
const REMOVED: u32 = 1 << 16;
/// Set before the account's time first moves on. Its limit is then cached no more.
const CLEARED: u32 = 1 << 17;
/// How far an account's time may be moved on: 17 million clears.
const MAX_SKEW: u32 = 1 << 30;

const _: () =
    assert!(LAST_SECOND < u32::MAX - MAX_SKEW - MAX_ACTION_SKEW - 2 * RING_BUCKETS as u32);

/// An [`EffectiveLimit`] below the stamp of the rules that grant it (32 bits each).
///
/// Any change to the account *withdraws* it. It is then a revision below the stamp 0, which no rules
/// have. That is a new value, so a limit that was worked out before the change cannot replace it.
#[derive(Clone, Copy)]
struct Cached(u64);

const _: () = assert!(MAX_TIERS <= EffectiveLimit::TIERS && MAX_LIMIT < EffectiveLimit::LIMITS);

impl Cached {
    fn withdrawn(revision: u32) -> Cached {
        Cached(revision.into())
    }

    /// `None` for an account on a plan, and while a named limit applies to all its requests.
    fn new(summary: Summary, granted: EffectiveLimit) -> Option<Cached> {
        let granted = (granted.to_bits()).filter(|_| !summary.has_any(Extras::ACCOUNT_LIMITS))?;
        Some(Cached(
            (u64::from(summary.stamp()) << 32) + u64::from(granted),
        ))
    }

    #[inline]
    fn stamp(self) -> u32 {
        (self.0 >> 32) as u32
    }

    fn is_withdrawn(self) -> bool {
        self.stamp() == 0
    }

    #[inline]
    fn under(self, summary: Summary) -> Option<EffectiveLimit> {
        (self.stamp() == summary.stamp()).then_some(EffectiveLimit::from_bits(self.0 as u32))
    }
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

/// The cached limit comes last, next to the account's head.
#[repr(C)]
pub(super) struct Billing {
    spend: AtomicU64,
    custom: AtomicU32,
    /// The plan's name (the low 16 bits), [`REMOVED`] and [`CLEARED`].
    plan: AtomicU32,
    /// Rises after each change to the fields above, and publishes them. Each withdrawal has its own.
    revision: AtomicU32,
    /// Added to the time of all the account's windows. Clearing moves it on by a whole window,
    /// so everything expires at once and no head ever repeats.
    skew: AtomicU32,
    /// Every write is a swap of some kind, so a read comes with all the changes before it.
    cached: AtomicU64,
}

impl Billing {
    pub(super) fn new(rules: &Rules) -> Billing {
        let granted = BillingSnapshot::default().limit_under(&rules.policy);
        let cached = Cached::new(rules.summary, granted).unwrap_or(Cached::withdrawn(0));
        Billing {
            cached: AtomicU64::new(cached.0),
            skew: AtomicU32::new(0),
            revision: AtomicU32::new(0),
            custom: AtomicU32::new(NO_OVERRIDE),
            spend: AtomicU64::new(0),
            plan: AtomicU32::new(0),
        }
    }

    #[inline]
    pub(super) fn skew(&self) -> u32 {
        // Acquire: pairs with the Release in `move_time_on`, and brings the withdrawal before it.
        self.skew.load(Acquire)
    }

    pub(super) fn move_time_on(&self) -> Result<(), Error> {
        // First, since a decision that finds a cached limit adds no skew.
        self.change_plan(|word| word | CLEARED);
        let later = |skew| Some(skew + RING_BUCKETS as u32).filter(|&skew| skew < MAX_SKEW);
        let moved = self.skew.fetch_update(Release, Relaxed, later);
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
        self.change_plan(|word| word & !PLAN | u32::from(Name::to_bits(plan)));
    }

    fn change_plan(&self, change: impl Fn(u32) -> u32) {
        let _ = (self.plan).fetch_update(Release, Relaxed, |word| Some(change(word)));
        self.revise();
    }

    /// Withdraws the cached limit. Also after a write of the same value: whoever wrote it first
    /// may not have got this far.
    pub(super) fn revise(&self) {
        // Release: pairs with the Acquire in `revision`.
        let revision = self.revision.fetch_add(1, Release).wrapping_add(1);
        // Release: pairs with the Acquire in `cached`.
        self.cached.swap(Cached::withdrawn(revision).0, Release);
    }

    #[inline]
    fn revision(&self) -> u32 {
        // Acquire: pairs with the Release in `revise`.
        self.revision.load(Acquire)
    }

    #[inline]
    fn cached(&self) -> Cached {
        // Acquire: pairs with the Release in `revise`.
        Cached(self.cached.load(Acquire))
    }

    /// The limit, if nothing has changed since it was worked out under these rules. They are then
    /// the account's own, and its time has no skew.
    #[inline]
    pub(super) fn unchanged_limit(&self, summary: Summary) -> Option<EffectiveLimit> {
        self.cached().under(summary)
    }

    /// `None` once the account has been removed.
    #[inline]
    pub(super) fn limit_under(&self, rules: &Rules) -> Option<EffectiveLimit> {
        (self.unchanged_limit(rules.summary)).or_else(|| self.work_out_and_cache(rules))
    }

    #[inline(never)]
    fn work_out_and_cache(&self, rules: &Rules) -> Option<EffectiveLimit> {
        let seen = self.cached();
        if let cached_meanwhile @ Some(_) = seen.under(rules.summary) {
            return cached_meanwhile;
        }
        let granted = self.work_out(rules)?;
        if !seen.is_withdrawn() {
            // A limit may come back after a change, so a swap from one would prove nothing.
            self.revise();
        } else if let Some(cached) = Cached::new(rules.summary, granted)
            // Relaxed: a clear's flag has come with `seen`, or its withdrawal is still to come.
            && self.plan.load(Relaxed) & CLEARED == 0
        {
            // Relaxed: it publishes nothing.
            let _ = (self.cached).compare_exchange(seen.0, cached.0, Relaxed, Relaxed);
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
