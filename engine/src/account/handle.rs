//! The handle to one account.

use super::terms::{Reading, SharedTerms};
use crate::{
    Error, Money, OwnLimit,
    memory::{MemoryStore, OwnWindows, Payer},
    policy::{Grant, check_limit},
    value::{
        id::{Id, Sought},
        name::{Name, check_spelling},
        terms::Terms,
    },
};
use std::{fmt, sync::Arc, time::SystemTime};

/// The fields that a decision uses lie together, with cold ones around them as padding.
#[repr(C)]
struct State {
    store: Arc<MemoryStore>,
    id: Id,
    terms: SharedTerms,
    windows: OwnWindows,
}

/// A handle to an account, from [`Limiter::account`](crate::Limiter::account).
///
/// Clones are cheap and share one window. Keep one beside each of the account's keys, and a
/// decision needs no lookup by name. Every change holds from the next request.
///
/// A handle belongs to the limiter that made it. To another it is an unknown key, and a debug build
/// panics.
#[derive(Clone)]
pub struct Account(Arc<State>);

impl Account {
    pub(super) fn new(name: &str, store: Arc<MemoryStore>) -> Account {
        Account(Arc::new(State {
            store,
            id: Id::new(name),
            terms: SharedTerms::default(),
            windows: OwnWindows::default(),
        }))
    }

    #[inline]
    pub(crate) fn store(&self) -> &MemoryStore {
        &self.0.store
    }

    #[inline(always)]
    pub(super) fn is_named(&self, name: Sought<'_>) -> bool {
        self.0.id.is(name)
    }

    #[inline]
    pub(crate) fn read(&self) -> Reading {
        match self.0.terms.read_plain() {
            Some(terms) => Reading {
                terms,
                own: None,
                is_removed: false,
            },
            None => self.0.terms.read(&self.0.store.timer),
        }
    }

    /// `None` unless a [`read`](Self::read) would tell no more.
    #[inline(always)]
    pub(crate) fn plain_terms(&self) -> Option<Terms> {
        self.0.terms.read_plain()
    }

    #[inline(always)]
    pub(crate) fn is_in(&self, store: &MemoryStore) -> bool {
        let is_own = std::ptr::eq(self.store(), store);
        debug_assert!(
            is_own,
            "the account {:?} belongs to another limiter",
            self.name()
        );
        is_own
    }

    #[inline(always)]
    pub(crate) fn as_payer<'a>(&'a self, grant: Grant, own_limits: &'a [OwnLimit]) -> Payer<'a> {
        Payer {
            name: &self.0.id,
            windows: &self.0.windows,
            grant,
            own_limits,
        }
    }

    pub(super) fn mark_removed(&self) {
        self.0.terms.mark_removed();
    }

    /// The name under which the account was made.
    #[inline]
    pub fn name(&self) -> &str {
        self.0.id.as_str()
    }

    /// Adds what a full or partial delivery retained, and returns the new total.
    ///
    /// # Errors
    /// If the total would pass [`Money::MAX`].
    pub fn record_delivery(&self, amount: Money) -> Result<Money, Error> {
        self.0.terms.change_spend(|total| total.plus(amount))
    }

    /// Takes off a refund, and returns the new total.
    ///
    /// # Errors
    /// If the refund is above the total.
    pub fn record_refund(&self, amount: Money) -> Result<Money, Error> {
        self.0.terms.change_spend(|total| total.minus(amount))
    }

    /// Sets lifetime spend from the host's own records.
    pub fn set_spend(&self, total: Money) {
        self.0.terms.set_spend(total);
    }

    /// Replaces the tier's limit, upwards or downwards, or with `None` goes back to it.
    ///
    /// # Errors
    /// If the limit is above [`MAX_LIMIT`](crate::MAX_LIMIT).
    pub fn set_override(&self, requests_per_minute: Option<u32>) -> Result<(), Error> {
        self.set_override_until(requests_per_minute, None)
    }

    /// As [`set_override`](Self::set_override), for one that is gone at `until`.
    ///
    /// # Errors
    /// If the limit is above [`MAX_LIMIT`](crate::MAX_LIMIT).
    pub fn set_override_until(
        &self,
        requests_per_minute: Option<u32>,
        until: Option<SystemTime>,
    ) -> Result<(), Error> {
        let limit = requests_per_minute.map(check_limit).transpose()?;
        // One that has ended would be set and dropped again, under a lock, by each request that brings it.
        let now = || SystemTime::UNIX_EPOCH + self.store().timer.unix_time();
        let limit = limit.filter(|_| until.is_none_or(|end| now() < end));
        self.0.terms.set_custom(limit, until);
        Ok(())
    }

