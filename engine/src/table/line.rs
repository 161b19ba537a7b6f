//! The slots of one cache line, and what lies beside them.

use super::{
    key::Key,
    levels::{FIRST_STEPS, group_among},
    slot::Slot,
};
use crate::{
    sync::{
        AtomicU8, AtomicU32, AtomicU64, OnceBox, Relaxed, prefetch_ends, prefetch_index,
        size::{CHUNK_LINES, LINE_SLOTS, REACHES},
    },
    window::{Head, Window, WindowRequest},
};
use std::{array, hint::select_unpredictable, slice};

const CHUNK_SLOTS: usize = CHUNK_LINES * LINE_SLOTS;

/// All that a common decision on an IPv4 address reads and writes, in one cache line.
#[repr(C, align(64))]
pub(super) struct CacheLine {
    /// A ring stays when its key goes. What an earlier owner left in it has expired.
    pub(super) windows: [Window; LINE_SLOTS],
    pub(super) words: [AtomicU32; LINE_SLOTS],
    /// The farthest probe at which a key with its home here has lived; its hash says which is its
    /// own. Relaxed, because the gate orders it before every search that must not miss.
    reaches: [AtomicU8; REACHES],
}

/// The tails of one line's keys.
#[derive(Default)]
pub(super) struct Tails(pub(super) [[AtomicU64; 2]; LINE_SLOTS]);

#[cfg(all(target_pointer_width = "64", not(ringlimit_loom)))]
const _: () = assert!(size_of::<CacheLine>() == 64 && align_of::<CacheLine>() == 64);

impl CacheLine {
    pub(super) fn vacant() -> CacheLine {
        CacheLine {
            windows: array::from_fn(|_| Window::with_head(Head::vacant(0))),
            words: array::from_fn(|_| AtomicU32::new(0)),
            reaches: Default::default(),
        }
    }
}

/// What does not fit in the lines of a chunk. Lines and slots are numbered over the whole table.
#[derive(Default)]
pub(super) struct Annex {
    tails: OnceBox<[Tails; CHUNK_LINES]>,
    /// How often each slot has been cleared. Relaxed: it publishes nothing.
    clears: OnceBox<[AtomicU32; CHUNK_SLOTS]>,
}

impl Annex {
    #[inline]
    pub(super) fn tails(&self, line: usize) -> Option<&Tails> {
        Some(&self.tails.get()?[line % CHUNK_LINES])
    }

    pub(super) fn make_tails(&self, line: usize) -> &Tails {
        let zeros = || Box::new(array::from_fn(|_| Tails::default()));
        &self.tails.get_or_init(zeros)[line % CHUNK_LINES]
    }

    #[inline]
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
    #[inline(always)]
    pub(super) fn slot(self, place: usize) -> Slot<'a> {
        Slot { line: self, place }
    }

    #[inline(always)]
    pub(super) fn slots(self) -> impl Iterator<Item = Slot<'a>> {
        (0..LINE_SLOTS).map(move |place| self.slot(place))
    }

    /// The slot that is worth trying first, chosen without a branch.
    #[inline(always)]
    pub(super) fn guess(self, key: Key) -> Slot<'a> {
        // Asked for here, the tail's miss overlaps the word's.
        if let Some(tails) = key.tail.and_then(|_| self.annex.tails(self.number)) {
            prefetch_ends(tails.0.as_flattened());
        }
        // Relaxed: the slot reads the word again.
        let better = |later, place: usize| {
            let is_it = self.entries.words[place].load(Relaxed) == key.word;
            select_unpredictable(is_it, place, later)
        };
        self.slot((0..LINE_SLOTS - 1).rfold(LINE_SLOTS - 1, better))
    }

    /// Asks for the lines that a key with this home tries next, and does not wait. At the end of a
    /// chunk it asks for the wrong memory, which does no harm.
    #[inline(always)]
    pub(super) fn prefetch_next(self) {
        for ahead in FIRST_STEPS {
            prefetch_index(slice::from_ref(self.entries), ahead);
        }
    }

    /// The key's live slot and its head.
    #[inline(always)]
    pub(super) fn find(self, key: Key) -> Option<(Slot<'a>, Head)> {
        for slot in self.slots() {
            if let Some(seen) = slot.head_if_holding(key) {
                return Some((slot, seen));
            }
        }
        None
    }

    /// Takes the first slot in which nothing counts.
    #[inline(always)]
    pub(super) fn claim(self, key: Key, request: WindowRequest) -> Option<Slot<'a>> {
        self.slots().find(|slot| slot.claim(key, request))
    }

    #[inline]
    fn reach_of_group(self, hash: u64) -> &'a AtomicU8 {
        &self.entries.reaches[group_among(REACHES, hash)]
    }

    #[inline]
    pub(super) fn reach(self, hash: u64) -> usize {
        self.reach_of_group(hash).load(Relaxed).into()
    }

    #[inline]
    pub(super) fn extend_reach(self, hash: u64, probe: usize) {
        if probe > self.reach(hash) {
            self.reach_of_group(hash).fetch_max(probe as u8, Relaxed);
        }
    }
}
