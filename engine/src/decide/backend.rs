//! What a place that keeps windows has to do.

use crate::{Decision, Policy, Request, policy::Routed};
use std::net::IpAddr;

/// A store under one policy, for the length of one decision. [`decide`](super::decide) calls it.
pub(crate) trait Backend {
    /// An account, as this store takes it.
    type Payer;
    type Answer: From<Decision>;
    type Error;

    fn policy(&self) -> &Policy;

    /// Whether [`charge`](Self::charge) can take step 1 too, which saves a round trip.
    #[inline(always)]
    fn merges_steps(&self) -> bool {
        false
    }

    /// Step 1. An exempt address is admitted with no window.
    async fn charge_address(&self, address: &IpAddr) -> Result<Decision, Self::Error>;

    /// Step 3: the request's list of charges, all or nothing.
    async fn charge(&self, step: LastStep<'_, Self::Payer>) -> Result<Self::Answer, Self::Error>;
}

/// A request on its way to step 3.
#[derive(Clone)]
pub(crate) struct LastStep<'a, Payer> {
    /// The admission of step 1. `None` asks a back end that merges steps to take that one first,
    /// and to stop if it refuses.
    pub(crate) address_step: Option<Decision>,
    /// `None` for a request with no account.
    pub(crate) payer: Option<Payer>,
    pub(crate) request: &'a Request<'a>,
    /// Under the back end's policy.
    pub(crate) routed: Routed,
}
