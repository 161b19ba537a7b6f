//! The same scripts on a simulated clock, for `ringlimit replay --redis`.

use super::{
    HostAccount, RedisStore,
    link::{PATIENT, unreadable},
    script::Call,
    windows::{Charge, Subject},
};
use crate::{
    Decision, Policy,
    store::{StoreError, random_hex},
    time::timer::LAST_SECOND,
    value::usage::bounded_cost,
};
use futures_util::future::try_join_all;
use std::{net::IpAddr, sync::atomic::Ordering::Relaxed, time::Duration};

/// A store under a prefix of its own, whose clock the caller sets. It is no public API.
///
/// Each step takes a number of identical requests, at least 1, and gives how many it admitted
/// with the decision on the last.
#[derive(Debug)]
pub struct Simulation(RedisStore);

impl Simulation {
    /// The decision on a key that the caller does not know.
    pub const UNAUTHORIZED: Decision = Decision::UNAUTHORIZED;

    /// Connects, with the clock at zero.
    pub async fn start(url: &str, policy: Policy) -> Result<Simulation, StoreError> {
        let prefix = format!("ringlimit:replay:{}", random_hex::<12>()?);
        let builder = RedisStore::builder(url).policy(policy).prefix(&prefix);
        let store = builder
            .deadline(PATIENT)
            .for_administration()
            .connect_at(Some(1.into()));
        store.await.map(Simulation)
    }

    /// The store, which reads the simulated clock too.
    pub fn store(&self) -> &RedisStore {
        &self.0
    }

    /// Sets the time since the origin.
    pub fn set_time(&self, time: Duration) {
        if let Some(second) = &self.0.0.simulated {
            // The scripts take 0 for the store's own clock.
            second.store(time.as_secs().min(LAST_SECOND.into()) as u32 + 1, Relaxed);
        }
    }

    /// The IP layer.
    pub async fn check_ip(
        &self,
        address: Option<IpAddr>,
        times: u32,
    ) -> Result<(u32, Decision), StoreError> {
        let rules = self.0.0.rules.load_full();
        let Some(client) = address.and_then(|address| rules.policy.client(address)) else {
            return Ok((times, Decision::UNLIMITED));
        };
        let answer = self.0.0.charge_address(&rules, client, times).await?;
        Ok((answer.admitted, answer.decision))
    }

    /// The account and its action.
    pub async fn charge(
        &self,
        account: HostAccount<'_>,
        action: Option<&str>,
        cost: u64,
        times: u32,
    ) -> Result<(u32, Decision), StoreError> {
        let cost = bounded_cost(cost);
        let charge = Charge {
            action,
            cost,
            times,
        };
        let answer = self.0.0.charge_account(Subject::Named(account), charge);
        let answer = answer.await?.ok_or_else(unreadable)?;
        Ok((answer.admitted, answer.charged.decision))
    }

    /// Deletes everything under the simulation's prefix.
    pub async fn clean_up(&self) -> Result<(), StoreError> {
        let link = &self.0.0.link;
        let mut scan = link.scan(self.0.0.names.everything());
        while let Some(keys) = scan.next().await? {
            let calls: Vec<_> = keys.iter().map(|key| Call::plain("UNLINK", key)).collect();
            try_join_all(calls.iter().map(|call| link.call::<()>(call, PATIENT))).await?;
        }
        Ok(())
    }
}
