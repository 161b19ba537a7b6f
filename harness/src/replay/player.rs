//! Gives records to a back end, and keeps what a host would keep: keys, places in flight and
//! unsettled requests.

use super::{
    HashMap,
    backend::{Backend, Call, Leftovers, Sender},
    clock::Clock,
    counts::Outcomes,
    grants::{Grant, Grants},
    timeline::{Name, Names, Sorted},
};
use crate::{
    record::{AccountRow, Caller, Op, Request},
    text::{masked, quoted},
};
use anyhow::{Context, Result};
use ringlimit::{Params, Places, Policy, Report, Reservation, Resolved};
use std::{cell::RefCell, collections::BTreeMap, net::IpAddr, time::Duration};

pub(super) struct Player {
    /// By the time at which they are free again. These and the reservations are dropped before
    /// the back end that gave them.
    places: BTreeMap<Duration, Vec<Places>>,
    /// The admitted requests that have an id, with what each reserved.
    unsettled: HashMap<Box<str>, Option<Reservation>>,
    leftovers: RefCell<Leftovers>,
    backend: Box<dyn Backend>,
    clock: Clock,
    now: Duration,
    policy: Policy,
    has_shadows: bool,
    keys: HashMap<Box<str>, Name>,
    grants: Grants,
}

/// A request record, and what became of it.
pub(super) struct Played<'a> {
    pub(super) policy: &'a Policy,
    /// How often the policy has been swapped.
    pub(super) swaps: u64,
    /// On the simulated clock.
    pub(super) t: Duration,
    pub(super) record: &'a Request<&'a str>,
    /// The address under which it was counted.
    pub(super) client: Option<IpAddr>,
    /// Its key's account, if it has one and needs one, whether or not the IP layer let it pass.
    pub(super) account: Option<Name>,
    pub(super) grant: &'a Grant,
    /// As the policy's routes have left it.
    pub(super) request: &'a Resolved<'a>,
    pub(super) outcomes: Outcomes,
    /// How many of the admitted repeats each shadow would have refused.
    pub(super) would_deny: &'a [(&'static str, u32)],
    pub(super) last: &'a Report,
}

fn has_shadows(policy: &Policy) -> bool {
    policy.limits().iter().any(|limit| limit.is_shadow())
}

impl Player {
    /// `backend` has just started with this policy.
    pub(super) fn new(
        backend: Box<dyn Backend>,
        policy: &Policy,
        clock: Clock,
        timeline: &Sorted,
    ) -> Result<Player> {
        let mut player = Player {
            places: BTreeMap::new(),
            unsettled: HashMap::default(),
            leftovers: RefCell::default(),
            backend,
            clock,
            now: clock.start(),
            policy: policy.clone(),
            has_shadows: has_shadows(policy),
            keys: HashMap::default(),
            grants: Grants::new(policy),
        };
        player.backend.set_time(clock.start());
        for row in timeline.accounts() {
            let line = row.line;
            let place = || format!("line {line} of the accounts file cannot be brought in");
            player.import(row, timeline.names()).with_context(place)?;
        }
        Ok(player)
    }

    fn import(&mut self, row: &AccountRow, names: &Names) -> Result<()> {
        let account = self.backend.books().account(&row.account);
        if let Some(name) = names.find(&row.account) {
            self.grants.mention(name);
            (self.keys).extend(row.key.as_deref().map(|key| (key.into(), name)));
        }
        if let Some(spend) = row.spend {
            account.record_delivery(spend)?;
        }
        if row.rpm.is_some() {
            account.set_override_until(row.rpm, self.clock.end(row.rpm_until))?;
        }
        if row.plan.is_some() {
            account.set_stored_plan(row.plan.as_deref())?;
        }
        for (limit, value, until) in &row.limits {
            account.set_stored_limit(limit, Some(*value), self.clock.end(*until))?;
        }
        if let Some(day) = row.billing_day {
            account.set_billing_day(day)?;
        }
        Ok(())
    }

    pub(super) fn policy(&self) -> &Policy {
        &self.policy
    }

    pub(super) fn swaps(&self) -> u64 {
        self.grants.swaps()
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        self.backend.warnings()
    }

    /// The accounts that operations or the accounts file have named.
    pub(super) fn mentioned_accounts(&self) -> Vec<Name> {
        self.grants.mentioned().collect()
    }

    pub(super) fn grant(&mut self, account: Name, names: &Names) -> &Grant {
        let handle = |name| self.backend.books().account(names.text(name));
        (self.grants).get(Some(account), &self.policy, self.now, handle)
    }

    /// Moves the clock, and ends the requests whose time is up.
    #[inline]
    fn advance(&mut self, t: Duration) {
        self.now = self.clock.reading(t);
        while let Some(due) = self.places.first_entry().filter(|it| *it.key() <= self.now) {
            due.remove();
        }
        self.backend.set_time(self.now);
    }

