//! The slots of one cache line, and what lies beside them.

use super::{key::Key, slot::Slot};
use crate::{
    sync::{
        AtomicU8, AtomicU32, AtomicU64, OnceBox, Relaxed,
        size::{CHUNK_LINES, LINE_SLOTS},
    },
    window::{Head, Window},
};
use std::{array, hint::select_unpredictable};

const CHUNK_SLOTS: usize = CHUNK_LINES * LINE_SLOTS;

/// The ring stays when the key goes. What an earlier owner left in it has expired.
#[repr(C)]
pub(super) struct Entry {
    pub(super) window: Window,
    pub(super) word: AtomicU64,
}

/// All that a common decision reads and writes, in one cache line.
#[repr(align(64))]
pub(super) struct CacheLine([Entry; LINE_SLOTS]);

#[cfg(all(target_pointer_width = "64", not(ringlimit_loom)))]
const _: () = assert!(size_of::<CacheLine>() == 64 && align_of::<CacheLine>() == 64);

impl CacheLine {
    pub(super) fn vacant() -> CacheLine {
        CacheLine(array::from_fn(|_| Entry {
            word: AtomicU64::new(0),
            window: Window::with_head(Head::vacant(0)),
        }))
    }
}

/// What does not fit in the lines of a chunk. Lines and slots are numbered over the whole table.
pub(super) struct Annex {
    tails: OnceBox<[AtomicU64; CHUNK_SLOTS]>,
    /// How often each slot has been cleared. Relaxed: it publishes nothing.
    clears: OnceBox<[AtomicU32; CHUNK_SLOTS]>,
    /// For each line, the farthest probe at which a key with its home there has lived.
    /// Relaxed, because the gate orders it before every search that must not miss.
    reach: [AtomicU8; CHUNK_LINES],
}

impl Annex {
    pub(super) fn new() -> Annex {
        Annex {
            tails: OnceBox::default(),
            clears: OnceBox::default(),
            reach: array::from_fn(|_| AtomicU8::new(0)),
        }
    }

    #[inline]
    pub(super) fn tail(&self, slot: usize) -> Option<&AtomicU64> {
        Some(&self.tails.get()?[slot % CHUNK_SLOTS])
    }

    pub(super) fn make_tail(&self, slot: usize) -> &AtomicU64 {
        let zeros = || Box::new(array::from_fn(|_| AtomicU64::new(0)));
        &self.tails.get_or_init(zeros)[slot % CHUNK_SLOTS]
    }

    pub(super) fn clears(&self, slot: usize) -> u32 {
        (self.clears.get()).map_or(0, |clears| clears[slot % CHUNK_SLOTS].load(Relaxed))
    }

    pub(super) fn count_clear(&self, slot: usize) {
        let zeros = || Box::new(array::from_fn(|_| AtomicU32::new(0)));
        self.clears.get_or_init(zeros)[slot % CHUNK_SLOTS].fetch_add(1, Relaxed);
    }
}

/// The slots that share a cache line.
#[derive(Clone, Copy)]
pub(super) struct Line<'a> {
    pub(super) entries: &'a CacheLine,
    pub(super) annex: &'a Annex,
    pub(super) number: usize,
}

impl<'a> Line<'a> {
    #[inline]
    fn slot(self, place: usize) -> Slot<'a> {
        Slot {
            annex: self.annex,
            entry: &self.entries.0[place],
            number: self.number * LINE_SLOTS + place,
        }
    }

    #[inline]
    pub(super) fn slots(self) -> [Slot<'a>; LINE_SLOTS] {
        array::from_fn(|place| self.slot(place))
    }

    /// The slot that is worth trying first, chosen without a branch.
    #[inline(always)]
    pub(super) fn guess(self, key: Key) -> Slot<'a> {
        let [first, second] = self.slots();
        // Relaxed: the slot reads both again. Read here, the tail's miss overlaps the word's.
        let tail = key
            .tail
            .and_then(|_| Some(self.annex.tail(first.number)?.load(Relaxed)));
        let is_first = (first.entry.word.load(Relaxed) == key.word) & (tail == key.tail);
        select_unpredictable(is_first, first, second)
    }

    /// The key's live slot and its head.
    #[inline(always)]
    pub(super) fn find(self, key: Key) -> Option<(Slot<'a>, Head)> {
        let [first, second] = self.slots();
        first.if_holding(key).or_else(|| second.if_holding(key))
    }

    #[inline]
    pub(super) fn reach(self) -> usize {
        self.annex.reach[self.number % CHUNK_LINES]
            .load(Relaxed)
            .into()
    }

    #[inline]
    pub(super) fn extend_reach(self, probe: usize) {
        if probe > self.reach() {
            self.annex.reach[self.number % CHUNK_LINES].fetch_max(probe as u8, Relaxed);
        }
    }
}
