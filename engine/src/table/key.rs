//! What a table stores of a key: an address or a number whole, and anything else as a secret hash.

use crate::value::address::Address;
use std::net::{Ipv4Addr, Ipv6Addr};

const IPV6: u32 = 0;
const IPV4: u32 = 1;
/// Set in a hash, so that it is never taken for a key that is kept whole.
const HASHED: u32 = 1 << 31;

/// 96 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    pub(super) low: u64,
    pub(super) high: u32,
}

impl Key {
    /// It keeps the low 96 bits.
    #[inline]
    pub(crate) fn of_hash(hash: u128) -> Key {
        let (low, high) = (hash as u64, (hash >> 64) as u32);
        Key { low, high }
    }

    #[inline]
    pub(crate) fn to_hash(self) -> u128 {
        (u128::from(self.high) << 64) + u128::from(self.low)
    }

    #[inline]
    pub(super) fn of_ipv4(address: u32) -> Key {
        let (low, high) = (address.into(), IPV4);
        Key { low, high }
    }

    /// For the upper half of an address, where the lower is 0.
    #[inline]
    pub(super) fn of_ipv6(prefix: u64) -> Key {
        let (low, high) = (prefix, IPV6);
        Key { low, high }
    }

    #[inline]
    pub(super) fn of_marked_hash(hash: u128) -> Key {
        Key::of_hash(hash | u128::from(HASHED) << 64)
    }

    /// For the key of an address. `None` if that was hashed.
    pub(crate) fn to_address(self) -> Option<Address> {
        Some(Address::new(&match self.high {
            IPV4 => Ipv4Addr::from_bits(self.low as u32).into(),
            IPV6 => Ipv6Addr::from_bits(u128::from(self.low) << 64).into(),
            _ => return None,
        }))
    }
}
