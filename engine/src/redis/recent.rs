//! A map of bounded size that forgets what has gone unused the longest.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::{Mutex, MutexGuard, PoisonError},
};

/// Holds at least the last `capacity` keys that were put in, and at most twice as many.
pub(super) struct Recent<K, V> {
    capacity: usize,
    /// The young generation, then the old.
    maps: Mutex<[HashMap<K, V, ahash::RandomState>; 2]>,
}

impl<K: Hash + Eq, V: Clone> Recent<K, V> {
    pub(super) fn new(capacity: usize) -> Self {
        let maps = Mutex::default();
        Recent { capacity, maps }
    }

    fn maps(&self) -> MutexGuard<'_, [HashMap<K, V, ahash::RandomState>; 2]> {
        self.maps.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn get(&self, key: &K) -> Option<V> {
        self.maps().iter().find_map(|map| map.get(key)).cloned()
    }

    pub(super) fn put(&self, key: K, value: V) {
        let mut maps = self.maps();
        maps[0].insert(key, value);
        if maps[0].len() >= self.capacity {
            maps.swap(0, 1);
            let forgotten = std::mem::take(&mut maps[0]);
            // Freeing takes long enough to hold up other requests.
            drop(maps);
            drop(forgotten);
        }
    }

    pub(super) fn remove(&self, key: &K) {
        for map in self.maps().iter_mut() {
            map.remove(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Recent;

    #[test]
    fn keeps_the_latest_and_forgets_the_rest() {
        let recent = Recent::new(10);
        for key in 0..95 {
            recent.put(key, key);
        }
        assert!((85..95).all(|key| recent.get(&key) == Some(key)));
        assert!((0..75).all(|key| recent.get(&key).is_none()));
        recent.put(89, 0);
        assert_eq!(recent.get(&89), Some(0));
        recent.remove(&89);
        assert_eq!(recent.get(&89), None);
    }
}
