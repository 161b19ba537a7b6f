//! What has been set for one account.

use super::StoreError;
use crate::{Money, Policy, value::name::check_spelling};
use std::{
    collections::BTreeMap,
    time::{Duration, SystemTime},
};

/// The highest value of any kind of limit.
const MAX_OWN_LIMIT: u64 = 10_000_000_000_000;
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
        ..=MAX_OWN_LIMIT => Ok(()),
        _ => Err(StoreError::invalid(format!(
            "a limit is at most {MAX_OWN_LIMIT}, not {value}"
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
    let limit = policy.limits().iter().find(|limit| limit.name() == name);
    match (value, limit) {
        (None, _) => Ok(()),
        (_, None) => Err(StoreError::conflict(format!(
            "the policy has no limit {name:?}"
        ))),
        (_, Some(limit)) if !limit.is_by_account() => Err(StoreError::conflict(format!(
            "the limit {name:?} has no \"account\" in its `by`, so no account can have its own value"
        ))),
        _ => Ok(()),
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
