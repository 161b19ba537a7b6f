//! Redis or Valkey as a replay's back end.

use super::{Backend, Call, Outcomes, Sender};
use crate::text::warn;
use anyhow::{Context, Result, ensure};
use ringlimit::{Caller, Limiter, Policy, Report, Reservation, Source, redis::Simulation};
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};

/// Redis counts every window and picks the tier, as it does for a host with its own billing.
/// Spend and plans stay in this process, so a replay leaves nothing in Redis that does not expire.
pub struct Redis {
    simulation: Simulation,
    runtime: Runtime,
    books: Limiter,
}

impl Redis {
    pub fn connect(url: &str, policy: &Policy) -> Result<Redis> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Redis {
            simulation: runtime.block_on(Simulation::start(url, policy.clone()))?,
            runtime,
            books: Limiter::new(policy.clone()),
        })
    }

    fn caller(&self, sender: Sender<'_>) -> Caller {
        let name = match sender {
            Sender::Anonymous => return Caller::anonymous(),
            Sender::Unknown => return Caller::unknown(),
            Sender::Account(name) => name,
        };
        let Some(status) = self
            .books
            .find_account(name)
            .map(|account| account.status())
        else {
            return Caller::named(name);
        };
        let custom = (status.source() == Source::Custom).then(|| status.usage().limit());
        Caller::named(name)
            .with_spend(status.spend())
            .with_override(custom)
            .with_plan(status.plan())
    }
}

impl Backend for Redis {
    fn set_time(&mut self, t: Duration) {
        self.simulation.set_time(t);
    }

    /// Redis takes all the repeats at once.
    fn decide(&mut self, call: &Call<'_>) -> Result<(Outcomes, Report)> {
        let decided = self
            .simulation
            .decide(call.request, self.caller(call.sender), call.repeat);
        let (mut outcomes, mut last) = (Outcomes::default(), None);
        for (requests, report) in self.runtime.block_on(decided)? {
            outcomes.add(&report, requests);
            last = Some(report);
        }
        Ok((outcomes, last.context("Redis decided nothing")?))
    }

    fn settle(&mut self, reservation: Reservation, amounts: &[(&str, u64)]) -> Result<()> {
        let arrived = self
            .runtime
            .block_on(async { reservation.settle(amounts).await });
        ensure!(arrived, "Redis did not confirm a settlement");
        Ok(())
    }

    fn books(&self) -> &Limiter {
        &self.books
    }

    fn set_policy(&mut self, policy: &Policy) -> Result<Result<(), ringlimit::Error>> {
        let swapped = self.books.set_policy(policy.clone());
        if swapped.is_ok() {
            self.simulation.store().set_policy(policy.clone())?;
        }
        Ok(swapped)
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        if let Err(error) = self.runtime.block_on(self.simulation.clean_up()) {
            warn(&format!(
                "this run's keys under ringlimit:replay: stay until they expire in a week: {error}"
            ));
        }
    }
}
