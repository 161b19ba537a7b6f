//! Where a key may live. Pure: no atomics here.
//!
//! Slots never move, so the table grows by opening a larger level beside the old ones.

use crate::sync::size::{
    FIRST_LEVEL_LINES, LAST_LEVEL_STRETCH, LEVEL_GROWTH, LINE_SLOTS, PROBES, SAMPLED_LINES,
    SLOTS_PER_EIGHT_KEYS, SPARE_LINES,
};
use std::ops::Range;

/// A run of lines: its first (upper 32 bits) and its length. Later levels compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Level(pub(super) u64);

/// How far from its home are the two lines that a key tries next: see [`Level::after`].
pub(super) const FIRST_STEPS: [usize; 2] = [1, 3];

#[inline(always)]
pub(super) fn home_among(lines: usize, hash: u64) -> usize {
    ((u128::from(hash) * lines as u128) >> 64) as usize
}

/// One of a few groups, such as the gates. The bits below these owe too little to the secret.
#[inline(always)]
pub(super) fn group_among(groups: usize, hash: u64) -> usize {
    (hash >> 32) as usize % groups
}

impl Level {
    /// One level with room for the whole ceiling.
    pub(super) fn whole(ceiling: usize) -> Level {
        let lines = (ceiling as u64 * SLOTS_PER_EIGHT_KEYS as u64).div_ceil(8 * LINE_SLOTS as u64);
        Level(lines + SPARE_LINES as u64)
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
    pub(super) fn first(self) -> usize {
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
        self.first() + home_among(self.lines(), hash)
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

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;

    #[test]
    fn the_lines_that_are_prefetched_are_those_tried_next() {
        let probes = Level::whole(1000).probes(0).skip(1);
        assert_eq!(Vec::from_iter(probes.take(2)), FIRST_STEPS);
    }
}
