//! An existing customer base, on its way into a store.

use super::{
    KeyId, StoreError, Timed, check_account, check_billing_day, check_override,
    terms::check_stored_limit,
};
use crate::{Money, value::name::check_spelling};
use smol_str::SmolStr;
use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    sync::Arc,
    time::SystemTime,
};

/// Accounts with their keys, spend, overrides, plans, own limits and billing days, to load into a store at once.
///
/// Loading it twice is harmless. An account's total is set only if it differs from the one last
/// imported for that account, so later deliveries stay, and a revoked key stays revoked. What a
/// row leaves out is left as it is.
#[derive(Clone, Default)]
pub struct Import {
    pub(crate) accounts: Vec<ImportedAccount>,
    by_name: HashMap<Arc<str>, usize>,
    /// In order, which is the fastest way into an index.
    pub(crate) keys: BTreeMap<KeyId, ImportedKey>,
    rows: usize,
}

#[derive(Clone)]
pub(crate) struct ImportedAccount {
    pub(crate) name: Arc<str>,
    pub(crate) spend: Option<Money>,
    pub(crate) custom: Option<u32>,
    /// The end of `custom`.
    pub(crate) custom_until: Option<SystemTime>,
    pub(crate) plan: Option<SmolStr>,
    pub(crate) limits: BTreeMap<SmolStr, Timed<u64>>,
    pub(crate) billing_day: Option<u8>,
}

#[derive(Clone, Copy)]
pub(crate) struct ImportedKey {
    /// Its place in [`Import::accounts`].
    pub(crate) account: usize,
    pub(crate) row: usize,
}

/// The value on which an account's rows agree.
fn agree<T: PartialEq + fmt::Display>(
    what: &str,
    earlier: Option<T>,
    given: Option<T>,
) -> Result<Option<T>, StoreError> {
    match (earlier, given) {
        (Some(earlier), Some(given)) if earlier != given => Err(StoreError::conflict(format!(
            "an earlier row gives this account {what} of {earlier}, not {given}"
        ))),
        (earlier, given) => Ok(earlier.or(given)),
    }
}

impl Import {
    /// An import of nothing yet.
    pub fn new() -> Import {
        Import::default()
    }

    /// Adds a row: an account with, optionally, one key, its lifetime spend and its override.
    ///
    /// # Errors
    /// If a value is out of range or contradicts an earlier row. The row is then not added.
    pub fn add(
        &mut self,
        account: &str,
        key: Option<&str>,
        spend: Option<Money>,
        requests_per_minute: Option<u32>,
    ) -> Result<(), StoreError> {
        check_account(account)?;
        let key = key.map(KeyId::of_new).transpose()?;
        let custom = check_override(requests_per_minute)?;
        let next = self.accounts.len();
        let at = self.by_name.get(account).copied().unwrap_or(next);
        if let Some(known) = key.and_then(|key| self.keys.get(&key))
            && known.account != at
        {
            return Err(StoreError::key_taken(&self.accounts[known.account].name));
        }
        if let Some(known) = self.accounts.get_mut(at) {
            (known.spend, known.custom) = (
                agree("a spend", known.spend, spend)?,
                agree("an override", known.custom, custom)?,
            );
        } else {
            let name = Arc::<str>::from(account);
            self.by_name.insert(name.clone(), at);
            self.accounts.push(ImportedAccount {
                name,
                spend,
                custom,
                custom_until: None,
                plan: None,
                limits: BTreeMap::new(),
                billing_day: None,
            });
        }
        if let Some(key) = key {
            self.keys.entry(key).or_insert(ImportedKey {
                account: at,
                row: self.rows,
            });
        }
        self.rows += 1;
        Ok(())
    }

    /// Puts the account of an earlier row on a plan. While the policy in force lacks that plan,
    /// the account is treated as having none.
    ///
    /// # Errors
    /// If no row has this account, no plan could have this name, or the account has another plan.
    pub fn set_plan(&mut self, account: &str, plan: &str) -> Result<(), StoreError> {
        check_spelling(plan)?;
        let known = self.account(account)?;
        known.plan = agree("a plan", known.plan.clone(), Some(plan.into()))?;
        Ok(())
    }

    /// Ends the override that an earlier row has given.
    ///
    /// # Errors
    /// If no row gives this account an override, or that has another end.
    pub fn set_override_end(&mut self, account: &str, end: SystemTime) -> Result<(), StoreError> {
        let known = self.account(account)?;
        if known.custom.is_none() {
            return Err(StoreError::invalid("there is no override to end"));
        }
        match *known.custom_until.get_or_insert(end) == end {
            true => Ok(()),
            false => Err(StoreError::conflict(
                "an earlier row gives this account's override another end",
            )),
        }
    }

    /// Gives the account of an earlier row its own value for a named limit, perhaps with an end.
    /// It has no effect while the policy in force lacks such a limit by the account.
    ///
    /// # Errors
    /// If no row has this account, no limit could have this name or value, or the account has
    /// another value or end for it.
    pub fn set_limit(
        &mut self,
        account: &str,
        name: &str,
        value: u64,
        until: Option<SystemTime>,
    ) -> Result<(), StoreError> {
        check_stored_limit(name, value)?;
        let (limits, given) = (&mut self.account(account)?.limits, Timed { value, until });
        match *limits.entry(name.into()).or_insert(given) == given {
            true => Ok(()),
            false => Err(StoreError::conflict(format!(
                "an earlier row gives this account another value or end for the limit {name:?}"
            ))),
        }
    }

    /// Sets the billing day of an earlier row's account.
    ///
    /// # Errors
    /// If no row has this account, the day is not from 1 to 31, or the account has another.
    pub fn set_billing_day(&mut self, account: &str, day: u8) -> Result<(), StoreError> {
        let (day, known) = (check_billing_day(Some(day))?, self.account(account)?);
        known.billing_day = agree("a billing day", known.billing_day, day)?;
        Ok(())
    }

    fn account(&mut self, name: &str) -> Result<&mut ImportedAccount, StoreError> {
        let at = self.by_name.get(name);
        Ok(&mut self.accounts[*at.ok_or_else(|| StoreError::no_account(name))?])
    }

    pub(crate) fn done(&self, revoked_keys: usize) -> Imported {
        Imported {
            accounts: self.accounts.len(),
            keys: self.keys.len() - revoked_keys,
            revoked_keys,
        }
    }
}

impl fmt::Debug for Import {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Import")
            .field("rows", &self.rows)
            .finish_non_exhaustive()
    }
}

/// What a store holds of an [`Import`] after loading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Imported {
    accounts: usize,
    keys: usize,
    revoked_keys: usize,
}

impl Imported {
    /// Its accounts, new or not.
    pub fn accounts(&self) -> usize {
        self.accounts
    }

    /// Its keys that are now valid.
    pub fn keys(&self) -> usize {
        self.keys
    }

    /// Its keys that were passed over, because they had been revoked in the store.
    pub fn revoked_keys(&self) -> usize {
        self.revoked_keys
    }
}
