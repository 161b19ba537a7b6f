//! Secret hashes: the one that places a key, and those that stand for a key of any length.

use super::Key;
use crate::{sync::keyed_hasher, value::address::Address};
use siphasher::sip128::SipHasher13;
use std::{
    hash::{BuildHasher, Hash, Hasher, RandomState},
    net::IpAddr,
};

/// Places keys that clients may choose.
pub(super) struct Scatter {
    secret: u64,
    /// Odd, and secret too.
    factor: u64,
}

impl Scatter {
    pub(super) fn new() -> Scatter {
        let secrets = keyed_hasher(1);
        Scatter {
            secret: secrets.hash_one(0),
            factor: secrets.hash_one(1) | 1,
        }
    }

    /// A folded product breaks up runs of addresses. After a random odd factor, two different
    /// values then share the top bits, which choose the bucket, at most twice as often as by chance.
    #[inline]
    pub(super) fn hash(&self, key: Key) -> u64 {
        let product = u128::from(key.low ^ self.secret) * 0x9e37_79b9_7f4a_7c15;
        (product as u64 ^ (product >> 64) as u64).wrapping_mul(self.factor)
    }
}

/// One of so many places, by the hash's top bits.
#[inline]
pub(super) fn place_among(places: usize, hash: u64) -> usize {
    ((u128::from(hash) * places as u128) >> 64) as usize
}

/// Collects a key that is a few integers, such as an id or an IPv4 address.
#[derive(Default)]
struct Integers {
    bits: u64,
    /// Above 64 if the key is longer, or holds anything else.
    length: u32,
}

macro_rules! write_integers {
    ($($method:ident: $integer:ty),*) => {$(
        #[inline(always)]
        fn $method(&mut self, value: $integer) {
            self.bits |= (value as u64).checked_shl(self.length).unwrap_or(0);
            self.length = self.length.saturating_add(<$integer>::BITS);
        }
    )*};
}

impl Hasher for Integers {
    write_integers!(write_u8: u8, write_u16: u16, write_u32: u32, write_u64: u64, write_usize: usize);

    /// An enum gives the number of its variant so.
    #[inline(always)]
    fn write_isize(&mut self, value: isize) {
        match u8::try_from(value) {
            Ok(small) => self.write_u8(small),
            Err(_) => self.write(&[]),
        }
    }

    #[inline(always)]
    fn write(&mut self, _: &[u8]) {
        self.length = u32::MAX;
    }

    fn finish(&self) -> u64 {
        self.bits
    }
}

/// For keys that live no longer than the process. Up to 8 bytes of integers stand for themselves.
/// Any other key is two ahash, each with a secret of its own.
pub(crate) struct FastHasher([ahash::RandomState; 2]);

impl FastHasher {
    pub(crate) fn new() -> FastHasher {
        FastHasher([keyed_hasher(0), keyed_hasher(1)])
    }

    #[inline]
    pub(crate) fn key<K: Hash + ?Sized>(&self, key: &K) -> Key {
        let mut integers = Integers::default();
        key.hash(&mut integers);
        if integers.length <= u64::BITS {
            return Key::of_hash(integers.bits.into());
        }
        let [first, second] = &self.0;
        Key::of_marked_hash(
            (u128::from(second.hash_one(key)) << 64) + u128::from(first.hash_one(key)),
        )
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

    /// The key of everyone who shares a window with this address. It is the address itself, so
    /// that no two clients collide, unless its prefix goes on past 64 bits.
    #[inline(always)]
    pub(crate) fn address_key(&self, address: &IpAddr, ipv6_mask: u128) -> Key {
        if let IpAddr::V4(v4) = address {
            return Key::of_ipv4(v4.to_bits());
        }
        let address = Address::new(address);
        match (address.v4(), address.masked(ipv6_mask)) {
            (Some(v4), _) => Key::of_ipv4(v4),
            (None, prefix) if prefix as u64 == 0 => Key::of_ipv6((prefix >> 64) as u64),
            (None, prefix) => self.long_prefix_key(prefix),
        }
    }

    #[cold]
    fn long_prefix_key(&self, prefix: u128) -> Key {
        Key::of_marked_hash(self.start().hash(&prefix.to_le_bytes()).as_u128())
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;

    #[test]
    fn runs_of_addresses_spread_over_buckets_by_a_secret() {
        const KEYS: u32 = 1 << 14;
        let steps = (0..18)
            .map(|shift| 1u32 << shift)
            .chain([3, 257, 0x0001_0101]);
        for step in steps {
            for key in [Key::of_ipv4, |it| Key::of_ipv6(u64::from(it) << 32)] {
                let (scatter, mut places) = (Scatter::new(), vec![0; KEYS as usize]);
                for number in 0..KEYS {
                    places[place_among(KEYS as usize, scatter.hash(key(number * step)))] += 1;
                }
                // By chance the fullest has about 7 keys.
                assert!(places.iter().all(|&keys| keys < 20), "{step}");
                assert_ne!(scatter.hash(key(step)), Scatter::new().hash(key(step)));
            }
        }
    }
}
