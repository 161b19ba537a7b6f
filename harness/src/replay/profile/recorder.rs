//! Takes notes during a replay, the same for every back end.

use super::{
    Calendar, Period, Profile, Series, TierRow,
    accounts::{self, ActionRule, Call, Charge, Charges},
    calendar::round_length,
    clients::{self, Visit},
    ranking::Ranking,
};
use crate::{
    record::Op,
    replay::{
        counts::{ACCOUNT, Counts},
        player::{GrantedLimit, HashMap, NO_LIMIT, Played, Player},
        timeline::{Names, Sorted},
    },
};
use ringlimit::{Policy, Source};
use std::{collections::HashSet, time::Duration};

const MAX_BUCKETS: u32 = 200;

pub(in crate::replay) struct Recorder {
    first_policy: Policy,
    /// The clock's reading in the first record's second.
    first_second: u64,
    actions: HashMap<String, ActionRule>,
    action_windows: u64,
    series: Series,
    refusals: Option<Period>,
    visits: Vec<Visit>,
    calls: Vec<Call>,
    charges: Charges,
}

impl Recorder {
    pub(in crate::replay) fn new(
        policy: &Policy,
        timeline: &Sorted,
        start: Duration,
        zero: &Counts,
    ) -> Recorder {
        let bucket_seconds = round_length(timeline.span().div_ceil(MAX_BUCKETS));
        let lead = (timeline.first_second() % u64::from(bucket_seconds)) as u32;
        let buckets = (lead + timeline.span()) / bucket_seconds + 1;
        let mut recorder = Recorder {
            first_policy: policy.clone(),
            first_second: start.as_secs(),
            actions: HashMap::default(),
            action_windows: 0,
            series: Series {
                start: -i64::from(lead),
                bucket_seconds,
                buckets: vec![zero.clone(); buckets as usize],
            },
            refusals: None,
            visits: Vec::new(),
            calls: Vec::new(),
            charges: Charges::default(),
        };
        recorder.follow_actions(policy);
        recorder
    }

    /// An action that the policy no longer limits loses its window.
    fn follow_actions(&mut self, policy: &Policy) {
        let rule = |(name, limit): (&str, u32)| {
            self.action_windows += 1;
            let window = self
                .actions
                .get(name)
                .map_or(self.action_windows, |rule| rule.window);
            (name.to_owned(), ActionRule { window, limit })
        };
        self.actions = policy.actions().map(rule).collect();
    }

    /// Notes an operation that has been carried out.
    pub(in crate::replay) fn applied(&mut self, op: &Op) {
        if let Op::Policy(policy) = op {
            self.follow_actions(policy);
        }
    }

    pub(in crate::replay) fn decided(&mut self, played: &Played<'_>, names: &Names) {
        let (second, outcomes) = (
            (played.t.as_secs() - self.first_second) as u32,
            &played.outcomes,
        );
        let bucket =
            (i64::from(second) - self.series.start) / i64::from(self.series.bucket_seconds);
        self.series.buckets[bucket as usize].add(outcomes);
        if outcomes.denied + outcomes.denied_by_ip > 0 {
            Period::extend(&mut self.refusals, second);
        }
        self.visits.extend(played.client.map(|client| Visit {
            client: client.into(),
            second,
            requests: outcomes.requests(),
            refused: outcomes.denied_by_ip,
            limit: played.player.policy().ip_limit(),
        }));

        if let Some(account) = played.account.filter(|_| outcomes.with_good_key() > 0) {
            let action = played
                .request
                .action()
                .map(str::trim_ascii)
                .and_then(
                    |name| match name.bytes().any(|byte| byte.is_ascii_uppercase()) {
                        true => self.actions.get(&name.to_ascii_lowercase()),
                        false => self.actions.get(name),
                    },
                );
            let charge = Charge {
                cost: played.request.cost(),
                limit: played.player.granted(account, names).limit,
                action: action.copied(),
            };
            self.calls.push(Call {
                account,
                order: self.calls.len() as u32,
                second,
                requests: outcomes.with_good_key(),
                refused: outcomes.denied,
                by_other_limit: outcomes.denied_by != ACCOUNT,
                charge: self.charges.insert_full(charge).0 as u32,
            });
        }
    }

    pub(in crate::replay) fn finish(self, timeline: &Sorted, player: &Player) -> Profile {
        let (names, policy) = (timeline.names(), player.policy());
        let mut tiers = tier_rows(policy);
        let row_of = |account| tier_row(player.granted(account, names), policy);
        let mut silent: HashSet<_> = player.mentioned_accounts().into_iter().collect();
        let mut accounts = Ranking::new();
        accounts::study(
            self.calls,
            &self.charges,
            policy.is_strict(),
            |name, activity, needed| {
                accounts.add(name, activity, needed);
                if !silent.is_empty() {
                    silent.remove(&name);
                }
                let row = &mut tiers[row_of(name)];
                row.accounts += 1;
                row.refused_accounts += u64::from(activity.refused > 0);
                row.requests += activity.requests;
                row.refused += activity.refused;
            },
        );
        for account in silent {
            tiers[row_of(account)].accounts += 1;
        }
        Profile {
            files: timeline.files().map(String::from).collect(),
            clients: clients::study(self.visits, policy, names),
            accounts: accounts.finish(|account| names.account_label(account)),
            policy: self.first_policy,
            swaps: player.swaps(),
            calendar: Calendar::new(timeline.first_second(), timeline.span()),
            series: self.series,
            refusals: self.refusals,
            tiers,
        }
    }
}

/// One for each tier, one for each plan, one for overrides, and without tiers one for the rest.
fn tier_rows(policy: &Policy) -> Vec<TierRow> {
    let row = |name, min_spend, limit| TierRow {
        name,
        min_spend,
        limit,
        ..TierRow::default()
    };
    let tiers = (policy.tiers().enumerate())
        .map(|(tier, (minimum, limit))| row(format!("Tier {tier}"), Some(minimum), Some(limit)));
    let plans = (policy.plans().iter()).map(|plan| {
        row(
            format!("Plan {}", plan.name()),
            None,
            (plan.requests_per_minute()).or((policy.tiers().len() == 0).then_some(NO_LIMIT)),
        )
    });
    tiers
        .chain(plans)
        .chain([row("Override".into(), None, None)])
        .chain((policy.tiers().len() == 0).then(|| row("No plan".into(), None, Some(NO_LIMIT))))
        .collect()
}

fn tier_row(granted: GrantedLimit, policy: &Policy) -> usize {
    let (tiers, plans) = (policy.tiers().len(), policy.plans());
    match plans
        .iter()
        .position(|plan| Some(plan.name()) == granted.plan)
    {
        _ if granted.source == Some(Source::Custom) => tiers + plans.len(),
        Some(plan) => tiers + plan,
        None if tiers == 0 => plans.len() + 1,
        None => granted.tier as usize,
    }
}
