//! How high each limit would have to be for each of its clients, found in the same pass as the
//! replay. A limit's clients are its windows: addresses, accounts, or whatever else it is by.

mod keys;
mod meter;
mod projection;
mod settling;
mod shares;
mod study;
mod trials;
mod windows;

pub use projection::{Overrun, Projection};
pub use shares::{Group, Peak, SHARES, Sizing};
pub(super) use {
    keys::Keys,
    meter::Decay,
    study::nanos,
    windows::{Windows, reach},
};

use super::{
    HashMap,
    counts::{ACCOUNT, ACTION, IP},
    grants::NO_LIMIT,
    player::Played,
    timeline::Names,
};
use crate::record::Op;
use ringlimit::{Limit, Policy};
use settling::Unsettled;
use std::time::Duration;
use string_interner::Symbol;
use study::{END_OF_TEXT, Study, Terms, Usual};
use trials::{Charge, Refusal, Verdict};
use windows::Trial;

const IP_STUDY: usize = 0;
const ACCOUNT_STUDY: usize = 1;

/// A limit, whatever swaps make of it. Its place among the subjects is its trial's number.
struct Subject {
    /// As in a refusal.
    name: &'static str,
    action: Option<String>,
    /// As the first policy that has it gives it.
    first: Limit,
}

#[derive(Default)]
pub(super) struct Sizer {
    subjects: Vec<Subject>,
    studies: Vec<Study>,
    clients: Keys,
    /// The studies of every named limit and action so far.
    by_identity: HashMap<String, usize>,
    /// Those of the policy in force.
    of_limits: Vec<usize>,
    of_actions: HashMap<String, usize>,
    /// Whether a tier or a plan gives an `rpm`.
    has_account_layer: bool,
    unsettled: Unsettled,
    /// When each account's billing day was last set.
    rebilled: HashMap<String, u64>,
    /// These three are for one request at a time.
    charges: Vec<Charge>,
    apart: Vec<(Trial, u32)>,
    key: Vec<u8>,
}

/// A request at the IP layer.
#[derive(Clone, Copy)]
pub(super) struct Visit {
    /// Its number among [`Sizer::clients`].
    pub(super) client: u32,
    /// What the client has asked of its window, admitted or not.
    pub(super) asked: u64,
}

/// The named limit that counts as a layer does.
fn like_a_layer(limit: u32, by: &str) -> Limit {
    Limit::new("layer", limit.into(), Duration::from_secs(60)).by([by])
}

impl Sizer {
    pub(super) fn new(policy: &Policy) -> Sizer {
        let mut sizer = Sizer::default();
        let lowest_tier = policy.tiers().next().map_or(NO_LIMIT, |(_, limit)| limit);
        sizer.start(IP, None, like_a_layer(policy.ip_limit(), "address"), policy);
        sizer.start(ACCOUNT, None, like_a_layer(lowest_tier, "account"), policy);
        sizer.follow(policy);
        sizer
    }

    /// Adds a study, and gives its place.
    fn start(
        &mut self,
        name: &'static str,
        action: Option<&str>,
        limit: Limit,
        policy: &Policy,
    ) -> usize {
        let is_it = |it: &Subject| it.name == name && it.action.as_deref() == action;
        let trial = self.subjects.iter().position(is_it).unwrap_or_else(|| {
            let (action, first) = (action.map(String::from), limit.clone());
            self.subjects.push(Subject {
                name,
                action,
                first,
            });
            self.subjects.len() - 1
        });
        self.studies.push(Study::new(trial as Trial, limit, policy));
        self.studies.len() - 1
    }

    /// The study that a limit had under this identity before, or a new one.
    fn resume(
        &mut self,
        identity: String,
        action: Option<&str>,
        limit: Limit,
        policy: &Policy,
    ) -> usize {
        let name = action.map_or(limit.name(), |_| ACTION);
        let known = self.by_identity.get(&identity).copied();
        let at = known.unwrap_or_else(|| self.start(name, action, limit.clone(), policy));
        self.by_identity.insert(identity, at);
        self.studies[at].resume(limit);
        at
    }

    /// An action that the policy no longer limits loses its usage. A named limit keeps it, in case
    /// it comes back.
    fn follow(&mut self, policy: &Policy) {
        let studies = self.studies.iter_mut().skip(ACCOUNT_STUDY + 1);
        studies.for_each(|study| study.is_in_force = false);
        let earlier = std::mem::take(&mut self.of_actions);
        for (name, limit) in policy.actions() {
            let limit = like_a_layer(limit, "account").actions([name]);
            let at = self.resume(format!("{ACTION} {name}"), Some(name), limit, policy);
            self.of_actions.insert(name.into(), at);
        }
        for at in earlier.into_values() {
            if !self.studies[at].is_in_force {
                self.studies[at].windows.empty();
            }
        }
        self.of_limits = (policy.limits().iter().enumerate())
            .map(|(at, limit)| self.resume(policy.identity(at).into(), None, limit.clone(), policy))
            .collect();
        self.has_account_layer = policy.tiers().len() > 0
            || (policy.plans().iter()).any(|plan| plan.requests_per_minute().is_some());
    }

    pub(super) fn clients(&self) -> &Keys {
        &self.clients
    }

