//! The SQLite store, through its public API and real files.
#![cfg(feature = "sqlite")]

mod files;
mod lists;
mod own_terms;
mod plans;
mod writes;

use ringlimit::{
    Limiter, ManualClock, Money,
    sqlite::SqliteStore,
    store::{EntryKind, LedgerEntry, StoreError},
};
use std::path::PathBuf;

/// A place for a database, removed on drop.
struct Place {
    path: PathBuf,
    _folder: tempfile::TempDir,
}

impl Place {
    fn new() -> Place {
        let folder = tempfile::tempdir().unwrap();
        Place {
            path: folder.path().join("ringlimit.db"),
            _folder: folder,
        }
    }

    fn try_open(&self) -> Result<(SqliteStore, Limiter), StoreError> {
        let limiter = Limiter::builder().clock(ManualClock::new()).build()?;
        Ok((SqliteStore::open(&self.path, &limiter)?, limiter))
    }

    fn open(&self) -> SqliteStore {
        self.try_open().unwrap().0
    }

    /// A connection such as an operator's shell would have.
    fn shell(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(&self.path).unwrap()
    }
}

fn money(text: &str) -> Money {
    text.parse().unwrap()
}

fn entry(id: &str, kind: EntryKind, amount: &str) -> LedgerEntry {
    LedgerEntry::new(id, kind, money(amount)).unwrap()
}
