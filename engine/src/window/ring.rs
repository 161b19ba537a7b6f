//! The seconds of a window that are over.

use crate::{
    size::RING_BUCKETS,
    sync::{Acquire, AtomicU64, Release},
};

/// A bucket is its second (32 bits), a closed flag and a value. While a second is the newest,
/// its bucket may hold the *carry*: what earlier seconds added to the window when it began.
/// Once closed, it holds the second's own count.
///
/// Second and flag only rise, so a writer that comes late changes nothing that counts.
///
/// Writes are Release and reads Acquire, and pair with each other: whoever reads a bucket that
/// has been used again also sees that the head has moved on.
#[repr(align(64))]
pub(crate) struct Ring([AtomicU64; RING_BUCKETS]);

#[cfg(not(ringlimit_loom))]
const _: () = assert!(size_of::<Ring>() == 512 && align_of::<Ring>() >= 64);

const CLOSED: u64 = 1 << 31;

fn open(second: u32) -> u64 {
    u64::from(second) << 32
}

fn closed(second: u32) -> u64 {
    open(second) + CLOSED
}

/// The bucket's value, if the rest of it is `label`.
fn value(bucket: u64, label: u64) -> Option<u32> {
    bucket
        .checked_sub(label)
        .filter(|&value| value < CLOSED)
        .map(|value| value as u32)
}

impl Ring {
    pub(super) fn boxed() -> Box<Ring> {
        Box::new(Ring(std::array::from_fn(|_| AtomicU64::new(0))))
    }

    fn bucket(&self, second: u32) -> &AtomicU64 {
        &self.0[second as usize % RING_BUCKETS]
    }

    pub(super) fn count(&self, second: u32) -> Option<u32> {
        value(self.bucket(second).load(Acquire), closed(second))
    }

    /// A short cut only: it is missing until it is noted, and gone once someone tries to close.
    pub(super) fn carry(&self, second: u32) -> Option<u32> {
        value(self.bucket(second).load(Acquire), open(second))
    }

    pub(super) fn note_carry(&self, second: u32, carry: u32) {
        self.bucket(second)
            .fetch_max(open(second) + u64::from(carry), Release);
    }

    /// Closes a second whose count only rises. The highest count wins.
    pub(super) fn close_rising(&self, second: u32, count: u32) {
        self.bucket(second)
            .fetch_max(closed(second) + u64::from(count), Release);
    }

    /// Closes a second whose count is settled. The first call wins, so none undoes `give_back`.
    pub(super) fn close_once(&self, second: u32, count: u32) {
        let close = |bucket| (bucket < closed(second)).then_some(closed(second) + u64::from(count));
        let _ = self.bucket(second).fetch_update(Release, Acquire, close);
    }

    /// Takes a charge out of a closed second, unless that has left the ring.
    pub(super) fn give_back(&self, second: u32, cost: u32) {
        let reduce = |bucket| value(bucket, closed(second)).map(|_| bucket - u64::from(cost));
        let _ = self.bucket(second).fetch_update(Release, Acquire, reduce);
    }
}
