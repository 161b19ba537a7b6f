//! The store in this process: it finds the window of each charge, and charges the list.

mod charge;
mod homes;
pub(crate) mod list;
mod own;
mod restart;

pub(crate) use charge::{Held, Listener, Payer};
pub(crate) use homes::{HomedPolicy, Windows};
pub(crate) use own::{OwnId, OwnWindows};

use crate::{
    Error, Policy,
    sync::{
        Mutex,
        live::{Lease, Live},
    },
    table::{Key, Sizing, StableHasher, Table},
    time::{
        ticks::Ticks,
        timer::{Grain, Timer},
    },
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
            addresses: Table::new([Ticks::of_minute(policy.is_strict())], addresses),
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
