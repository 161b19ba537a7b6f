//! Where a table's lines are, and when they are allocated.

use super::{
    levels::home_among,
    line::{Annex, CacheLine, Line},
};
use crate::sync::{
    OnceBox,
    size::{CHUNK_LINES, DIRECTORY_CHUNKS},
};
use std::array;

/// When a table takes its memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Memory {
    #[default]
    AsNeeded,
    /// Every slot at once, with its tail.
    UpFront,
}

/// Lines that are allocated together.
#[repr(C)]
struct Chunk {
    lines: [CacheLine; CHUNK_LINES],
    annex: Annex,
}

impl Chunk {
    #[inline(always)]
    fn line(&self, number: usize) -> Line<'_> {
        Line {
            entries: &self.lines[number % CHUNK_LINES],
            annex: &self.annex,
            number,
        }
    }
}

type Directory = [OnceBox<Chunk>; DIRECTORY_CHUNKS];

/// A table's lines: all in a row with their annexes, or else in chunks. The other kind is empty.
pub(super) struct Lines {
    up_front: Box<[CacheLine]>,
    annexes: Box<[Annex]>,
    /// Every line has its annex. With this in place of a check, a lookup that needs none skips it.
    unused_annex: Annex,
    as_needed: Box<[OnceBox<Directory>]>,
}

impl Lines {
    pub(super) fn new(lines: usize, memory: Memory) -> Lines {
        let (up_front, directories) = match memory {
            Memory::AsNeeded => (0, lines.div_ceil(CHUNK_LINES * DIRECTORY_CHUNKS)),
            Memory::UpFront => (lines, 0),
        };
        let annexes: Box<[Annex]> = (0..up_front.div_ceil(CHUNK_LINES))
            .map(|_| Annex::default())
            .collect();
        for annex in &annexes {
            annex.make_tails(0);
        }
        Lines {
            up_front: (0..up_front).map(|_| CacheLine::vacant()).collect(),
            annexes,
            unused_annex: Annex::default(),
            as_needed: (0..directories).map(|_| OnceBox::default()).collect(),
        }
    }

    /// A key's home, if the memory was taken up front. There is then only one level.
    #[inline(always)]
    pub(super) fn home_up_front(&self, hash: u64) -> Option<Line<'_>> {
        self.up_front(home_among(self.up_front.len(), hash))
    }

    #[inline(always)]
    fn up_front(&self, number: usize) -> Option<Line<'_>> {
        Some(Line {
            entries: self.up_front.get(number)?,
            annex: (self.annexes.get(number / CHUNK_LINES)).unwrap_or(&self.unused_annex),
            number,
        })
    }

    #[inline(always)]
    pub(super) fn as_needed(&self, number: usize) -> Option<Line<'_>> {
        let chunk = number / CHUNK_LINES;
        let directory = self.as_needed.get(chunk / DIRECTORY_CHUNKS)?.get()?;
        Some(directory[chunk % DIRECTORY_CHUNKS].get()?.line(number))
    }

    #[inline(always)]
    pub(super) fn get(&self, number: usize) -> Option<Line<'_>> {
        match self.up_front(number) {
            Some(line) => Some(line),
            None => self.as_needed(number),
        }
    }

    #[inline(always)]
    pub(super) fn get_or_make(&self, number: usize) -> Line<'_> {
        self.get(number)
            .unwrap_or_else(|| self.make(number / CHUNK_LINES).line(number))
    }

    #[cold]
    fn make(&self, chunk: usize) -> &Chunk {
        let directory = self.as_needed[chunk / DIRECTORY_CHUNKS]
            .get_or_init(|| Box::new(array::from_fn(|_| OnceBox::default())));
        directory[chunk % DIRECTORY_CHUNKS].get_or_init(|| {
            Box::new(Chunk {
                lines: array::from_fn(|_| CacheLine::vacant()),
                annex: Annex::default(),
            })
        })
    }
}
