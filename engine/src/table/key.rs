//! What a table stores of a key: an address whole, and anything else as a secret hash.

use crate::{sync::size::TELLING_BITS, value::address::Address};
use std::net::Ipv4Addr;

/// The lower half of the word of a key that has a tail, and so of the addresses in 255.255.0.0/16.
const HAS_TAIL: u16 = 0xffff;

/// What the keys of a table are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keys {
    /// Clients may choose them, as they do addresses, so the table scatters them by a secret hash.
    Any,
    /// The tail is a secret hash, and half of it is the key's place in each such table.
    SecretHashes,
}

/// An IPv4 address is its word alone. Any other key is its tail, and its word only tells which
/// slot of a line is worth a look.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(super) word: u32,
    pub(super) tail: Option<[u64; 2]>,
}

/// A key that has no tail.
#[derive(Clone, Copy)]
pub(crate) struct ShortKey(u32);

impl ShortKey {
    /// `None` for the few addresses, all reserved, that would pass for a key with a tail.
    #[inline(always)]
    pub(crate) fn new(address: Ipv4Addr) -> Option<ShortKey> {
        let word = u32::from_le_bytes(address.octets());
        (word as u16 != HAS_TAIL).then_some(ShortKey(word))
    }

    #[inline(always)]
    pub(crate) fn key(self) -> Key {
        Key {
            word: self.0,
            tail: None,
        }
    }
}

impl Key {
    /// Whole, so that no two clients ever collide.
    #[inline(always)]
    pub(crate) fn of_address(address: Address, ipv6_prefix: u8) -> Key {
        Key::of_masked(address, Address::mask(ipv6_prefix))
    }

    #[inline(always)]
    pub(crate) fn of_masked(address: Address, ipv6_mask: u128) -> Key {
        match address.v4().map(|v4| ShortKey::new(v4.into())) {
            Some(Some(short)) => short.key(),
            Some(None) => Key::of_hash(address.prefix(128)),
            None => Key::of_hash(address.masked(ipv6_mask)),
        }
    }

    #[inline(always)]
    pub(crate) fn of_hash(hash: u128) -> Key {
        let tail @ [low, high] = [hash as u64, (hash >> 64) as u64];
        let mixed = (low ^ high).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Key {
            word: (mixed >> 32) as u32 & TELLING_BITS | u32::from(HAS_TAIL),
            tail: Some(tail),
        }
    }

    /// The key in a slot. It ignores a tail that an earlier owner left behind.
    pub(super) fn stored(word: u32, tail: Option<[u64; 2]>) -> Key {
        let tail = tail.filter(|_| word as u16 == HAS_TAIL);
        Key { word, tail }
    }

    /// Undoes `of_address`.
    pub(crate) fn to_address(self) -> Address {
        match self.tail {
            Some(_) => Address::from_bits(self.to_hash()),
            None => Address::new(&self.word.to_le_bytes().into()),
        }
    }

    /// Undoes `of_hash`.
    #[inline(always)]
    pub(crate) fn to_hash(self) -> u128 {
        let [low, high] = self.tail.unwrap_or_default();
        (u128::from(high) << 64) + u128::from(low)
    }
}
