//! How slots are laid out in memory.

use super::{key::Key, slot::Slot};
use crate::{
    size::{CHUNK_LINES, LINE_SLOTS},
    sync::{Acquire, AtomicU8, AtomicU64, OnceBox, Relaxed},
    window::{AtomicHead, LazyRing},
};
use std::array;

pub(super) const CHUNK_SLOTS: usize = CHUNK_LINES * LINE_SLOTS;

/// All that a common decision reads and writes, in one cache line.
#[derive(Default)]
#[repr(C, align(64))]
struct Line {
    words: [AtomicU64; LINE_SLOTS],
    heads: [AtomicHead; LINE_SLOTS],
}

#[cfg(not(ringlimit_loom))]
const _: () = assert!(size_of::<Line>() == 64 && align_of::<Line>() == 64);

#[repr(C)]
pub(super) struct Chunk {
    lines: [Line; CHUNK_LINES],
    /// For each line, the farthest probe at which an address with its home there has lived.
    /// Relaxed, because the gate orders it before every search that must not miss.
    reach: [AtomicU8; CHUNK_LINES],
    /// A ring stays with its slot. What an earlier owner left in it has expired.
    rings: [LazyRing; CHUNK_SLOTS],
    tails: OnceBox<[AtomicU64; CHUNK_SLOTS]>,
}

impl Chunk {
    pub(super) fn boxed() -> Box<Chunk> {
        Box::new(Chunk {
            lines: array::from_fn(|_| Line::default()),
            reach: array::from_fn(|_| AtomicU8::new(0)),
            rings: array::from_fn(|_| LazyRing::default()),
            tails: OnceBox::default(),
        })
    }

    #[inline]
    pub(super) fn head(&self, slot: usize) -> &AtomicHead {
        &self.lines[slot / LINE_SLOTS].heads[slot % LINE_SLOTS]
    }

    #[inline]
    pub(super) fn word(&self, slot: usize) -> &AtomicU64 {
        &self.lines[slot / LINE_SLOTS].words[slot % LINE_SLOTS]
    }

    #[inline]
    pub(super) fn ring(&self, slot: usize) -> &LazyRing {
        &self.rings[slot]
    }

    pub(super) fn tail(&self, slot: usize) -> &AtomicU64 {
        &self
            .tails
            .get_or_init(|| Box::new(array::from_fn(|_| AtomicU64::new(0))))[slot]
    }

    pub(super) fn reach(&self, line: usize) -> usize {
        self.reach[line % CHUNK_LINES].load(Relaxed).into()
    }

    pub(super) fn extend_reach(&self, line: usize, probe: usize) {
        if probe > self.reach(line) {
            self.reach[line % CHUNK_LINES].fetch_max(probe as u8, Relaxed);
        }
    }

    /// The slots of a line that may be this key's.
    #[inline]
    pub(super) fn candidates(&self, line: usize, key: Key) -> impl Iterator<Item = Slot<'_>> {
        let first = line % CHUNK_LINES * LINE_SLOTS;
        // Acquire: pairs with the Release in `Slot::claim`. A thread that finds its key
        // replaced thereby learns the second in which that happened.
        (first..first + LINE_SLOTS)
            .filter(move |&index| self.word(index).load(Acquire) == key.word)
            .map(|index| Slot { chunk: self, index })
    }

    /// The one slot of a line that is worth trying first, chosen without a branch.
    #[inline]
    pub(super) fn guess(&self, line: usize, key: Key) -> Slot<'_> {
        let first = line % CHUNK_LINES * LINE_SLOTS;
        let index = (1..LINE_SLOTS).fold(0, |guess, index| {
            std::hint::select_unpredictable(
                self.word(first + index).load(Relaxed) == key.word,
                index,
                guess,
            )
        });
        Slot {
            chunk: self,
            index: first + index,
        }
    }
}
