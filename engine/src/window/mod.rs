//! Rolling windows: a head word for the newest second, and a ring for those before it. A window
//! gets its ring once it has counted in two seconds.

mod action;
mod head;
mod paired;
mod ring;
mod rising;
#[cfg(all(test, not(ringlimit_loom)))]
mod tests;

pub(crate) use action::ActionWindow;
pub(crate) use head::Head;
pub(crate) use rising::Window;

use crate::sync::{AcqRel, Acquire, AtomicU64, Relaxed};
use std::ops::Range;

/// A [`Head`] that threads share.
///
/// Swaps are AcqRel and loads Acquire, and pair with each other: whoever sees a head also sees
/// the seconds that were closed, and the key that was written, before it.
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

/// What earlier seconds added to the window when the head's second began. It spares a walk over
/// the ring and nothing more. It names its second, so it is Relaxed, and a late write only
/// makes it go missing.
#[derive(Default)]
struct Carry(AtomicU64);

impl Carry {
    #[inline]
    fn of(&self, head: Head) -> Option<u32> {
        match head.age() {
            0 => Some(0),
            _ => value_at(self.0.load(Relaxed), head.second()),
        }
    }

    #[inline]
    fn note(&self, second: u32, carry: u32) {
        self.0.store(dated(second, carry), Relaxed);
    }
}

/// A value in one word with the time that it belongs to. Later times compare greater.
#[inline]
fn dated(time: u32, value: u32) -> u64 {
    (u64::from(time) << 32) + u64::from(value)
}

#[inline]
fn value_at(word: u64, time: u32) -> Option<u32> {
    ((word >> 32) as u32 == time).then_some(word as u32)
}

/// A window's closed seconds. These are consistent only while its head stays the same.
trait Closed {
    fn count(&self, second: u32) -> Option<u32>;

    #[inline]
    fn total(&self, seconds: Range<u32>) -> u32 {
        seconds.filter_map(|second| self.count(second)).sum()
    }

    /// The second with which the counts reach `amount`, or else the end of the range.
    #[inline]
    fn reaching(&self, seconds: Range<u32>, amount: u32) -> u32 {
        let mut sum = 0;
        let reached = |&second: &u32| {
            sum += self.count(second).unwrap_or(0);
            sum >= amount
        };
        seconds.clone().find(reached).unwrap_or(seconds.end)
    }
}

/// The closed seconds of `head` that still count at `now`.
#[inline]
fn counting(head: Head, now: u32, span: u32) -> Range<u32> {
    (now + 1)
        .saturating_sub(span)
        .max(head.oldest())
        .min(head.second())..head.second()
}
