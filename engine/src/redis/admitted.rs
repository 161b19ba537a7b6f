//! A decision in two calls, for a host that has work to do between the address and the account.

use super::{RedisStore, Shared, link::unreadable};
use crate::{
    AccountStatus, Decision, Money, Request,
    pipeline::{Charge, Known, Payer},
    store::{KeyId, StoreError, check_override},
};
use futures_util::future::{Either, select};
use smol_str::SmolStr;
use std::{fmt, net::IpAddr, pin::pin, sync::Arc};

/// An account that the host has found by itself, with what its own database says of it.
///
/// What is given here holds for this request, and is not stored. What is not given is read from
/// Redis, where an account that was never written has no spend and no override.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct HostAccount<'a> {
    name: &'a str,
    spend: Option<Money>,
    custom: Option<Option<u32>>,
    plan: Option<Option<&'a str>>,
}

impl<'a> HostAccount<'a> {
    /// The account of this name.
    pub fn new(name: &'a str) -> Self {
        Self {
            name,
            spend: None,
            custom: None,
            plan: None,
        }
    }

    /// Its lifetime spend.
    pub fn with_spend(self, total: Money) -> Self {
        let spend = Some(total);
        Self { spend, ..self }
    }

    /// Its override, or `None` for its tier's limit.
    pub fn with_override(self, requests_per_minute: Option<u32>) -> Self {
        let custom = Some(requests_per_minute);
        Self { custom, ..self }
    }

    /// Its plan, or `None` for none. A plan that the policy lacks counts as none.
    pub fn with_plan(self, plan: Option<&'a str>) -> Self {
        let plan = Some(plan);
        Self { plan, ..self }
    }
}

/// The decision on a request whose account is known.
#[derive(Clone, Debug)]
#[must_use = "a refused request must not reach the handler"]
pub struct Charged {
    decision: Decision,
    account: SmolStr,
    status: AccountStatus,
}

impl Charged {
    /// Whether the request was admitted, and its headers.
    pub fn decision(&self) -> Decision {
        self.decision
    }

    /// The account's name.
    pub fn account(&self) -> &str {
        &self.account
    }

    /// The account after the decision.
    pub fn status(&self) -> AccountStatus {
        self.status
    }
}

impl RedisStore {
    /// The first step of a decision, and its first round trip. Only what it admits can go on to
    /// the account; the inner `Err` is the refusal.
    ///
    /// Give `key_hint` if the request's key is already at hand. On a cluster, a key that is new
    /// to this node is then looked up beside the address, which saves a third round trip. For an
    /// address that is refused, that lookup is neither awaited nor read.
    ///
    /// # Errors
    /// If Redis does not decide, under [`OnOutage::Refuse`](super::OnOutage::Refuse).
    pub async fn admit_ip(
        &self,
        address: Option<IpAddr>,
        key_hint: Option<&[u8]>,
    ) -> Result<Result<Admitted<'_>, Decision>, StoreError> {
        let store = &self.0;
        let hint = key_hint.filter(|_| store.link.is_cluster()).map(KeyId::of);
        let hint = hint.filter(|&id| store.keys.owner(id).is_none());
        let (decision, owner) = match (address, hint) {
            (None, _) => (Decision::UNLIMITED, None),
            (Some(address), None) => (store.charge_address(address).await?, None),
            (Some(address), Some(id)) => {
                let step = pin!(store.charge_address(address));
                // `select` polls the address first, so one that is refused from memory sends no lookup.
                match select(step, Box::pin(store.owner_of(id))).await {
                    Either::Right((owner, step)) => (step.await?, owner.ok()),
                    Either::Left((decision, lookup)) => match decision? {
                        admitted if admitted.is_admitted() => (admitted, lookup.await.ok()),
                        refusal => (refusal, None),
                    },
                }
            }
        };
        if !decision.is_admitted() {
            return Ok(Err(decision));
        }
        if let (Some(id), Some(Some(name))) = (hint, &owner) {
            store.keys.note(id, name);
        }
        let unknown_key = hint.filter(|_| owner == Some(None));
        Ok(Ok(Admitted {
            store,
            address,
            decision,
            unknown_key,
        }))
    }
}

/// A request that the IP layer has admitted and charged, from [`RedisStore::admit_ip`].
///
/// Its calls know no attributes, amounts or routes. [`RedisStore::decide`] takes those.
#[must_use = "the request is not decided yet"]
pub struct Admitted<'a> {
    store: &'a Arc<Shared>,
    address: Option<IpAddr>,
    decision: Decision,
    /// The hint, if it has been found not to be valid.
    unknown_key: Option<KeyId>,
}

impl Admitted<'_> {
    /// Charges the cost to an account that the host has found, to the action if the policy limits
    /// it, and to each named limit that applies: all or nothing. A cost of 0 counts as 1.
    ///
    /// # Errors
    /// If the override is above [`MAX_LIMIT`](crate::MAX_LIMIT), or Redis does not decide under
    /// [`OnOutage::Refuse`](super::OnOutage::Refuse). The cost may then have been charged, once.
    pub async fn charge(
        self,
        account: HostAccount<'_>,
        action: Option<&str>,
        cost: u64,
    ) -> Result<Charged, StoreError> {
        let known = Known {
            spend: account.spend,
            custom: account.custom.map(check_override).transpose()?,
            plan: account.plan.map(|plan| plan.map(SmolStr::new)),
            ..Known::named(account.name)
        };
        let charged = self.charge_payer(Payer::Known(known), action, cost).await?;
        charged.ok_or_else(unreadable)
    }

    /// The same for the account of a stored key. `None` if the key is unknown or revoked: a 401.
    ///
    /// # Errors
    /// If Redis does not decide, and this node may not or has not met the key lately.
    pub async fn charge_key(
        self,
        key: impl AsRef<[u8]>,
        action: Option<&str>,
        cost: u64,
    ) -> Result<Option<Charged>, StoreError> {
        let id = KeyId::of(key);
        match self.unknown_key == Some(id) {
            true => Ok(None),
            false => self.charge_payer(Payer::Key(id), action, cost).await,
        }
    }

    async fn charge_payer(
        self,
        payer: Payer,
        action: Option<&str>,
        cost: u64,
    ) -> Result<Option<Charged>, StoreError> {
        let request = Request::new()
            .address(self.address)
            .action(action)
            .cost(cost);
        let charge = Charge {
            address_step: Some(self.decision),
            payer: Some(payer),
            request: &request,
            routed: Default::default(),
        };
        let (report, status) = self.store.charge(charge).await?;
        Ok(report
            .account()
            .zip(status)
            .map(|(account, status)| Charged {
                decision: report.decision(),
                account: account.into(),
                status,
            }))
    }

    /// Admits a request that needs no account. The decision reports its address's window, and no
    /// named limit is charged.
    pub fn anonymous(self) -> Decision {
        self.decision
    }

    /// Refuses a request whose key the host does not know. Its address stays charged.
    pub fn unauthorized(self) -> Decision {
        Decision::UNAUTHORIZED
    }
}

impl fmt::Debug for Admitted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Admitted").field(&self.decision).finish()
    }
}
