//! Where windows are counted.

use super::{BoxFuture, Refusal, admission::Name, caller::Known};
use crate::{Decision, IpAdmitted, Limiter, Money};
use std::{fmt, net::IpAddr, sync::Arc};

/// Where a layer counts: in a [`Limiter`] of this process, or in a store that a fleet shares.
/// Both convert into it.
#[derive(Clone)]
pub struct Windows(pub(super) Place);

#[derive(Clone)]
pub(super) enum Place {
    Local(Limiter),
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    Shared(Arc<dyn SharedWindows>),
}

impl From<Limiter> for Windows {
    fn from(limiter: Limiter) -> Windows {
        Windows(Place::Local(limiter))
    }
}

impl fmt::Debug for Windows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Local(limiter) => limiter.fmt(f),
            Place::Shared(_) => f.write_str("Shared"),
        }
    }
}

/// A store's IP step. `key` is a hint, with which it may save a round trip later.
pub(super) trait SharedWindows: Send + Sync {
    fn admit_ip<'a>(
        &'a self,
        address: IpAddr,
        key: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Box<dyn SharedStep + 'a>, Refusal>>;

    fn exempts(&self, address: IpAddr) -> bool;

    /// The account of a stored key, charging nothing.
    fn find_key<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Option<String>>;
}

/// A store's account step, for a request that its IP step has admitted.
pub(super) trait SharedStep: Send {
    fn anonymous(self: Box<Self>) -> Decision;

    fn charge<'a>(
        self: Box<Self>,
        payer: Payer<'a>,
        action: Option<&'a str>,
        cost: u64,
    ) -> BoxFuture<'a, Result<Charged, Refusal>>
    where
        Self: 'a;
}

/// Whom the account step charges.
pub(super) enum Payer<'a> {
    Known(Known),
    /// The store checks the key in the same step.
    #[cfg_attr(not(feature = "redis"), allow(dead_code))]
    Key(&'a str),
}

/// What the account step decided.
pub(super) struct Charged {
    pub(super) decision: Decision,
    pub(super) account: Name,
    /// Given wherever `account` is no handle.
    pub(super) spend: Option<Money>,
}

/// A request between its two steps.
pub(super) enum Step<'a> {
    Local(&'a Limiter, IpAdmitted),
    Shared(Box<dyn SharedStep + 'a>),
}

impl Windows {
    #[inline]
    pub(super) fn is_local(&self) -> bool {
        matches!(self.0, Place::Local(_))
    }

    #[inline]
    pub(super) async fn admit_ip<'a>(
        &'a self,
        address: IpAddr,
        key: Option<&'a str>,
    ) -> Result<Step<'a>, Refusal> {
        match &self.0 {
            Place::Local(limiter) => match limiter.admit_ip(address) {
                Ok(admitted) => Ok(Step::Local(limiter, admitted)),
                Err(decision) => Err(Refusal::of(decision)),
            },
            Place::Shared(store) => store.admit_ip(address, key).await.map(Step::Shared),
        }
    }

    /// Whether the IP layer would pass over this address.
    pub(super) fn exempts(&self, address: IpAddr) -> bool {
        match &self.0 {
            Place::Local(limiter) => limiter
                .context
                .rules
                .ip_limit(crate::value::address::Address::new(&address))
                .is_none(),
            Place::Shared(store) => store.exempts(address),
        }
    }

    /// The payer's account, charging nothing.
    pub(super) async fn identify(&self, payer: Payer<'_>) -> Option<Name> {
        match (payer, &self.0) {
            (Payer::Known(known), _) => Some(known.name),
            (Payer::Key(key), Place::Shared(store)) => store.find_key(key).await.map(Name::Text),
            (Payer::Key(_), Place::Local(_)) => None,
        }
    }
}

impl Step<'_> {
    #[inline]
    pub(super) fn anonymous(self) -> Decision {
        match self {
            Step::Local(_, admitted) => admitted.anonymous(),
            Step::Shared(step) => step.anonymous(),
        }
    }

    #[inline]
    pub(super) async fn charge(
        self,
        payer: Payer<'_>,
        action: Option<&str>,
        cost: u64,
    ) -> Result<Charged, Refusal> {
        match (self, payer) {
            (Step::Local(limiter, admitted), Payer::Known(known)) => {
                let account = known.into_local(limiter);
                Ok(Charged {
                    decision: admitted.charge(&account, action, cost),
                    account: Name::Handle(account),
                    spend: None,
                })
            }
            (Step::Local(..), Payer::Key(_)) => Err(Refusal::UNAUTHORIZED),
            (Step::Shared(step), Payer::Known(known)) => {
                let payer = Payer::Known(known.completed());
                step.charge(payer, action, cost).await
            }
            (Step::Shared(step), key) => step.charge(key, action, cost).await,
        }
    }
}

impl Charged {
    pub(super) fn spend(&self) -> Money {
        match (self.spend, &self.account) {
            (None, Name::Handle(account)) => account.status().spend(),
            (spend, _) => spend.unwrap_or_default(),
        }
    }
}
