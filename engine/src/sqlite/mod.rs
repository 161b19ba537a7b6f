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

mod accounts;
mod fault;
mod file;
mod given;
mod keys;
mod lists;
mod tables;

pub use given::StoredFirst;

use crate::{
    Account, Limiter,
    store::{Import, Imported, KeyId, StoreError, check_account},
};
use fault::Fault;
use file::Database;
use keys::Keys;
use rusqlite::{Connection, TransactionBehavior};
use std::{
    fmt,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    time::Duration,
};
use tables::Contents;

/// Keeps a [`Limiter`]'s accounts, their keys and their ledger in a file. Windows are not stored.
///
/// A write blocks until it is on the disk, and holds from the next request. One that fails changes
/// nothing. Writing to an account that does not exist creates it. [`find_key`](Self::find_key) and [`status`](Self::status)
/// read memory only, and never wait for the disk.
///
/// Change an account's terms through the store: what is set on an [`Account`] is not saved.
/// Clones share the file, which is closed with the last of them, or by [`close`](Self::close).
#[derive(Clone)]
pub struct SqliteStore(Arc<Shared>);

struct Shared {
    limiter: Limiter,
    keys: Keys,
    stored_first: OnceLock<StoredFirst>,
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
            stored_first: OnceLock::new(),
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
            self.0.keys.set(id, Some(self.publish(account, row.terms)));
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

    fn publish_all(&self, Contents { accounts, keys }: Contents) {
        let accounts: Vec<Account> = accounts
            .into_iter()
            .map(|(name, row)| self.publish(&name, row.terms))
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
