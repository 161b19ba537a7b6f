//! What an admitted request keeps in this process: amounts to settle, and places in flight.

use super::{
    HomedPolicy, MemoryStore, OwnWindows, Windows,
    homes::LimitHome,
    receipt::{Keeper, Receipt},
};
use crate::{
    Kind,
    meter::{Ask, Meter, WordRequest},
};
use std::time::Duration;

/// An amount that one named limit has reserved.
#[derive(Clone, Copy)]
pub(crate) struct Held {
    /// That of the limit's home.
    pub(super) serial: u32,
    /// The account's, before the charge.
    pub(super) clears: u32,
    pub(super) receipt: Receipt,
}

/// A place in flight. It leads to its window by itself, so it is freed whatever the policy is then.
pub(crate) struct HeldPlace {
    pub(super) windows: Windows,
    pub(super) receipt: Receipt,
    /// That of its limit.
    #[cfg_attr(not(feature = "tower"), allow(dead_code))]
    pub(crate) max_hold: Option<Duration>,
}

impl Windows {
    /// `None` for a window that an account keeps, if there is no account.
    #[inline]
    fn keeper<'a>(&'a self, own: Option<&'a OwnWindows>) -> Option<Keeper<'a>> {
        Some(match self {
            Windows::InTable(table) => Keeper::Table(table, 0),
            Windows::InAccounts(id) => Keeper::Account(own?.get_or_insert(*id), own?.skew(*id)),
        })
    }
}

impl HeldPlace {
    pub(super) fn new(home: &LimitHome, receipt: Receipt) -> HeldPlace {
        HeldPlace {
            windows: home.windows.clone(),
            receipt,
            max_hold: match home.kind {
                Kind::InFlight { max_hold } => max_hold,
                _ => None,
            },
        }
    }

    /// `own` is of the request's account.
    pub(crate) fn free(self, own: Option<&OwnWindows>) {
        if let Some(keeper) = self.windows.keeper(own) {
            self.receipt.free(keeper);
        }
    }
}

impl MemoryStore {
    /// Brings each charge to its true amount, unless a swap has dropped its limit.
    pub(crate) fn settle(&self, own: Option<&OwnWindows>, held: &[Held], amounts: &[(&str, u64)]) {
        let lease = self.policy();
        let homed: &HomedPolicy = &lease;
        let now = self.timer.read(homed.grain);
        for &Held {
            serial,
            clears,
            receipt,
        } in held
        {
            let mut limits = homed.policy.limits().iter().zip(&homed.limits);
            let Some((limit, home)) = limits.find(|(_, home)| home.serial == serial) else {
                continue;
            };
            let Some(&(_, amount)) = amounts.iter().find(|it| Some(it.0) == limit.amount()) else {
                continue;
            };
            let Some(keeper) = home.windows.keeper(own) else {
                continue;
            };
            let ask = Ask {
                billing: own.map(|it| &it.billing),
                ..receipt.ask(&self.timer)
            };
            match (home.metering.meter(), keeper) {
                // What a clear has taken out must not leave again, and a word does not show a clear.
                (Meter::Word(meter), Keeper::Account(window, _)) => {
                    let is_gone = || own.is_some_and(|it| it.clears() != clears);
                    receipt.settle_unless(is_gone, window, WordRequest::new(meter, ask), amount);
                }
                (meter, _) => receipt.settle(meter, keeper, ask, now, amount),
            }
        }
        self.policy.end(lease);
    }
}
