//! What decides a replay's requests.

use crate::record::{Op, Request};
use anyhow::Result;
use ringlimit::{Decision, Layer, Outcome};
use serde::Serialize;
use std::{ops::AddAssign, time::Duration};

/// A limiter on a simulated clock. It starts empty, at time zero. An error ends the replay.
pub trait Backend {
    /// Moves the clock, never back and at most to 100 years.
    fn set_time(&mut self, t: Duration) -> Result<()>;

    /// Decides a request once, whatever its `repeat`. An account exists from its first mention.
    fn decide(&mut self, request: &Request<&str>) -> Result<Decision>;

    fn apply(&mut self, op: &Op) -> Result<Applied>;

    /// Ends a replay that went well, and gives what the user should be warned of.
    fn finish(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Decides a request `repeat` times, and gives the last decision too. `charges_address` is
    /// false if it has no address or an exempt one.
    fn decide_repeats(
        &mut self,
        request: &Request<&str>,
        charges_address: bool,
    ) -> Result<(Counts, Decision)> {
        let mut counts = Counts::default();
        loop {
            let decision = self.decide(request)?;
            let charged = match decision.outcome() {
                Outcome::Denied(Layer::Ip) => false,
                Outcome::Admitted => decision.limit().is_some(),
                _ => charges_address,
            };
            // What changed no window will be decided the same way again.
            let left = u64::from(request.repeat) - counts.requests;
            counts.add(decision.outcome(), if charged { 1 } else { left });
            if counts.requests == u64::from(request.repeat) {
                return Ok((counts, decision));
            }
        }
    }
}

/// What became of an operation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Applied {
    Done,
    /// Nothing changed, for this reason, in which keys are masked. The replay goes on.
    Refused(String),
}

/// Requests, by what became of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub requests: u64,
    pub admitted: u64,
    pub unauthorized: u64,
    pub denied: Denied,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Denied {
    pub ip: u64,
    #[serde(rename = "api_requests_per_minute")]
    pub account: u64,
    pub action: u64,
}

impl Denied {
    pub fn total(&self) -> u64 {
        self.ip + self.account + self.action
    }
}

impl Counts {
    /// Each outcome, as a person is told of it, with its count.
    pub fn by_outcome(&self) -> [(&'static str, u64); 5] {
        [
            ("Admitted", self.admitted),
            ("Unauthorized", self.unauthorized),
            ("Refused by IP", self.denied.ip),
            ("Refused by account", self.denied.account),
            ("Refused by action", self.denied.action),
        ]
    }

    pub fn add(&mut self, outcome: Outcome, requests: u64) {
        self.requests += requests;
        *match outcome {
            Outcome::Admitted => &mut self.admitted,
            Outcome::Denied(Layer::Ip) => &mut self.denied.ip,
            Outcome::Denied(Layer::Account) => &mut self.denied.account,
            Outcome::Denied(_) => &mut self.denied.action,
            _ => &mut self.unauthorized,
        } += requests;
    }
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.requests += other.requests;
        self.admitted += other.admitted;
        self.unauthorized += other.unauthorized;
        self.denied.ip += other.denied.ip;
        self.denied.account += other.denied.account;
        self.denied.action += other.denied.action;
    }
}
