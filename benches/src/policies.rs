//! One request under policies with more and more in them, to show what each part costs.

use ringlimit::{
    Account, Limit, Limiter, LimiterBuilder, MAX_LIMIT, MAX_QUOTA, Money, Plan, Policy, Request,
    Route,
};
use std::{hint::black_box, net::Ipv4Addr, time::Duration};

const CLIENTS: u32 = 16;
const DAY: Duration = Duration::from_secs(86_400);

/// What the policy has beside its three layers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sections {
    /// Limits for an action that the request does not have.
    pub unmet: u32,
    /// Limits by the account.
    pub by_account: u32,
    /// Limits by an attribute of 32 bytes.
    pub by_text: u32,
    /// Routes of four segments. The requests visit them all.
    pub routes: u32,
    /// A plan for the account, which sets its own limit and those by the account.
    pub plan: bool,
    /// A limit on the account's tokens.
    pub settling: bool,
}

/// A limiter that admits everything, and the requests for it.
pub struct Trial {
    limiter: Limiter,
    account: Account,
    users: Vec<String>,
    paths: Vec<String>,
}

impl Trial {
    pub fn new(sections: Sections, builder: LimiterBuilder) -> Result<Trial, ringlimit::Error> {
        let limits = |kind: &'static str, count: u32| {
            (0..count).map(move |at| Limit::new(&format!("{kind}-{at}"), MAX_QUOTA, DAY))
        };
        let path = |at: u32, id| format!("/v{}/resource-{at:04}/{id}/items", at % 3);
        let mut policy = (Policy::builder().ip_limit(MAX_LIMIT)).tiers([(Money::ZERO, MAX_LIMIT)]);
        for limit in limits("unmet", sections.unmet) {
            policy = policy.limit(limit.by(["user"]).actions(["login"]));
        }
        let mut plan = Plan::new("pro").rpm(MAX_LIMIT);
        for limit in limits("account", sections.by_account) {
            plan = plan.limit(limit.name(), MAX_QUOTA);
            policy = policy.limit(limit.by(["account"]));
        }
        if sections.plan {
            policy = policy.plan(plan);
        }
        for limit in limits("tokens", sections.settling.into()) {
            policy = policy.limit(limit.by(["account"]).counts("tokens"));
        }
        for limit in limits("text", sections.by_text) {
            policy = policy.limit(limit.by(["user"]));
        }
        for at in 0..sections.routes {
            policy = policy.route(Route::new(&path(at, "{id}")).methods(["GET"]).cost(2));
        }
        let limiter = builder.policy(policy.build()?).build()?;
        let scattered = (0..sections.routes).map(|at| at * 769 % sections.routes);
        let account = limiter.account("acme");
        account.set_plan(sections.plan.then_some("pro"))?;
        Ok(Trial {
            account,
            limiter,
            users: Vec::from_iter((0..CLIENTS).map(|client| format!("{client:032}"))),
            paths: scattered.map(|at| path(at, "12345")).collect(),
        })
    }

    /// Decides one request, and tells whether it was admitted.
    #[inline]
    pub fn decide(&self, turn: u32) -> bool {
        let client = turn % CLIENTS;
        let attributes = [("user", self.users[client as usize].as_str())];
        let path = (turn as usize).checked_rem(self.paths.len());
        let request = Request::new()
            .address(Some(Ipv4Addr::from_bits(client).into()))
            .path(path.map(|at| self.paths[at].as_str()))
            .attributes(&attributes);
        let report = self.limiter.decide(black_box(&request), || &self.account);
        black_box(&report).is_admitted()
    }

    /// Tells whether the request reserved tokens, which it then settles.
    // Compiled apart from `decide`, whose count would otherwise move with what gets inlined.
    #[inline(never)]
    pub fn decide_and_settle(&self, turn: u32) -> bool {
        let path = (turn as usize).checked_rem(self.paths.len());
        let request = Request::new()
            .address(Some(Ipv4Addr::from_bits(turn % CLIENTS).into()))
            .path(path.map(|at| self.paths[at].as_str()))
            .amounts(&[("tokens", 400)]);
        let mut report = self.limiter.decide(black_box(&request), || &self.account);
        let reservation = black_box(&mut report).take_reservation();
        reservation
            .map(|it| it.settle(&[("tokens", 150)]))
            .is_some()
    }
}
