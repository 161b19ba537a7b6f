//! What an account has used.

use super::{Account, AccountStatus, AccountWindow, terms::Reading};
use crate::{
    Error, Layer, Usage,
    memory::{AnyItem, OwnId, Windows, list::Listed},
    meter::{
        Ask, Meter,
        rolling::{Precision, Window},
    },
    time::timer::Grain,
};

impl Account {
    /// The account's spend, tier and window, charging nothing.
    pub fn status(&self) -> AccountStatus {
        let (terms, homed) = (self.read().terms, self.store().policy());
        let grant = homed.policy.grant(terms);
        let limit = grant.requests_per_minute.unwrap_or(u32::MAX).into();
        AccountStatus {
            spend: terms.spend,
            standing: grant.standing,
            usage: self.look(OwnId::ACCOUNT, Meter::Rolling(&homed.minute), limit),
        }
    }

    /// The window of one action, charging nothing. `None` if the policy does not limit it.
    pub fn action_usage(&self, action: &str) -> Option<Usage> {
        let homed = self.store().policy();
        let at = homed.policy.action_index(action)?;
        let (_, limit) = homed.policy.actions().nth(at)?;
        Some(self.look(
            homed.actions[at],
            Meter::Rolling(&homed.minute),
            limit.into(),
        ))
    }

    /// The window of a named limit, charging nothing. `None` unless the policy has such a limit,
    /// and it is by the account alone.
    pub fn limit_usage(&self, name: &str) -> Option<Usage> {
        let homed = self.store().policy();
        let (at, home) = homed.limit(name)?;
        let Windows::InAccounts(id) = home.windows else {
            return None;
        };
        let Reading { terms, own, .. } = self.read();
        let own = own.and_then(|own| homed.policy.own_value(at, &own.limits));
        let limit = own.unwrap_or(homed.policy.value_of(at, Some(homed.policy.grant(terms))));
        Some(self.look(id, home.metering.meter(), limit))
    }

    /// The window of each limited action, and then of each limit that is by the account alone.
    pub fn windows(&self) -> Vec<AccountWindow> {
        let policy = self.store().policy().policy.clone();
        let actions =
            (policy.actions()).map(|(name, _)| (name, Layer::Action, self.action_usage(name)));
        let limits = (policy.limits().iter())
            .map(|it| (it.name(), Layer::Limit, self.limit_usage(it.name())));
        let window =
            |(name, layer, usage): (_, _, Option<_>)| Some(AccountWindow::new(name, layer, usage?));
        actions.chain(limits).filter_map(window).collect()
    }

    fn look(&self, id: OwnId, meter: Meter<'_>, limit: u64) -> Usage {
        let (own, timer, empty) = (self.own_windows(), &self.store().timer, Window::default());
        let (billing, now) = (Some(&own.billing), timer.read(Grain::Tenth));
        let ask = Ask {
            billing,
            ..Ask::new(timer, limit, 1)
        };
        let mut item = AnyItem::own(
            (),
            meter,
            (own.get(id).unwrap_or(&empty), own.skew(id)),
            ask,
            now,
        );
        item.look();
        item.report(now, Precision::Second).usage
    }

    /// Empties the account's own window and its other [`windows`](Self::windows). Its terms and its
    /// places in flight stay. A request that is being decided meanwhile may still count, in any of them.
    ///
    /// # Errors
    /// After 17 million clears of this one account. Remove it and make it anew.
    pub fn clear(&self) -> Result<(), Error> {
        self.own_windows().clear()
    }
}
