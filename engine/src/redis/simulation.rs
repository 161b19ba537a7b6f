//! The same scripts on a simulated clock, for `ringlimit replay --redis`.

use super::{
    HostAccount, RedisStore,
    link::{PATIENT, unreadable},
    script::Call,
    windows::{Charge, Subject},
};
use crate::{
    Caller, Decision, Policy, Report, Request,
    pipeline::Payer,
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

    /// Decides a request `times` times, and gives the runs of equal outcome with their lengths.
    pub async fn decide(
        &self,
        request: &Request<'_>,
        caller: Caller,
        times: u32,
    ) -> Result<Vec<(u32, Report)>, StoreError> {
        let (passed, at_address) = self.check_ip(request.address, times).await?;
        let (admitted, behind) = match caller.into_payer() {
            Err(refusal) => (0, refusal),
            Ok(Some(Payer::Known(known))) if passed > 0 => {
                let mut account = HostAccount::new(known.name.as_str());
                (account.spend, account.custom) = (known.spend, known.custom);
                (self.charge(account, request.action, request.cost, passed)).await?
            }
            Ok(_) if passed == times => return Ok(vec![(times, Report::new(at_address))]),
            Ok(_) => (passed, Decision::UNLIMITED),
        };
        let runs = match behind.is_admitted() {
            true => [(0, behind), (passed, behind), (times - passed, at_address)],
            false => [
                (admitted, Decision::UNLIMITED),
                (passed - admitted, behind),
                (times - passed, at_address),
            ],
        };
        let runs = runs.into_iter().filter(|&(length, _)| length > 0);
        Ok(runs
            .map(|(length, last)| (length, Report::new(last)))
            .collect())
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
