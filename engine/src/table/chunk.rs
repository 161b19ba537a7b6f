//! How slots are laid out in memory.

use super::{key::Key, slot::Slot};
use crate::{
    sync::size::{CHUNK_LINES, LINE_SLOTS},
    sync::{AtomicU8, AtomicU64, OnceBox, Relaxed},
    window::Window,
};
use std::array;

const CHUNK_SLOTS: usize = CHUNK_LINES * LINE_SLOTS;

/// The ring stays when the address goes. What an earlier owner left in it has expired.
#[derive(Default)]
#[repr(C)]
pub(super) struct Entry {
    pub(super) word: AtomicU64,
    pub(super) window: Window,
}

/// All that a common decision reads and writes, in one cache line.
#[derive(Default)]
#[repr(align(64))]
struct Line([Entry; LINE_SLOTS]);

#[cfg(not(ringlimit_loom))]
const _: () = assert!(size_of::<Line>() == 64 && align_of::<Line>() == 64);

#[repr(C)]
pub(super) struct Chunk {
    lines: [Line; CHUNK_LINES],
    /// For each line, the farthest probe at which an address with its home there has lived.
    /// Relaxed, because the gate orders it before every search that must not miss.
    reach: [AtomicU8; CHUNK_LINES],
    tails: OnceBox<[AtomicU64; CHUNK_SLOTS]>,
}

/// Lines and slots are numbered over the whole table.
impl Chunk {
    #[cold]
    pub(super) fn boxed() -> Box<Chunk> {
        Box::new(Chunk {
            lines: array::from_fn(|_| Line::default()),
            reach: array::from_fn(|_| AtomicU8::new(0)),
            tails: OnceBox::default(),
        })
    }

    #[inline]
    pub(super) fn slots(&self, line: usize) -> [Slot<'_>; LINE_SLOTS] {
        let Line(entries) = &self.lines[line % CHUNK_LINES];
        array::from_fn(|place| Slot {
            chunk: self,
            entry: &entries[place],
            number: line * LINE_SLOTS + place,
        })
    }

    /// The slot of a line that is worth trying first, chosen without a branch.
    #[inline]
    pub(super) fn guess(&self, line: usize, key: Key) -> Slot<'_> {
        let [first, second] = self.slots(line);
        // Relaxed: `Slot::head_for` reads it again.
        std::hint::select_unpredictable(first.entry.word.load(Relaxed) == key.word, first, second)
    }

    pub(super) fn tail(&self, slot: usize) -> &AtomicU64 {
        &self
            .tails
            .get_or_init(|| Box::new(array::from_fn(|_| AtomicU64::new(0))))[slot % CHUNK_SLOTS]
    }

    #[inline]
    pub(super) fn reach(&self, line: usize) -> usize {
        self.reach[line % CHUNK_LINES].load(Relaxed).into()
    }

    pub(super) fn extend_reach(&self, line: usize, probe: usize) {
        // A search always tries the first two lines.
        if probe > 1 {
            self.reach[line % CHUNK_LINES].fetch_max(probe as u8, Relaxed);
        }
    }
}
