//! A window that keeps its owner for life, as an account's does.

use super::{Head, Salted, WindowAnswer, WindowRequest, ring::Ring};
use crate::sync::{AtomicU64, OnceBox};

/// A rolling window. The default is empty.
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
    fn retry<T>(&self, step: impl Fn(Salted<'_>, Head) -> Option<T>) -> T {
        loop {
            let (window, seen) = self.open();
            if let Some(result) = step(window, seen) {
                return result;
            }
        }
    }

    /// Charges the cost if it fits.
    #[inline(never)]
    pub(crate) fn charge(&self, request: WindowRequest) -> WindowAnswer {
        self.retry(|window, seen| window.try_charge(seen, request))
    }

    /// What `charge` would say, charging nothing.
    pub(crate) fn look(&self, request: WindowRequest) -> WindowAnswer {
        self.retry(|window, seen| window.try_look(seen, request))
    }

    /// Each tick that counts, with its count, oldest first.
    pub(crate) fn counts(&self, request: WindowRequest) -> Vec<(u32, u32)> {
        self.retry(|window, seen| window.try_counts(seen, request))
    }

    /// Takes up to `amount` out of the tick in which it was charged, if that still counts.
    #[inline]
    pub(crate) fn give_back(&self, request: WindowRequest, tick: u32, amount: u32) {
        self.retry(|window, seen| window.try_give_back(seen, request, tick, amount));
    }
}
