//! Reads an account's windows, charging nothing.

use super::{Account, AccountStatus};
use crate::{
    Layer, Limit, Plan, Usage,
    policy::{
        limit_windows::{Home, LimitWindows},
        rules::Rules,
    },
};
use smol_str::SmolStr;

/// The window that an account has for one action or one named limit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccountWindow {
    name: SmolStr,
    layer: Layer,
    usage: Usage,
}

impl AccountWindow {
    pub(crate) fn new(name: &str, layer: Layer, usage: Usage) -> AccountWindow {
        let name = name.into();
        AccountWindow { name, layer, usage }
    }

    /// The name of the action or the limit.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// [`Layer::Action`] or [`Layer::Limit`].
    pub fn layer(&self) -> Layer {
        self.layer
    }

    /// Its limit, and how much of it is used.
    pub fn usage(&self) -> Usage {
        self.usage
    }
}

impl Account {
    /// The account's spend, tier and window, charging nothing.
    pub fn status(&self) -> AccountStatus {
        let (state, terms) = (&*self.0, self.0.billing.snapshot());
        let granted = (state.context.rules).with(|rules| terms.limit_under(&rules.policy));
        let request = state.request(state.context.timer.second(), granted.limit, 1);
        AccountStatus {
            spend: terms.spend,
            terms: granted,
            usage: state.window.look(request).of_seconds().usage(),
        }
    }

    /// The window of one action, charging nothing. `None` if the policy does not limit it.
    pub fn action_usage(&self, action: &str) -> Option<Usage> {
        let rule = self.0.context.rules.with(|rules| rules.action(action))?;
        let request = self.0.request(self.0.context.timer.second(), rule.limit, 1);
        Some(self.0.look_at_action(request, rule).usage())
    }

    /// The window of a named limit, charging nothing. `None` unless the policy has such a limit,
    /// and it is by the account alone.
    pub fn limit_usage(&self, name: &str) -> Option<Usage> {
        let rules = self.0.context.rules.load();
        let (limit, windows) = rules.named().find(|(limit, _)| limit.name() == name)?;
        self.look_at_limit(&rules, limit, windows)
    }

    /// The window of each limited action, and then of each limit that is by the account alone.
    pub fn windows(&self) -> Vec<AccountWindow> {
        let rules = self.0.context.rules.load();
        let actions = rules.policy.actions().filter_map(|(name, _)| {
            Some(AccountWindow::new(
                name,
                Layer::Action,
                self.action_usage(name)?,
            ))
        });
        let limits = rules.named().filter_map(|(limit, windows)| {
            let usage = self.look_at_limit(&rules, limit, windows)?;
            Some(AccountWindow::new(limit.name(), Layer::Limit, usage))
        });
        actions.chain(limits).collect()
    }

    fn look_at_limit(&self, rules: &Rules, limit: &Limit, windows: &LimitWindows) -> Option<Usage> {
        let Home::Accounts(id) = windows.home else {
            return None;
        };
        let plan = (self.0.billing.snapshot().plan).and_then(|id| rules.policy.plan_by_id(id));
        let now = self.0.context.timer.now();
        let request = windows.ticks.request(now, Plan::value_of(plan, limit), 1);
        let request = self.0.in_own_time(request);
        let answer = self.0.look_at_other(id, request);
        Some(windows.ticks.in_seconds(answer, request, now).usage())
    }
}
