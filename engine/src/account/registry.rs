//! Accounts by name. This locks briefly; a decision on a handle never comes here.

use super::Account;
use crate::{
    limiter::Core,
    sync::{RwLock, keyed_hasher},
};
use crossbeam_utils::CachePadded;
use hashbrown::HashTable;
use std::sync::{Arc, PoisonError};

/// Enough that a growing shard holds up few lookups, and not for long.
const SHARDS: usize = if cfg!(ringlimit_loom) { 1 } else { 64 };

type Shard = RwLock<HashTable<Account>>;

pub(crate) struct Registry {
    hasher: ahash::RandomState,
    shards: Box<[CachePadded<Shard>]>,
}

impl Registry {
    pub(crate) fn new() -> Registry {
        let shards = (0..SHARDS)
            .map(|_| CachePadded::new(Shard::new(HashTable::new())))
            .collect();
        Registry {
            hasher: keyed_hasher(),
            shards,
        }
    }

    #[inline]
    fn locate(&self, name: &str) -> (&Shard, u64) {
        let hash = self.hasher.hash_one(name);
        // The table itself uses the lowest and the highest bits.
        (&self.shards[(hash >> 32) as usize % SHARDS], hash)
    }

    #[inline]
    pub(crate) fn find(&self, name: &str) -> Option<Account> {
        let (shard, hash) = self.locate(name);
        let accounts = shard.read().unwrap_or_else(PoisonError::into_inner);
        accounts
            .find(hash, |account| account.name() == name)
            .cloned()
    }

    #[cold]
    pub(crate) fn create(&self, name: &str, core: &Arc<Core>) -> Account {
        let (shard, hash) = self.locate(name);
        let mut accounts = shard.write().unwrap_or_else(PoisonError::into_inner);
        let entry = accounts.entry(
            hash,
            |account| account.name() == name,
            |account| self.hasher.hash_one(account.name()),
        );
        entry
            .or_insert_with(|| Account::new(name, core.clone()))
            .get()
            .clone()
    }

    pub(crate) fn remove(&self, name: &str) -> bool {
        let (shard, hash) = self.locate(name);
        let mut accounts = shard.write().unwrap_or_else(PoisonError::into_inner);
        let found = accounts.find_entry(hash, |account| account.name() == name);
        found
            .map(|entry| entry.remove().0.0.standing.mark_removed())
            .is_ok()
    }
}