    /// Decides a request record, which may name this account, and shows `look` the result.
    pub(super) fn decide<T>(
        &mut self,
        t: Duration,
        (record, account): (&Request<&str>, Option<Name>),
        names: &Names,
        look: impl FnOnce(&Played<'_>) -> T,
    ) -> Result<T> {
        self.advance(t);
        let (sender, account) = match record.caller {
            Caller::Anonymous => (Sender::Anonymous, None),
            Caller::Account(name) => (Sender::Account(name), account),
            Caller::Key(key) => match self.keys.get(key) {
                Some(&account) => (Sender::Account(names.text(account)), Some(account)),
                None => (Sender::Unknown, None),
            },
        };

        let details = &record.details;
        let mut attributes = &details.attributes;
        let (mut params, with_query): (_, Vec<_>);
        if let Some(query) = details.query {
            params = Params::new(&self.policy);
            // Of two values the first counts, and the reader has warned of them.
            let _ = params.read_query(query);
            let is_new = |&(name, _): &(&str, &str)| attributes.iter().all(|it| it.0 != name);
            let in_query = params.attributes().filter(is_new);
            with_query = in_query.chain(attributes.iter().copied()).collect();
            attributes = &with_query;
        }
        let request = ringlimit::Request::new()
            .address(record.ip)
            .action(record.action)
            .cost(record.cost)
            .method(details.method.unwrap_or("GET"))
            .path(details.path)
            .attributes(attributes)
            .amounts(&details.amounts);

        let client = record.ip.and_then(|ip| self.policy.client(ip));
        self.leftovers.get_mut().would_deny.clear();
        let (outcomes, mut last) = self.backend.decide(&Call {
            request: &request,
            sender,
            repeat: record.repeat,
            meets_ip_layer: client.is_some(),
            may_meet_shadows: self.has_shadows,
            lasts: !details.duration.is_zero(),
            leftovers: &self.leftovers,
        })?;
        if let Some(id) = details.id.filter(|_| last.is_admitted()) {
            self.unsettled.insert(id.into(), last.take_reservation());
        }
        let Leftovers { places, would_deny } = self.leftovers.get_mut();
        if !places.is_empty() {
            let end = self.now.saturating_add(details.duration);
            self.places.entry(end).or_default().append(places);
        }

        let resolved = self.policy.resolve(&request);
        let account = account.filter(|_| !resolved.is_public());
        let handle = |name| self.backend.books().account(names.text(name));
        Ok(look(&Played {
            policy: &self.policy,
            swaps: self.grants.swaps(),
            t: self.now,
            record,
            client,
            account,
            grant: self.grants.get(account, &self.policy, self.now, handle),
            request: &resolved,
            outcomes,
            would_deny,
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
        self.advance(t);
        let mentioned = op.account().and_then(|account| names.find(account));
        mentioned.into_iter().for_each(|it| self.grants.mention(it));
        let named = |account| self.backend.books().account(account);
        let result = match op {
            Op::Key { key, .. } => {
                (self.keys).extend(mentioned.map(|account| (key.as_str().into(), account)));
                Ok(())
            }
            Op::Revoke { key } => match self.keys.remove(key.as_str()) {
                Some(_) => Ok(()),
                None => return Ok(Err(format!("the key {} is unknown", masked(key)))),
            },
            Op::Spend { account, amount } => named(account).record_delivery(*amount).map(drop),
            Op::Refund { account, amount } => named(account).record_refund(*amount).map(drop),
            Op::Total { account, amount } => {
                named(account).set_spend(*amount);
                Ok(())
            }
            Op::Override {
                account,
                rpm,
                until,
            } => named(account).set_override_until(*rpm, self.clock.end(*until)),
            Op::OwnLimit {
                account,
                limit,
                value,
                until,
            } => {
                // Clearing a value is skipped too, if the policy has no such limit by account.
                let is_known = self.policy.check_own_limit(limit, value.unwrap_or(0));
                is_known
                    .and_then(|()| named(account).set_limit(limit, *value, self.clock.end(*until)))
            }
            Op::BillingDay { account, day } => named(account).set_billing_day(*day),
            Op::Plan { account, plan } => named(account).set_plan(plan.as_deref()),
            Op::Settle { id, amounts } => return self.settle(id, amounts),
            Op::Policy(policy) => self.backend.set_policy(policy)?.map(|()| {
                (self.policy, self.has_shadows) = (Policy::clone(policy), has_shadows(policy));
                self.grants.swap_to(policy);
            }),
        };
        Ok(result.map_err(|error| error.to_string()))
    }

    fn settle(&mut self, id: &str, amounts: &[(String, u64)]) -> Result<Result<(), String>> {
        let Some(reserved) = self.unsettled.remove(id) else {
            return Ok(Err(format!(
                "no admitted request with the id {} waits to be settled",
                quoted(id)
            )));
        };
        let amounts = Vec::from_iter(amounts.iter().map(|(name, it)| (name.as_str(), *it)));
        reserved
            .map(|reservation| self.backend.settle(reservation, &amounts))
            .transpose()?;
        Ok(Ok(()))
    }
}
