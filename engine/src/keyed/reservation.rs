//! A charge whose true amount is known only later.

use super::{charge::Receipts, quotas::Quotas};
use crate::{Usage, sync::live::Lease, table::Key, time::timer::Grain};
use std::fmt;

/// An amount that has been charged, from [`KeyedLimiter::reserve`](crate::KeyedLimiter::reserve). Dropped unsettled, it stays
/// charged as reserved.
#[must_use = "unless it is settled, the amount stays as reserved"]
pub struct KeyedReservation {
    pub(super) quotas: Lease<Quotas>,
    pub(super) key: Key,
    pub(super) usage: Usage,
    /// In the order of the quotas.
    pub(super) receipts: Receipts,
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
        let common = &self.quotas.common;
        let now = common.timer.read(Grain::Tenth);
        for (quota, receipt) in self.quotas.list.iter().zip(&self.receipts) {
            let column = (&*quota.table, quota.column);
            receipt.settle_in_table(column, quota.ticks.present(now), amount, &common.timer);
        }
        common.room_was_made(Some(self.key));
    }
}

impl fmt::Debug for KeyedReservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedReservation")
            .field("usage", &self.usage)
            .finish_non_exhaustive()
    }
}
