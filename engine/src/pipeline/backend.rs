//! What a place that keeps windows has to do.

use super::{Payer, Report};
use crate::{
    Decision, Policy, Request,
    policy::{Resolved, Routed},
};
use std::net::IpAddr;

/// Counts in this process, in a shared store, or in both. [`decide`](super::decide) calls it.
pub(crate) trait Backend: Sync {
    type Error;

    /// Runs `read` on the policy in force. It must not call the host's code.
    fn with_policy<T>(&self, read: impl Fn(&Policy) -> T) -> T;

    /// The route of a request, under the policy in force.
    #[inline]
    fn route(&self, method: &str, path: Option<&str>) -> Routed {
        self.with_policy(|policy| policy.route(method, path))
    }

    /// Whether [`charge`](Self::charge) can take step 1 too, which saves a round trip.
    #[inline]
    fn merges_steps(&self) -> bool {
        false
    }

    /// Step 1. An exempt address is admitted with no window.
    fn charge_address(
        &self,
        address: IpAddr,
    ) -> impl Future<Output = Result<Decision, Self::Error>> + Send;

    /// Step 3, under one policy: the account, the action and each limit that applies, all or
    /// nothing. A stored key is looked up on the way.
    fn charge(
        &self,
        charge: Charge<'_>,
    ) -> impl Future<Output = Result<Report, Self::Error>> + Send;
}

/// A request on its way to step 3.
#[derive(Clone)]
pub(crate) struct Charge<'a> {
    /// The admission of step 1. `None` asks a back end that merges steps to take that one first,
    /// and to stop if it refuses.
    pub(crate) address_step: Option<Decision>,
    /// `None` for a request with no account.
    pub(crate) payer: Option<Payer>,
    pub(crate) request: &'a Request<'a>,
    pub(crate) routed: Routed,
}

impl<'a> Charge<'a> {
    pub(crate) fn address(&self) -> Option<IpAddr> {
        self.request.address
    }

    /// The action, the cost and the limits that apply.
    #[inline]
    pub(crate) fn resolve<'p>(&self, policy: &'p Policy) -> Resolved<'p>
    where
        'a: 'p,
    {
        Resolved::with_route(policy, self.request, self.routed)
    }
}
