//! Stored keys, and the import.
//!
//! A key is valid while its account's record lists it. Its entry only says where to look, and
//! keeps two accounts from sharing it. On a cluster the two are written one after the other.

use super::{
    RedisStore, Shared,
    link::PATIENT,
    script::Call,
    steps::{IN_FLIGHT, Step},
};
use crate::store::{Import, Imported, KeyId, StoreError, check_account};
use futures_util::future::try_join_all;
use std::{sync::Arc, time::Duration};

/// A single server takes an import as one script.
const IMPORT_DEADLINE: Duration = Duration::from_secs(600);

/// `+` and the account's name, `-` and its name once revoked, or nothing.
struct Entry(String);

impl Entry {
    fn owner(&self) -> Option<&str> {
        self.0.strip_prefix('+')
    }

    fn former_owner(&self) -> Option<&str> {
        self.0.strip_prefix('-')
    }
}

impl Shared {
    async fn entry(&self, key: KeyId, deadline: Duration) -> Result<Entry, StoreError> {
        let key = self.names.entry(key);
        let entry: Option<String> = self.link.call(&Call::plain("GET", &key), deadline).await?;
        Ok(Entry(entry.unwrap_or_default()))
    }

    async fn entries(
        &self,
        keys: &[(KeyId, &str)],
        deadline: Duration,
    ) -> Result<Vec<Entry>, StoreError> {
        let mut entries = Vec::with_capacity(keys.len());
        for keys in keys.chunks(IN_FLIGHT) {
            let reads: Vec<_> = keys.iter().map(|key| self.entry(key.0, deadline)).collect();
            entries.extend(try_join_all(reads).await?);
        }
        Ok(entries)
    }

    pub(super) async fn owner_of(&self, key: KeyId) -> Result<Option<Arc<str>>, StoreError> {
        Ok(self.entry(key, self.deadline).await?.owner().map(Arc::from))
    }

    fn claim_for(&self, account: &str, key: KeyId, entry: Entry) -> Result<Step, StoreError> {
        match entry.owner() {
            Some(owner) if owner != account => Err(StoreError::key_taken(owner)),
            _ => Ok(self.claim(key, entry.0, format!("+{account}"))),
        }
    }

    /// On a cluster, a revocation between a key's claim and its joining must not be undone.
    async fn settle(&self, joined: &[(KeyId, &str)], deadline: Duration) -> Result<(), StoreError> {
        if !self.link.is_cluster() {
            return Ok(());
        }
        let entries = self.entries(joined, deadline).await?;
        let revoked: Vec<Step> = std::iter::zip(joined, entries)
            .filter(|((_, account), entry)| entry.owner() != Some(account))
            .map(|(&(key, account), _)| self.leave(account, key))
            .collect();
        self.apply([revoked], deadline).await
    }
}

impl RedisStore {
    /// The account of a key, charging nothing. `None` if the key is unknown or revoked.
    ///
    /// # Errors
    /// If Redis does not answer, and this node may not decide alone or has not met the key lately.
    pub async fn find_key(&self, key: impl AsRef<[u8]>) -> Result<Option<String>, StoreError> {
        let id = KeyId::of(key);
        let owner = self.0.owner_of(id).await;
        let owner = owner.or_else(|error| self.0.seen_lately(id).map(Some).ok_or(error))?;
        Ok(owner.map(|name| name.to_string()))
    }

    /// Gives an account a key, of which only the hash is stored. It may be one that was revoked.
    ///
    /// # Errors
    /// If the name or key is malformed, the key is another account's, or Redis fails.
    pub async fn add_key(&self, account: &str, key: &str) -> Result<KeyId, StoreError> {
        check_account(account)?;
        let (store, id) = (&*self.0, KeyId::of_new(key)?);
        let entry = store.entry(id, store.deadline).await?;
        // Its revocation may have been cut short.
        let leave = Vec::from_iter(entry.former_owner().map(|former| store.leave(former, id)));
        let claim = vec![store.claim_for(account, id, entry)?];
        let join = vec![store.create(account), store.join(account, id)];
        store.apply([leave, claim, join], store.deadline).await?;
        store.settle(&[(id, account)], store.deadline).await?;
        Ok(id)
    }

    /// Revokes a key, on every node from its next request.
    ///
    /// # Errors
    /// If no valid key has this id, or Redis fails. After a failure, repeat the call until it
    /// succeeds or finds no key.
    pub async fn revoke_key(&self, id: KeyId) -> Result<(), StoreError> {
        let store = &*self.0;
        let entry = store.entry(id, store.deadline).await?;
        let account = entry.owner().or(entry.former_owner());
        let account = account.ok_or_else(StoreError::no_key)?;
        let mark = vec![store.claim(id, entry.0.clone(), format!("-{account}"))];
        let leave = vec![store.leave(account, id)];
        store.apply([mark, leave], store.deadline).await?;
        store.keys.remove(&id);
        entry.owner().map(drop).ok_or_else(StoreError::no_key)
    }

    /// Loads an import. Every key is checked before anything is written.
    ///
    /// On a single server it is all or nothing, as one script, during which the server answers
    /// no one else. A cluster has no transaction across slots: if a node fails during the writes,
    /// or someone changes one of the keys just then, a part is loaded, and loading the same
    /// import again completes it.
    ///
    /// # Errors
    /// If one of its keys is another account's, or Redis fails.
    pub async fn import(&self, import: &Import) -> Result<Imported, StoreError> {
        let store = &*self.0;
        let keys: Vec<(KeyId, &str)> = (import.keys.iter())
            .map(|(&id, key)| (id, &*import.accounts[key.account].name))
            .collect();
        let entries = store.entries(&keys, PATIENT).await?;
        let (mut claims, mut writes, mut joined) = (Vec::new(), Vec::new(), Vec::new());
        for account in &import.accounts {
            let name = &*account.name;
            match account.spend {
                Some(spend) => writes.extend(store.import_spend(name, spend)),
                None => writes.push(store.create(name)),
            }
            if account.custom.is_some() {
                writes.push(store.set_override(name, account.custom));
            }
        }
        for ((&id, key), entry) in import.keys.iter().zip(entries) {
            let name = &*import.accounts[key.account].name;
            if entry.former_owner().is_none() {
                let claim = store.claim_for(name, id, entry);
                claims.push(claim.map_err(|error| error.in_row(key.row))?);
                writes.push(store.join(name, id));
                joined.push((id, name));
            }
        }
        store.apply([claims, writes], IMPORT_DEADLINE).await?;
        store.settle(&joined, PATIENT).await?;
        Ok(import.done(keys.len() - joined.len()))
    }
}
