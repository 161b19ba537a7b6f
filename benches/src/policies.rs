//! One request under policies with more and more in them, to show what each part costs.

use ringlimit::{
    Account, Limit, Limiter, LimiterBuilder, MAX_LIMIT, MAX_QUOTA, Money, Policy, Request, Route,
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
}

/// A limiter that admits everything, and the requests for it.
pub struct Trial {
    pub limiter: Limiter,
    pub account: Account,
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
        for limit in limits("account", sections.by_account) {
            policy = policy.limit(limit.by(["account"]));
        }
        for limit in limits("text", sections.by_text) {
            policy = policy.limit(limit.by(["user"]));
        }
        for at in 0..sections.routes {
            policy = policy.route(Route::new(&path(at, "{id}")).methods(["GET"]).cost(2));
        }
        let limiter = builder.policy(policy.build()?).build()?;
        let scattered = (0..sections.routes).map(|at| at * 769 % sections.routes);
        Ok(Trial {
            account: limiter.account("acme"),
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
}
