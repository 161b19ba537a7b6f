//! The store in this process: it finds the window of each charge, and charges the list.

mod any_item;
mod charge;
mod held;
mod homes;
mod item;
pub(crate) mod list;
mod own;
mod portable;
mod receipt;
mod restart;

pub(crate) use any_item::{AnyItem, ListItem, NoWords, WordItem, WordItems};
pub(crate) use charge::{Listener, Payer};
pub(crate) use held::{Held, HeldPlace};
pub(crate) use homes::{HomedPolicy, Windows};
pub(crate) use item::{InTable, Item};
pub(crate) use own::{OwnId, OwnWindows};
pub(crate) use receipt::{Keeper, Receipt};

use crate::{
    Error, Policy,
    meter::{Metering, rolling::Ticks},
    sync::{
        Mutex,
        live::{Lease, Live},
    },
    table::{Key, Sizing, StableHasher, Table},
    time::timer::{Grain, Timer},
    value::address::Address,
};
use homes::History;
use std::{net::IpAddr, sync::PoisonError};

/// What a limiter shares with its accounts.
pub(crate) struct MemoryStore {
    pub(crate) timer: Timer,
    pub(crate) policy: Live<HomedPolicy>,
    /// The windows of the IP layer.
    pub(crate) addresses: Table,
    ipv6_mask: u128,
    /// For keys that are not stored whole.
    hasher: StableHasher,
    /// Held by a swap, never by a decision.
    history: Mutex<History>,
}

impl MemoryStore {
    pub(crate) fn new(
        policy: Policy,
        timer: Timer,
        hasher: StableHasher,
        addresses: Sizing,
    ) -> MemoryStore {
        let mut history = History::default();
        MemoryStore {
            addresses: Table::new(
                [Metering::Rolling(Ticks::of_minute(policy.is_strict()))],
                addresses,
            ),
            ipv6_mask: Address::mask(policy.ipv6_prefix()),
            policy: Live::new(history.home(policy, None, &timer)),
            history: Mutex::new(history),
            timer,
            hasher,
        }
    }

    /// The policy in force.
    #[inline(always)]
    pub(crate) fn policy(&self) -> Lease<HomedPolicy> {
        self.policy.lease()
    }

    fn with_history<T>(&self, change: impl FnOnce(&mut History) -> T) -> T {
        change(&mut self.history.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn dormant_limits(&self) -> Vec<String> {
        let mut all: Vec<_> =
            self.with_history(|it| it.dormant.keys().map(|it| it.to_string()).collect());
        all.sort_unstable();
        all
    }

    pub(crate) fn set_policy(&self, policy: Policy) -> Result<(), Error> {
        self.with_history(|history| {
            let previous = self.policy();
            previous.policy.check_swap(&policy)?;
            let next = history.home(policy, Some(&previous), &self.timer);
            drop(previous);
            self.policy.store(next);
            history.forget_expired(self.timer.read(Grain::Tenth));
            Ok(())
        })
    }

    #[inline(always)]
    pub(crate) fn address_key(&self, address: &IpAddr) -> Key {
        self.hasher.address_key(address, self.ipv6_mask)
    }
}
