//! What a limiter shares with its accounts.

use crate::{
    Policy, policy::rules::LiveRules, table::StableHasher, time::timer::Timer,
    window::WindowRequest,
};

/// Decisions only read it, but for once a tick.
#[repr(align(128))]
pub(crate) struct Context {
    pub(crate) timer: Timer,
    pub(crate) rules: LiveRules,
    /// The seconds for which a charge counts in the built-in layers.
    span: u32,
    /// For the keys of named limits.
    pub(crate) hasher: StableHasher,
}

impl Context {
    pub(crate) fn new(policy: Policy, timer: Timer, hasher: StableHasher) -> Context {
        Context {
            span: policy.span(),
            rules: LiveRules::new(policy, &timer),
            timer,
            hasher,
        }
    }

    /// A request to a window of one of the built-in layers.
    #[inline(always)]
    pub(crate) fn request(&self, second: u32, limit: u32, cost: u32) -> WindowRequest {
        WindowRequest::new(second, self.span, limit, cost)
    }
}
