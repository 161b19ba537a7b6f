//! A limiter on a manual clock, with one account.

use ringlimit::{
    Account, Caller, Decision, HeaderValue, Limit, Limiter, ManualClock, Money, Policy,
    PolicyBuilder, Report, Request,
};
use std::{net::IpAddr, time::Duration};

pub struct Rig {
    pub limiter: Limiter,
    pub clock: ManualClock,
    pub acme: Account,
}

impl Default for Rig {
    fn default() -> Rig {
        Rig::new(Policy::builder())
    }
}

impl Rig {
    pub fn new(policy: PolicyBuilder) -> Rig {
        Rig::with_ceiling(policy, 1000)
    }

    pub fn with_ceiling(policy: PolicyBuilder, ceiling: usize) -> Rig {
        let clock = ManualClock::new();
        let builder = Limiter::builder().policy(policy.build().unwrap());
        let builder = builder.max_addresses(ceiling).clock(clock.clone());
        let limiter = builder.build().unwrap();
        Rig {
            acme: limiter.account("acme"),
            limiter,
            clock,
        }
    }

    pub fn at(&self, seconds: f64) -> &Rig {
        self.clock.set(Duration::from_secs_f64(seconds));
        self
    }

    pub fn swap(&self, policy: PolicyBuilder) {
        self.limiter.set_policy(policy.build().unwrap()).unwrap();
    }

    /// A request of the account, with no address.
    pub fn charge(&self, action: Option<&str>, cost: u64) -> Decision {
        let admitted = self.limiter.admit_ip(None).unwrap();
        admitted.charge(&self.acme, action, cost)
    }

    pub fn request(&self) -> Decision {
        self.charge(None, 1)
    }

    /// How many of these requests of the account are admitted.
    pub fn burst(&self, action: Option<&str>, requests: usize) -> usize {
        let decisions = (0..requests).map(|_| self.charge(action, 1));
        decisions.filter(Decision::is_admitted).count()
    }

    pub fn decide(&self, request: Request<'_>) -> Report {
        self.limiter.decide(&request, || &self.acme)
    }

    pub fn anonymous(&self, request: Request<'_>) -> Report {
        self.limiter.decide(&request, Caller::anonymous)
    }

    pub fn visit(&self, address: &str) -> Decision {
        self.limiter.check_ip(ip(address))
    }
}

pub fn ip(address: &str) -> IpAddr {
    address.parse().unwrap()
}

pub fn limit(name: &str, most: u64, seconds: u64) -> Limit {
    Limit::new(name, most, Duration::from_secs(seconds))
}

pub fn money(amount: &str) -> Money {
    amount.parse().unwrap()
}

/// The status and the headers on one line, without the `X-RateLimit-` of their names.
pub fn wire(decision: Decision) -> String {
    line(decision.status(), decision.headers())
}

/// As [`wire`], with the headers of named limits.
pub fn answer(report: &Report) -> String {
    line(report.status(), report.headers())
}

fn line(status: u16, headers: impl Iterator<Item = (&'static str, HeaderValue)>) -> String {
    headers.fold(status.to_string(), |line, (name, value)| {
        format!("{line} {}={value}", name.trim_start_matches("X-RateLimit-"))
    })
}
