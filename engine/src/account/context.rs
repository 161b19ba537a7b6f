//! What a limiter shares with its accounts.

use crate::{
    Policy, policy::rules::LiveRules, table::StableHasher, time::timer::Timer,
    window::WindowRequest,
};

/// Decisions only read it, but for once a tick. With the timer first, one register serves for both.
#[repr(C, align(128))]
pub(crate) struct Context {
    pub(crate) timer: Timer,
    pub(crate) rules: LiveRules,
    /// For the keys of named limits.
    pub(crate) hasher: StableHasher,
}

impl Context {
    pub(crate) fn new(policy: Policy, timer: Timer, hasher: StableHasher) -> Context {
        Context {
            rules: LiveRules::new(policy, &timer),
            timer,
            hasher,
        }
    }

    /// A request to a window of one of the built-in layers.
    #[inline(always)]
    pub(crate) fn request(&self, second: u32, limit: u32, cost: u32) -> WindowRequest {
        self.rules.summary().request(second, limit, cost)
    }
}
