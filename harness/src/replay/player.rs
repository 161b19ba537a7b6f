//! Gives records to a back end, and keeps what a host would keep: keys and unsettled requests.

use super::{
    backend::{Backend, Call, Local, Sender},
    clock::Clock,
    counts::{ACCOUNT, Outcomes},
    lift::lifted,
    timeline::{Name, Names, Sorted},
};
use crate::{
    record::{AccountRow, Caller, Op, Request},
    text::{masked, quoted},
};
use anyhow::{Context, Result};
use ringlimit::{AccountStatus, Params, Policy, Report, Reservation, Resolved, Source};
use std::{cell::RefCell, net::IpAddr, time::Duration};

pub(super) type HashMap<K, V> =
    std::collections::HashMap<K, V, string_interner::DefaultHashBuilder>;

pub(super) struct Player {
    backend: Box<dyn Backend>,
    clock: Clock,
    policy: Policy,
    /// The back end has this limit at its maximum, whatever `policy` says.
    lifted: Option<&'static str>,
    keys: HashMap<Name, Name>,
    /// The admitted requests that have an id, with what each reserved.
    unsettled: HashMap<Name, Option<Reservation>>,
    /// The accounts that operations have mentioned, each with its limit since it was last
    /// asked for, and the number of swaps before that.
    granted_limits: RefCell<HashMap<Name, Option<(u64, GrantedLimit)>>>,
    swaps: u64,
}

/// The limit that the engine gives for an account that does not meet the account layer.
pub(super) const NO_LIMIT: u32 = u32::MAX;

/// What the policy in force grants an account.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct GrantedLimit {
    /// [`NO_LIMIT`] without a source.
    pub(super) limit: u32,
    pub(super) tier: u32,
    pub(super) source: Option<Source>,
    pub(super) plan: Option<&'static str>,
}

/// A request record, and what became of it.
pub(super) struct Played<'a> {
    pub(super) player: &'a Player,
    /// On the simulated clock.
    pub(super) t: Duration,
    /// The address under which it was counted.
    pub(super) client: Option<IpAddr>,
    /// Its key's account, if it has one and needs one, whether or not the IP layer let it pass.
    pub(super) account: Option<Name>,
    pub(super) id: Option<Name>,
    /// As the policy's routes have left it.
    pub(super) request: &'a Resolved<'a>,
    pub(super) outcomes: Outcomes,
    pub(super) last: &'a Report,
}

impl Player {
    /// `backend` has just started with this policy.
    pub(super) fn new(
        backend: Box<dyn Backend>,
        policy: &Policy,
        clock: Clock,
        timeline: &Sorted,
    ) -> Result<Player> {
        Player::start(backend, policy, None, clock, timeline)
    }

    /// One in this process, perhaps with one limit out of the way.
    pub(super) fn local(
        policy: &Policy,
        lift: Option<&'static str>,
        clock: Clock,
        timeline: &Sorted,
    ) -> Result<Player> {
        let backend = Local::start(&lifted(policy, lift)?, clock, timeline)?;
        Player::start(backend, policy, lift, clock, timeline)
    }

    fn start(
        backend: Box<dyn Backend>,
        policy: &Policy,
        lifted: Option<&'static str>,
        clock: Clock,
        timeline: &Sorted,
    ) -> Result<Player> {
        let mut player = Player {
            backend,
            clock,
            policy: policy.clone(),
            lifted,
            keys: HashMap::default(),
            unsettled: HashMap::default(),
            granted_limits: RefCell::default(),
            swaps: 0,
        };
        for row in timeline.accounts() {
            let place = || {
                format!(
                    "line {} of the accounts file cannot be brought in",
                    row.line
                )
            };
            player.import(row, timeline.names()).with_context(place)?;
        }
        Ok(player)
    }

    fn import(&mut self, row: &AccountRow, names: &Names) -> Result<()> {
        let (account, name) = (
            self.backend.books().account(&row.account),
            names.find(&row.account),
        );
        self.granted_limits
            .get_mut()
            .extend(name.map(|name| (name, None)));
        self.keys
            .extend(row.key.as_ref().and_then(|key| names.find(key)).zip(name));
        if let Some(spend) = row.spend {
            account.record_delivery(spend)?;
        }
        if row.rpm.is_some() && self.lifted != Some(ACCOUNT) {
            account.set_override(row.rpm)?;
        }
        if row.plan.is_some() {
            account.set_stored_plan(row.plan.as_deref())?;
        }
        Ok(())
    }

    pub(super) fn policy(&self) -> &Policy {
        &self.policy
    }

    pub(super) fn swaps(&self) -> u64 {
        self.swaps
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        self.backend.warnings()
    }

    pub(super) fn mentioned_accounts(&self) -> Vec<Name> {
        self.granted_limits.borrow().keys().copied().collect()
    }

    pub(super) fn granted(&self, account: Name, names: &Names) -> GrantedLimit {
        match self.granted_limits.borrow_mut().get_mut(&account) {
            Some(&mut Some((swaps, granted))) if swaps == self.swaps => granted,
            Some(stale) => {
                let status = self.backend.books().account(names.text(account)).status();
                stale.insert((self.swaps, status.into())).1
            }
            None => GrantedLimit {
                limit: self
                    .policy
                    .tiers()
                    .next()
                    .map_or(NO_LIMIT, |(_, limit)| limit),
                tier: 0,
                source: self.policy.tiers().next().map(|_| Source::Tier),
                plan: None,
            },
        }
    }

