//! The ways on from one node of the tree, by the next few bytes of a path.

use super::plain::ONES;
use std::mem;

/// The bit in which the two cases of an ASCII letter differ.
const CASE: u64 = ONES * 0x20;

/// A hash table that is at most half full. Only the operator adds to it, so it needs no key.
#[derive(Clone, Default)]
pub(super) struct Edges {
    /// How many bytes each edge takes, up to 8, and a mask of them.
    width: usize,
    mask: u64,
    /// None, or a power of two.
    slots: Box<[Edge]>,
    count: usize,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Edge {
    /// In lower case.
    pub(super) text: u64,
    /// [`CASE`] where the text has letters.
    letters: u64,
    /// 0 in an empty slot, since no edge leads to the root.
    pub(super) to: usize,
}

impl Edges {
    pub(super) fn new(width: usize) -> Edges {
        Edges {
            width,
            mask: u64::MAX >> (64 - 8 * width),
            ..Edges::default()
        }
    }

    /// 0 where nothing leads on.
    #[inline]
    pub(super) fn width(&self) -> usize {
        self.width
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Edge> {
        self.slots.iter().copied().filter(|edge| edge.to != 0)
    }

    /// Where the word's first bytes lead, in either case.
    #[inline(always)]
    pub(super) fn follow(&self, word: u64) -> Option<usize> {
        let edge = self.slots.get(self.slot_for(word & self.mask))?;
        (edge.to != 0).then_some(edge.to)
    }

    /// The slot that holds this text, or else the one that would.
    #[inline(always)]
    fn slot_for(&self, text: u64) -> usize {
        let hash = (text | CASE).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let mut at = ((u128::from(hash) * self.slots.len() as u128) >> 64) as usize;
        while let Some(edge) = self.slots.get(at)
            && text | edge.letters != edge.text
            && edge.to != 0
        {
            at = (at + 1) & (self.slots.len() - 1);
        }
        at
    }

    /// The word's first bytes must lead nowhere yet.
    pub(super) fn insert(&mut self, word: u64, to: usize) {
        self.count += 1;
        if self.slots.len() < 2 * self.count {
            let slots = vec![Edge::default(); (2 * self.count).next_power_of_two()];
            for edge in mem::replace(&mut self.slots, slots.into()) {
                if edge.to != 0 {
                    self.slots[self.slot_for(edge.text)] = edge;
                }
            }
        }
        let bytes = (word & self.mask).to_le_bytes();
        let letters = u64::from_le_bytes(bytes.map(|it| u8::from(it.is_ascii_alphabetic()) * 0x20));
        let text = word & self.mask | letters;
        self.slots[self.slot_for(text)] = Edge { text, letters, to };
    }
}
