//! A client's address as the table stores it: whole, so that no two clients ever collide.

use crate::address;
use std::net::IpAddr;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Family {
    V4 = 1,
    V6 = 2,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Key {
    pub(super) family: Family,
    /// An IPv4 address, or the upper half of an IPv6 prefix.
    pub(super) word: u64,
    /// The lower half of a prefix longer than /64.
    pub(super) tail: Option<u64>,
}

impl Key {
    #[inline]
    pub(crate) fn new(address: IpAddr, ipv6_prefix: u8) -> Key {
        match address::client(address, ipv6_prefix) {
            IpAddr::V4(v4) => Key {
                family: Family::V4,
                word: u32::from_ne_bytes(v4.octets()).into(),
                tail: None,
            },
            IpAddr::V6(v6) => Key {
                family: Family::V6,
                word: (v6.to_bits() >> 64) as u64,
                tail: (ipv6_prefix > 64).then_some(v6.to_bits() as u64),
            },
        }
    }

    #[inline]
    pub(super) fn hash(self, hasher: &ahash::RandomState) -> u64 {
        match self.tail {
            None => hasher.hash_one(self.word),
            Some(tail) => hasher.hash_one((self.word, tail)),
        }
    }
}
