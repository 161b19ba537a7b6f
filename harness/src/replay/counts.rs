//! Requests, by what became of them.

use ringlimit::{Layer, Outcome, Policy, Report};
use serde::{Serialize, Serializer};
use std::ops::AddAssign;

pub(super) const IP: &str = Layer::Ip.as_str();
pub(super) const ACCOUNT: &str = Layer::Account.as_str();
pub(super) const ACTION: &str = Layer::Action.as_str();
/// Stands for a limit where a policy answers 403.
pub(super) const BLOCKED: &str = "blocked address";

/// What became of one record's repeats. They are made at one instant, so the admitted ones come
/// first, then those that are all turned away alike behind the IP layer, and then those that the
/// IP layer refuses.
#[derive(Clone, Copy, Debug, Default)]
pub struct Outcomes {
    pub admitted: u32,
    pub unauthorized: u32,
    pub ambiguous_path: u32,
    /// All repeats or none.
    pub blocked: u32,
    pub denied: u32,
    /// What refused the `denied` ones, and their `Retry-After`.
    pub denied_by: &'static str,
    pub retry_after: Option<u64>,
    pub denied_by_ip: u32,
}

impl Outcomes {
    /// Counts requests that all got this answer.
    #[inline(always)]
    pub(super) fn add(&mut self, report: &Report, requests: u32) {
        match report.denied_by() {
            None if report.is_admitted() => self.admitted += requests,
            None => match report.decision().outcome() {
                Outcome::AmbiguousPath => self.ambiguous_path += requests,
                Outcome::Blocked => self.blocked += requests,
                _ => self.unauthorized += requests,
            },
            Some(IP) => self.denied_by_ip += requests,
            Some(limit) => {
                self.denied += requests;
                (self.denied_by, self.retry_after) = (limit, report.decision().retry_after());
            }
        }
    }

    pub(super) fn requests(&self) -> u32 {
        self.with_good_key()
            + self.unauthorized
            + self.ambiguous_path
            + self.blocked
            + self.denied_by_ip
    }

    /// Those that got past the IP layer and the key, to the other limits.
    pub(super) fn with_good_key(&self) -> u32 {
        self.admitted + self.denied
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Counts {
    pub requests: u64,
    pub admitted: u64,
    pub unauthorized: u64,
    /// Those whose path can be read as two different routes, which is a 400.
    #[serde(skip_serializing_if = "is_zero")]
    pub ambiguous_path: u64,
    /// Those from a blocked address, which is a 403.
    #[serde(skip_serializing_if = "is_zero")]
    pub blocked: u64,
    pub denied: Denied,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// By the name in a refusal: the three layers, and then each named limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denied(Vec<(&'static str, u64)>);

impl Denied {
    pub fn total(&self) -> u64 {
        self.0.iter().map(|(_, count)| count).sum()
    }

    pub fn by(&self, limit: &str) -> u64 {
        let found = self.0.iter().find(|(name, _)| *name == limit);
        found.map_or(0, |&(_, count)| count)
    }

    fn add(&mut self, limit: &'static str, requests: u64) {
        match self.0.iter_mut().find(|(name, _)| *name == limit) {
            Some((_, count)) => *count += requests,
            None => self.0.push((limit, requests)),
        }
    }
}

impl Serialize for Denied {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().copied())
    }
}

/// What a person is told for the name in a refusal.
pub(super) fn limit_label(limit: &str) -> &str {
    match limit {
        IP => "IP",
        ACCOUNT => "account",
        _ => limit,
    }
}

impl Counts {
    /// Zero for each limit of these policies.
    pub fn new<'a>(policies: impl IntoIterator<Item = &'a Policy>) -> Counts {
        let mut denied = Denied(vec![(IP, 0), (ACCOUNT, 0), (ACTION, 0)]);
        for limit in policies.into_iter().flat_map(Policy::limits) {
            denied.add(limit.name(), 0);
        }
        Counts {
            requests: 0,
            admitted: 0,
            unauthorized: 0,
            ambiguous_path: 0,
            blocked: 0,
            denied,
        }
    }

    /// Each outcome, as a person is told of it, with its count. Named limits, ambiguous paths and
    /// blocked addresses are left out unless `totals` has some.
    pub fn by_outcome(&self, totals: &Counts) -> Vec<(String, u64)> {
        let others = [
            ("Admitted".into(), self.admitted),
            ("Unauthorized".into(), self.unauthorized),
        ];
        let shown =
            (totals.denied.0.iter().enumerate()).filter(|&(at, &(_, total))| at < 3 || total > 0);
        let refusals = shown.map(|(_, (limit, _))| {
            (
                format!("Refused by {}", limit_label(limit)),
                self.denied.by(limit),
            )
        });
        let ambiguous =
            (totals.ambiguous_path > 0).then(|| ("Ambiguous path".into(), self.ambiguous_path));
        let blocked = (totals.blocked > 0).then(|| ("Blocked address".into(), self.blocked));
        others
            .into_iter()
            .chain(refusals)
            .chain(ambiguous)
            .chain(blocked)
            .collect()
    }

    pub(super) fn add(&mut self, outcomes: &Outcomes) {
        self.requests += u64::from(outcomes.requests());
        self.admitted += u64::from(outcomes.admitted);
        self.unauthorized += u64::from(outcomes.unauthorized);
        self.ambiguous_path += u64::from(outcomes.ambiguous_path);
        self.blocked += u64::from(outcomes.blocked);
        self.denied.0[0].1 += u64::from(outcomes.denied_by_ip);
        if outcomes.denied > 0 {
            self.denied.add(outcomes.denied_by, outcomes.denied.into());
        }
    }
}

impl AddAssign<&Counts> for Counts {
    fn add_assign(&mut self, other: &Counts) {
        self.requests += other.requests;
        self.admitted += other.admitted;
        self.unauthorized += other.unauthorized;
        self.ambiguous_path += other.ambiguous_path;
        self.blocked += other.blocked;
        for &(limit, requests) in &other.denied.0 {
            self.denied.add(limit, requests);
        }
    }
}
