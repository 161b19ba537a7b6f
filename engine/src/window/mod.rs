//! Rolling windows: a head word for the newest second, and a ring for those before it.

mod action;
mod head;
mod ring;
mod rising;

pub(crate) use action::ActionWindow;
pub(crate) use head::Head;
pub(crate) use ring::Ring;
pub(crate) use rising::Window;

use crate::sync::{AcqRel, Acquire, AtomicU64, OnceBox, Relaxed};
use std::ops::Range;

/// A [`Head`] that threads share.
///
/// Swaps are AcqRel and loads Acquire, and pair with each other: whoever sees a head also sees
/// the buckets that were closed, and the key that was written, before it.
#[derive(Default)]
pub(crate) struct AtomicHead(AtomicU64);

impl AtomicHead {
    #[inline]
    pub(crate) fn load(&self) -> Head {
        Head(self.0.load(Acquire))
    }

    #[inline]
    #[must_use]
    pub(crate) fn swap(&self, seen: Head, next: Head) -> bool {
        self.0
            .compare_exchange(seen.0, next.0, AcqRel, Relaxed)
            .is_ok()
    }
}

/// A ring, once the window has counted in two seconds.
pub(crate) type LazyRing = OnceBox<Ring>;

/// The seconds of `range`, oldest first, each with its count.
fn counts(ring: Option<&Ring>, range: Range<u32>) -> impl Iterator<Item = (u32, u32)> {
    range.map(move |second| {
        (
            second,
            ring.and_then(|ring| ring.count(second)).unwrap_or(0),
        )
    })
}

fn total(counts: impl Iterator<Item = (u32, u32)>) -> u32 {
    counts.map(|(_, count)| count).sum()
}

/// The second with which the counts reach `amount`.
fn reaching(mut counts: impl Iterator<Item = (u32, u32)>, amount: u32) -> Option<u32> {
    let mut sum = 0;
    counts.find_map(|(second, count)| {
        sum += count;
        (sum >= amount).then_some(second)
    })
}

/// The closed seconds of `head` that still count at `now`.
fn counting(head: Head, now: u32, span: u32) -> Range<u32> {
    (now + 1)
        .saturating_sub(span)
        .clamp(head.oldest(), head.second())..head.second()
}
