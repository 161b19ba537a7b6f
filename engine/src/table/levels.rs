//! Where a key may live. Pure: no atomics here.
//!
//! Slots never move, so the table grows by opening a larger level beside the old ones.

use crate::sync::size::{
    FIRST_LEVEL_LINES, LAST_LEVEL_STRETCH, LEVEL_GROWTH, LINE_SLOTS, PROBES, SAMPLED_LINES,
    SLOTS_PER_KEY, SPARE_LINES,
};
use std::ops::Range;

/// A run of lines: its first (upper 32 bits) and its length. Later levels compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Level(pub(super) u64);

impl Level {
    /// One level with room for the whole ceiling.
    pub(super) fn whole(ceiling: usize) -> Level {
        Level::only((ceiling * SLOTS_PER_KEY).div_ceil(LINE_SLOTS) + SPARE_LINES)
    }

    #[inline]
    pub(super) fn only(lines: usize) -> Level {
        Level(u64::from(lines as u32))
    }

    /// The same room in levels, smallest first.
    pub(super) fn growing(ceiling: usize) -> Box<[Level]> {
        let total = Level::whole(ceiling).end();
        let (mut levels, mut first, mut lines) = (Vec::new(), 0, FIRST_LEVEL_LINES);
        while first < total {
            if total - first < lines * LAST_LEVEL_STRETCH {
                lines = total - first;
            }
            levels.push(Level(((first as u64) << 32) + lines as u64));
            first += lines;
            lines *= LEVEL_GROWTH;
        }
        levels.into()
    }

    #[inline]
    fn first(self) -> usize {
        (self.0 >> 32) as usize
    }

    #[inline]
    fn lines(self) -> usize {
        self.0 as u32 as usize
    }

    pub(super) fn end(self) -> usize {
        self.first() + self.lines()
    }

    /// The line that a key tries first.
    #[inline]
    pub(super) fn home(self, hash: u64) -> usize {
        self.first() + ((u128::from(hash) * self.lines() as u128) >> 64) as usize
    }

    /// The line that a key tries after this one, its `probe`th from 0. The steps lengthen, which
    /// keeps the first few on one page without crowding; a tiny level is walked whole.
    #[inline]
    pub(super) fn after(self, line: usize, probe: usize) -> usize {
        let next = line + if self.lines() > PROBES { probe + 1 } else { 1 };
        if next < self.end() {
            next
        } else {
            next - self.lines()
        }
    }

    /// A run of lines that the hash chooses, wherever its key's home is.
    pub(super) fn sample(self, hash: u64) -> Range<usize> {
        let lines = self.lines().min(SAMPLED_LINES);
        let first = self.first() + (hash >> 8) as u32 as usize % (self.lines() - lines + 1);
        first..first + lines
    }

    /// The lines that a key tries, from its home on.
    pub(super) fn probes(self, hash: u64) -> impl Iterator<Item = usize> {
        let mut next = self.home(hash);
        (0..self.lines().min(PROBES)).map(move |probe| {
            let line = next;
            next = self.after(line, probe);
            line
        })
    }
}
