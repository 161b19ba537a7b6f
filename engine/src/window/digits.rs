//! Some bits of each closed tick's count, several ticks to a word.

use crate::sync::{Acquire, AtomicU64, Release, size::RING_BUCKETS};
use std::ops::Range;

/// The bits of a word that hold digits. The 28 above them count the turns of the ring.
const DIGIT_BITS: usize = 36;

/// How many words a ring needs, so that none is used again while one of its ticks may be read.
pub(super) const fn words(per_word: usize) -> usize {
    (RING_BUCKETS + per_word - 1).div_ceil(per_word)
}

/// A ring of digits of `BITS` bits. A tick's digit is settled before anyone writes it, and the
/// turn of a word only rises, so a writer that comes late changes nothing.
///
/// Writes are Release and reads Acquire, and pair with each other: whoever reads a word that has
/// been used again also sees that the head has moved on.
pub(super) struct Digits<const BITS: usize, const PER_WORD: usize, const WORDS: usize>(
    [AtomicU64; WORDS],
);

impl<const BITS: usize, const PER_WORD: usize, const WORDS: usize> Default
    for Digits<BITS, PER_WORD, WORDS>
{
    fn default() -> Self {
        const { assert!(BITS * PER_WORD <= DIGIT_BITS) };
        Self(std::array::from_fn(|_| AtomicU64::new(0)))
    }
}

impl<const BITS: usize, const PER_WORD: usize, const WORDS: usize> Digits<BITS, PER_WORD, WORDS> {
    /// A tick's word, the turn in which it is there, and its place in the word.
    #[inline]
    fn locate(&self, tick: u32) -> (&AtomicU64, u64, u32) {
        let (group, place) = (tick / PER_WORD as u32, tick % PER_WORD as u32);
        let turn = u64::from(group / WORDS as u32);
        (&self.0[group as usize % WORDS], turn, place)
    }

    /// The digits of a word from this tick on, and the ticks that they stand for.
    #[inline]
    fn starting_at(&self, tick: u32) -> (u64, u32) {
        let (word, turn, place) = self.locate(tick);
        let word = word.load(Acquire);
        let digits = match word >> DIGIT_BITS == turn {
            true => word % (1 << DIGIT_BITS),
            false => 0,
        };
        (digits >> (place * BITS as u32), PER_WORD as u32 - place)
    }

    #[inline]
    pub(super) fn get(&self, tick: u32) -> u32 {
        (self.starting_at(tick).0 % (1 << BITS)) as u32
    }

    /// The first of these ticks whose digit is not zero, with that digit.
    #[inline]
    pub(super) fn first_in(&self, Range { mut start, end }: Range<u32>) -> Option<(u32, u32)> {
        while start < end {
            let (digits, ticks) = self.starting_at(start);
            if digits != 0 {
                let zeros = digits.trailing_zeros() / BITS as u32;
                let digit = (digits >> (zeros * BITS as u32)) % (1 << BITS);
                return (start + zeros < end).then_some((start + zeros, digit as u32));
            }
            start += ticks;
        }
        None
    }

    #[inline]
    pub(super) fn set(&self, tick: u32, digit: u32) {
        let (word, turn, place) = self.locate(tick);
        let digit = u64::from(digit) << (place * BITS as u32);
        let _ = word.fetch_update(Release, Acquire, |word| {
            (word >> DIGIT_BITS <= turn).then(|| word.max(turn << DIGIT_BITS) | digit)
        });
    }
}
