//! The statements that read and write the tables. Writes run in the caller's transaction.

use super::fault::{Fault, damaged};
use crate::{
    Money,
    store::{EntryKind, Import, KeyId, LedgerEntry, StoreError, check_override},
};
use rusqlite::{Connection, OptionalExtension, params};

/// An account as it is stored.
pub(super) struct AccountRow {
    id: i64,
    pub(super) spend: Money,
    pub(super) custom: Option<u32>,
    pub(super) plan: Option<String>,
}

impl AccountRow {
    fn read(row: &rusqlite::Row<'_>) -> Result<AccountRow, Fault> {
        Ok(AccountRow {
            id: row.get(0)?,
            spend: money(row.get(1)?)?,
            custom: check_override(row.get(2)?).map_err(damaged)?,
            plan: row.get(3)?,
        })
    }
}

pub(super) fn money(units: i64) -> Result<Money, StoreError> {
    Money::from_units(units.cast_unsigned()).ok_or_else(|| damaged("an amount is negative"))
}

fn units(amount: Money) -> i64 {
    amount.units().cast_signed()
}

/// Every account, and every valid key with the place of its account.
pub(super) struct Contents {
    pub(super) accounts: Vec<(String, AccountRow)>,
    pub(super) keys: Vec<(KeyId, usize)>,
}

pub(super) fn load(db: &Connection) -> Result<Contents, Fault> {
    // The ledger is not read, but it must be there.
    db.prepare("SELECT account, id, kind, amount, total FROM ledger")?;
    let accounts = db
        .prepare("SELECT id, spend, rpm, plan, name FROM accounts ORDER BY id")?
        .query_and_then([], |row| Ok((row.get(4)?, AccountRow::read(row)?)))?
        .collect::<Result<Vec<_>, Fault>>()?;
    let ids: Vec<i64> = accounts.iter().map(|(_, row)| row.id).collect();
    let keys = db
        .prepare("SELECT sha256, account FROM keys WHERE NOT revoked")?
        .query_and_then([], |row| {
            let place = ids.binary_search(&row.get(1)?);
            let place = place.map_err(|_| damaged("a key has no account"))?;
            Ok((KeyId(row.get(0)?), place))
        })?
        .collect::<Result<_, Fault>>()?;
    Ok(Contents { accounts, keys })
}

/// The account of this name, made if there is none.
pub(super) fn account(db: &Connection, name: &str) -> Result<AccountRow, Fault> {
    db.prepare_cached("INSERT INTO accounts (name) VALUES (?) ON CONFLICT DO NOTHING")?
        .execute([name])?;
    db.prepare_cached("SELECT id, spend, rpm, plan FROM accounts WHERE name = ?")?
        .query_row([name], |row| Ok(AccountRow::read(row)))?
}

pub(super) fn set_override(
    db: &Connection,
    account: &mut AccountRow,
    custom: Option<u32>,
) -> Result<(), Fault> {
    db.prepare_cached("UPDATE accounts SET rpm = ? WHERE id = ?")?
        .execute(params![custom, account.id])?;
    account.custom = custom;
    Ok(())
}

pub(super) fn set_plan(
    db: &Connection,
    account: &mut AccountRow,
    plan: Option<&str>,
) -> Result<(), Fault> {
    db.prepare_cached("UPDATE accounts SET plan = ? WHERE id = ?")?
        .execute(params![plan, account.id])?;
    account.plan = plan.map(str::to_owned);
    Ok(())
}

pub(super) fn record(
    db: &Connection,
    account: &mut AccountRow,
    entry: &LedgerEntry,
) -> Result<(), Fault> {
    let earlier: Option<(String, i64)> = db
        .prepare_cached("SELECT kind, amount FROM ledger WHERE account = ? AND id = ?")?
        .query_row(params![account.id, entry.id], |row| row.try_into())
        .optional()?;
    if let Some((kind, amount)) = earlier {
        return Ok(entry.check_repeats(&kind, money(amount)?)?);
    }
    account.spend = entry.apply(account.spend)?;
    append(db, account, Some(&entry.id), entry.kind, entry.amount)
}

