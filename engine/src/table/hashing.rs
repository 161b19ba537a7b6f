//! Secret 128-bit hashes, which stand for keys of any length.

use super::Key;
use crate::sync::keyed_hasher;
use siphasher::sip128::SipHasher13;
use std::hash::{BuildHasher, Hash, RandomState};

/// For keys that live no longer than the process: two ahash, each with a secret of its own.
pub(crate) struct FastHasher([ahash::RandomState; 2]);

impl FastHasher {
    pub(crate) fn new() -> FastHasher {
        FastHasher([keyed_hasher(0), keyed_hasher(1)])
    }

    #[inline(always)]
    pub(crate) fn key<K: Hash + ?Sized>(&self, key: &K) -> Key {
        let [first, second] = &self.0;
        Key::of_hash((u128::from(second.hash_one(key)) << 64) + u128::from(first.hash_one(key)))
    }
}

/// For keys that are saved: SipHash-1-3, which is the same in every build and on every machine.
#[derive(Clone, Copy)]
pub(crate) struct StableHasher {
    pub(crate) secret: [u64; 2],
}

impl StableHasher {
    pub(crate) fn new() -> StableHasher {
        let secret = [0, 1].map(|half: u64| match cfg!(ringlimit_loom) {
            true => half,
            false => RandomState::new().hash_one(half),
        });
        StableHasher { secret }
    }

    #[inline]
    pub(crate) fn start(&self) -> SipHasher13 {
        SipHasher13::new_with_keys(self.secret[0], self.secret[1])
    }
}
