//! Numbers for distinct keys, at about 16 bytes each beside the key itself.

use hashbrown::{HashTable, hash_table::Entry};
use std::{hash::BuildHasher, net::IpAddr};
use string_interner::DefaultHashBuilder;

#[derive(Default)]
pub(in crate::replay) struct Keys {
    hasher: DefaultHashBuilder,
    numbers: HashTable<u32>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

#[inline]
fn key_at<'a>(bytes: &'a [u8], ends: &[usize], number: u32) -> &'a [u8] {
    let start = number.checked_sub(1).map_or(0, |it| ends[it as usize]);
    &bytes[start..ends[number as usize]]
}

impl Keys {
    /// They count from 0, in the order in which keys first came.
    #[inline]
    pub(super) fn number(&mut self, key: &[u8]) -> u32 {
        let known = |&number: &u32| key_at(&self.bytes, &self.ends, number);
        let hash = |key: &[u8]| self.hasher.hash_one(key);
        match (self.numbers).entry(hash(key), |it| known(it) == key, |it| hash(known(it))) {
            Entry::Occupied(found) => *found.get(),
            Entry::Vacant(room) => {
                let number = *room.insert(self.ends.len() as u32).get();
                self.bytes.extend_from_slice(key);
                self.ends.push(self.bytes.len());
                number
            }
        }
    }

    #[inline]
    pub(super) fn number_of_address(&mut self, address: IpAddr) -> u32 {
        match address {
            IpAddr::V4(v4) => self.number(&v4.octets()),
            IpAddr::V6(v6) => self.number(&v6.octets()),
        }
    }

    pub(super) fn key(&self, number: u32) -> &[u8] {
        key_at(&self.bytes, &self.ends, number)
    }

    pub(in crate::replay) fn address(&self, number: u32) -> IpAddr {
        address_in(self.key(number))
    }

    pub(in crate::replay) fn count(&self) -> u64 {
        self.ends.len() as u64
    }
}

/// From 4 bytes or 16.
pub(super) fn address_in(bytes: &[u8]) -> IpAddr {
    match <[u8; 4]>::try_from(bytes) {
        Ok(v4) => v4.into(),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).unwrap_or_default()).to_canonical(),
    }
}
