//! The seconds of a window that are over, two to a word. Half the size of a [`Ring`] means
//! fewer cache misses, and leaves the address table room to stay half empty.

use super::{dated, ring::Ring, value_at};
use crate::{
    sync::size::{LARGE_COUNT, RING_BUCKETS},
    sync::{Acquire, AtomicU64, OnceBox, Release},
};

const PAIRS: usize = RING_BUCKETS.div_ceil(2);

/// A word is the number of a pair of seconds (the upper 32 bits) and a 16-bit count for each.
/// The pair and both counts only rise. The orderings are those of [`Ring`].
///
/// Four cache lines long, but not aligned: it is written once a second, and glibc spends 190 B
/// on aligning each.
pub(super) struct PairedRing {
    pairs: [AtomicU64; PAIRS],
    /// Holds the seconds whose count reads [`LARGE_COUNT`] here.
    large: OnceBox<Ring>,
}

#[cfg(not(ringlimit_loom))]
const _: () = assert!(size_of::<PairedRing>() == 256);

#[inline]
fn shift(second: u32) -> u32 {
    second % 2 * 16
}

impl PairedRing {
    #[cold]
    pub(super) fn boxed() -> Box<PairedRing> {
        let pairs = std::array::from_fn(|_| AtomicU64::new(0));
        Box::new(PairedRing {
            pairs,
            large: OnceBox::default(),
        })
    }

    #[inline]
    fn word(&self, second: u32) -> &AtomicU64 {
        &self.pairs[(second / 2) as usize % PAIRS]
    }

    #[inline]
    pub(super) fn count(&self, second: u32) -> Option<u32> {
        let counts = value_at(self.word(second).load(Acquire), second / 2)?;
        match (counts >> shift(second)) & 0xffff {
            LARGE_COUNT => self.large.get()?.count(second),
            count => Some(count),
        }
    }

    /// The highest count for a second wins.
    #[inline]
    pub(super) fn close(&self, second: u32, count: u32) {
        if count >= LARGE_COUNT {
            self.large
                .get_or_init(Ring::boxed)
                .close_rising(second, count);
        }
        let (pair, others) = (second / 2, !(0xffff << shift(second)));
        let raise = |word| {
            let kept = value_at(word, pair).unwrap_or(0) & others;
            Some(dated(
                pair,
                kept + (count.min(LARGE_COUNT) << shift(second)),
            ))
            .filter(|&raised| raised > word)
        };
        let _ = self.word(second).fetch_update(Release, Acquire, raise);
    }
}
