//! A charge whose true amount is known only later.

use super::{
    charge::{Asker, Receipts},
    quotas::Quotas,
};
use crate::{Usage, memory::Keeper, sync::live::Lease, table::Key, time::timer::Grain};
use std::fmt;

/// An amount that has been charged, from [`KeyedLimiter::reserve`](crate::KeyedLimiter::reserve). Dropped unsettled, it stays
/// charged as reserved.
///
/// Under a quota on requests in flight it holds a place too, until it is dropped or settled.
#[must_use = "unless it is settled, the amount stays as reserved, and a place is freed at once"]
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
    /// What was reserved beyond it is given back, as far as that charge still counts.
    /// An excess is charged now, even if that takes a window past its limit.
    pub fn settle(self, amount: u64) {
        let common = &self.quotas.common;
        let now = common.timer.read(Grain::Tenth);
        for (quota, receipt) in self.quotas.list.iter().zip(&self.receipts) {
            if !quota.metering.is_in_flight() {
                let (keeper, ask) = (
                    Keeper::Table(&quota.table, quota.column),
                    receipt.ask(&common.timer),
                );
                receipt.settle(quota.metering.meter(), keeper, ask, now, amount);
            }
        }
        common.room_was_made(Some(self.key));
    }
}

impl Drop for KeyedReservation {
    #[inline]
    fn drop(&mut self) {
        if let Some(at) = self.quotas.in_flight {
            let quota = &self.quotas.list[at];
            self.quotas
                .free_place(quota, self.receipts[at], self.key, Asker::Anyone);
        }
    }
}

impl fmt::Debug for KeyedReservation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedReservation")
            .field("usage", &self.usage)
            .finish_non_exhaustive()
    }
}