    /// Follows an operation, which the replay may have skipped.
    pub(super) fn apply(&mut self, t: Duration, op: &Op, was_skipped: bool) {
        match op {
            Op::Settle { id, amounts } => {
                self.unsettled
                    .settle(id, amounts, &mut self.studies, nanos(t))
            }
            Op::BillingDay { account, .. } => drop(self.rebilled.insert(account.clone(), nanos(t))),
            Op::Policy(policy) if !was_skipped => self.follow(policy),
            _ => {}
        }
    }

    #[inline]
    pub(super) fn add(&mut self, played: &Played<'_>, names: &Names) -> Option<Visit> {
        let (now, outcomes) = (nanos(played.t), &played.outcomes);
        let visit = played
            .client
            .filter(|_| outcomes.blocked == 0)
            .map(|address| {
                let (client, study) = (
                    self.clients.number_of_address(address),
                    &mut self.studies[IP_STUDY],
                );
                let terms = Terms::plain(played.policy.ip_limit().into());
                let (decay, requests) = (study.decay(now, &terms, 0), outcomes.requests().into());
                study.windows.open(client, now);
                let asked = study.windows.add(client, now, requests, decay);
                study.raise_peak(client, asked, terms);
                study.requests += requests;
                Visit { client, asked }
            });
        let can_be_charged = played.account.is_some() || !self.of_limits.is_empty();
        if can_be_charged && outcomes.with_good_key() > 0 {
            self.list_charges(played, visit, names);
            self.charge(played, now);
        }
        visit
    }

    /// Those of step 3: the named limits, the action and the account.
    fn list_charges(&mut self, played: &Played<'_>, visit: Option<Visit>, names: &Names) {
        let (now, duration) = (nanos(played.t), nanos(played.record.details.duration));
        let (grant, repeats) = (played.grant, played.outcomes.with_good_key());
        let account = played.account.map(|account| names.text(account));
        let Sizer {
            studies,
            charges,
            key,
            ..
        } = self;
        charges.clear();
        let mut list =
            |at: usize, amount: u64, value: Option<u64>, write_key: &dyn Fn(&mut Vec<u8>)| {
                let study = &mut studies[at];
                let slot = match &mut study.keys {
                    Some(keys) => {
                        key.clear();
                        write_key(key);
                        keys.number(key)
                    }
                    None if study.usual.is_by_account => {
                        played.account.map_or(0, |it| it.to_usize() as u32)
                    }
                    None => visit.map_or(0, |visit| visit.client),
                };
                let Usual {
                    is_place,
                    is_shadow,
                    ..
                } = study.usual;
                let (terms, amount) =
                    (study.terms(value, grant), if is_place { 1 } else { amount });
                study.windows.open(slot, now);
                study.requests += u64::from(repeats);
                study.amounts += u128::from(repeats) * u128::from(amount);
                let (trial, mut decay) = (study.trial, study.decay(now, &terms, duration));
                if study.usual.is_billing
                    && let Some(&changed_at) = account.and_then(|it| self.rebilled.get(it))
                {
                    decay = study.rebill(slot, changed_at, terms.billing_day, decay);
                }
                charges.push(Charge {
                    study: at,
                    trial,
                    slot,
                    amount,
                    terms,
                    decay,
                    is_place,
                    is_shadow,
                });
            };

        for applying in played.request.limits(account.is_some()) {
            let (index, limit) = (applying.index(), applying.limit());
            let is_own = account.is_some() && limit.is_by_account();
            let value = is_own.then(|| grant.value_of(index, limit));
            list(self.of_limits[index], applying.amount(), value, &|key| {
                applying.write_key(account.unwrap_or_default(), |it| key.extend_from_slice(it));
            });
        }
        let Some(account) = account else { return };
        let cost = played.request.cost();
        let action = played
            .request
            .action()
            .map(str::trim_ascii)
            .and_then(
                |name| match name.bytes().any(|byte| byte.is_ascii_uppercase()) {
                    true => self.of_actions.get(&name.to_ascii_lowercase()),
                    false => self.of_actions.get(name),
                },
            );
        if let Some(&at) = action {
            list(at, cost, None, &|key| {
                key.extend(account.bytes().chain([END_OF_TEXT]))
            });
        }
        match grant.limit {
            NO_LIMIT if !self.has_account_layer => {}
            NO_LIMIT => list(ACCOUNT_STUDY, cost, Some(u64::MAX), &|_| {}),
            limit => list(ACCOUNT_STUDY, cost, Some(limit.into()), &|_| {}),
        }
    }

    fn charge(&mut self, played: &Played<'_>, now: u64) {
        let (outcomes, charges) = (&played.outcomes, &self.charges);
        let is_reported = |it: &Charge| self.subjects[it.trial as usize].name == outcomes.denied_by;
        let by = (outcomes.denied > 0).then(|| charges.iter().position(is_reported));
        let (admitted, wait) = (outcomes.admitted, outcomes.retry_after);
        let refusal = by.flatten().map(|by| Refusal { by, wait });
        let request = (outcomes.with_good_key(), Verdict { admitted, refusal });
        trials::play(&mut self.studies, charges, request, now, &mut self.apart);
        if let Some(id) = played.record.details.id {
            (self.unsettled).reserve(id, &self.studies, charges, admitted > 0, &self.apart);
        }
    }
}
