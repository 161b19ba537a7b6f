//! Secret hashes: those that place a key, and those of 128 bits that stand for one of any length.

use super::Key;
use crate::sync::keyed_hasher;
use siphasher::sip128::SipHasher13;
use std::hash::{BuildHasher, Hash, RandomState};

/// Places keys that clients may choose.
pub(super) struct Scatter {
    secret: u64,
    /// Odd, and secret too.
    factor: u64,
    long: ahash::RandomState,
}

impl Scatter {
    pub(super) fn new() -> Scatter {
        let secrets = keyed_hasher(1);
        Scatter {
            secret: secrets.hash_one(0),
            factor: secrets.hash_one(1) | 1,
            long: keyed_hasher(0),
        }
    }

    /// A folded product breaks up runs of addresses. After a random odd factor, two different
    /// values then share the top bits, which choose the line, at most twice as often as by chance.
    /// It is done sooner than ahash, and the wait for the line begins only after it.
    #[inline(always)]
    pub(super) fn short(&self, word: u32) -> u64 {
        let product = u128::from(u64::from(word) ^ self.secret) * 0x9e37_79b9_7f4a_7c15;
        (product as u64 ^ (product >> 64) as u64).wrapping_mul(self.factor)
    }

    #[inline(always)]
    pub(super) fn long(&self, bits: u128) -> u64 {
        self.long.hash_one(bits)
    }
}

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

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;
    use crate::{
        sync::size::{GATES, OVERFLOW_WINDOWS},
        table::levels::{group_among, home_among},
    };

    #[test]
    fn runs_of_addresses_spread_over_lines_and_gates_by_a_secret() {
        const KEYS: u32 = 1 << 14;
        for step in (0..18)
            .map(|shift| 1u32 << shift)
            .chain([3, 257, 0x0001_0101])
        {
            let scatter = Scatter::new();
            let (mut lines, mut gates) = (vec![0; KEYS as usize], [0; GATES]);
            for number in 0..KEYS {
                let hash = scatter.short((number * step).swap_bytes());
                lines[home_among(KEYS as usize, hash)] += 1;
                gates[group_among(GATES, hash)] += 1;
            }
            // By chance the fullest line has about 7 keys, and the fullest gate 90.
            assert!(lines.iter().all(|&keys| keys < 20), "{step}");
            assert!(gates.iter().all(|&keys| keys < 200), "{step}");
            assert_ne!(scatter.short(step), Scatter::new().short(step));
        }
    }

    #[test]
    fn neighbours_share_an_overflow_window_only_by_chance() {
        let scatters = Vec::from_iter((0..2000).map(|_| Scatter::new()));
        for (one, other) in (0..32).flat_map(|one| (0..=one).map(move |other| (one, other))) {
            let group = |it: &Scatter, word| group_among(OVERFLOW_WINDOWS, it.short(word));
            let shares = |it: &&Scatter| group(it, 7) == group(it, 7 ^ (1 << one | 1 << other));
            // By chance about 8 do.
            assert!(scatters.iter().filter(shares).count() < 50, "{one} {other}");
        }
    }
}
