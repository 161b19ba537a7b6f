//! A request between its first step and its last, for hosts that take the steps one by one.

use super::{Limiter, backend::Lent};
use crate::{Account, Decision, Request, decide::LastStep, policy::Routed};
use std::{fmt, net::IpAddr};

/// A request that the IP layer has admitted and charged, from [`Limiter::admit_ip`].
///
/// It has no path, attributes or amounts. For limits that need them, use [`Limiter::decide`].
#[must_use = "the request is not decided yet"]
pub struct IpAdmitted<'a> {
    pub(super) limiter: &'a Limiter,
    pub(super) address: Option<IpAddr>,
    pub(super) decision: Decision,
}

impl IpAdmitted<'_> {
    /// Charges the cost to the account, to the action if the policy limits it, and to each named
    /// limit that applies: all or nothing. A cost of 0 counts as 1.
    pub fn charge(self, account: &Account, action: Option<&str>, cost: u64) -> Decision {
        let step = LastStep {
            address_step: Some(self.decision),
            payer: Some(Lent(account)),
            request: &Request::new()
                .address(self.address)
                .action(action)
                .cost(cost),
            routed: Routed::default(),
        };
        self.limiter
            .under(&self.limiter.store.policy())
            .last_step(step)
    }
}

impl fmt::Debug for IpAdmitted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("IpAdmitted").field(&self.decision).finish()
    }
}
