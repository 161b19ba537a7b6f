//! A charge whose true amount is known only later.

use super::KeyedLimiter;
use crate::{
    Usage,
    table::{Key, Receipt, Table},
};
use std::{fmt, sync::Arc};

/// An amount that has been charged, from [`KeyedLimiter::reserve`]. Dropped unsettled, it stays
/// charged as reserved.
#[must_use = "unless it is settled, the amount stays as reserved"]
pub struct KeyedReservation {
    pub(super) limiter: KeyedLimiter,
    pub(super) key: Key,
    pub(super) usage: Usage,
    pub(super) receipts: Vec<(Arc<Table>, Receipt)>,
}

impl KeyedReservation {
    /// The key's window with the least room, just after the amount was reserved.
    pub fn usage(&self) -> Usage {
        self.usage
    }

    /// Gives the true amount, from 0 up.
    ///
    /// What was reserved beyond it leaves the tick in which it was charged, if that still counts.
    /// An excess is charged now, even if that takes a window past its limit.
    pub fn settle(self, amount: u64) {
        let shared = &self.limiter.0;
        for (table, receipt) in &self.receipts {
            table.settle(*receipt, amount, &shared.timer);
        }
        shared.room_was_made(Some(self.key));
    }
}

impl fmt::Debug for KeyedReservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedReservation")
            .field("usage", &self.usage)
            .finish_non_exhaustive()
    }
}
