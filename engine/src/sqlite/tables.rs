//! The statements that read and write the tables. Writes run in the caller's transaction.

use super::fault::{Fault, damaged};
use crate::{
    Money,
    store::{
        AccountTerms, EntryKind, Import, KeyId, LedgerEntry, StoreError, Timed, check_billing_day,
        check_override, end_from_millis, end_to_millis,
    },
};
use rusqlite::{Connection, OptionalExtension, Row, params};

/// An account as it is stored.
pub(super) struct AccountRow {
    id: i64,
    /// It always has a spend.
    pub(super) terms: AccountTerms,
}

impl AccountRow {
    /// Without its own limits, which have a table of their own.
    fn read(row: &Row<'_>) -> Result<AccountRow, Fault> {
        let rpm = check_override(row.get(2)?).map_err(damaged)?;
        let until: Option<i64> = row.get(3)?;
        let terms = AccountTerms {
            spend: Some(money(row.get(1)?)?),
            rpm: rpm.map(|rpm| timed(rpm, until)),
            plan: row.get(4)?,
            billing_day: check_billing_day(row.get(5)?).map_err(damaged)?,
            ..AccountTerms::default()
        };
        let id = row.get(0)?;
        Ok(AccountRow { id, terms })
    }

    /// From a row that begins with a limit's name, value and end.
    fn add_limit(&mut self, row: &Row<'_>) -> Result<(), Fault> {
        let value = u64::try_from(row.get::<_, i64>(1)?).map_err(damaged)?;
        (self.terms.limits).insert(row.get(0)?, timed(value, row.get(2)?));
        Ok(())
    }

    fn spend(&self) -> Money {
        self.terms.spend.unwrap_or_default()
    }
}

fn timed<T>(value: T, until: Option<i64>) -> Timed<T> {
    let until = until.map(|millis| end_from_millis(millis.max(0).cast_unsigned()));
    Timed { value, until }
}

fn end_of<T>(timed: Timed<T>) -> Option<i64> {
    timed.until.map(|end| end_to_millis(end).cast_signed())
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

/// In the order of their ids.
pub(super) fn load_accounts(db: &Connection) -> Result<Vec<(String, AccountRow)>, Fault> {
    let mut accounts = db
        .prepare(
            "SELECT id, spend, rpm, rpm_until, plan, billing_day, name FROM accounts ORDER BY id",
        )?
        .query_and_then([], |row| Ok((row.get(6)?, AccountRow::read(row)?)))?
        .collect::<Result<Vec<_>, Fault>>()?;
    let mut limits = db.prepare("SELECT name, value, until, account FROM own_limits")?;
    let mut limits = limits.query([])?;
    while let Some(limit) = limits.next()? {
        let place = accounts.binary_search_by_key(&limit.get(3)?, |(_, row)| row.id);
        let place = place.map_err(|_| damaged("an own limit has no account"))?;
        accounts[place].1.add_limit(limit)?;
    }
    Ok(accounts)
}

pub(super) fn load(db: &Connection) -> Result<Contents, Fault> {
    // These are not read, but they must be there.
    db.prepare("SELECT account, id, kind, amount, total FROM ledger")?;
    db.prepare("SELECT account, terms FROM given")?;
    let accounts = load_accounts(db)?;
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
    Ok(find_account(db, name)?.ok_or_else(|| damaged("an account is not found by its name"))?)
}

pub(super) fn find_account(db: &Connection, name: &str) -> Result<Option<AccountRow>, Fault> {
    let found = db
        .prepare_cached(
            "SELECT id, spend, rpm, rpm_until, plan, billing_day FROM accounts WHERE name = ?",
        )?
        .query_row([name], |row| Ok(AccountRow::read(row)));
    let Some(mut account) = found.optional()?.transpose()? else {
        return Ok(None);
    };
    let mut limits =
        db.prepare_cached("SELECT name, value, until FROM own_limits WHERE account = ?")?;
    let mut limits = limits.query([account.id])?;
    while let Some(limit) = limits.next()? {
        account.add_limit(limit)?;
    }
    Ok(Some(account))
}

pub(super) fn set_override(
    db: &Connection,
    account: &mut AccountRow,
    rpm: Option<Timed<u32>>,
) -> Result<(), Fault> {
    let values = params![rpm.map(|it| it.value), rpm.and_then(end_of), account.id];
    db.prepare_cached("UPDATE accounts SET rpm = ?, rpm_until = ? WHERE id = ?")?
        .execute(values)?;
    account.terms.rpm = rpm;
    Ok(())
}

pub(super) fn set_limit(
    db: &Connection,
    account: &mut AccountRow,
    name: &str,
    limit: Option<Timed<u64>>,
) -> Result<(), Fault> {
    let Some(limit) = limit else {
        db.prepare_cached("DELETE FROM own_limits WHERE account = ? AND name = ?")?
            .execute(params![account.id, name])?;
        account.terms.limits.remove(name);
        return Ok(());
    };
    let values = params![account.id, name, limit.value.cast_signed(), end_of(limit)];
    db.prepare_cached("INSERT OR REPLACE INTO own_limits VALUES (?, ?, ?, ?)")?
        .execute(values)?;
    account.terms.limits.insert(name.into(), limit);
    Ok(())
}

pub(super) fn set_billing_day(
    db: &Connection,
    account: &mut AccountRow,
    day: Option<u8>,
) -> Result<(), Fault> {
    db.prepare_cached("UPDATE accounts SET billing_day = ? WHERE id = ?")?
        .execute(params![day, account.id])?;
    account.terms.billing_day = day;
    Ok(())
}

pub(super) fn set_plan(
    db: &Connection,
    account: &mut AccountRow,
    plan: Option<&str>,
) -> Result<(), Fault> {
    db.prepare_cached("UPDATE accounts SET plan = ? WHERE id = ?")?
        .execute(params![plan, account.id])?;
    account.terms.plan = plan.map(str::to_owned);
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
    account.terms.spend = Some(entry.apply(account.spend())?);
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
    let total = units(account.spend());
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
            row.terms.spend = Some(spend);
            append(db, &row, None, EntryKind::Total, spend)?;
        }
        if let Some(value) = given.custom {
            let until = given.custom_until;
            set_override(db, &mut row, Some(Timed { value, until }))?;
        }
        for (name, &limit) in &given.limits {
            set_limit(db, &mut row, name, Some(limit))?;
        }
        if given.billing_day.is_some() {
            set_billing_day(db, &mut row, given.billing_day)?;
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
