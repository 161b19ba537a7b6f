//! The same scripts on a simulated clock, for `ringlimit replay --redis`.

use super::{
    RedisStore,
    backend::completed,
    counting::question::{Question, Subject},
    link::{PATIENT, unreadable},
    local::HeldWindows,
    script::Call,
};
use crate::{
    Caller, Decision, Policy, Report, Request,
    pipeline::{Backend, Charge, Given, decide},
    store::{StoreError, random_hex},
};
use futures_util::future::try_join_all;
use std::{
    future::ready,
    net::IpAddr,
    sync::{OnceLock, atomic::Ordering::Relaxed},
    time::Duration,
};

/// Over 4,000 years, in milliseconds. Lua's numbers are exact well beyond it.
const LAST_MOMENT: u128 = 1 << 47;

/// A store under a prefix of its own, whose clock the caller sets. It is no public API.
#[derive(Debug)]
pub struct Simulation(RedisStore);

impl Simulation {
    /// Connects, with the clock at zero.
    pub async fn start(url: &str, policy: Policy) -> Result<Simulation, StoreError> {
        let prefix = format!("ringlimit:replay:{}", random_hex::<12>()?);
        let builder = RedisStore::builder(url).policy(policy).prefix(&prefix);
        let builder = builder.deadline(PATIENT).for_administration();
        builder.connect_at(Some(0.into())).await.map(Simulation)
    }

    /// The store, which reads the simulated clock too.
    pub fn store(&self) -> &RedisStore {
        &self.0
    }

    /// Sets the time since the origin.
    pub fn set_time(&self, time: Duration) {
        if let Some(millis) = &self.0.0.link.simulated {
            millis.store(time.as_millis().min(LAST_MOMENT) as u64, Relaxed);
        }
    }

    /// Decides a request `times` times at one instant, with one call for each step.
    ///
    /// It gives the runs of equal outcome in their order, each with its length. The last run's
    /// report is that of the last request. The others' are right only in their outcome.
    pub async fn decide(
        &self,
        request: &Request<'_>,
        caller: Caller,
        times: u32,
    ) -> Result<Vec<(u32, Report)>, StoreError> {
        let (address, admitted) = (OnceLock::new(), OnceLock::new());
        let repeats = Repeats {
            store: &self.0,
            times: times.max(1),
            address,
            admitted,
        };
        let Ok(report) = decide(&repeats, &mut Given::new(request, || ready(caller))).await?;
        let (passed, at_address) = repeats.passed();
        let admitted = repeats
            .admitted
            .get()
            .filter(|_| !report.is_admitted())
            .map_or(0, |it| *it);
        let mut runs = vec![
            (admitted, Report::new(Decision::UNLIMITED)),
            (passed - admitted, report),
            (repeats.times - passed, Report::new(at_address)),
        ];
        runs.retain(|(length, _)| *length > 0);
        Ok(runs)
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

/// A back end whose steps each take all the repeats that reach them. A step admits the first of
/// those, and refuses the rest alike.
struct Repeats<'a> {
    store: &'a RedisStore,
    times: u32,
    /// How many passed the address, and its decision on the last.
    address: OnceLock<(u32, Decision)>,
    admitted: OnceLock<u32>,
}

impl Repeats<'_> {
    fn passed(&self) -> (u32, Decision) {
        *self
            .address
            .get_or_init(|| (self.times, Decision::UNLIMITED))
    }
}

impl Backend for Repeats<'_> {
    type Error = StoreError;

    fn with_policy<T>(&self, read: impl Fn(&Policy) -> T) -> T {
        self.store.with_policy(read)
    }

    async fn charge_address(&self, address: IpAddr) -> Result<Decision, StoreError> {
        let rules = self.store.0.rules.load_full();
        let Some(window) = rules.of_address(address) else {
            return Ok(Decision::UNLIMITED);
        };
        let question = Question {
            times: self.times,
            address: Some(window),
            ..Question::new(&rules)
        };
        let answer = self.store.0.ask_and_learn(question).await?;
        let last = Decision::of_address(answer.address.ok_or_else(unreadable)?.0);
        let _ = self.address.set((answer.passed, last));
        Ok(if (1..self.times).contains(&answer.passed) {
            Decision::UNLIMITED
        } else {
            last
        })
    }

    async fn charge(&self, mut charge: Charge<'_>) -> Result<Report, StoreError> {
        let (store, rules) = (&self.store.0, self.store.0.rules.load_full());
        let address_step = charge.address_step.unwrap_or(Decision::UNLIMITED);
        charge.payer = charge.payer.map(completed);
        let subject = charge.payer.as_ref().map(Subject::of);
        let windows = &rules.charges(&charge.resolve(&rules.policy), subject.is_some());
        let question = Question {
            times: self.passed().0,
            subject,
            windows,
            ..Question::new(&rules)
        };
        if !question.has_last_step() {
            return Ok(Report::new(address_step));
        }
        let Some(step) = store.ask_and_learn(question).await?.last_step else {
            return Ok(Report::new(Decision::UNAUTHORIZED));
        };
        let _ = self.admitted.set(step.admitted);
        Ok(store
            .finish(&charge, question, address_step, step, HeldWindows::new())
            .0)
    }
}
