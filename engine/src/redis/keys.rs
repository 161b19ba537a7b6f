//! Stored keys.
//!
//! A key is valid while its account's record lists it. Its entry only says where to look, and
//! keeps two accounts from sharing it. On a cluster the two are written one after the other.

use super::{RedisStore, Shared, link::Link, names::Names, script::Call, steps::WriteOp};
use crate::store::{KeyId, StoreError, check_account};
use futures_util::future::try_join_all;
use smol_str::SmolStr;
use std::time::Duration;

/// `+` and the account's name, `-` and its name once revoked, or nothing.
pub(super) struct Entry(String);

impl Entry {
    fn owner(&self) -> Option<&str> {
        self.0.strip_prefix('+')
    }

    fn former_owner(&self) -> Option<&str> {
        self.0.strip_prefix('-')
    }

    pub(super) fn is_revoked(&self) -> bool {
        self.former_owner().is_some()
    }

    pub(super) fn check_free_for(&self, account: &str) -> Result<(), StoreError> {
        match self.owner() {
            Some(owner) if owner != account => Err(StoreError::key_taken(owner)),
            None if self.is_revoked() => Err(StoreError::key_revoked()),
            _ => Ok(()),
        }
    }
}

async fn entry(
    link: &Link,
    names: &Names,
    key: KeyId,
    deadline: Duration,
) -> Result<Entry, StoreError> {
    let key = names.entry(key);
    let entry: Option<String> = link.call(&Call::plain("GET", &key), deadline).await?;
    Ok(Entry(entry.unwrap_or_default()))
}

/// The account that has this key, or had it until it was revoked.
pub(super) async fn last_owner_of(
    link: &Link,
    names: &Names,
    key: KeyId,
    deadline: Duration,
) -> Result<Option<SmolStr>, StoreError> {
    let entry = entry(link, names, key, deadline).await?;
    Ok(entry.owner().or(entry.former_owner()).map(SmolStr::new))
}

impl Shared {
    async fn entry(&self, key: KeyId, deadline: Duration) -> Result<Entry, StoreError> {
        entry(&self.link, &self.names, key, deadline).await
    }

    pub(super) async fn entries(
        &self,
        keys: &[(KeyId, &str)],
        deadline: Duration,
    ) -> Result<Vec<Entry>, StoreError> {
        let reads: Vec<_> = keys.iter().map(|key| self.entry(key.0, deadline)).collect();
        try_join_all(reads).await
    }

    pub(super) async fn owner_of(&self, key: KeyId) -> Result<Option<SmolStr>, StoreError> {
        Ok(self
            .entry(key, self.deadline)
            .await?
            .owner()
            .map(SmolStr::new))
    }

    /// As `owner_of`, but from memory where this node would decide from memory.
    async fn find_owner(&self, key: KeyId) -> Result<Option<SmolStr>, StoreError> {
        if let Some(name) = self
            .local()
            .and_then(|local| local.owner_of(key, self.now()))
        {
            return Ok(Some(name));
        }
        let owner = self.owner_of(key).await;
        owner.or_else(|error| self.seen_lately(key).map(Some).ok_or(error))
    }

    /// Fails unless the key is new, or this account's already.
    pub(super) fn claim_for(&self, account: &str, key: KeyId) -> WriteOp {
        self.claim(key, String::new(), format!("+{account}"))
    }

    /// On a cluster, a revocation between a key's claim and its joining must not be undone.
    pub(super) async fn drop_revoked(
        &self,
        joined: &[(KeyId, &str)],
        deadline: Duration,
    ) -> Result<(), StoreError> {
        if !self.link.is_cluster() {
            return Ok(());
        }
        let entries = self.entries(joined, deadline).await?;
        let revoked: Vec<WriteOp> = std::iter::zip(joined, entries)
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
        Ok(self.0.find_owner(KeyId::of(key)).await?.map(String::from))
    }

    /// Whether a key is worth buffering a body for.
    #[cfg(feature = "tower")]
    pub(crate) async fn is_known_key(&self, id: KeyId) -> Result<bool, StoreError> {
        // The script checks the key again, so one that was valid before is good enough here.
        if self.0.keys.owner(id).is_some() {
            return Ok(true);
        }
        let owner = self.0.find_owner(id).await?;
        Ok(owner.inspect(|name| self.0.keys.note(id, name)).is_some())
    }

    /// Gives an account a key, of which only the hash is stored.
    ///
    /// # Errors
    /// If the name or key is malformed, the key is another account's or has been revoked, or
    /// Redis fails.
    pub async fn add_key(&self, account: &str, key: &str) -> Result<KeyId, StoreError> {
        check_account(account)?;
        let (store, id) = (&*self.0, KeyId::of_new(key)?);
        store
            .entry(id, store.deadline)
            .await?
            .check_free_for(account)?;
        let claim = vec![store.claim_for(account, id)];
        let join = vec![store.create(account), store.join(account, id)];
        store.apply([claim, join], store.deadline).await?;
        store.drop_revoked(&[(id, account)], store.deadline).await?;
        Ok(id)
    }

    /// Revokes a key for good.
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
        store.keys.forget(id);
        store
            .change(Some(account), [mark, leave], store.deadline)
            .await?;
        entry.owner().map(drop).ok_or_else(StoreError::no_key)
    }
}
