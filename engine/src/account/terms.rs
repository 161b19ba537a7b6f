//! An account's terms, as threads share them.

use super::own::{OwnTerms, SharedOwnTerms};
use crate::{
    Error, MAX_LIMIT, Money,
    sync::{Acquire, AtomicU64, OnceBox, Relaxed, Release},
    time::timer::Timer,
    value::{name::Name, terms::Terms},
};
use std::{sync::Arc, time::SystemTime};

/// The override plus 1, or 0 for none.
const CUSTOM: u64 = (1 << 24) - 1;
const PLAN_SHIFT: u32 = 24;
const PLAN: u64 = 0xffff << PLAN_SHIFT;
const REMOVED: u64 = 1 << 40;
/// Set while the account has [`OwnTerms`].
const HAS_OWN: u64 = 1 << 41;
/// The bits from here up count the changes, so that no value comes back while a reader looks away.
const REVISION: u64 = 1 << 42;
const _: () = assert!((MAX_LIMIT as u64) < CUSTOM);

/// Writes are Release and reads Acquire, and pair with each other: whoever sees one change also
/// sees those that its thread made before.
#[derive(Default)]
#[repr(C)]
pub(super) struct SharedTerms {
    spend: AtomicU64,
    /// The override that has no end, the plan, and flags.
    settings: AtomicU64,
    own: OnceBox<SharedOwnTerms>,
}

/// Terms that held together at one moment.
pub(crate) struct Reading {
    pub(crate) terms: Terms,
    /// Without what has ended. Its override is in `terms` too.
    pub(crate) own: Option<Arc<OwnTerms>>,
    pub(crate) is_removed: bool,
}

impl SharedTerms {
    /// Terms that held together at one moment. `None` unless they are all that there is to know:
    /// the account has none of its own, and has not been removed.
    #[inline(always)]
    pub(super) fn read_plain(&self) -> Option<Terms> {
        let (terms, settings, ()) = self.read_with(|_| ());
        (settings & (HAS_OWN | REMOVED) == 0).then_some(terms)
    }

    pub(super) fn read(&self, timer: &Timer) -> Reading {
        let own = |settings| (settings & HAS_OWN != 0).then(|| self.own_in_force(timer))?;
        let (mut terms, settings, own) = self.read_with(own);
        if let Some((limit, _)) = own.as_ref().and_then(|own| own.requests_per_minute) {
            terms.custom = Some(limit);
        }
        let is_removed = settings & REMOVED != 0;
        Reading {
            terms,
            own,
            is_removed,
        }
    }

    /// The two words and what `more` reads, with no change of the settings in between.
    #[inline(always)]
    fn read_with<T>(&self, more: impl Fn(u64) -> T) -> (Terms, u64, T) {
        loop {
            let (settings, spend) = (self.settings.load(Acquire), self.spend.load(Acquire));
            let more = more(settings);
            if self.settings.load(Acquire) == settings {
                let terms = Terms {
                    spend: Money(spend),
                    custom: ((settings & CUSTOM) as u32).checked_sub(1),
                    plan: Name::from_bits((settings >> PLAN_SHIFT) as u16),
                };
                return (terms, settings, more);
            }
        }
    }

    #[cold]
    fn own_in_force(&self, timer: &Timer) -> Option<Arc<OwnTerms>> {
        let shared = self.own.get()?;
        let seen = shared.get();
        let left = seen.clone().at(SystemTime::UNIX_EPOCH + timer.unix_time());
        if !Arc::ptr_eq(&seen, &left) {
            shared.try_prune(&seen, &left, |own| self.note(own));
        }
        Some(left)
    }

    /// As they were set, with what has ended.
    #[inline]
    pub(super) fn own(&self) -> Option<Arc<OwnTerms>> {
        self.own.get().map(SharedOwnTerms::get)
    }

    pub(super) fn change_own(&self, change: impl FnOnce(&mut OwnTerms)) {
        let shared = self.own.get_or_init(|| Box::new(SharedOwnTerms::new()));
        let announced = |own: &mut OwnTerms| {
            // Whoever finds the new terms then also finds the flag, and reads the spend again.
            self.revise(HAS_OWN, HAS_OWN);
            change(own);
        };
        shared.change(announced, |own| self.note(own));
    }

    /// Sets the flag, and takes away an override that one with an end has replaced.
    fn note(&self, own: &OwnTerms) {
        let replaced = if own.requests_per_minute.is_some() {
            CUSTOM
        } else {
            0
        };
        self.revise(HAS_OWN | replaced, if own.is_empty() { 0 } else { HAS_OWN });
    }

    pub(super) fn change_spend(
        &self,
        change: impl Fn(Money) -> Result<Money, Error>,
    ) -> Result<Money, Error> {
        loop {
            let before = Money(self.spend.load(Relaxed));
            let after = change(before)?;
            if (self
                .spend
                .compare_exchange(before.0, after.0, Release, Relaxed))
            .is_ok()
            {
                return Ok(after);
            }
        }
    }

    /// Like the setters below, it writes only what is new, since hosts set terms with each request.
    #[inline]
    pub(super) fn set_spend(&self, total: Money) {
        if self.spend.load(Acquire) != total.0 {
            self.spend.store(total.0, Release);
        }
    }

    #[inline]
    pub(super) fn set_custom(&self, limit: Option<u32>, end: Option<SystemTime>) {
        let (ending, lasting) = (limit.zip(end), limit.map_or(0, |it| u64::from(it) + 1));
        let present = || self.own().and_then(|own| own.requests_per_minute);
        if ending.is_none() && present().is_none() {
            self.set(CUSTOM, lasting);
        }
        // Read again, since one with an end may have come in between.
        if present() != ending {
            self.change_own(|own| {
                // The new one is in place before the old one goes, so no reader finds neither.
                if ending.is_none() {
                    self.set(CUSTOM, lasting);
                }
                own.requests_per_minute = ending;
            });
        }
    }

    pub(super) fn set_plan(&self, plan: Option<Name>) {
        self.set(PLAN, u64::from(Name::to_bits(plan)) << PLAN_SHIFT);
    }

    pub(super) fn mark_removed(&self) {
        self.set(REMOVED, REMOVED);
    }

    #[inline]
    fn set(&self, field: u64, value: u64) {
        if self.settings.load(Acquire) & field != value {
            self.revise(field, value);
        }
    }

    /// Counts a change, even if the field has that value.
    fn revise(&self, field: u64, value: u64) {
        let changed = |old: u64| Some((old & !field | value).wrapping_add(REVISION));
        let _ = self.settings.fetch_update(Release, Acquire, changed);
    }
}
