//! What has been set for one account.

use super::StoreError;
use crate::{
    Caller, Money, OwnLimit, Policy,
    value::{kind::MAX_CALENDAR, name::check_spelling},
};
use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

/// The last millisecond of the year 9999, which a script in Redis still holds exactly.
const LAST_MILLISECOND: u64 = 253_402_300_799_999;

/// A value that may have an end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timed<T> {
    /// The value.
    pub value: T,
    /// When it is gone. A store keeps this to the millisecond.
    pub until: Option<SystemTime>,
}

impl<T> Timed<T> {
    /// Whether it has not ended by this time.
    pub fn holds_at(&self, now: SystemTime) -> bool {
        self.until.is_none_or(|end| now < end)
    }
}

/// What decides an account's limits, as far as one source has set it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct AccountTerms {
    /// Lifetime spend.
    pub spend: Option<Money>,
    /// The plan, which the policy may lack.
    pub plan: Option<String>,
    /// The override of its requests a minute.
    pub rpm: Option<Timed<u32>>,
    /// Its own values for named limits, which the policy may lack.
    pub limits: BTreeMap<String, Timed<u64>>,
    /// The day of the month on which its billing period begins.
    pub billing_day: Option<u8>,
}

impl AccountTerms {
    /// These terms without what has ended by this time.
    #[must_use]
    pub fn at(mut self, now: SystemTime) -> AccountTerms {
        self.rpm.take_if(|rpm| !rpm.holds_at(now));
        self.limits.retain(|_, limit| limit.holds_at(now));
        self
    }

    /// Reads the clock only if something has an end.
    #[cfg(feature = "sqlite")]
    pub(crate) fn current(self) -> AccountTerms {
        let has_end = self.rpm.is_some_and(|rpm| rpm.until.is_some())
            || self.limits.values().any(|limit| limit.until.is_some());
        match has_end {
            true => self.at(SystemTime::now()),
            false => self,
        }
    }

    /// The account of this name, bringing the terms that are set here and no others.
    pub fn caller(&self, account: &str) -> Caller {
        let mut caller = Caller::named(account);
        if let Some(total) = self.spend {
            caller = caller.with_spend(total);
        }
        if let Some(plan) = &self.plan {
            caller = caller.with_plan(Some(plan));
        }
        if let Some(rpm) = self.rpm {
            caller = caller.with_override_until(Some(rpm.value), rpm.until);
        }
        if let Some(day) = self.billing_day {
            caller = caller.with_billing_day(day);
        }
        match self.limits.is_empty() {
            true => caller,
            false => caller.with_limits(self.own_limits()),
        }
    }

    /// Has a caller bring all of its account's terms, so that what is not set here is cleared.
    #[cfg(feature = "sqlite")]
    pub(crate) fn replace_in(&self, caller: Caller) -> Caller {
        let until = self.rpm.and_then(|rpm| rpm.until);
        (caller.with_spend(self.spend.unwrap_or_default()))
            .with_plan(self.plan.as_deref())
            .with_override_until(self.rpm.map(|rpm| rpm.value), until)
            .with_billing_day(self.billing_day.unwrap_or(1))
            .with_limits(self.own_limits())
    }

    fn own_limits(&self) -> impl Iterator<Item = OwnLimit> {
        let limits = self.limits.iter();
        limits.map(|(name, it)| OwnLimit::new(name, it.value).until(it.until))
    }

    /// These stored terms, with what a key service or a gateway gives in each place that they
    /// leave open. A given spend comes first, since the ledger is then the service's.
    #[must_use]
    pub fn before(mut self, given: &AccountTerms) -> AccountTerms {
        for (name, limit) in &given.limits {
            self.limits.entry(name.clone()).or_insert(*limit);
        }
        AccountTerms {
            spend: given.spend.or(self.spend),
            plan: self.plan.or_else(|| given.plan.clone()),
            rpm: self.rpm.or(given.rpm),
            billing_day: self.billing_day.or(given.billing_day),
            limits: self.limits,
        }
    }
}

/// An end as it is stored: milliseconds since 1970, rounded up.
pub(crate) fn end_to_millis(end: SystemTime) -> u64 {
    let since_1970 = end.duration_since(SystemTime::UNIX_EPOCH);
    let millis = since_1970
        .unwrap_or_default()
        .as_nanos()
        .div_ceil(1_000_000);
    millis.min(LAST_MILLISECOND.into()) as u64
}

pub(crate) fn end_from_millis(millis: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_millis(millis.min(LAST_MILLISECOND))
}

/// Refuses what no policy could have as an account's own limit.
pub(crate) fn check_stored_limit(name: &str, value: u64) -> Result<(), StoreError> {
    check_spelling(name)?;
    match value {
        ..=MAX_CALENDAR => Ok(()),
        _ => Err(StoreError::invalid(format!(
            "a limit is at most {MAX_CALENDAR}, not {value}"
        ))),
    }
}

/// Refuses a value that would have no effect. Clearing one needs no such limit in the policy.
pub(crate) fn check_own_limit(
    policy: &Policy,
    name: &str,
    value: Option<u64>,
) -> Result<(), StoreError> {
    check_stored_limit(name, value.unwrap_or(0))?;
    match (value, policy.limit(name)) {
        (None, _) => Ok(()),
        (_, None) => Err(StoreError::conflict(format!(
            "the policy has no limit {name:?}"
        ))),
        (_, Some(limit)) if !limit.is_by_account() => Err(StoreError::conflict(format!(
            "the limit {name:?} has no \"account\" in its `by`, so no account can have its own value"
        ))),
        (Some(value), _) => Ok(policy.check_own_limit(name, value)?),
    }
}

pub(crate) fn check_billing_day(day: Option<u8>) -> Result<Option<u8>, StoreError> {
    match day {
        None | Some(1..=31) => Ok(day),
        Some(day) => Err(StoreError::invalid(format!(
            "a billing day is from 1 to 31, not {day}"
        ))),
    }
}
