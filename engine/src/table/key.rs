//! A client's address as the table stores it: whole, so that no two clients ever collide.

use crate::value::address::Address;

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
    #[inline(always)]
    pub(crate) fn new(address: Address, ipv6_prefix: u8) -> Key {
        if let Some(v4) = address.v4() {
            return Key {
                family: Family::V4,
                word: v4.into(),
                tail: None,
            };
        }
        let prefix = address.prefix(ipv6_prefix);
        Key {
            family: Family::V6,
            word: (prefix >> 64) as u64,
            tail: (ipv6_prefix > 64).then_some(prefix as u64),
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
