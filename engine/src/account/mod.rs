//! Accounts: what they have spent, and their windows.

mod actions;
mod charge;
mod registry;
mod standing;
mod status;

pub(crate) use registry::Registry;
pub use status::AccountStatus;

use crate::{
    Error, Money, Usage, limiter::Core, policy::check_limit, value::verdict::Ask, window::Window,
};
use actions::ActionWindows;
use smol_str::SmolStr;
use standing::Standing;
use std::{fmt, sync::Arc};

/// Padded by its own cold fields. Aligning it as well makes the allocator spread accounts over
/// more than twice the pages, which cost a fifth of the throughput at 10,000 accounts.
#[repr(C)]
pub(crate) struct State {
    standing: Standing,
    core: Arc<Core>,
    window: Window,
    actions: ActionWindows,
    /// Short names are inline, which spares a lookup by name a cache miss.
    name: SmolStr,
}

// However the allocation falls, the line of the head that threads fight over lies inside it.
#[cfg(all(target_pointer_width = "64", not(ringlimit_loom)))]
const _: () = {
    let (counts, head) = (2 * size_of::<usize>(), std::mem::offset_of!(State, window));
    assert!(counts + head >= 56 && size_of::<State>() - head >= 64 && size_of::<State>() == 128);
};

impl State {
    #[inline]
    fn ask(&self, now: u32, limit: u32, cost: u32) -> Ask {
        Ask {
            now: now + self.standing.skew(),
            span: self.core.span,
            limit,
            cost,
        }
    }
}

/// A handle to an account, from [`Limiter::account`](crate::Limiter::account).
///
/// Clones are cheap and share one window. Keep one beside each of the account's keys, and a
/// decision needs no lookup by name. Every change holds from the next request.
#[derive(Clone)]
pub struct Account(pub(crate) Arc<State>);

impl Account {
    fn new(name: &str, core: Arc<Core>) -> Account {
        Account(Arc::new(State {
            standing: core.rules.with(Standing::new),
            core,
            window: Window::default(),
            actions: ActionWindows::default(),
            name: name.into(),
        }))
    }

    /// The name under which the account was made.
    #[inline]
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Adds what a full or partial delivery retained, and returns the new total.
    ///
    /// # Errors
    /// If the total would pass [`Money::MAX`].
    pub fn record_delivery(&self, amount: Money) -> Result<Money, Error> {
        self.0.standing.change_spend(|total| total.plus(amount))
    }

    /// Takes off a refund, and returns the new total.
    ///
    /// # Errors
    /// If the refund is above the total.
    pub fn record_refund(&self, amount: Money) -> Result<Money, Error> {
        self.0.standing.change_spend(|total| total.minus(amount))
    }

    /// Sets lifetime spend from the host's own records.
    pub fn set_spend(&self, total: Money) {
        self.0.standing.set_spend(total);
    }

    /// Replaces the tier's limit, upwards or downwards, or with `None` goes back to it.
    ///
    /// # Errors
    /// If the limit is above [`MAX_LIMIT`](crate::MAX_LIMIT).
    pub fn set_override(&self, requests_per_minute: Option<u32>) -> Result<(), Error> {
        self.0
            .standing
            .set_custom(requests_per_minute.map(check_limit).transpose()?);
        Ok(())
    }

    /// The account's spend, tier and window, charging nothing.
    pub fn status(&self) -> AccountStatus {
        let State { core, standing, .. } = &*self.0;
        let (spend, custom) = standing.spend_and_override();
        let terms = core.rules.with(|rules| rules.policy.terms(spend, custom));
        let usage = self
            .0
            .window
            .look(self.0.ask(core.timer.now(), terms.limit, 1))
            .usage();
        AccountStatus {
            spend,
            terms,
            usage,
        }
    }

    /// The window of one action, charging nothing. `None` if the policy does not limit it.
    pub fn action_usage(&self, action: &str) -> Option<Usage> {
        let rule = self.0.core.rules.with(|rules| rules.action(action))?;
        let ask = self.0.ask(self.0.core.timer.now(), rule.limit, 1);
        Some(self.0.look_at_action(ask, rule).usage())
    }

    /// Empties the account's window and those of its actions. Spend and override stay. A request
    /// that is being decided meanwhile may still count, in either window.
    ///
    /// # Errors
    /// After 17 million clears of this one account. Remove it and make it anew.
    pub fn clear(&self) -> Result<(), Error> {
        self.0.standing.move_time_on()
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Account").field(&self.name()).finish()
    }
}
