//! Redis or Valkey as a replay's back end.

use super::{Backend, Call, Outcomes, Sender};
use crate::text::warn;
use anyhow::{Result, ensure};
use ringlimit::{
    Caller, Limiter, ManualClock, Policy, Report, Reservation, redis::RedisStore,
    store::generate_key,
};
use std::time::Duration;
use tokio::runtime::{Builder, Runtime};

/// No client waits for a replay, so a slow answer is better than none.
const DEADLINE: Duration = Duration::from_secs(30);

/// Redis counts every window and picks the tier, as it does for a host with its own billing.
/// Accounts' terms stay in this process, so a replay leaves nothing in Redis that does not expire.
pub struct Redis {
    store: RedisStore,
    clock: ManualClock,
    runtime: Runtime,
    books: Limiter,
}

impl Redis {
    pub fn connect(url: &str, policy: &Policy) -> Result<Redis> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let clock = ManualClock::new();
        let store = RedisStore::builder(url)
            .policy(policy.clone())
            .prefix(&format!("ringlimit:replay:{}", generate_key()?))
            .clock(clock.clone())
            .deadline(DEADLINE);
        Ok(Redis {
            store: runtime.block_on(store.connect())?,
            books: Limiter::builder()
                .policy(policy.clone())
                .clock(clock.clone())
                .build()?,
            clock,
            runtime,
        })
    }

    fn caller(&self, sender: Sender<'_>) -> Caller {
        let name = match sender {
            Sender::Anonymous => return Caller::anonymous(),
            Sender::Unknown => return Caller::unknown(),
            Sender::Account(name) => name,
        };
        // A handle brings all its terms.
        (self.books.find_account(name)).map_or_else(|| Caller::named(name), Caller::from)
    }
}

impl Backend for Redis {
    fn set_time(&mut self, t: Duration) {
        self.clock.set(t);
    }

    fn decide(&mut self, call: &Call<'_>) -> Result<(Outcomes, Report)> {
        let caller = self.caller(call.sender);
        call.decide_repeats(|| {
            Ok(self.runtime.block_on(async {
                // Redis must know of the places that have been freed.
                self.store.flush().await?;
                self.store.decide(call.request, caller.clone()).await
            })?)
        })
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
            self.store.set_policy(policy.clone())?;
        }
        Ok(swapped)
    }
}

impl Drop for Redis {
    fn drop(&mut self) {
        if let Err(error) = self.runtime.block_on(self.store.clone().delete_all()) {
            warn(&format!(
                "this run's keys under ringlimit:replay: stay until they expire in a week: {error}"
            ));
        }
    }
}
