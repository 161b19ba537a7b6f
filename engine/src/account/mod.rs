//! Accounts: what they have spent, and their windows.

mod actions;
mod charge;
mod registry;
mod status;
mod terms;

pub(crate) use registry::Registry;
pub use status::AccountStatus;

use crate::{
    Error, Money, Usage,
    limiter::Core,
    policy::check_limit,
    rules::MAX_ACTION_SKEW,
    size::RING_BUCKETS,
    sync::{Acquire, AtomicU32, Release},
    timer::LAST_SECOND,
    verdict::Ask,
    window::{AtomicHead, LazyRing, Window},
};
use actions::ActionWindows;
use crossbeam_utils::CachePadded;
use std::{fmt, sync::Arc};
use terms::Standing;

/// How far an account's time may be moved on: 17 million clears.
const MAX_SKEW: u32 = 1 << 30;

const _: () =
    assert!(LAST_SECOND < u32::MAX - MAX_SKEW - MAX_ACTION_SKEW - 2 * RING_BUCKETS as u32);

/// What a decision touches comes first, and fills one cache line.
#[repr(C)]
pub(crate) struct State {
    head: AtomicHead,
    pub(crate) core: Arc<Core>,
    /// Added to the time of all the account's windows. Clearing moves it on by a whole window,
    /// so everything expires at once and no head ever repeats.
    skew: AtomicU32,
    actions: ActionWindows,
    standing: Standing,
    ring: LazyRing,
    name: Box<str>,
}

#[cfg(not(ringlimit_loom))]
const _: () = assert!(
    std::mem::offset_of!(State, ring) <= 64
        && size_of::<State>() <= 128
        && align_of::<CachePadded<State>>() >= 32
);

impl State {
    #[inline]
    fn window(&self) -> Window<'_> {
        Window {
            head: &self.head,
            ring: &self.ring,
        }
    }

    #[inline]
    fn ask(&self, now: u32, limit: u32, cost: u32) -> Ask {
        // Acquire: pairs with the Release in `Account::clear`.
        Ask {
            now: now + self.skew.load(Acquire),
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
pub struct Account(pub(crate) Arc<CachePadded<State>>);

impl Account {
    fn new(name: &str, core: Arc<Core>) -> Account {
        Account(Arc::new(CachePadded::new(State {
            head: AtomicHead::default(),
            skew: AtomicU32::new(0),
            actions: ActionWindows::default(),
            standing: core.rules.with(Standing::new),
            ring: LazyRing::default(),
            name: name.into(),
            core,
        })))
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
        let State { core, standing, .. } = &**self.0;
        let spend = standing.spend();
        let terms = core
            .rules
            .with(|rules| rules.policy.terms(spend, standing.custom()));
        let usage = self
            .0
            .window()
            .look(self.0.ask(core.timer.now(), terms.limit, 1))
            .usage;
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
        Some(self.0.look_at_action(ask, rule).usage)
    }

    /// Empties the account's window and those of its actions. Spend and override stay.
    ///
    /// # Errors
    /// After 17 million clears of this one account. Remove it and make it anew.
    pub fn clear(&self) -> Result<(), Error> {
        let later = |skew| Some(skew + RING_BUCKETS as u32).filter(|&skew| skew < MAX_SKEW);
        // Release: pairs with the Acquire in `State::ask`.
        match self.0.skew.fetch_update(Release, Acquire, later) {
            Ok(_) => Ok(()),
            Err(_) => Err(Error::conflict(
                "this account cannot be cleared again; remove it and make it anew",
            )),
        }
    }
}

impl fmt::Debug for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Account").field(&self.name()).finish()
    }
}
