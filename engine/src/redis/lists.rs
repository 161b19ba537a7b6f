//! Lists of accounts, keys and ledger entries. Each is read in steps that hold up no decision.

use super::{
    RedisStore, Shared,
    accounts::money,
    link::{PATIENT, unreadable},
    names::{LEDGER, RECORD},
    script::{Call, INDEX},
};
use crate::store::{KeyId, Page, PageRequest, RecordedEntry, StoreError};
use std::collections::BTreeMap;

impl RedisStore {
    /// The names of the accounts, in the order of their bytes.
    ///
    /// Redis keeps no such list, so the first page looks through all its keys, in small steps.
    /// Later pages read what that found.
    ///
    /// # Errors
    /// If `after` is no cursor, `limit` is not from 1 to 1,000, or Redis fails.
    pub async fn accounts(
        &self,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<String>, StoreError> {
        let (store, wanted) = (&*self.0, PageRequest::new(after, limit)?);
        let (index, start) = (
            store.names.account_index(),
            format!("({}", wanted.after_name()?),
        );
        let mut is_whole = Call::plain("ZSCORE", &index);
        is_whole.command.arg("");
        if after.is_none()
            || store
                .link
                .call::<Option<f64>>(&is_whole, PATIENT)
                .await?
                .is_none()
        {
            store.index_accounts(&index).await?;
        }
        let mut read = Call::plain("ZRANGEBYLEX", &index);
        read.command
            .arg((start, "+", "LIMIT", 0, wanted.items_to_read()));
        let names = store.link.call(&read, PATIENT).await?;
        Ok(wanted.page(names, |name: &String| name.clone().into()))
    }

    /// The ids of an account's valid keys, in order.
    ///
    /// # Errors
    /// As [`accounts`](Self::accounts), or if there is no such account.
    pub async fn keys(
        &self,
        account: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<KeyId>, StoreError> {
        let wanted = PageRequest::new(after, limit)?;
        // The record's other fields are no key ids.
        let key = |field: &str, _: &str| Ok(field.parse().ok());
        let position = |id: &KeyId| id.0.into();
        self.0
            .page_of_hash(account, RECORD, &wanted, key, position)
            .await
    }

    /// An account's ledger, oldest entry first. Each page looks through the whole ledger.
    ///
    /// # Errors
    /// As [`accounts`](Self::accounts), or if there is no such account.
    pub async fn ledger(
        &self,
        account: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Page<RecordedEntry>, StoreError> {
        let wanted = PageRequest::new(after, limit)?;
        wanted.after_number()?;
        let entry = |field: &str, value: &str| read_entry(field, value).map(Some);
        self.0
            .page_of_hash(account, LEDGER, &wanted, entry, RecordedEntry::position)
            .await
    }
}

impl Shared {
    /// The empty name goes in last, and marks the index as whole.
    async fn index_accounts(&self, index: &str) -> Result<(), StoreError> {
        let add = async |names: &[&str]| {
            let mut call = Call::script(&INDEX, &[index]);
            call.command.arg(names);
            self.link.call::<()>(&call, PATIENT).await
        };
        let mut scan = self.link.scan(self.names.of_account("*", RECORD));
        while let Some(keys) = scan.next().await? {
            let names = keys
                .iter()
                .filter_map(|key| self.names.account_of_record(key));
            let names: Vec<&str> = names.collect();
            if !names.is_empty() {
                add(&names).await?;
            }
        }
        add(&[""]).await
    }

    async fn page_of_hash<T>(
        &self,
        account: &str,
        suffix: &str,
        wanted: &PageRequest,
        read: impl Fn(&str, &str) -> Result<Option<T>, StoreError>,
        position: impl Fn(&T) -> Vec<u8>,
    ) -> Result<Page<T>, StoreError> {
        let [record, hash] = [RECORD, suffix].map(|suffix| self.names.of_account(account, suffix));
        if !self
            .link
            .call(&Call::plain("EXISTS", &record), PATIENT)
            .await?
        {
            return Err(StoreError::no_account(account));
        }
        let (mut first, mut cursor) = (BTreeMap::new(), 0);
        loop {
            let mut scan = Call::plain("HSCAN", &hash);
            scan.command.arg((cursor, "COUNT", 1000));
            let (next, fields): (u64, Vec<(String, String)>) =
                self.link.call(&scan, PATIENT).await?;
            for (field, value) in &fields {
                let item = read(field, value)?.map(|item| (position(&item), item));
                first.extend(item.filter(|(at, _)| *at > wanted.after));
                if first.len() > usize::from(wanted.items_to_read()) {
                    first.pop_last();
                }
            }
            cursor = next;
            if cursor == 0 {
                return Ok(wanted.page(first.into_values().collect(), position));
            }
        }
    }
}

/// As `ledger.lua` writes it.
fn read_entry(field: &str, value: &str) -> Result<RecordedEntry, StoreError> {
    let [kind, amount, total, sequence, time] = value.split(' ').collect::<Vec<_>>()[..] else {
        return Err(unreadable());
    };
    Ok(RecordedEntry {
        sequence: sequence.parse().map_err(|_| unreadable())?,
        id: field.strip_prefix("id:").map(str::to_owned),
        kind: kind.parse().map_err(|_| unreadable())?,
        amount: money(amount)?,
        total: money(total)?,
        recorded_at: time.parse().map_err(|_| unreadable())?,
    })
}
