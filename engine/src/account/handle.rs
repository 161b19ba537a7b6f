//! The handle to one account.

use super::{AccountStatus, AccountWindow, terms::SharedTerms};
use crate::{
    Error, Layer, Money, Usage,
    memory::{HomedPolicy, MemoryStore, OwnId, OwnWindows, Payer, Windows},
    meter::rolling::WindowAnswer,
    policy::check_limit,
    time::{ticks::Ticks, timer::Grain},
    value::{
        id::{Id, Sought},
        name::Name,
        terms::Terms,
    },
};
use std::{fmt, sync::Arc};

/// The fields that a decision uses lie together, with cold ones around them as padding.
#[repr(C)]
struct State {
    store: Arc<MemoryStore>,
    id: Id,
    terms: SharedTerms,
    windows: OwnWindows,
}

/// A handle to an account, from [`Limiter::account`](crate::Limiter::account).
///
/// Clones are cheap and share one window. Keep one beside each of the account's keys, and a
/// decision needs no lookup by name. Every change holds from the next request.
///
/// A handle belongs to the limiter that made it. To another it is an unknown key, and a debug build
/// panics.
#[derive(Clone)]
pub struct Account(Arc<State>);

impl Account {
    pub(super) fn new(name: &str, store: Arc<MemoryStore>) -> Account {
        Account(Arc::new(State {
            store,
            id: Id::new(name),
            terms: SharedTerms::default(),
            windows: OwnWindows::default(),
        }))
    }

    #[inline]
    pub(crate) fn store(&self) -> &MemoryStore {
        &self.0.store
    }

    #[inline(always)]
    pub(super) fn is_named(&self, name: Sought<'_>) -> bool {
        self.0.id.is(name)
    }

    /// `None` once it has been removed.
    #[inline]
    pub(crate) fn terms(&self) -> Option<Terms> {
        let (terms, is_removed) = self.0.terms.read();
        (!is_removed).then_some(terms)
    }

    /// `None` once it has been removed, and in any store but its own.
    #[inline(always)]
    pub(crate) fn as_payer(&self, store: &MemoryStore, homed: &HomedPolicy) -> Option<Payer<'_>> {
        let is_own = std::ptr::eq(self.store(), store);
        debug_assert!(
            is_own,
            "the account {:?} belongs to another limiter",
            self.name()
        );
        is_own.then_some(Payer {
            name: &self.0.id,
            windows: &self.0.windows,
            grant: homed.policy.grant(self.terms()?),
        })
    }

    pub(super) fn mark_removed(&self) {
        self.0.terms.mark_removed();
    }

    /// The name under which the account was made.
    #[inline]
    pub fn name(&self) -> &str {
        self.0.id.as_str()
    }

    /// Adds what a full or partial delivery retained, and returns the new total.
    ///
    /// # Errors
    /// If the total would pass [`Money::MAX`].
    pub fn record_delivery(&self, amount: Money) -> Result<Money, Error> {
        self.0.terms.change_spend(|total| total.plus(amount))
    }

    /// Takes off a refund, and returns the new total.
    ///
    /// # Errors
    /// If the refund is above the total.
    pub fn record_refund(&self, amount: Money) -> Result<Money, Error> {
        self.0.terms.change_spend(|total| total.minus(amount))
    }

    /// Sets lifetime spend from the host's own records.
    pub fn set_spend(&self, total: Money) {
        self.0.terms.set_spend(total);
    }

    /// Replaces the tier's limit, upwards or downwards, or with `None` goes back to it.
    ///
    /// # Errors
    /// If the limit is above [`MAX_LIMIT`](crate::MAX_LIMIT).
    pub fn set_override(&self, requests_per_minute: Option<u32>) -> Result<(), Error> {
        self.0
            .terms
            .set_custom(requests_per_minute.map(check_limit).transpose()?);
        Ok(())
    }

    /// Puts the account on a plan, or with `None` on none. Its windows keep their usage.
    ///
    /// # Errors
    /// If the policy has no such plan.
    pub fn set_plan(&self, plan: Option<&str>) -> Result<(), Error> {
        plan.map_or(Ok(()), |name| self.store().policy().policy.check_plan(name))?;
        self.set_stored_plan(plan)
    }

    /// As [`set_plan`](Self::set_plan), for a plan from the host's records that the policy may
    /// lack. While it does, the account is treated as having none.
    ///
    /// # Errors
    /// If no plan could have this name.
    pub fn set_stored_plan(&self, plan: Option<&str>) -> Result<(), Error> {
        self.0
            .terms
            .set_plan(plan.map(Name::undeclared).transpose()?);
        Ok(())
    }

    /// `set_stored_plan` for a plan that comes with each request. A name that no plan could have
    /// counts as none.
    #[inline]
    pub(crate) fn bring_plan(&self, plan: Option<&str>) {
        // Compared first, since a name is looked up under a lock.
        if self.plan() != plan {
            let name = plan.and_then(|plan| Name::undeclared(plan).ok());
            self.0.terms.set_plan(name);
        }
    }

    /// The plan that was set, whether or not the policy has it now.
    pub fn plan(&self) -> Option<&'static str> {
        self.0.terms.read().0.plan.map(Name::as_str)
    }

    /// The account's spend, tier and window, charging nothing.
    pub fn status(&self) -> AccountStatus {
        let (terms, homed) = (self.0.terms.read().0, self.store().policy());
        let grant = homed.policy.grant(terms);
        let limit = grant.requests_per_minute.unwrap_or(u32::MAX).into();
        AccountStatus {
            spend: terms.spend,
            standing: grant.standing,
            usage: self.look(
                OwnId::ACCOUNT,
                Ticks::of_minute(homed.policy.is_strict()),
                limit,
            ),
        }
    }

    /// The window of one action, charging nothing. `None` if the policy does not limit it.
    pub fn action_usage(&self, action: &str) -> Option<Usage> {
        let homed = self.store().policy();
        let at = homed.policy.action_index(action)?;
        let (_, limit) = homed.policy.actions().nth(at)?;
        Some(self.look(
            homed.actions[at],
            Ticks::of_minute(homed.policy.is_strict()),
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
        let grant = homed.policy.grant(self.0.terms.read().0);
        Some(self.look(id, home.ticks, homed.policy.value_of(at, Some(grant))))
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

    fn look(&self, id: OwnId, ticks: Ticks, limit: u64) -> Usage {
        let (own, now) = (&self.0.windows, self.store().timer.read(Grain::Tenth));
        let request = own.in_own_time(id, ticks.request(now, limit, 1));
        let answer = own
            .get(id)
            .map_or(WindowAnswer::of_empty(request), |it| it.look(request));
        ticks.in_seconds(answer, request, now).usage
    }

    #[inline]
    pub(crate) fn own_windows(&self) -> &OwnWindows {
        &self.0.windows
    }

    /// Empties the account's own window and its other [`windows`](Self::windows). Spend, override
    /// and plan stay. A request that is being decided meanwhile may still count, in any of them.
    ///
    /// # Errors
    /// After 17 million clears of this one account. Remove it and make it anew.
    pub fn clear(&self) -> Result<(), Error> {
        self.0.windows.clear()
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Account").field(&self.name()).finish()
    }
}
