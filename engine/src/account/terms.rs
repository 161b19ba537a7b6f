//! An account's terms, as threads share them.

use crate::{
    Error, MAX_LIMIT, Money,
    sync::{Acquire, AtomicU64, Relaxed, Release},
    value::{name::Name, terms::Terms},
};

/// The override plus 1, or 0 for none.
const CUSTOM: u64 = (1 << 24) - 1;
const PLAN_SHIFT: u32 = 24;
const PLAN: u64 = 0xffff << PLAN_SHIFT;
const REMOVED: u64 = 1 << 40;
/// The bits from here up count the changes, so that no value comes back while a reader looks away.
const REVISION: u64 = 1 << 41;
const _: () = assert!((MAX_LIMIT as u64) < CUSTOM);

/// Writes are Release and reads Acquire, and pair with each other: whoever sees one change also
/// sees those that its thread made before.
#[derive(Default)]
#[repr(C)]
pub(super) struct SharedTerms {
    spend: AtomicU64,
    /// Everything else.
    settings: AtomicU64,
}

impl SharedTerms {
    /// Terms that held together at one moment, and whether the account has been removed.
    #[inline(always)]
    pub(super) fn read(&self) -> (Terms, bool) {
        loop {
            let (settings, spend) = (self.settings.load(Acquire), self.spend.load(Acquire));
            if self.settings.load(Acquire) == settings {
                let terms = Terms {
                    spend: Money(spend),
                    custom: ((settings & CUSTOM) as u32).checked_sub(1),
                    plan: Name::from_bits((settings >> PLAN_SHIFT) as u16),
                };
                return (terms, settings & REMOVED != 0);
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
    pub(super) fn set_custom(&self, limit: Option<u32>) {
        self.set(CUSTOM, limit.map_or(0, |limit| u64::from(limit) + 1));
    }

    pub(super) fn set_plan(&self, plan: Option<Name>) {
        self.set(PLAN, u64::from(Name::to_bits(plan)) << PLAN_SHIFT);
    }

    pub(super) fn mark_removed(&self) {
        self.set(REMOVED, REMOVED);
    }

    #[inline]
    fn set(&self, field: u64, value: u64) {
        let changed = |old: u64| {
            (old & field != value).then(|| (old & !field | value).wrapping_add(REVISION))
        };
        let _ = self.settings.fetch_update(Release, Acquire, changed);
    }
}
