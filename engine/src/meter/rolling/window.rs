//! A window that keeps its owner for life, as an account's does.

use super::{Head, Salted, ring::Ring};
use crate::sync::{AtomicU64, OnceBox, Release};

/// A rolling window. The default is empty. The meters that are one word use only its head.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Window {
    /// A [`Head`] plus its owner's salt. Swaps are AcqRel and loads Acquire, and pair with each
    /// other: whoever sees a head also sees the ticks that were closed before it.
    pub(super) head: AtomicU64,
    /// It stays when the window gets another owner.
    pub(super) ring: OnceBox<Ring>,
}

impl Window {
    /// The window as the owner with this salt sees it. Only the salt's upper half may be set.
    #[inline]
    pub(crate) fn salted(&self, salt: u64) -> Salted<'_> {
        Salted { window: self, salt }
    }

    /// The window and its head.
    #[inline(always)]
    pub(crate) fn open(&self) -> (Salted<'_>, Head) {
        (self.salted(0), self.salted(0).head())
    }

    /// Takes a step until no other thread comes between.
    pub(crate) fn retry<T>(&self, step: impl Fn(Salted<'_>, Head) -> Option<T>) -> T {
        loop {
            let (window, seen) = self.open();
            if let Some(result) = step(window, seen) {
                return result;
            }
        }
    }

    /// Each tick that counts, with its count, oldest first.
    #[cfg(all(test, not(ringlimit_loom)))]
    pub(crate) fn counts(&self, request: super::WindowRequest) -> Vec<(u32, u32)> {
        self.retry(|window, seen| window.try_counts(seen, request))
    }

    /// Replaces the head, for a meter that is one word.
    pub(crate) fn set_word(&self, word: u64, salt: u64) {
        // Release: pairs with the Acquire in `Salted::head`. loom cannot order a plain store among swaps.
        self.head.swap(word.wrapping_add(salt), Release);
    }
}
