//! What a policy needs to have read from HTTP requests, worked out once.

use super::{Policy, Route};
use std::{
    collections::HashSet,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

#[derive(Clone, Default)]
#[cfg_attr(not(feature = "tower"), allow(dead_code))]
pub(crate) struct Needs {
    /// Tells this policy from every other one of the process, and is never 0.
    pub(crate) serial: u64,
    /// Whether some request has an attribute or an amount in its body, or must ask for its usage.
    pub(crate) bodies: bool,
    /// For a request without an account, and with one: whether it names its own action.
    pub(crate) action: [bool; 2],
}

impl Needs {
    pub(super) fn of(policy: &Policy) -> Needs {
        static POLICIES: AtomicU64 = AtomicU64::new(1);
        let routes = policy.routes();
        let routed: HashSet<&str> = routes.iter().filter_map(Route::action_name).collect();
        let mut of_limits = policy.limits().iter().flat_map(|it| it.action_names());
        let for_anyone = routes.is_empty() || of_limits.any(|name| !routed.contains(&**name));
        let has_own_actions = !policy.actions.is_built_in() && policy.actions().len() > 0;
        let mut metered = routes.iter().filter_map(Route::metering);
        Needs {
            // Relaxed: the number only has to be new.
            serial: POLICIES.fetch_add(1, Relaxed),
            bodies: policy.attributes().any(|(_, source)| source.is_param())
                || metered.any(|it| it.has_param() || it.reads_openai()),
            action: [for_anyone, for_anyone || has_own_actions],
        }
    }
}

impl Policy {
    /// Whether requests name their action in a parameter. A policy with routes describes a REST
    /// API, whose parameters are its own. So there this holds only if the policy lists actions of
    /// its own, or a limit names an action that no route gives.
    pub fn reads_action_parameter(&self) -> bool {
        self.needs().action[1]
    }

    #[inline]
    pub(crate) fn needs(&self) -> &Needs {
        &self.rules.needs
    }
}
