//! Buckets, calendar quotas and requests in flight.

mod bucket;
mod calendar;
#[cfg(feature = "toml")]
mod file;
mod in_flight;
mod subjects;

use crate::rig::Rig;
use ringlimit::{Limit, Limiter, Policy, PolicyBuilder, Request, SavedWindows, Usage};

/// A policy with these limits and nothing else.
pub fn only(limits: impl IntoIterator<Item = Limit>) -> PolicyBuilder {
    (limits.into_iter()).fold(Policy::builder().tiers([]), PolicyBuilder::limit)
}

/// A limit in the account, and one in a table.
const KEYS: [&[&str]; 2] = [&["account"], &["account", "user"]];

fn request() -> Request<'static> {
    Request::new().attributes(&[("user", "alice")])
}

impl Rig {
    /// The only limit's figures, by a request that never fits a bucket or a calendar quota.
    fn figures(&self) -> Usage {
        let report = self.decide(request().cost(u64::MAX).amounts(&[("tokens", u64::MAX)]));
        report.limits().next().unwrap().1
    }

    fn restarted(&self, policy: PolicyBuilder) -> Rig {
        let saved = SavedWindows::from_bytes(self.limiter.save_windows()).unwrap();
        let builder = Limiter::builder().policy(policy.build().unwrap());
        let limiter = builder
            .clock(self.clock.clone())
            .restore(saved)
            .build()
            .unwrap();
        Rig {
            acme: limiter.account("acme"),
            clock: self.clock.clone(),
            limiter,
        }
    }
}
