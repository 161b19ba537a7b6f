//! Lists of accounts, keys and ledger entries.

use super::{
    SqliteStore,
    fault::{Fault, damaged},
    tables::money,
};
use crate::store::{KeyId, Page, PageRequest, RecordedEntry, StoreError};
use rusqlite::{Connection, OptionalExtension, params};

impl SqliteStore {
    /// The names of the accounts, in the order of their bytes. This reads the disk.
    ///
    /// # Errors
    /// If `after` is no cursor, `limit` is not from 1 to 1,000, or the file cannot be read.
    pub fn accounts(&self, after: Option<&str>, limit: usize) -> Result<Page<String>, StoreError> {
        let wanted = PageRequest::new(after, limit)?;
        let names = self.with_database("read", |db| {
            db.prepare_cached("SELECT name FROM accounts WHERE name > ? ORDER BY name LIMIT ?")?
                .query_and_then(
                    params![wanted.after_name()?, wanted.items_to_read()],
                    |row| Ok(row.get(0)?),
                )?
                .collect()
        })?;
        Ok(wanted.page(names, |name: &String| name.clone().into()))
    }

    /// The ids of an account's valid keys, in order. This reads the disk.
    ///
    /// # Errors
    /// As [`accounts`](Self::accounts), or if there is no such account.
    pub fn keys(
        &self,
        account: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<KeyId>, StoreError> {
        let wanted = PageRequest::new(after, limit)?;
        let ids = self.with_database("read", |db| {
            let values = params![id_of(db, account)?, wanted.after, wanted.items_to_read()];
            db.prepare_cached(
                "SELECT sha256 FROM keys WHERE account = ? AND sha256 > ? AND NOT revoked
                 ORDER BY sha256 LIMIT ?",
            )?
            .query_and_then(values, |row| Ok(KeyId(row.get(0)?)))?
            .collect()
        })?;
        Ok(wanted.page(ids, |id: &KeyId| id.0.into()))
    }

    /// An account's ledger, oldest entry first. This reads the disk.
    ///
    /// # Errors
    /// As [`accounts`](Self::accounts), or if there is no such account.
    pub fn ledger(
        &self,
        account: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<RecordedEntry>, StoreError> {
        let wanted = PageRequest::new(after, limit)?;
        let entries = self.with_database("read", |db| {
            let values = params![
                id_of(db, account)?,
                wanted.after_number()?,
                wanted.items_to_read()
            ];
            db.prepare_cached(
                "SELECT seq, id, kind, amount, total, recorded_at FROM ledger
                 WHERE account = ? AND seq > ? ORDER BY seq LIMIT ?",
            )?
            .query_and_then(values, entry)?
            .collect()
        })?;
        Ok(wanted.page(entries, RecordedEntry::position))
    }
}

fn id_of(db: &Connection, account: &str) -> Result<i64, Fault> {
    let mut query = db.prepare_cached("SELECT id FROM accounts WHERE name = ?")?;
    let id = query.query_row([account], |row| row.get(0)).optional()?;
    Ok(id.ok_or_else(|| StoreError::no_account(account))?)
}

fn entry(row: &rusqlite::Row<'_>) -> Result<RecordedEntry, Fault> {
    Ok(RecordedEntry {
        sequence: row.get(0)?,
        id: row.get(1)?,
        kind: row.get::<_, String>(2)?.parse().map_err(damaged)?,
        amount: money(row.get(3)?)?,
        total: money(row.get(4)?)?,
        recorded_at: row.get::<_, i64>(5)?.max(0).cast_unsigned(),
    })
}
