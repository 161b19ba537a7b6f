//! Takes notes during a replay, the same for every back end.

use super::{
    Calendar, Period, Profile, Series, TierRow, calendar::round_length, ranking::Ranking,
    tallies::Tallies,
};
use crate::replay::{
    counts::{ACCOUNT, Counts},
    grants::{Grant, NO_LIMIT},
    player::{Played, Player},
    sizing::{Decay, Keys, Visit, Windows, nanos},
    timeline::{Name, Sorted},
};
use ringlimit::{Policy, Source};
use std::{collections::HashSet, time::Duration};
use string_interner::Symbol;

const MAX_BUCKETS: u32 = 200;

pub(in crate::replay) struct Recorder {
    first_policy: Policy,
    /// The clock's reading in the first record's second.
    first_second: u64,
    series: Series,
    refusals: Option<Period>,
    clients: Tallies,
    accounts: Tallies,
    /// What each account has asked for in a minute, admitted or not.
    asked: Windows,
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
        Recorder {
            first_policy: policy.clone(),
            first_second: start.as_secs(),
            series: Series {
                start: -i64::from(lead),
                bucket_seconds,
                buckets: vec![zero.clone(); buckets as usize],
            },
            refusals: None,
            clients: Tallies::default(),
            accounts: Tallies::default(),
            asked: Windows::default(),
        }
    }

    #[inline]
    pub(in crate::replay) fn decided(&mut self, played: &Played<'_>, visit: Option<Visit>) {
        let (second, outcomes) = (
            (played.t.as_secs() - self.first_second) as u32,
            &played.outcomes,
        );
        let bucket = (i64::from(second) - self.series.start) as u32 / self.series.bucket_seconds;
        self.series.buckets[bucket as usize].add(outcomes);
        if outcomes.denied + outcomes.denied_by_ip > 0 {
            Period::extend(&mut self.refusals, second);
        }
        if let Some(Visit { client, asked }) = visit {
            let limit = played.policy.ip_limit();
            (self.clients).add(client, second, outcomes.requests(), asked, limit);
            (self.clients).refuse(client, second, outcomes.denied_by_ip, false);
        }

        let requests = outcomes.with_good_key();
        if let Some(account) = played.account.filter(|_| requests > 0) {
            let (number, now) = (account.to_usize() as u32, nanos(played.t));
            let end = played.t.as_secs() + 60 + u64::from(played.policy.is_strict());
            let decay = Decay::At(nanos(Duration::from_secs(end)));
            let cost = played.request.cost().saturating_mul(requests.into());
            self.asked.open(number, now);
            let asked = self.asked.add(number, now, cost, decay);
            (self.accounts).add(number, second, requests, asked, played.grant.limit);
            let by_another = outcomes.denied_by != ACCOUNT;
            (self.accounts).refuse(number, second, outcomes.denied, by_another);
        }
    }

    pub(in crate::replay) fn finish(
        self,
        timeline: &Sorted,
        player: &mut Player,
        addresses: &Keys,
    ) -> Profile {
        let (names, policy) = (timeline.names(), player.policy().clone());
        let mut tiers = tier_rows(&policy);
        let mut silent: HashSet<_> = player.mentioned_accounts().into_iter().collect();
        let mut row_of = |account| tier_row(player.grant(account, names), &policy);
        let (mut clients, mut accounts) = (Ranking::new(), Ranking::new());
        for (number, activity) in self.clients.activities() {
            clients.add(number, activity);
        }
        let named = |(number, it)| Some((Name::try_from_usize(number as usize)?, it));
        for (name, activity) in self.accounts.activities().filter_map(named) {
            accounts.add(name, activity);
            if !silent.is_empty() {
                silent.remove(&name);
            }
            let row = &mut tiers[row_of(name)];
            row.accounts += 1;
            row.refused_accounts += u64::from(activity.refused > 0);
            row.requests += activity.requests;
            row.refused += activity.refused;
        }
        for account in silent {
            tiers[row_of(account)].accounts += 1;
        }
        let client_label = |it| names.client_label(addresses.address(it), policy.ipv6_prefix());
        Profile {
            files: timeline.files().map(String::from).collect(),
            clients: clients.finish(client_label),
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

fn tier_row(granted: &Grant, policy: &Policy) -> usize {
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
