//! The limits that single keys have of their own.

use crate::{
    Kind, Quota,
    sync::{
        keyed_hasher,
        map::{Edit, SharedMap},
    },
    table::Key,
};
use std::time::Duration;

#[derive(Clone, Copy)]
struct OwnLimit {
    key: Key,
    /// That of the limiter's quota which it replaces.
    kind: Kind,
    quota: Quota,
}

pub(super) struct OwnLimits {
    hasher: ahash::RandomState,
    limits: SharedMap<OwnLimit>,
}

impl OwnLimits {
    pub(super) fn new() -> OwnLimits {
        OwnLimits {
            hasher: keyed_hasher(0),
            limits: SharedMap::new(),
        }
    }

    /// The key's own quota in place of one of this kind.
    pub(super) fn get(&self, key: Key, kind: Kind) -> Option<Quota> {
        let is_it = |own: &OwnLimit| own.key == key && own.kind.counts_like(kind);
        Some(
            self.limits
                .find(self.hasher.hash_one(key), is_it)?
                .get()
                .quota,
        )
    }

    pub(super) fn set(&self, key: Key, kind: Kind, quota: Quota) {
        let is_it = |own: &OwnLimit| own.kind.counts_like(kind);
        self.edit(key, is_it, Edit::Put(OwnLimit { key, kind, quota }));
    }

    pub(super) fn remove(&self, key: Key, period: Duration) {
        while self.edit(key, |own| own.kind.period() == period, Edit::Remove) {}
    }

    /// Tells whether there was one.
    fn edit(&self, key: Key, is_it: impl Fn(&OwnLimit) -> bool, edit: Edit<OwnLimit>) -> bool {
        let rehash = |own: &OwnLimit| self.hasher.hash_one(own.key);
        let is_it = |own: &OwnLimit| own.key == key && is_it(own);
        (self.limits).edit(self.hasher.hash_one(key), is_it, rehash, |found| {
            (edit, found.is_some())
        })
    }
}
