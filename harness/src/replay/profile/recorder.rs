//! Takes notes during a replay, the same for every back end.

use super::{
    Calendar, Period, Profile, Series, TierRow,
    accounts::{self, ActionRule, Call, Charge, Charges},
    calendar::round_length,
    clients::{self, Visit},
    ranking::Ranking,
};
use crate::{
    record::{Caller, Op, Request},
    replay::Counts,
    replay::timeline::{Name, Names, Sorted},
};
use ringlimit::Policy;
use std::net::IpAddr;
use string_interner::DefaultHashBuilder;

const MAX_BUCKETS: u32 = 200;

type HashMap<K, V> = std::collections::HashMap<K, V, DefaultHashBuilder>;

pub struct Recorder {
    first_policy: Policy,
    policy: Policy,
    swaps: u64,
    actions: HashMap<String, ActionRule>,
    action_windows: u64,
    keys: HashMap<Name, Name>,
    /// Of the accounts that operations have mentioned.
    standings: HashMap<Name, Standing>,
    series: Series,
    refusals: Option<Period>,
    visits: Vec<Visit>,
    calls: Vec<Call>,
    charges: Charges,
}

#[derive(Clone, Copy, Default)]
struct Standing {
    spend_units: u64,
    custom: Option<u32>,
}

impl Standing {
    /// The tier that it has earned, with that tier's limit.
    fn tier(self, policy: &Policy) -> (usize, u32) {
        let reached = policy
            .tiers()
            .take_while(|(minimum, _)| minimum.units() <= self.spend_units);
        reached
            .map(|(_, limit)| limit)
            .enumerate()
            .last()
            .unwrap_or_default()
    }

    /// Its row among the [`TierRow`]s, of which the last is for overrides.
    fn row(self, policy: &Policy) -> usize {
        self.custom
            .map_or_else(|| self.tier(policy).0, |_| policy.tiers().len())
    }
}

impl Recorder {
    pub fn new(policy: &Policy, timeline: &Sorted) -> Recorder {
        let bucket_seconds = round_length(timeline.span().div_ceil(MAX_BUCKETS));
        let lead = (timeline.first_second() % u64::from(bucket_seconds)) as u32;
        let buckets = (lead + timeline.span()) / bucket_seconds + 1;
        let mut recorder = Recorder {
            first_policy: policy.clone(),
            policy: policy.clone(),
            swaps: 0,
            actions: HashMap::default(),
            action_windows: 0,
            keys: HashMap::default(),
            standings: HashMap::default(),
            series: Series {
                start: -i64::from(lead),
                bucket_seconds,
                buckets: vec![Counts::default(); buckets as usize],
            },
            refusals: None,
            visits: Vec::new(),
            calls: Vec::new(),
            charges: Charges::default(),
        };
        recorder.follow_actions();
        recorder
    }

    /// An action that the policy no longer limits loses its window.
    fn follow_actions(&mut self) {
        let rule = |(name, limit): (&str, u32)| {
            self.action_windows += 1;
            let window = self
                .actions
                .get(name)
                .map_or(self.action_windows, |rule| rule.window);
            (name.to_owned(), ActionRule { window, limit })
        };
        self.actions = self.policy.actions().map(rule).collect();
    }

    /// Notes an operation that the back end has carried out.
    pub fn applied(&mut self, op: &Op, names: &Names) {
        let account = op.account().and_then(|account| names.find(account));
        let standing = account.map(|account| self.standings.entry(account).or_default());
        match (op, standing) {
            (Op::Key { key, .. }, _) => self.keys.extend(names.find(key).zip(account)),
            (Op::Revoke { key }, _) => {
                names.find(key).and_then(|key| self.keys.remove(&key));
            }
            (Op::Spend { amount, .. }, Some(standing)) => standing.spend_units += amount.units(),
            (Op::Refund { amount, .. }, Some(standing)) => standing.spend_units -= amount.units(),
            (Op::Override { rpm, .. }, Some(standing)) => standing.custom = *rpm,
            (Op::Policy(policy), _) => {
                self.policy.clone_from(policy);
                self.swaps += 1;
                self.follow_actions();
            }
            (_, None) => {}
        }
    }

    /// Notes a record's requests. `client` is the address under which they were counted.
    pub fn decided(
        &mut self,
        second: u32,
        client: Option<IpAddr>,
        request: &Request<Name>,
        counts: Counts,
        names: &Names,
    ) {
        let bucket =
            (i64::from(second) - self.series.start) / i64::from(self.series.bucket_seconds);
        self.series.buckets[bucket as usize] += counts;
        if counts.denied.total() > 0 {
            Period::extend(&mut self.refusals, second);
        }
        let (requests, refused) = (request.repeat, counts.denied.ip as u32);
        let limit = self.policy.ip_limit();
        self.visits.extend(client.map(|client| Visit {
            client: client.into(),
            second,
            requests,
            refused,
            limit,
        }));

        let account = match request.caller {
            Caller::Anonymous => None,
            Caller::Key(key) => self.keys.get(&key).copied(),
            Caller::Account(account) => Some(account),
        };
        if let Some(account) = account.filter(|_| refused < requests) {
            let standing = self.standings.get(&account).copied().unwrap_or_default();
            let action = request
                .action
                .map(|name| names.text(name).trim_ascii().to_ascii_lowercase());
            let charge = Charge {
                cost: request.cost,
                limit: standing
                    .custom
                    .unwrap_or_else(|| standing.tier(&self.policy).1),
                action: action.and_then(|name| self.actions.get(&name).copied()),
            };
            self.calls.push(Call {
                account,
                order: self.calls.len() as u32,
                second,
                requests: requests - refused,
                refused: (counts.denied.account + counts.denied.action) as u32,
                refused_by_action: counts.denied.action as u32,
                charge: self.charges.insert_full(charge).0 as u32,
            });
        }
    }

    pub fn finish(mut self, timeline: &Sorted) -> Profile {
        let (names, policy) = (timeline.names(), &self.policy);
        let row = |terms| TierRow {
            terms,
            ..TierRow::default()
        };
        let mut tiers: Vec<TierRow> = policy.tiers().map(Some).chain([None]).map(row).collect();
        let mut accounts = Ranking::new();
        accounts::study(
            self.calls,
            &self.charges,
            policy.is_strict(),
            |name, activity, needed| {
                accounts.add(name, activity, needed);
                let row = &mut tiers[self.standings.remove(&name).unwrap_or_default().row(policy)];
                row.accounts += 1;
                row.refused_accounts += u64::from(activity.refused > 0);
                row.requests += activity.requests;
                row.refused += activity.refused;
            },
        );
        for silent in self.standings.into_values() {
            tiers[silent.row(policy)].accounts += 1;
        }
        Profile {
            files: timeline.files().map(String::from).collect(),
            clients: clients::study(self.visits, policy, names),
            accounts: accounts.finish(|account| names.account_label(account)),
            policy: self.first_policy,
            swaps: self.swaps,
            calendar: Calendar::new(timeline.first_second(), timeline.span()),
            series: self.series,
            refusals: self.refusals,
            tiers,
        }
    }
}
