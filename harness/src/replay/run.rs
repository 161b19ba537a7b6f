//! One replay, from a timeline to its results.

use super::{
    backend::Backend,
    clock::Clock,
    comparison::{Comparer, Comparison},
    counts::{ACCOUNT, Counts, IP},
    coverage::{Coverage, Written},
    decisions::DecisionLines,
    player::{Played, Player},
    profile::{Demand, LimitProfile, Profile, Recorder},
    refusals::{Labels, Refusals, Refused},
    timeline::{Names, Sorted, TimedRecord},
};
use crate::{record::Event, text::counted};
use anyhow::Result;
use ringlimit::Policy;
use serde::Serialize;
use std::{collections::HashSet, io::Write, net::IpAddr};
use string_interner::DefaultHashBuilder;

/// How many refused operations are named.
const NAMED_REFUSALS: u64 = 20;

/// What a replay is to give beside its totals.
#[derive(Default)]
pub struct Wanted<'a> {
    /// Gets one JSON line for each request record.
    pub decisions: Option<&'a mut dyn Write>,
    /// A profile takes time, and memory in proportion to the input.
    pub profile: bool,
    /// A profile of each named limit takes one more pass for each that refused something.
    pub limits: bool,
    /// Another policy to compare with, and what it is called.
    pub against: Option<(&'a str, &'a Policy)>,
    /// Says which parts of the policy should have met a request.
    pub written: Written,
}

/// It serializes as the summary of `--json`.
#[derive(Serialize)]
pub struct Replayed {
    #[serde(flatten)]
    pub counts: Counts,
    /// Lines that held no record, and operations that were refused.
    pub skipped: u64,
    /// The lines that are not blank: records, and those that held none.
    #[serde(skip)]
    pub lines: u64,
    /// At the IP layer, without those that are exempt.
    pub clients: u64,
    pub accounts: u64,
    pub most_refused: Vec<Refused>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub limits: Vec<LimitProfile>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub against: Option<Comparison>,
    #[serde(skip)]
    pub warnings: Vec<String>,
    #[serde(skip)]
    pub profile: Option<Profile>,
}

/// Everything that takes note of what the policy decides.
struct Notes<'a> {
    counts: Counts,
    refusals: Refusals,
    coverage: Coverage<'a>,
    /// A profile counts the clients itself.
    clients: Option<Clients>,
    recorder: Option<Recorder>,
    demand: Demand,
}

