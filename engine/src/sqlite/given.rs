//! Stored accounts beside a key service or a gateway that gives terms of its own.

use super::{SqliteStore, fault::Fault, tables};
use crate::{
    Caller,
    store::{AccountTerms, StoreError},
};
use rusqlite::{Connection, OptionalExtension};
use std::{
    collections::HashMap,
    fmt,
    sync::{Arc, PoisonError, RwLock},
};

/// Puts what a store holds [before](AccountTerms::before) what a key service gives. It comes from
/// [`SqliteStore::stored_first`], follows the store's writes, and never waits for the disk.
#[derive(Clone, Default)]
pub struct StoredFirst(Arc<RwLock<HashMap<String, AccountTerms, ahash::RandomState>>>);

impl StoredFirst {
    /// The account of this name, with all its terms. What neither side sets is cleared.
    pub fn caller(&self, account: &str, given: &AccountTerms) -> Caller {
        let all = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let stored = all.get(account).cloned();
        drop(all);
        let caller = Caller::named(account);
        match stored {
            Some(stored) => stored.current().before(given).replace_in(caller),
            None => given.replace_in(caller),
        }
    }

    pub(super) fn set(&self, account: &str, terms: AccountTerms) {
        let mut all = self.0.write().unwrap_or_else(PoisonError::into_inner);
        all.insert(account.into(), terms);
    }
}

impl fmt::Debug for StoredFirst {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StoredFirst").finish_non_exhaustive()
    }
}

impl SqliteStore {
    /// For a host whose keys live elsewhere, and whose support writes to this store. The first call
    /// reads every account from the disk.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn stored_first(&self) -> Result<StoredFirst, StoreError> {
        // Under the file's lock, so that no write falls between the reading and the following.
        self.with_database("read", |db| {
            if let Some(made) = self.0.stored_first.get() {
                return Ok(made.clone());
            }
            let made = StoredFirst::default();
            for (name, row) in tables::load_accounts(db)? {
                made.set(&name, row.terms);
            }
            Ok(self.0.stored_first.get_or_init(|| made).clone())
        })
    }

    /// Remembers what a key service has given for each of these accounts, so that an
    /// [overview](Self::overview) can show it. It changes no decision, and creates no account.
    ///
    /// # Errors
    /// If the write fails.
    pub fn set_given(&self, all: &[(String, AccountTerms)]) -> Result<(), StoreError> {
        let change = |db: &Connection| {
            (all.iter()).try_for_each(|(account, terms)| put(db, account, &terms.to_text()))
        };
        self.write(change, |()| ())
    }

    /// What was last [given](Self::set_given) for an account, if anything. This reads the disk.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn given(&self, account: &str) -> Result<AccountTerms, StoreError> {
        self.with_database("read", |db| {
            let mut query = db.prepare_cached("SELECT terms FROM given WHERE account = ?")?;
            let text: Option<String> = query.query_row([account], |row| row.get(0)).optional()?;
            Ok(AccountTerms::from_text(&text.unwrap_or_default()))
        })
    }
}

/// What is there already is not written again, which spares the commit its wait for the disk.
fn put(db: &Connection, account: &str, text: &str) -> Result<(), Fault> {
    if text.is_empty() {
        (db.prepare_cached("DELETE FROM given WHERE account = ?")?).execute([account])?;
        return Ok(());
    }
    db.prepare_cached(
        "INSERT INTO given VALUES (?1, ?2) ON CONFLICT DO UPDATE SET terms = ?2 WHERE terms != ?2",
    )?
    .execute([account, text])?;
    Ok(())
}
