//! Requests, by what became of them.

use ringlimit::{Layer, Outcome};
use serde::Serialize;
use std::ops::AddAssign;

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
