//! A table's index, which grows without holding anyone up.
//!
//! One set of [`Buckets`] is *current*: it has every key, and lookups read no other. When records
//! outnumber its room, one of twice the size is opened. Each new key then goes into both, and
//! enters a batch of the old records too. When all batches are done, the larger becomes current.

use super::buckets::Buckets;
use crate::sync::{
    AcqRel, Acquire, AtomicU32, AtomicU64, OnceBox, Relaxed, Release,
    size::{BATCH_RECORDS, SMALLEST_INDEX},
};
use crossbeam_utils::CachePadded;
use std::array;

/// A power of two, and enough for the highest ceiling.
const MOST_SIZES: usize = if cfg!(ringlimit_loom) { 4 } else { 32 };

/// The buckets of one size, and how far they have been filled from the size before.
struct Size {
    buckets: Buckets,
    batches: u32,
    /// Relaxed: it only shares out the work.
    handed_out: CachePadded<AtomicU32>,
    /// A bit for each batch that has been entered.
    done: Box<[AtomicU64]>,
}

impl Size {
    fn is_done(&self, batch: u32) -> bool {
        // Acquire: pairs with the Release in `enter`, and shows the batch's entries.
        self.done[batch as usize / 64].load(Acquire) >> (batch % 64) & 1 == 1
    }

    /// It does no harm if two threads do this for one batch.
    fn enter(&self, batch: u32, hash_of: &impl Fn(u32) -> Option<u64>) {
        let numbers = batch * BATCH_RECORDS..(batch + 1) * BATCH_RECORDS;
        for (number, hash) in numbers.filter_map(|it| Some((it, hash_of(it)?))) {
            self.buckets.insert(hash, number);
        }
        // Release: pairs with the Acquire in `is_done`.
        self.done[batch as usize / 64].fetch_or(1 << (batch % 64), Release);
    }
}

/// Which size is current.
#[derive(Clone, Copy)]
pub(super) struct Current(u32);

pub(super) struct Index {
    /// It only rises. Smaller sizes stay, for lookups that have stalled.
    current: AtomicU32,
    /// From the smallest.
    sizes: [OnceBox<Size>; MOST_SIZES],
    /// The size with room for `capacity`. Each one before it has half the room.
    largest: u32,
    capacity: u32,
    /// The largest size that has been opened.
    newest: CachePadded<AtomicU32>,
}

impl Index {
    /// For records that are numbered below `capacity`. It takes the memory for `up_front` now.
    pub(super) fn new(capacity: u32, up_front: u32) -> Index {
        let mut index = Index {
            current: AtomicU32::new(0),
            sizes: array::from_fn(|_| OnceBox::default()),
            largest: (capacity / SMALLEST_INDEX).checked_ilog2().unwrap_or(0),
            capacity,
            newest: CachePadded::new(AtomicU32::new(0)),
        };
        if let Some(last) = up_front.checked_sub(1) {
            let first = index.size_for(last);
            (index.current, *index.newest) = (AtomicU32::new(first), AtomicU32::new(first));
            index.size(first).buckets.allocate();
        }
        index
    }

    /// The records that a size has room for.
    #[inline]
    fn room(&self, size: u32) -> u32 {
        self.capacity >> (self.largest - size)
    }

    #[inline]
    fn size_for(&self, number: u32) -> u32 {
        let Current(current) = self.current();
        (current..self.largest)
            .find(|&size| number < self.room(size))
            .unwrap_or(self.largest)
    }

    #[inline]
    fn size(&self, size: u32) -> &Size {
        self.sizes[size as usize].get_or_init(|| {
            let older = size.checked_sub(1).map_or(0, |before| self.room(before));
            let batches = older.div_ceil(BATCH_RECORDS);
            Box::new(Size {
                buckets: Buckets::with_room_for(self.room(size)),
                batches,
                handed_out: CachePadded::new(AtomicU32::new(0)),
                done: (0..batches.div_ceil(64))
                    .map(|_| AtomicU64::new(0))
                    .collect(),
            })
        })
    }

    #[inline]
    pub(super) fn current(&self) -> Current {
        // Acquire: pairs with the Release in `fill`, and shows every entry of that size.
        Current(self.current.load(Acquire))
    }

    /// `None` before the first key.
    #[inline]
    pub(super) fn buckets(&self) -> Option<&Buckets> {
        Some(
            &self.sizes[self.current().0 as usize % MOST_SIZES]
                .get()?
                .buckets,
        )
    }

    /// Enters a record whose key has been written. `hash_of` gives that of any record with a key.
    #[inline]
    pub(super) fn insert(&self, hash: u64, number: u32, hash_of: impl Fn(u32) -> Option<u64>) {
        let needed = self.size_for(number);
        // AcqRel: pairs with this same swap in other threads. Either this one sees that a size has
        // been opened, or whoever fills that size sees this record's key.
        let newest = self.newest.fetch_max(needed, AcqRel).max(needed);
        if self.current().0 < newest {
            self.fill(newest, &hash_of);
        }
        let Current(current) = self.current();
        for size in current..=newest.max(current) {
            self.size(size).buckets.insert(hash, number);
        }
    }

    /// Enters one batch in the next size. With none left to hand out, it does those whose threads
    /// have not finished, and makes that size current.
    #[inline(never)]
    fn fill(&self, newest: u32, hash_of: &impl Fn(u32) -> Option<u64>) {
        for next in self.current().0 + 1..=newest {
            let size = self.size(next);
            let batch = size.handed_out.fetch_add(1, Relaxed);
            if batch < size.batches {
                return size.enter(batch, hash_of);
            }
            for (word, first) in size.done.iter().zip((0..).step_by(64)) {
                // Acquire: as in `is_done`.
                if word.load(Acquire) != u64::MAX {
                    let batches = first..size.batches.min(first + 64);
                    batches
                        .filter(|&it| !size.is_done(it))
                        .for_each(|it| size.enter(it, hash_of));
                }
            }
            // Release: pairs with the Acquire in `current`.
            self.current.fetch_max(next, Release);
        }
    }

    /// Takes out a record that the caller has claimed. `with_key` was current while the record
    /// still had its key, so that size is sure to have its entry.
    #[inline]
    pub(super) fn remove(&self, hash: u64, number: u32, with_key: Current) {
        // Relaxed: a size that is missed keeps an entry too many.
        for size in with_key.0..=self.newest.load(Relaxed).max(with_key.0) {
            if let Some(found) = self.sizes[size as usize].get() {
                found.buckets.remove(hash, number, size == with_key.0);
            }
        }
    }
}
