//! The word on which first sights of one address are decided.

use crate::sync::{AcqRel, Acquire, AtomicU64, Relaxed};

/// A claim on a slot. One that has passed a gate never recurs, as its slot is then not claimed
/// again in the same second.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Claim {
    pub(super) second: u32,
    /// Counted over the whole table.
    pub(super) slot: u32,
}

fn pack(claim: Option<Claim>) -> u64 {
    claim.map_or(0, |claim| {
        (u64::from(claim.second) << 32) + u64::from(claim.slot)
    })
}

/// Names the latest claim to have won among the addresses that hash here.
#[derive(Default)]
pub(super) struct Gate(AtomicU64);

impl Gate {
    pub(super) fn latest(&self) -> Option<Claim> {
        // Acquire: pairs with the Release in `pass`, and shows every slot that has won here.
        let word = self.0.load(Acquire);
        (word != 0).then_some(Claim {
            second: (word >> 32) as u32,
            slot: word as u32,
        })
    }

    /// The claim wins if no other has since `latest` was read.
    pub(super) fn pass(&self, latest: Option<Claim>, claim: Claim) -> bool {
        // Release: pairs with the Acquire in `latest`.
        self.0
            .compare_exchange(pack(latest), pack(Some(claim)), AcqRel, Relaxed)
            .is_ok()
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;

    #[test]
    fn of_two_claims_from_one_reading_the_first_passes() {
        let (gate, first) = (Gate::default(), Claim { second: 7, slot: 3 });
        let second = Claim { second: 7, slot: 4 };
        assert!(gate.pass(None, first) && !gate.pass(None, second));
        assert!(gate.latest() == Some(first));
        assert!(gate.pass(Some(first), second));
    }
}
