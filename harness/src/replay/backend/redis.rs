//! Redis or Valkey as a replay's back end.

use super::{Applied, Backend, Counts, Local};
use crate::{
    record::{Caller, Op, Request},
    text::warn,
};
use anyhow::Result;
use ringlimit::{
    Decision, Outcome, Policy, Source,
    redis::{HostAccount, Simulation},
};
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};

/// Redis counts every window and picks the tier, as it does for a host with its own billing.
/// Keys and spend stay in this process, so a replay leaves nothing in Redis that does not expire.
pub struct Redis {
    simulation: Simulation,
    runtime: Runtime,
    books: Local,
}

impl Redis {
    pub fn connect(url: &str, policy: Policy) -> Result<Redis> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        Ok(Redis {
            simulation: runtime.block_on(Simulation::start(url, policy.clone()))?,
            runtime,
            books: Local::new(policy, 0)?,
        })
    }

    fn account<'a>(&self, name: &'a str) -> HostAccount<'a> {
        let Some(status) = self.books.limiter.find_account(name).map(|it| it.status()) else {
            return HostAccount::new(name);
        };
        let custom = (status.source() == Source::Custom).then(|| status.usage().limit());
        let account = HostAccount::new(name).with_spend(status.spend());
        account.with_override(custom)
    }

    /// Each layer takes all the repeats that reach it in one call. It admits the first of them,
    /// and refuses the rest alike.
    async fn decide_all(&self, request: &Request<&str>) -> Result<(Counts, Decision)> {
        let mut counts = Counts::default();
        let (passed, of_address) = self.simulation.check_ip(request.ip, request.repeat).await?;
        let name = match request.caller {
            Caller::Anonymous => None,
            Caller::Account(name) => Some(Some(name)),
            Caller::Key(key) => Some(self.books.keys.get(key).map(String::as_str)),
        };
        let (admitted, behind) = match name.filter(|_| passed > 0) {
            None => (passed, of_address),
            Some(None) => (0, Simulation::UNAUTHORIZED),
            Some(Some(name)) => {
                let (account, simulation) = (self.account(name), &self.simulation);
                let charge = simulation.charge(account, request.action, request.cost, passed);
                charge.await?
            }
        };
        counts.add(Outcome::Admitted, admitted.into());
        counts.add(behind.outcome(), (passed - admitted).into());
        counts.add(of_address.outcome(), (request.repeat - passed).into());
        let last = if of_address.is_admitted() {
            behind
        } else {
            of_address
        };
        Ok((counts, last))
    }
}

impl Backend for Redis {
    fn set_time(&mut self, t: Duration) -> Result<()> {
        self.simulation.set_time(t);
        Ok(())
    }

    fn decide(&mut self, request: &Request<&str>) -> Result<Decision> {
        let once = Request {
            repeat: 1,
            ..*request
        };
        Ok(self.runtime.block_on(self.decide_all(&once))?.1)
    }

    fn decide_repeats(&mut self, request: &Request<&str>, _: bool) -> Result<(Counts, Decision)> {
        self.runtime.block_on(self.decide_all(request))
    }

    fn apply(&mut self, op: &Op) -> Result<Applied> {
        let applied = self.books.apply(op)?;
        if let (Op::Policy(policy), Applied::Done) = (op, &applied) {
            self.simulation.store().set_policy(Policy::clone(policy))?;
        }
        Ok(applied)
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