/// Replays a timeline on a back end that has just started with this policy and this clock.
pub fn run(
    mut timeline: Sorted,
    policy: &Policy,
    backend: Box<dyn Backend>,
    clock: Clock,
    wanted: Wanted<'_>,
) -> Result<Replayed> {
    let mut player = Player::new(backend, policy, clock, &timeline)?;
    let other = wanted
        .against
        .map(|(_, policy)| Player::local(policy, None, clock, &timeline));
    let (mut other, mut comparer) = (other.transpose()?, Comparer::default());
    let counts = Counts::new([policy].into_iter().chain(timeline.swapped_policies()));
    let mut studied: Vec<_> = counts
        .denied
        .named_limits()
        .filter(|_| wanted.limits)
        .collect();
    // Among named limits, the profile's own notes no longer tell how low the account's can be.
    studied.extend((wanted.profile && !studied.is_empty()).then_some(ACCOUNT));
    let mut notes = Notes {
        refusals: Refusals::default(),
        coverage: Coverage::new(policy, wanted.written),
        clients: (!wanted.profile).then(Clients::default),
        recorder: wanted
            .profile
            .then(|| Recorder::new(policy, &timeline, clock.start(), &counts)),
        demand: Demand::new(&studied),
        counts,
    };
    let mut decisions =
        (wanted.decisions).map(|out| DecisionLines::new(out, timeline.files().len() > 1));
    let (mut warnings, mut refused_ops) = (timeline.warnings().to_vec(), 0);
    let lines = timeline.records() + timeline.skipped();

    let visit = |record: &TimedRecord<'_>, names: &Names| match &record.event {
        Event::Request(request) => player.decide(record.t, request, names, |played| {
            notes.add(played, names);
            if let Some(other) = &mut other {
                other.decide(record.t, request, names, |old| comparer.add(played, old))?;
            }
            decisions
                .as_mut()
                .map_or(Ok(()), |lines| lines.write(record, played))
        })?,
        Event::Op(op) => {
            other
                .as_mut()
                .map(|other| other.apply(record.t, op, names))
                .transpose()?;
            match player.apply(record.t, op, names)? {
                Ok(()) => {
                    notes.demand.applied(clock.reading(record.t), op, names);
                    notes
                        .recorder
                        .iter_mut()
                        .for_each(|recorder| recorder.applied(op));
                }
                Err(why) => {
                    refused_ops += 1;
                    if refused_ops <= NAMED_REFUSALS {
                        warnings.push(format!(
                            "{}: line {}: skipped: {why}",
                            record.file, record.line
                        ));
                    }
                }
            }
            Ok(())
        }
    };
    match studied.is_empty() {
        true => timeline.drain(visit)?,
        false => timeline.for_each(visit)?,
    }

    if refused_ops > NAMED_REFUSALS {
        warnings.push(format!(
            "skipped {}",
            counted(refused_ops - NAMED_REFUSALS, "more operation")
        ));
    }
    if other.is_some() && player.swaps() > 0 {
        warnings.push(
            "the trace swaps the policy, and from then on --against compares it with itself".into(),
        );
    }
    warnings.extend(player.warnings());
    warnings.extend(notes.coverage.warnings(&timeline));

    let labels = |policy: &Policy| Labels {
        names: timeline.names(),
        ipv6_prefix: policy.ipv6_prefix(),
    };
    let mut profile = notes
        .recorder
        .map(|recorder| recorder.finish(&timeline, &player));
    drop((player, other));
    let mut limits = notes.demand.finish();
    for limit in &mut limits {
        let refused = notes.counts.denied.by(limit.name);
        // A limit that refused nothing was never in the way.
        if refused > 0 {
            *limit = profile_without(limit.name, policy, clock, &timeline)?;
        }
        let mut policies = [policy].into_iter().chain(timeline.swapped_policies());
        if let Some(first) = policies.find_map(|policy| policy.limit(limit.name)) {
            (limit.limit, limit.period_seconds) =
                (first.limit() as u32, first.period().as_secs() as u32);
        }
        (limit.refused, limit.most_refused) = (
            refused,
            notes.refusals.most(Some(limit.name), labels(policy)),
        );
    }
    if let Some((account, profile)) = limits
        .pop_if(|limit| limit.name == ACCOUNT)
        .zip(profile.as_mut())
    {
        profile.accounts.lowest_limit = account.lowest_limit;
    }
    Ok(Replayed {
        counts: notes.counts,
        skipped: timeline.skipped() + refused_ops,
        lines,
        clients: (profile.as_ref().map(|profile| profile.clients.count))
            .or(notes.clients.map(|clients| clients.count()))
            .unwrap_or(0),
        accounts: notes.coverage.accounts(),
        most_refused: notes.refusals.most(None, labels(policy)),
        limits,
        against: wanted
            .against
            .map(|(name, old)| comparer.finish(name, labels(policy), labels(old))),
        warnings,
        profile,
    })
}

/// What is asked of one limit in a replay in which it is out of the way.
fn profile_without(
    limit: &'static str,
    policy: &Policy,
    clock: Clock,
    timeline: &Sorted,
) -> Result<LimitProfile> {
    let mut player = Player::local(policy, Some(limit), clock, timeline)?;
    let mut demand = Demand::new(&[limit]);
    timeline.for_each(|record, names| match &record.event {
        Event::Request(request) => {
            player.decide(record.t, request, names, |played| demand.add(played, names))
        }
        Event::Op(op) => {
            if player.apply(record.t, op, names)?.is_ok() {
                demand.applied(clock.reading(record.t), op, names);
            }
            Ok(())
        }
    })?;
    Ok(demand.finish().remove(0))
}

impl Notes<'_> {
    fn add(&mut self, played: &Played<'_>, names: &Names) {
        let outcomes = &played.outcomes;
        self.counts.add(outcomes);
        if outcomes.denied + outcomes.denied_by_ip > 0 {
            self.refusals
                .add(played, outcomes.denied_by, outcomes.denied);
            self.refusals.add(played, IP, outcomes.denied_by_ip);
        }
        self.coverage.add(played);
        self.demand.add(played, names);
        if let Some((clients, client)) = self.clients.as_mut().zip(played.client) {
            clients.add(client);
        }
        if let Some(recorder) = &mut self.recorder {
            recorder.decided(played, names);
        }
    }
}

/// The distinct clients, each family in the least memory.
#[derive(Default)]
struct Clients {
    v4: HashSet<u32, DefaultHashBuilder>,
    v6: HashSet<u128, DefaultHashBuilder>,
}

impl Clients {
    fn add(&mut self, client: IpAddr) {
        match client {
            IpAddr::V4(v4) => self.v4.insert(v4.to_bits()),
            IpAddr::V6(v6) => self.v6.insert(v6.to_bits()),
        };
    }

    fn count(&self) -> u64 {
        (self.v4.len() + self.v6.len()) as u64
    }
}
