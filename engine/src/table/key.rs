//! What a table stores of a key: an address whole, and anything else as a secret hash.

use crate::value::address::Address;
use std::net::Ipv4Addr;

/// The upper half of the word of every IPv4 address.
const V4: u64 = 0xffff_ffff << 32;
/// The word of the IPv6 prefixes that would pass for IPv4, or for this. They go in the tail.
const ESCAPED: u64 = V4 - 1;

/// What the keys of a table are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keys {
    /// Clients may choose them, as they do addresses, so the table scatters them by a secret hash.
    Any,
    /// The tail is a secret hash, and is the key's place in each such table.
    SecretHashes,
}

/// In one table, keys with the same word either all have a tail or have none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(crate) word: u64,
    pub(crate) tail: Option<u64>,
}

impl Key {
    /// Whole, so that no two clients ever collide.
    #[inline(always)]
    pub(crate) fn of_address(address: Address, ipv6_prefix: u8) -> Key {
        let (word, tail) = match address.v4() {
            Some(_) if ipv6_prefix > 64 => return Key::of_hash(address.prefix(128)),
            Some(v4) => return Key::of_v4(Ipv4Addr::from_bits(v4)),
            None if ipv6_prefix > 64 => return Key::of_hash(address.prefix(ipv6_prefix)),
            None => match address.upper_half(ipv6_prefix) {
                prefix @ ESCAPED.. => (ESCAPED, Some(prefix)),
                prefix => (prefix, None),
            },
        };
        Key { word, tail }
    }

    /// `of_address`, with prefixes of up to 64 bits.
    #[inline(always)]
    pub(crate) fn of_v4(address: Ipv4Addr) -> Key {
        Key {
            word: V4 + u64::from(u32::from_ne_bytes(address.octets())),
            tail: None,
        }
    }

    #[inline]
    pub(crate) fn of_hash(hash: u128) -> Key {
        Key {
            word: hash as u64,
            tail: Some((hash >> 64) as u64),
        }
    }

    /// Undoes `of_address`. It ignores a tail that an earlier owner left behind.
    pub(crate) fn to_address(self, ipv6_prefix: u8) -> Address {
        match self.word {
            _ if ipv6_prefix > 64 => Address::from_bits(self.to_hash()),
            V4.. => Address::new(&(self.word as u32).to_ne_bytes().into()),
            ESCAPED => Address::from_bits(self.to_hash() >> 64 << 64),
            prefix => Address::from_bits(u128::from(prefix) << 64),
        }
    }

    #[inline(always)]
    pub(crate) fn to_hash(self) -> u128 {
        (u128::from(self.tail.unwrap_or(0)) << 64) + u128::from(self.word)
    }
}
