//! Accounts, keys and the ledger in an SQLite file, for one process.
//!
//! ```
//! use ringlimit::store::{EntryKind, LedgerEntry, generate_key};
//! use ringlimit::{Limiter, sqlite::SqliteStore};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("ringlimit.db");
//! let limiter = Limiter::default();
//! let store = SqliteStore::open(path, &limiter)?;
//! let key = generate_key()?;
//! store.add_key("acme", &key)?;
//! store.record("acme", &LedgerEntry::new("evt-1", EntryKind::Delivery, "12.5".parse()?)?)?;
//!
//! let decision = limiter.check(None, None, || store.find_key(&key));
//! assert_eq!(decision.remaining(), Some(299));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod fault;
mod file;
mod keys;
mod lists;
mod tables;

use crate::{
    Account, AccountStatus, AccountWindow, Limiter,
    store::{
        Import, Imported, KeyId, LedgerEntry, StoreError, check_account, check_override, check_plan,
    },
};
use fault::Fault;
use file::Database;
use keys::Keys;
use rusqlite::{Connection, TransactionBehavior};
use std::{
    fmt,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tables::{AccountRow, Contents};

/// Keeps a [`Limiter`]'s accounts, their keys and their ledger in a file. Windows are not stored.
///
/// A write blocks until it is on the disk, and holds from the next request. One that fails changes
/// nothing. Writing to an account that does not exist creates it. [`find_key`](Self::find_key) and [`status`](Self::status)
/// read memory only, and never wait for the disk.
///
/// Change spend, overrides and plans through the store: what is set on an [`Account`] is not saved.
/// Clones share the file, which is closed with the last of them, or by [`close`](Self::close).
#[derive(Clone)]
pub struct SqliteStore(Arc<Shared>);

struct Shared {
    limiter: Limiter,
    keys: Keys,
    /// `None` once it is closed.
    database: Mutex<Option<Database>>,
}

impl SqliteStore {
    /// Opens the file, or makes it, and loads its accounts into the limiter. A file of an earlier
    /// release is brought up to date, after which that release refuses it.
    ///
    /// # Errors
    /// If the file is damaged, of a newer version, another program's, or open in another store.
    /// The file and the limiter are then left as they are.
    pub fn open(path: impl AsRef<Path>, limiter: &Limiter) -> Result<SqliteStore, StoreError> {
        SqliteStore::open_within(path, Duration::ZERO, || Ok(limiter.clone()))
    }

    /// As [`open`](Self::open), but waits for another store to close the file, as during a deploy.
    ///
    /// `make_limiter` runs once the file is this store's, so it can restore the windows that the
    /// other process saved as it stopped.
    ///
    /// # Errors
    /// As `open`, once the wait is over, or that of `make_limiter`.
    pub fn open_within<E: From<StoreError>>(
        path: impl AsRef<Path>,
        wait: Duration,
        make_limiter: impl FnOnce() -> Result<Limiter, E>,
    ) -> Result<SqliteStore, E> {
        let (database, contents) = Database::open(path.as_ref(), wait, tables::load)?;
        let store = SqliteStore(Arc::new(Shared {
            limiter: make_limiter()?,
            keys: Keys::new(),
            database: Mutex::new(Some(database)),
        }));
        store.publish_all(contents);
        Ok(store)
    }

    /// The limiter that holds this store's accounts.
    pub fn limiter(&self) -> &Limiter {
        &self.0.limiter
    }

    /// Leaves one whole file, which can be copied, and frees it for the next process. Keys are
    /// still found afterwards, but writes and lists fail, on every clone.
    ///
    /// # Errors
    /// If the latest writes had to stay in the log beside the file. They are not lost.
    pub fn close(&self) -> Result<(), StoreError> {
        let closed = self.database().take().map_or(Ok(()), Database::close);
        closed.map_err(|fault| fault.into_error("closed"))
    }

    /// The account of a key, unless it is unknown or revoked.
    pub fn find_key(&self, key: impl AsRef<[u8]>) -> Option<Account> {
        self.0.keys.find(KeyId::of(key))
    }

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

    fn find_account(&self, name: &str) -> Result<Account, StoreError> {
        let found = self.0.limiter.find_account(name);
        found.ok_or_else(|| StoreError::no_account(name))
    }

    /// Gives an account a key, of which only the hash is stored.
    ///
    /// # Errors
    /// If the name or key is malformed, the key is another account's or has been revoked, or the
    /// write fails.
    pub fn add_key(&self, account: &str, key: &str) -> Result<KeyId, StoreError> {
        check_account(account)?;
        let id = KeyId::of_new(key)?;
        let change = |db: &Connection| {
            let row = tables::account(db, account)?;
            tables::add_key(db, id, &row).map(|()| row)
        };
        self.write(change, |row| {
            self.0.keys.set(id, Some(self.publish(account, &row)));
            id
        })
    }

    /// Revokes a key.
    ///
    /// # Errors
    /// If no valid key has this id, or the write fails.
    pub fn revoke_key(&self, id: KeyId) -> Result<(), StoreError> {
        self.write(
            |db| tables::revoke_key(db, id),
            |()| self.0.keys.set(id, None),
        )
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
        let custom = check_override(requests_per_minute)?;
        self.change_account(account, |db, row| tables::set_override(db, row, custom))
    }

    /// Puts an account on a plan of the limiter's policy, or with `None` on none.
    ///
    /// # Errors
    /// If the name is malformed, the policy lacks the plan, or the write fails.
    pub fn set_plan(&self, account: &str, plan: Option<&str>) -> Result<AccountStatus, StoreError> {
        check_plan(&self.0.limiter.policy(), plan)?;
        self.change_account(account, |db, row| tables::set_plan(db, row, plan))
    }

    /// Loads an import, all or nothing.
    ///
    /// # Errors
    /// If one of its keys is another account's, or the write fails.
    pub fn import(&self, import: &Import) -> Result<Imported, StoreError> {
        self.write(
            |db| tables::import(db, import),
            |contents| {
                let revoked = import.keys.len() - contents.keys.len();
                self.publish_all(contents);
                import.done(revoked)
            },
        )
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
        self.write(change, |row| self.publish(name, &row).status())
    }

    /// Commits `change`, then runs `publish` under the same lock, so that memory takes the
    /// writes in the file's order.
    fn write<C, T>(
        &self,
        change: impl FnOnce(&Connection) -> Result<C, Fault>,
        publish: impl FnOnce(C) -> T,
    ) -> Result<T, StoreError> {
        self.with_database("written", |connection| {
            let transaction =
                connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
            let changed = change(&transaction)?;
            transaction.commit()?;
            Ok(publish(changed))
        })
    }

    fn database(&self) -> MutexGuard<'_, Option<Database>> {
        self.0
            .database
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    /// `done` says what the work does to the database, for its error.
    fn with_database<T>(
        &self,
        done: &str,
        work: impl FnOnce(&mut Connection) -> Result<T, Fault>,
    ) -> Result<T, StoreError> {
        match &mut *self.database() {
            Some(database) => {
                work(&mut database.connection).map_err(|fault| fault.into_error(done))
            }
            None => Err(StoreError::unavailable("the database has been closed")),
        }
    }

    fn publish(&self, name: &str, row: &AccountRow) -> Account {
        let account = self.0.limiter.account(name);
        account.set_spend(row.spend);
        account
            .set_override(row.custom)
            .expect("a row's override has been checked");
        account.bring_plan(row.plan.as_deref());
        account
    }

    fn publish_all(&self, Contents { accounts, keys }: Contents) {
        let accounts: Vec<Account> = accounts
            .into_iter()
            .map(|(name, row)| self.publish(&name, &row))
            .collect();
        for (id, place) in keys {
            self.0.keys.set(id, Some(accounts[place].clone()));
        }
    }
}

impl fmt::Debug for SqliteStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteStore").finish_non_exhaustive()
    }
}
