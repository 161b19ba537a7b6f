//! The accounts of the valid keys that this node has met.

use crate::store::KeyId;
use quick_cache::sync::Cache;
use smol_str::SmolStr;
use std::time::{Duration, Instant};

const MOST_KEYS: usize = 250_000;
/// How long after its last use a key still works in an outage.
const SEEN_LATELY: Duration = Duration::from_secs(600);
/// A use is noted this often at most, which spares the others a write.
const PRECISION: Duration = Duration::from_secs(1);

pub(super) struct SeenKeys(Cache<KeyId, (SmolStr, Instant)>);

impl SeenKeys {
    pub(super) fn new() -> SeenKeys {
        SeenKeys(Cache::new(MOST_KEYS))
    }

    pub(super) fn owner(&self, id: KeyId) -> Option<SmolStr> {
        self.0.get(&id).map(|(name, _)| name)
    }

    pub(super) fn recent_owner(&self, id: KeyId) -> Option<SmolStr> {
        let (name, seen) = self.0.get(&id)?;
        (seen.elapsed() < SEEN_LATELY).then_some(name)
    }

    pub(super) fn note(&self, id: KeyId, name: &SmolStr) {
        let is_noted =
            |(noted, seen): (SmolStr, Instant)| noted == *name && seen.elapsed() < PRECISION;
        if !self.0.get(&id).is_some_and(is_noted) {
            self.0.insert(id, (name.clone(), Instant::now()));
        }
    }

    pub(super) fn forget(&self, id: KeyId) {
        self.0.remove(&id);
    }
}
