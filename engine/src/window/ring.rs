//! The seconds of a window that are over, one to a word.

use super::{dated, value_at};
use crate::{
    sync::size::RING_BUCKETS,
    sync::{Acquire, AtomicU64, Release},
};
use crossbeam_utils::CachePadded;

/// A bucket is a second (the upper 32 bits) and its count. The second only rises, so a writer
/// that comes late changes nothing that counts.
///
/// Writes are Release and reads Acquire, and pair with each other: whoever reads a bucket that
/// has been used again also sees that the head has moved on.
pub(super) struct Ring(CachePadded<[AtomicU64; RING_BUCKETS]>);

#[cfg(not(ringlimit_loom))]
const _: () = assert!(size_of::<Ring>() == 512);

impl Ring {
    pub(super) fn boxed() -> Box<Ring> {
        Box::new(Ring(CachePadded::new(std::array::from_fn(|_| {
            AtomicU64::new(0)
        }))))
    }

    fn bucket(&self, second: u32) -> &AtomicU64 {
        &self.0[second as usize % RING_BUCKETS]
    }

    /// `None` unless the second has been closed, and is still in the ring.
    pub(super) fn count(&self, second: u32) -> Option<u32> {
        value_at(self.bucket(second).load(Acquire), second)
    }

    /// Closes a second whose count only rises. The highest count wins.
    pub(super) fn close_rising(&self, second: u32, count: u32) {
        self.bucket(second).fetch_max(dated(second, count), Release);
    }

    /// Closes a second whose count is settled. The first call wins, so none undoes `give_back`.
    pub(super) fn close_once(&self, second: u32, count: u32) {
        let close = |bucket| (bucket < dated(second, 0)).then_some(dated(second, count));
        let _ = self.bucket(second).fetch_update(Release, Acquire, close);
    }

    /// Takes a charge out of a closed second, unless that has left the ring.
    pub(super) fn give_back(&self, second: u32, cost: u32) {
        let reduce = |bucket| value_at(bucket, second).map(|count| dated(second, count - cost));
        let _ = self.bucket(second).fetch_update(Release, Acquire, reduce);
    }
}
