//! Accounts: what they have spent, and their windows.

mod billing;
mod charge;
mod context;
mod registry;
mod status;
mod usage;
mod windows;

pub(crate) use context::Context;
pub use registry::AccountRef;
pub(crate) use registry::Registry;
pub use status::AccountStatus;
pub use usage::AccountWindow;
pub(crate) use windows::OWN_WINDOW;

use crate::{
    Error, Money,
    policy::check_limit,
    value::{id::Id, name::Name},
    window::{Window, WindowRequest},
};
use billing::{Billing, BillingSnapshot};
use std::{fmt, sync::Arc};
use windows::WindowTree;

/// Padded by its own cold fields. Aligning it as well makes the allocator spread accounts over
/// more than twice the pages, which cost a fifth of the throughput at 10,000 accounts.
#[repr(C)]
pub(crate) struct State {
    context: Arc<Context>,
    billing: Billing,
    window: Window,
    /// Beside the window, so that an action and its account are mostly in one cache line.
    others: WindowTree,
    id: Id,
}

// However the allocation falls, the line of the head that threads fight over lies inside it.
#[cfg(all(target_pointer_width = "64", not(ringlimit_loom)))]
const _: () = {
    let (counts, head) = (2 * size_of::<usize>(), std::mem::offset_of!(State, window));
    assert!(counts + head >= 56 && size_of::<State>() - head >= 64 && size_of::<State>() == 120);
    // With 16-byte alignment, the cached limit just before the head is always in that line too.
    assert!((counts + head) % 16 == 8);
};

impl State {
    #[inline]
    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    /// What is added to the time of all its windows.
    #[inline]
    pub(crate) fn skew(&self) -> u32 {
        self.billing.skew()
    }

    #[cfg(all(test, ringlimit_loom))]
    pub(crate) fn cached_limit(&self, rules: &crate::policy::rules::Rules) -> u32 {
        self.billing.limit_under(rules).unwrap().limit
    }

    pub(crate) fn window(&self, id: u32) -> &Window {
        match id {
            OWN_WINDOW => &self.window,
            _ => self.others.get_or_insert(id),
        }
    }

    pub(crate) fn for_each_window(&self, visit: &mut impl FnMut(u32, &Window)) {
        visit(OWN_WINDOW, &self.window);
        self.others.for_each(visit);
    }

    #[inline]
    fn in_own_time(&self, request: WindowRequest) -> WindowRequest {
        let now = request.now + self.billing.skew();
        WindowRequest { now, ..request }
    }

    #[inline]
    fn request(&self, second: u32, limit: u32, cost: u32) -> WindowRequest {
        (self.context).request(second + self.billing.skew(), limit, cost)
    }
}

/// A handle to an account, from [`Limiter::account`](crate::Limiter::account).
///
/// Clones are cheap and share one window. Keep one beside each of the account's keys, and a
/// decision needs no lookup by name. Every change holds from the next request.
///
/// A handle belongs to the limiter that made it. Given to another, it would be decided by its own
/// limiter's policy and clock; a debug build panics instead.
#[derive(Clone)]
pub struct Account(pub(crate) Arc<State>);

impl Account {
    fn new(name: &str, context: Arc<Context>) -> Account {
        Account(Arc::new(State {
            billing: context.rules.with(Billing::new),
            context,
            window: Window::default(),
            others: WindowTree::default(),
            id: Id::new(name),
        }))
    }

    #[cfg(debug_assertions)]
    pub(crate) fn assert_belongs_to(&self, limiter: usize) {
        let is_own = limiter == Arc::as_ptr(&self.0.context).addr();
        assert!(
            is_own,
            "the account {:?} belongs to another limiter",
            self.name()
        );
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
        self.0.billing.change_spend(|total| total.plus(amount))
    }

    /// Takes off a refund, and returns the new total.
    ///
    /// # Errors
    /// If the refund is above the total.
    pub fn record_refund(&self, amount: Money) -> Result<Money, Error> {
        self.0.billing.change_spend(|total| total.minus(amount))
    }

    /// Sets lifetime spend from the host's own records.
    pub fn set_spend(&self, total: Money) {
        self.0.billing.set_spend(total);
    }

    /// Replaces the tier's limit, upwards or downwards, or with `None` goes back to it.
    ///
    /// # Errors
    /// If the limit is above [`MAX_LIMIT`](crate::MAX_LIMIT).
    pub fn set_override(&self, requests_per_minute: Option<u32>) -> Result<(), Error> {
        self.0
            .billing
            .set_custom(requests_per_minute.map(check_limit).transpose()?);
        Ok(())
    }

    /// Puts the account on a plan, or with `None` on none. Its windows keep their usage.
    ///
    /// # Errors
    /// If the policy has no such plan.
    pub fn set_plan(&self, plan: Option<&str>) -> Result<(), Error> {
        let rules = &self.0.context.rules;
        let find = |name| rules.with(|rules| rules.policy.check_plan(name));
        plan.map_or(Ok(()), find)?;
        self.set_stored_plan(plan)
    }

    /// As [`set_plan`](Self::set_plan), for a plan from the host's records that the policy may
    /// lack. While it does, the account is treated as having none.
    ///
    /// # Errors
    /// If no plan could have this name.
    pub fn set_stored_plan(&self, plan: Option<&str>) -> Result<(), Error> {
        self.0
            .billing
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
            self.0.billing.set_plan(name);
        } else if plan.is_some() {
            // A cached limit is one for no plan, and this plan's writer may have stalled.
            self.0.billing.revise();
        }
    }

    /// The plan that was set, whether or not the policy has it now.
    pub fn plan(&self) -> Option<&'static str> {
        self.billing().plan.map(Name::as_str)
    }

    #[inline]
    pub(crate) fn billing(&self) -> BillingSnapshot {
        self.0.billing.snapshot()
    }

    /// Empties the account's own window and its other [`windows`](Self::windows). Spend, override
    /// and plan stay. A request that is being decided meanwhile may still count, in any of them.
    ///
    /// # Errors
    /// After 17 million clears of this one account. Remove it and make it anew.
    pub fn clear(&self) -> Result<(), Error> {
        self.0.billing.move_time_on()
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Account").field(&self.name()).finish()
    }
}
