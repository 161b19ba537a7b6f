//! The word on which the first requests of one key are decided.

use super::tag::Tag;
use crate::sync::{AcqRel, Acquire, AtomicU64, Relaxed, Release};

/// A record's number (the lower half) with the generation in which it was claimed, so that no claim
/// recurs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Claim(u64);

impl Claim {
    #[inline]
    pub(super) fn new(tag: Tag, number: u32) -> Claim {
        Claim(tag.generation() + u64::from(number))
    }

    pub(super) fn is_of(self, tag: Tag) -> bool {
        self == Claim::new(tag, self.number())
    }

    pub(super) fn number(self) -> u32 {
        self.0 as u32
    }
}

#[derive(Default)]
pub(super) struct Gate {
    /// The latest claim to have won among the keys that hash here.
    latest: AtomicU64,
    /// A claim whose record is known to be live. It only spares the next key a look at that record,
    /// so a late write does no harm.
    finished: AtomicU64,
}

impl Gate {
    #[inline]
    pub(super) fn latest(&self) -> Claim {
        // Acquire: pairs with the Release in `pass`, and shows every record that has won here.
        Claim(self.latest.load(Acquire))
    }

    /// The claim wins if no other has since `latest` was read.
    #[inline]
    pub(super) fn pass(&self, latest: Claim, claim: Claim) -> bool {
        // Release: pairs with the Acquire in `latest`.
        let passed = (self.latest).compare_exchange(latest.0, claim.0, AcqRel, Relaxed);
        passed.is_ok()
    }

    #[inline]
    pub(super) fn is_finished(&self, claim: Claim) -> bool {
        // Acquire: pairs with the Release in `finish`, and shows the record live.
        self.finished.load(Acquire) == claim.0
    }

    #[inline]
    pub(super) fn finish(&self, claim: Claim) {
        // Release: pairs with the Acquire in `is_finished`.
        self.finished.store(claim.0, Release);
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;

    #[test]
    fn of_two_claims_from_one_reading_the_first_passes() {
        let (gate, first, second) = (Gate::default(), Claim(3), Claim(4));
        let none = gate.latest();
        assert!(gate.is_finished(none));
        assert!(gate.pass(none, first) && !gate.pass(none, second));
        assert!(gate.latest() == first && !gate.is_finished(first));
        assert!(gate.pass(first, second));
    }
}
