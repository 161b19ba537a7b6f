//! Some bits of each closed tick's count, several ticks to a word.

use crate::sync::{Acquire, AtomicU64, Release, size::RING_BUCKETS};
use std::{num::NonZeroU64, ops::Range};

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
    /// A tick's group, which has a word to itself, and its place in that.
    #[inline]
    fn locate(tick: u32) -> (u32, u32) {
        (tick / PER_WORD as u32, tick % PER_WORD as u32)
    }

    /// A group's word, and the turn in which it is there.
    #[inline]
    fn word(&self, group: u32) -> (&AtomicU64, u64) {
        (
            &self.0[group as usize % WORDS],
            u64::from(group / WORDS as u32),
        )
    }

    /// A group's digits, or 0 if its word is in another turn.
    #[inline]
    fn of_group(&self, group: u32) -> u64 {
        let (word, turn) = self.word(group);
        let digits = word.load(Acquire) ^ turn << DIGIT_BITS;
        if digits >> DIGIT_BITS == 0 { digits } else { 0 }
    }

    /// The digits of a word from this tick on, and the ticks that they stand for.
    #[inline]
    fn starting_at(&self, tick: u32) -> (u64, u32) {
        let (group, place) = Self::locate(tick);
        (
            self.of_group(group) >> (place * BITS as u32),
            PER_WORD as u32 - place,
        )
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

    /// The sum of a few ticks' digits, and the first tick after them whose digit is not zero, if
    /// two words show both. It has no loop, whose end a processor could not predict.
    #[inline(always)]
    pub(super) fn sum_and_next(&self, Range { start, end }: Range<u32>) -> Option<(u32, u32)> {
        let (first, ticks) = self.starting_at(start);
        let digits = first | self.of_group(Self::locate(start).0 + 1) << (ticks * BITS as u32);
        let bits = (end - start < u64::BITS / BITS as u32).then(|| (end - start) * BITS as u32)?;
        let later = NonZeroU64::new(digits >> bits)?;
        let next = end + later.trailing_zeros() / BITS as u32;
        Some((Self::sum(digits - (later.get() << bits)), next))
    }

    /// Adds up the digits of two words at most: in pairs, and then the pairs by one multiplication.
    #[inline(always)]
    fn sum(digits: u64) -> u32 {
        // The sum must fit in a pair's bits.
        const {
            assert!(BITS.is_power_of_two() && (64 / BITS <= 1 << BITS || 2 * PER_WORD <= 1 << BITS))
        };
        let ones = u64::MAX / ((1 << (2 * BITS)) - 1);
        let every_other = ones * ((1 << BITS) - 1);
        let pairs = (digits & every_other) + (digits >> BITS & every_other);
        (pairs.wrapping_mul(ones) >> (64 - 2 * BITS)) as u32
    }

    #[inline]
    pub(super) fn set(&self, tick: u32, digit: u32) {
        let (group, place) = Self::locate(tick);
        self.add_to(group, u64::from(digit) << (place * BITS as u32));
    }

    /// Sets this tick's digit, which is the highest, and those of the ticks before it.
    #[inline(always)]
    pub(super) fn set_back_from(&self, tick: u32, digits: u64) {
        let (mut group, place) = Self::locate(tick);
        let (mut rest, mut bits) = (digits, (place + 1) * BITS as u32);
        while rest != 0 {
            self.add_to(group, rest >> (u64::BITS - bits));
            rest <<= bits;
            (group, bits) = (group.wrapping_sub(1), (PER_WORD * BITS) as u32);
        }
    }

    /// It writes only what is missing, so that readers who complete a ring do not fight over it.
    #[inline]
    fn add_to(&self, group: u32, digits: u64) {
        let (word, turn) = self.word(group);
        let _ = word.fetch_update(Release, Acquire, |word| {
            let next = word.max(turn << DIGIT_BITS) | digits;
            (word >> DIGIT_BITS <= turn && next != word).then_some(next)
        });
    }
}