    /// Puts the account on a plan, or with `None` on none. Its windows keep their usage.
    ///
    /// # Errors
    /// If the policy has no such plan.
    pub fn set_plan(&self, plan: Option<&str>) -> Result<(), Error> {
        plan.map_or(Ok(()), |name| self.store().policy().policy.check_plan(name))?;
        self.set_stored_plan(plan)
    }

    /// As [`set_plan`](Self::set_plan), for a plan from the host's records that the policy may
    /// lack. While it does, the account is treated as having none.
    ///
    /// # Errors
    /// If no plan could have this name.
    pub fn set_stored_plan(&self, plan: Option<&str>) -> Result<(), Error> {
        self.0
            .terms
            .set_plan(plan.map(Name::undeclared).transpose()?);
        Ok(())
    }

    /// `set_stored_plan` for a plan that comes with each request. A name that no plan could have
    /// counts as none.
    #[inline]
    pub(crate) fn bring_plan(&self, plan: Option<&str>) {
        // Compared first, since a name is looked up under a lock.
        if self.plan() != plan {
            let name = plan.and_then(|plan| Name::undeclared(plan).ok());
            self.0.terms.set_plan(name);
        }
    }

    /// The plan that was set, whether or not the policy has it now.
    pub fn plan(&self) -> Option<&'static str> {
        self.read().terms.plan.map(Name::as_str)
    }

    /// Gives the account its own value for a named limit, which comes before its plan's, or with
    /// `None` takes that away. At `until` it is gone. A bucket's size changes in proportion.
    ///
    /// # Errors
    /// If a value is given, and [`Policy::check_own_limit`](crate::Policy::check_own_limit) refuses it.
    pub fn set_limit(
        &self,
        name: &str,
        value: Option<u64>,
        until: Option<SystemTime>,
    ) -> Result<(), Error> {
        value.map_or(Ok(()), |it| {
            self.store().policy().policy.check_own_limit(name, it)
        })?;
        self.set_stored_limit(name, value, until)
    }

    /// As [`set_limit`](Self::set_limit), for a value from the host's records. It applies while the
    /// policy has such a limit by the account.
    ///
    /// # Errors
    /// If no limit could have this name.
    pub fn set_stored_limit(
        &self,
        name: &str,
        value: Option<u64>,
        until: Option<SystemTime>,
    ) -> Result<(), Error> {
        check_spelling(name)?;
        self.0.terms.change_own(|own| {
            own.limits.retain(|it| it.name() != name);
            own.limits
                .extend(value.map(|it| OwnLimit::new(name, it).until(until)));
        });
        Ok(())
    }

    /// Replaces them all, for limits that come with each request.
    pub(crate) fn bring_limits(&self, limits: &[OwnLimit]) {
        // Compared first, since they are changed under a lock.
        let now = SystemTime::UNIX_EPOCH + self.store().timer.unix_time();
        let lasting = || {
            limits
                .iter()
                .filter(|it| it.end().is_none_or(|end| now < end))
        };
        if !lasting().eq(self.read().own.iter().flat_map(|own| &own.limits)) {
            self.0
                .terms
                .change_own(|own| own.limits = lasting().cloned().collect());
        }
    }

    /// Its own values for named limits, but for those that have ended.
    pub fn own_limits(&self) -> Vec<OwnLimit> {
        self.read().own.map_or(Vec::new(), |own| own.limits.clone())
    }

    /// When its override ends. `None` if it has none, or one without an end.
    pub fn override_end(&self) -> Option<SystemTime> {
        Some(self.read().own?.requests_per_minute?.1)
    }

    /// Sets the day on which its [billing](crate::Resets::Billing) months begin. In a shorter month
    /// that is the last day. A period that has been charged runs on to the first new billing day at
    /// or after its old end.
    ///
    /// # Errors
    /// If the day is not from 1 to 31.
    pub fn set_billing_day(&self, day: u8) -> Result<(), Error> {
        if !(1..=31).contains(&day) {
            return Err(Error::invalid(format!(
                "a billing day is from 1 to 31, not {day}"
            )));
        }
        (self.0.windows.billing).set(day, || self.store().timer.unix_time().as_secs());
        Ok(())
    }

    /// It is 1 unless it has been set.
    pub fn billing_day(&self) -> u8 {
        self.0.windows.billing.latest().day()
    }

    #[cfg(feature = "redis")]
    pub(crate) fn billing_days(&self) -> &crate::meter::calendar::BillingDays {
        &self.0.windows.billing
    }

    #[inline]
    pub(crate) fn own_windows(&self) -> &OwnWindows {
        &self.0.windows
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Account").field(&self.name()).finish()
    }
}