    /// Decides a request record, and shows `look` the result.
    pub(super) fn decide<T>(
        &mut self,
        t: Duration,
        record: &Request<Name>,
        names: &Names,
        look: impl FnOnce(&Played<'_>) -> T,
    ) -> Result<T> {
        let t = self.clock.reading(t);
        self.backend.set_time(t);
        let (sender, account) = match record.caller {
            Caller::Anonymous => (Sender::Anonymous, None),
            Caller::Account(account) => (Sender::Account(names.text(account)), Some(account)),
            Caller::Key(key) => match self.keys.get(&key) {
                Some(&account) => (Sender::Account(names.text(account)), Some(account)),
                None => (Sender::Unknown, None),
            },
        };

        let (text, details) = (|name| names.text(name), &record.details);
        let action = record.action.map(text);
        let mut request = ringlimit::Request::new()
            .address(record.ip)
            .action(action)
            .cost(record.cost);
        let (params, attributes, amounts): (_, Vec<_>, Vec<_>);
        if !details.is_empty() {
            params = details.query.map(|query| {
                let mut params = Params::new(&self.policy);
                // Of two values the first counts, and the reader has warned of them.
                let _ = params.read_query(text(query));
                params
            });
            let given = (details.attributes.iter()).map(|&(name, value)| (text(name), text(value)));
            let in_query = params.iter().flat_map(Params::attributes);
            attributes = (in_query.filter(|&(name, _)| given.clone().all(|(it, _)| it != name)))
                .chain(given.clone())
                .collect();
            amounts = (details.amounts.iter())
                .map(|&(name, amount)| (text(name), amount))
                .collect();
            request = request
                .method(details.method.map_or("GET", text))
                .path(details.path.map(text))
                .attributes(&attributes)
                .amounts(&amounts);
        }

        let client = record.ip.and_then(|ip| self.policy.client(ip));
        let call = Call {
            request: &request,
            sender,
            repeat: record.repeat,
            meets_ip_layer: client.is_some(),
        };
        let (outcomes, mut last) = self.backend.decide(&call)?;
        if let Some(id) = details.id.filter(|_| last.is_admitted()) {
            self.unsettled.insert(id, last.take_reservation());
        }
        let resolved = self.policy.resolve(&request);
        Ok(look(&Played {
            player: self,
            t,
            client,
            account: account.filter(|_| !resolved.is_public()),
            id: details.id,
            request: &resolved,
            outcomes,
            last: &last,
        }))
    }

    /// Carries out an operation. The inner error says why it changed nothing, with keys masked,
    /// and the replay goes on.
    pub(super) fn apply(
        &mut self,
        t: Duration,
        op: &Op,
        names: &Names,
    ) -> Result<Result<(), String>> {
        self.backend.set_time(self.clock.reading(t));
        let mentioned = op.account().and_then(|account| names.find(account));
        self.granted_limits
            .get_mut()
            .extend(mentioned.map(|account| (account, None)));
        let named = |account| self.backend.books().account(account);
        let result = match op {
            Op::Key { key, .. } => {
                self.keys.extend(names.find(key).zip(mentioned));
                Ok(())
            }
            Op::Revoke { key } => match names.find(key).and_then(|key| self.keys.remove(&key)) {
                Some(_) => Ok(()),
                None => return Ok(Err(format!("the key {} is unknown", masked(key)))),
            },
            Op::Spend { account, amount } => named(account).record_delivery(*amount).map(drop),
            Op::Refund { account, amount } => named(account).record_refund(*amount).map(drop),
            Op::Total { account, amount } => {
                named(account).set_spend(*amount);
                Ok(())
            }
            Op::Override { .. } if self.lifted == Some(ACCOUNT) => Ok(()),
            Op::Override { account, rpm } => named(account).set_override(*rpm),
            Op::Plan { account, plan } => named(account).set_plan(plan.as_deref()),
            Op::Settle { id, amounts } => return self.settle(id, amounts, names),
            Op::Policy(policy) => {
                let swapped = self.backend.set_policy(&lifted(policy, self.lifted)?)?;
                swapped
                    .map(|()| (self.policy, self.swaps) = (Policy::clone(policy), self.swaps + 1))
            }
        };
        Ok(result.map_err(|error| error.to_string()))
    }

    fn settle(
        &mut self,
        id: &str,
        amounts: &[(String, u64)],
        names: &Names,
    ) -> Result<Result<(), String>> {
        let Some(reserved) = names.find(id).and_then(|id| self.unsettled.remove(&id)) else {
            return Ok(Err(format!(
                "no admitted request with the id {} waits to be settled",
                quoted(id)
            )));
        };
        let amounts: Vec<_> = amounts
            .iter()
            .map(|(name, amount)| (name.as_str(), *amount))
            .collect();
        reserved
            .map(|reservation| self.backend.settle(reservation, &amounts))
            .transpose()?;
        Ok(Ok(()))
    }
}

impl From<AccountStatus> for GrantedLimit {
    fn from(status: AccountStatus) -> GrantedLimit {
        GrantedLimit {
            limit: status.usage().limit() as u32,
            tier: status.tier(),
            source: status.source(),
            plan: status.plan(),
        }
    }
}
