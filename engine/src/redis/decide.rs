//! The order of the layers, over Redis.

use super::{
    RedisStore, Shared,
    link::unreadable,
    windows::{Charge, Subject},
};
use crate::{
    AccountStatus, Decision, Money,
    store::{KeyId, StoreError, StoreErrorKind},
    value::usage::bounded_cost,
};
use futures_util::future::{Either, select};
use std::{
    fmt,
    net::IpAddr,
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

/// How long after its last use a key still works in an outage.
const SEEN_LATELY: Duration = Duration::from_secs(600);

/// An account that the host has found by itself, with what its own database says of it.
///
/// What is given here holds for this request, and is not stored. What is not given is read from
/// Redis, where an account that was never written has no spend and no override.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct HostAccount<'a> {
    pub(super) name: &'a str,
    pub(super) spend: Option<Money>,
    pub(super) custom: Option<Option<u32>>,
}

impl<'a> HostAccount<'a> {
    /// The account of this name.
    pub fn new(name: &'a str) -> Self {
        Self {
            name,
            spend: None,
            custom: None,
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
}

/// The decision on a request whose account is known.
#[derive(Clone, Debug)]
#[must_use = "a refused request must not reach the handler"]
pub struct Charged {
    pub(super) decision: Decision,
    pub(super) account: Arc<str>,
    pub(super) status: AccountStatus,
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

/// A key with its account, or with `None` if it is not valid.
type Lookup = (KeyId, Option<Arc<str>>);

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
        let store = &*self.0;
        let Some(address) = address else {
            return Ok(store.admit(Decision::UNLIMITED, None));
        };
        let hint = key_hint.filter(|_| store.link.is_cluster()).map(KeyId::of);
        let step = pin!(store.check_address(address));
        let Some(id) = hint.filter(|id| store.keys.get(id).is_none()) else {
            return Ok(store.admit(step.await?, None));
        };
        // `select` polls the address first, so one that is refused from memory sends no lookup.
        let (decision, owner) = match select(step, Box::pin(store.owner_of(id))).await {
            Either::Right((owner, step)) => (step.await?, owner.ok()),
            Either::Left((decision, lookup)) => match decision? {
                admitted if admitted.is_admitted() => (admitted, lookup.await.ok()),
                refusal => (refusal, None),
            },
        };
        Ok(store.admit(decision, owner.map(|owner| (id, owner))))
    }
}

impl Shared {
    fn admit(&self, decision: Decision, hint: Option<Lookup>) -> Result<Admitted<'_>, Decision> {
        let admitted = Admitted {
            store: self,
            decision,
            hint,
        };
        decision.is_admitted().then_some(admitted).ok_or(decision)
    }

    async fn check_address(&self, address: IpAddr) -> Result<Decision, StoreError> {
        let rules = self.rules.load_full();
        let Some(client) = rules.policy.client(address) else {
            return Ok(Decision::UNLIMITED);
        };
        if let Some((until, refusal)) = rules.refused.get(&client)
            && Instant::now() < until
        {
            return Ok(refusal);
        }
        let answer = match (self.charge_address(&rules, client, 1).await, &self.standby) {
            (Err(_), Some(standby)) => return Ok(standby.decide_address(address)),
            (answer, _) => answer?,
        };
        if !answer.decision.is_admitted() {
            let refusal = (answer.second_ends, answer.decision);
            rules.refused.put(client, refusal);
        } else if let Some(standby) = &self.standby {
            standby.follow_address(address);
        }
        Ok(answer.decision)
    }

    async fn charge(
        &self,
        subject: Subject<'_>,
        charge: Charge<'_>,
    ) -> Result<Option<Charged>, StoreError> {
        let answer = self.charge_account(subject, charge).await?;
        if let (Some(answer), Some(standby)) = (&answer, &self.standby) {
            standby.follow_account(&answer.charged, charge);
        }
        Ok(answer.map(|answer| answer.charged))
    }

    /// A key's entry and its account are in different slots. So a node remembers the account,
    /// and the script checks in the account's own slot that this is still true.
    async fn charge_in_cluster(
        &self,
        id: KeyId,
        hint: Option<Lookup>,
        charge: Charge<'_>,
    ) -> Result<Option<Charged>, StoreError> {
        let owner = match hint {
            Some((hinted, owner)) if hinted == id => owner,
            _ => {
                if let Some((name, _)) = self.keys.get(&id)
                    && let Some(charged) = self.charge(Subject::KeyOf(id, &name), charge).await?
                {
                    return Ok(Some(charged));
                }
                // New to this node, or revoked and perhaps given to another account since.
                self.owner_of(id).await?
            }
        };
        match owner {
            Some(name) => self.charge(Subject::KeyOf(id, &name), charge).await,
            None => Ok(None),
        }
    }

    /// The account of a key that may be used in an outage.
    pub(super) fn seen_lately(&self, id: KeyId) -> Option<Arc<str>> {
        let (name, seen) = self.standby.as_ref().and_then(|_| self.keys.get(&id))?;
        (seen.elapsed() < SEEN_LATELY).then_some(name)
    }
}

/// A request that the IP layer has admitted and charged, from [`RedisStore::admit_ip`].
#[must_use = "the request is not decided yet"]
pub struct Admitted<'a> {
    store: &'a Shared,
    decision: Decision,
    hint: Option<Lookup>,
}

fn once(action: Option<&str>, cost: u64) -> Charge<'_> {
    Charge {
        action,
        cost: bounded_cost(cost),
        times: 1,
    }
}

impl Admitted<'_> {
    /// Charges the cost to an account that the host has found and, if the policy limits it, to
    /// the action: both or neither. A cost of 0 counts as 1.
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
        let (store, charge) = (self.store, once(action, cost));
        let answer = store.charge(Subject::Named(account), charge).await;
        match (answer, &store.standby) {
            (Err(error), Some(standby)) if error.kind() == StoreErrorKind::Unavailable => {
                standby.decide_account(account, charge)
            }
            (answer, _) => answer?.ok_or_else(unreadable),
        }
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
        self.charge_key_id(KeyId::of(key), action, cost).await
    }

    pub(super) async fn charge_key_id(
        self,
        id: KeyId,
        action: Option<&str>,
        cost: u64,
    ) -> Result<Option<Charged>, StoreError> {
        let (store, charge) = (self.store, once(action, cost));
        let answer = match store.link.is_cluster() {
            true => store.charge_in_cluster(id, self.hint, charge).await,
            false => store.charge(Subject::Key(id), charge).await,
        };
        let answer = answer.or_else(|error| match (&store.standby, store.seen_lately(id)) {
            (Some(standby), Some(name)) => standby
                .decide_account(HostAccount::new(&name), charge)
                .map(Some),
            _ => Err(error),
        })?;
        if store.link.is_cluster() || store.standby.is_some() {
            match &answer {
                Some(found) => store.keys.put(id, (found.account.clone(), Instant::now())),
                None => store.keys.remove(&id),
            }
        }
        Ok(answer)
    }

    /// Admits a request that needs no account. The decision reports its address's window.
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
