//! The valid keys, in memory. No lock here is ever held across a disk write.

use crate::{Account, store::KeyId};
use crossbeam_utils::CachePadded;
use std::{
    collections::HashMap,
    sync::{PoisonError, RwLock},
};

type Shard = RwLock<HashMap<KeyId, Account, ahash::RandomState>>;

/// One shard for each first byte of a hash, so a growing one holds up few lookups.
pub(super) struct Keys(Box<[CachePadded<Shard>]>);

impl Keys {
    pub(super) fn new() -> Keys {
        Keys((0..=u8::MAX).map(|_| CachePadded::default()).collect())
    }

    fn shard(&self, id: KeyId) -> &Shard {
        &self.0[usize::from(id.0[0])]
    }

    pub(super) fn find(&self, id: KeyId) -> Option<Account> {
        let keys = self.shard(id).read();
        let keys = keys.unwrap_or_else(PoisonError::into_inner);
        keys.get(&id).cloned()
    }

    /// `None` takes the key out.
    pub(super) fn set(&self, id: KeyId, account: Option<Account>) {
        let keys = self.shard(id).write();
        let mut keys = keys.unwrap_or_else(PoisonError::into_inner);
        match account {
            Some(account) => keys.insert(id, account),
            None => keys.remove(&id),
        };
    }
}
