//! Which of the windows that a request met is reported.

use super::usage::Wait;

/// Takes the windows in turn, and keeps the refusal with the longest wait, or else the account's
/// window, or else the one with the least room. On a tie it keeps the first.
#[derive(Clone, Copy)]
pub(crate) struct Choice<T> {
    /// 0 before the first window.
    rank: u64,
    pub(crate) chosen: T,
}

const REFUSAL: u64 = 3 << 62;
const ACCOUNT: u64 = 2 << 62;

impl<T> Choice<T> {
    /// `otherwise` stands if there is no window.
    #[inline]
    pub(crate) fn new(otherwise: T) -> Choice<T> {
        let (rank, chosen) = (0, otherwise);
        Choice { rank, chosen }
    }

    /// From here on only a refusal or the account's window is taken.
    #[inline]
    pub(crate) fn expect_the_account(&mut self) {
        self.rank = self.rank.max(ACCOUNT - 1);
    }

    #[inline(always)]
    pub(crate) fn offer(&mut self, room: u64, wait: Wait, is_account: bool, chosen: T) {
        let rank = match wait {
            Wait::NONE if is_account => ACCOUNT,
            Wait::NONE => ACCOUNT - 1 - room,
            Wait(wait) => REFUSAL | wait,
        };
        if rank > self.rank {
            *self = Choice { rank, chosen };
        }
    }

    /// Whether a window that admits, and is not the account's, could still be chosen.
    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.rank < ACCOUNT
    }
}