/// Stores an entry, and the total that `account` has after it.
fn append(
    db: &Connection,
    account: &AccountRow,
    id: Option<&str>,
    kind: EntryKind,
    amount: Money,
) -> Result<(), Fault> {
    let total = units(account.spend);
    db.prepare_cached(
        "INSERT INTO ledger (account, id, kind, amount, total) VALUES (?, ?, ?, ?, ?)",
    )?
    .execute(params![account.id, id, kind.as_str(), units(amount), total])?;
    db.prepare_cached("UPDATE accounts SET spend = ? WHERE id = ?")?
        .execute([total, account.id])?;
    Ok(())
}

/// Whether the key has been revoked. Refuses a valid key of another account.
fn is_revoked(db: &Connection, key: KeyId, account: &AccountRow) -> Result<bool, Fault> {
    let holder: Option<(bool, i64, String)> = db
        .prepare_cached(
            "SELECT revoked, id, name FROM keys JOIN accounts ON id = account WHERE sha256 = ?",
        )?
        .query_row([key.0], |row| row.try_into())
        .optional()?;
    match holder {
        Some((false, id, owner)) if id != account.id => Err(StoreError::key_taken(&owner).into()),
        holder => Ok(holder.is_some_and(|(revoked, ..)| revoked)),
    }
}

fn put_key(db: &Connection, key: KeyId, account: &AccountRow) -> Result<(), Fault> {
    db.prepare_cached("INSERT INTO keys (sha256, account) VALUES (?, ?) ON CONFLICT DO NOTHING")?
        .execute(params![key.0, account.id])?;
    Ok(())
}

pub(super) fn add_key(db: &Connection, key: KeyId, account: &AccountRow) -> Result<(), Fault> {
    match is_revoked(db, key, account)? {
        true => Err(StoreError::key_revoked().into()),
        false => put_key(db, key, account),
    }
}

pub(super) fn revoke_key(db: &Connection, key: KeyId) -> Result<(), Fault> {
    let mut revoke =
        db.prepare_cached("UPDATE keys SET revoked = 1 WHERE sha256 = ? AND NOT revoked")?;
    match revoke.execute([key.0])? {
        0 => Err(StoreError::no_key().into()),
        _ => Ok(()),
    }
}

/// Gives what is now stored of the import.
pub(super) fn import(db: &Connection, import: &Import) -> Result<Contents, Fault> {
    let mut note_spend = db.prepare_cached(
        "UPDATE accounts SET imported_spend = ?1 WHERE id = ?2 AND imported_spend IS NOT ?1",
    )?;
    let mut accounts = Vec::with_capacity(import.accounts.len());
    for given in &import.accounts {
        let mut row = account(db, &given.name)?;
        if let Some(spend) = given.spend
            && note_spend.execute([units(spend), row.id])? == 1
        {
            row.spend = spend;
            append(db, &row, None, EntryKind::Total, spend)?;
        }
        if given.custom.is_some() {
            set_override(db, &mut row, given.custom)?;
        }
        if given.plan.is_some() {
            set_plan(db, &mut row, given.plan.as_deref())?;
        }
        accounts.push((given.name.to_string(), row));
    }
    let mut keys = Vec::with_capacity(import.keys.len());
    for (&id, key) in &import.keys {
        let account = &accounts[key.account].1;
        match is_revoked(db, id, account) {
            Ok(true) => continue,
            Ok(false) => put_key(db, id, account)?,
            Err(Fault::Refused(error)) => return Err(error.in_row(key.row).into()),
            Err(fault) => return Err(fault),
        }
        keys.push((id, key.account));
    }
    Ok(Contents { accounts, keys })
}
