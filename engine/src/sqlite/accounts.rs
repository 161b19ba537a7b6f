//! One account's terms and windows.

use super::{
    SqliteStore,
    fault::Fault,
    tables::{self, AccountRow},
};
use crate::{
    Account, AccountStatus, AccountWindow, Caller,
    store::{
        AccountTerms, LedgerEntry, Overview, StoreError, Timed, check_account, check_billing_day,
        check_override, check_own_limit, check_plan,
    },
};
use rusqlite::Connection;
use std::time::SystemTime;

impl SqliteStore {
    /// An account's spend, tier and window, charging nothing.
    ///
    /// # Errors
    /// If there is no such account.
    pub fn status(&self, account: &str) -> Result<AccountStatus, StoreError> {
        Ok(self.find_account(account)?.status())
    }

    /// An account's window for each limited action, and for each named limit that is by the
    /// account alone.
    ///
    /// # Errors
    /// If there is no such account.
    pub fn windows(&self, account: &str) -> Result<Vec<AccountWindow>, StoreError> {
        Ok(self.find_account(account)?.windows())
    }

    /// Empties those [windows](Self::windows), and the account's own.
    ///
    /// # Errors
    /// If there is no such account.
    pub fn clear_windows(&self, account: &str) -> Result<(), StoreError> {
        Ok(self.find_account(account)?.clear()?)
    }

    /// What has been written for an account and has not ended. This reads the disk.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn terms(&self, account: &str) -> Result<AccountTerms, StoreError> {
        self.with_database("read", |db| self.read_terms(db, account))
    }

    /// An account's limits and usage under its stored terms, and [after](AccountTerms::before)
    /// them those that a key service has `given`. The limiter's account is left with these terms,
    /// as it is by a request. This reads the disk.
    ///
    /// # Errors
    /// If the account was never written, is given nothing and has no usage, or the file cannot be read.
    pub fn overview(&self, account: &str, given: &AccountTerms) -> Result<Overview, StoreError> {
        // Under the file's lock, so that it undoes no write.
        self.with_database("read", |db| {
            let stored = self.read_terms(db, account)?;
            if *given == AccountTerms::default() {
                self.find_account(account)?;
            }
            let handle = self.apply(account, stored.clone().before(given));
            let overview = Overview {
                status: handle.status(),
                windows: handle.windows(),
                stored,
            };
            Ok(overview.if_known(account, given)?)
        })
    }

    fn read_terms(&self, db: &Connection, account: &str) -> Result<AccountTerms, Fault> {
        let row = tables::find_account(db, account)?;
        Ok(row.map(|row| row.terms.current()).unwrap_or_default())
    }

    /// An account whose windows were restored counts, though it has made no request since.
    fn find_account(&self, name: &str) -> Result<Account, StoreError> {
        let found = self.0.limiter.find_or_restore_account(name);
        found.ok_or_else(|| StoreError::no_account(name))
    }

    /// Stores an account with no terms, unless it is stored already.
    ///
    /// # Errors
    /// If the name is malformed, or the write fails.
    pub fn add_account(&self, account: &str) -> Result<AccountStatus, StoreError> {
        self.change_account(account, |_, _| Ok(()))
    }

    /// Appends an entry to an account's ledger, unless it is there already.
    ///
    /// # Errors
    /// If the name is malformed, the id is another entry's, the total would fall below zero or
    /// pass [`Money::MAX`](crate::Money::MAX), or the write fails.
    pub fn record(&self, account: &str, entry: &LedgerEntry) -> Result<AccountStatus, StoreError> {
        self.change_account(account, |db, row| tables::record(db, row, entry))
    }

    /// Replaces the tier's limit, or with `None` goes back to it.
    ///
    /// # Errors
    /// If the name is malformed, the limit is too high, or the write fails.
    pub fn set_override(
        &self,
        account: &str,
        requests_per_minute: Option<u32>,
    ) -> Result<AccountStatus, StoreError> {
        self.set_override_until(account, requests_per_minute, None)
    }

    /// As [`set_override`](Self::set_override), for an override that may have an end.
    ///
    /// # Errors
    /// As `set_override`.
    pub fn set_override_until(
        &self,
        account: &str,
        requests_per_minute: Option<u32>,
        until: Option<SystemTime>,
    ) -> Result<AccountStatus, StoreError> {
        let rpm = check_override(requests_per_minute)?.map(|value| Timed { value, until });
        self.change_account(account, |db, row| tables::set_override(db, row, rpm))
    }

    /// Puts an account on a plan of the limiter's policy, or with `None` on none.
    ///
    /// # Errors
    /// If the name is malformed, the policy lacks the plan, or the write fails.
    pub fn set_plan(&self, account: &str, plan: Option<&str>) -> Result<AccountStatus, StoreError> {
        check_plan(&self.0.limiter.policy(), plan)?;
        self.change_account(account, |db, row| tables::set_plan(db, row, plan))
    }

    /// Gives an account its own value for a named limit, perhaps with an end. `None` clears it.
    ///
    /// # Errors
    /// If a name is malformed, the policy has no such limit by the account, the value is too high,
    /// or the write fails.
    pub fn set_limit(
        &self,
        account: &str,
        name: &str,
        value: Option<u64>,
        until: Option<SystemTime>,
    ) -> Result<AccountStatus, StoreError> {
        check_own_limit(&self.0.limiter.policy(), name, value)?;
        let limit = value.map(|value| Timed { value, until });
        self.change_account(account, |db, row| tables::set_limit(db, row, name, limit))
    }

    /// Sets the day of the month on which an account's billing period begins. `None` clears it.
    ///
    /// # Errors
    /// If the name is malformed, the day is not from 1 to 31, or the write fails.
    pub fn set_billing_day(
        &self,
        account: &str,
        day: Option<u8>,
    ) -> Result<AccountStatus, StoreError> {
        check_account(account)?;
        let day = check_billing_day(day)?;
        let change = |db: &Connection| {
            let mut row = tables::account(db, account)?;
            tables::set_billing_day(db, &mut row, day).map(|()| row)
        };
        self.write(change, |row| {
            let caller = Caller::from(self.publish(account, row.terms));
            self.update(caller.with_billing_day(day.unwrap_or(1)))
                .status()
        })
    }

    fn change_account(
        &self,
        name: &str,
        change: impl FnOnce(&Connection, &mut AccountRow) -> Result<(), Fault>,
    ) -> Result<AccountStatus, StoreError> {
        check_account(name)?;
        let change = |db: &Connection| {
            let mut row = tables::account(db, name)?;
            change(db, &mut row).map(|()| row)
        };
        self.write(change, |row| self.publish(name, row.terms).status())
    }

    /// Gives the limiter's account its stored terms.
    pub(super) fn publish(&self, name: &str, terms: AccountTerms) -> Account {
        if let Some(stored_first) = self.0.stored_first.get() {
            stored_first.set(name, terms.clone());
        }
        self.apply(name, terms)
    }

    fn apply(&self, name: &str, mut terms: AccountTerms) -> Account {
        let account = self.0.limiter.account(name);
        // A key service's day stays, since even a brief change could lengthen a period.
        terms.billing_day.get_or_insert(account.billing_day());
        self.update(terms.replace_in(account.into()))
    }

    /// The account of a caller that has one, with what the caller brings.
    fn update(&self, caller: Caller) -> Account {
        let account = caller.into_local(|name| self.0.limiter.account(name));
        account.ok().flatten().expect("the caller names an account")
    }
}
