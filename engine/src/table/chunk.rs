//! How slots are laid out in memory.

use super::{key::Key, slot::Slot};
use crate::{
    sync::{
        AtomicU8, AtomicU32, AtomicU64, OnceBox, Relaxed,
        size::{CHUNK_LINES, DIRECTORY_CHUNKS, LINE_SLOTS},
    },
    window::{Head, Window},
};
use std::array;

const CHUNK_SLOTS: usize = CHUNK_LINES * LINE_SLOTS;

/// The ring stays when the key goes. What an earlier owner left in it has expired.
#[repr(C)]
pub(super) struct Entry {
    pub(super) word: AtomicU64,
    pub(super) window: Window,
}

/// All that a common decision reads and writes, in one cache line.
#[repr(align(64))]
struct CacheLine([Entry; LINE_SLOTS]);

#[cfg(all(target_pointer_width = "64", not(ringlimit_loom)))]
const _: () = assert!(size_of::<CacheLine>() == 64 && align_of::<CacheLine>() == 64);

#[repr(C)]
pub(super) struct Chunk {
    lines: [CacheLine; CHUNK_LINES],
    /// For each line, the farthest probe at which a key with its home there has lived.
    /// Relaxed, because the gate orders it before every search that must not miss.
    reach: [AtomicU8; CHUNK_LINES],
    tails: OnceBox<[AtomicU64; CHUNK_SLOTS]>,
    /// How often each slot has been cleared. Relaxed: it publishes nothing.
    clears: OnceBox<[AtomicU32; CHUNK_SLOTS]>,
}

/// Lines and slots are numbered over the whole table.
impl Chunk {
    pub(super) fn new() -> Chunk {
        let vacant = |_| Entry {
            word: AtomicU64::new(0),
            window: Window::with_head(Head::vacant(0)),
        };
        Chunk {
            lines: array::from_fn(|_| CacheLine(array::from_fn(vacant))),
            reach: array::from_fn(|_| AtomicU8::new(0)),
            tails: OnceBox::default(),
            clears: OnceBox::default(),
        }
    }

    #[inline]
    fn slot(&self, line: usize, place: usize) -> Slot<'_> {
        Slot {
            chunk: self,
            entry: &self.lines[line % CHUNK_LINES].0[place],
            number: line * LINE_SLOTS + place,
        }
    }

    #[inline]
    pub(super) fn slots(&self, line: usize) -> [Slot<'_>; LINE_SLOTS] {
        array::from_fn(|place| self.slot(line, place))
    }

    /// The slot of a line that is worth trying first, chosen without a branch.
    #[inline]
    pub(super) fn guess(&self, line: usize, key: Key) -> Slot<'_> {
        // Relaxed: `Slot::head_for` reads it again.
        let first = self.slot(line, 0).entry.word.load(Relaxed);
        self.slot(line, usize::from(first != key.word))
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

    #[inline]
    pub(super) fn reach(&self, line: usize) -> usize {
        self.reach[line % CHUNK_LINES].load(Relaxed).into()
    }

    #[inline]
    pub(super) fn extend_reach(&self, line: usize, probe: usize) {
        if probe > self.reach(line) {
            self.reach[line % CHUNK_LINES].fetch_max(probe as u8, Relaxed);
        }
    }
}

/// When a table takes its memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Memory {
    #[default]
    AsNeeded,
    /// Every slot at once, and their tails too if keys have them.
    UpFront { tails: bool },
}

type Directory = [OnceBox<Chunk>; DIRECTORY_CHUNKS];

/// A table's chunks. One of the two fields is empty.
pub(super) struct Chunks {
    up_front: Box<[Chunk]>,
    as_needed: Box<[OnceBox<Directory>]>,
}

impl Chunks {
    pub(super) fn new(lines: usize, memory: Memory) -> Chunks {
        let chunks = lines.div_ceil(CHUNK_LINES);
        let (up_front, directories) = match memory {
            Memory::AsNeeded => (0, chunks.div_ceil(DIRECTORY_CHUNKS)),
            Memory::UpFront { .. } => (chunks, 0),
        };
        let up_front: Box<[Chunk]> = (0..up_front).map(|_| Chunk::new()).collect();
        if memory == (Memory::UpFront { tails: true }) {
            for chunk in &up_front {
                chunk.make_tail(0);
            }
        }
        Chunks {
            up_front,
            as_needed: (0..directories).map(|_| OnceBox::default()).collect(),
        }
    }

    #[inline(always)]
    pub(super) fn get(&self, line: usize) -> Option<&Chunk> {
        let chunk = line / CHUNK_LINES;
        if let Some(chunk) = self.up_front.get(chunk) {
            return Some(chunk);
        }
        self.as_needed.get(chunk / DIRECTORY_CHUNKS)?.get()?[chunk % DIRECTORY_CHUNKS].get()
    }

    #[inline]
    pub(super) fn get_or_make(&self, line: usize) -> &Chunk {
        self.get(line).unwrap_or_else(|| self.make(line))
    }

    #[cold]
    fn make(&self, line: usize) -> &Chunk {
        let chunk = line / CHUNK_LINES;
        let directory = self.as_needed[chunk / DIRECTORY_CHUNKS]
            .get_or_init(|| Box::new(array::from_fn(|_| OnceBox::default())));
        directory[chunk % DIRECTORY_CHUNKS].get_or_init(|| Box::new(Chunk::new()))
    }
}
