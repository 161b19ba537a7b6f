//! One replay, from a timeline to its results.

use super::{
    HashMap,
    backend::{Backend, Local},
    clock::Clock,
    comparison::{Comparer, Comparison},
    counts::{Counts, IP},
    coverage::{Coverage, Written},
    decisions::DecisionLines,
    limits::LimitProfile,
    player::{Played, Player},
    profile::{Profile, Recorder},
    refusals::{Labels, Refusals, Refused},
    sizing::{Projection, Sizer, Sizing},
    timeline::{Names, Sorted, Step, TimedRecord},
};
use crate::{record::Op, text::counted};
use anyhow::Result;
use ringlimit::Policy;
use serde::Serialize;
use std::{collections::BTreeMap, io::Write, time::Duration};

/// How many refused operations are named.
const NAMED_REFUSALS: u64 = 20;

/// What a replay is to give beside its totals.
#[derive(Default)]
pub struct Wanted<'a> {
    /// Gets one JSON line for each request record.
    pub decisions: Option<&'a mut dyn Write>,
    /// Who was busy and when, which takes some time and memory for each client.
    pub profile: bool,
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
    /// For each shadow, the admitted requests that it would have refused.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub would_deny: BTreeMap<&'static str, u64>,
    /// Lines that held no record, and operations that were refused.
    pub skipped: u64,
    /// The lines that are not blank: records, and those that held none.
    #[serde(skip)]
    pub lines: u64,
    /// From the first record's second to the end of the last one's.
    #[serde(skip)]
    pub seconds: u32,
    /// At the IP layer, without those that are exempt or blocked.
    pub clients: u64,
    pub accounts: u64,
    pub most_refused: Vec<Refused>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub limits: Vec<LimitProfile>,
    pub sizing: Vec<Sizing>,
    /// What the limits whose period is longer than the traffic would refuse, if it is long enough
    /// to tell.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub projected: Option<Projection>,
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
    would_deny: BTreeMap<&'static str, u64>,
    would_be_refusals: Refusals,
    coverage: Coverage<'a>,
    sizer: Sizer,
    recorder: Option<Recorder>,
}

/// The replay under the policy of `--against`.
struct Other {
    player: Player,
    comparer: Comparer,
    /// Only where there is something to project.
    sizer: Option<Sizer>,
}

/// Replays a timeline on a back end that has just started with this policy and this clock.
pub fn run(
    mut timeline: Sorted,
    policy: &Policy,
    backend: Box<dyn Backend>,
    clock: Clock,
    wanted: Wanted<'_>,
) -> Result<Replayed> {
    let seconds = timeline.span() + 1;
    let traffic = clock.start()..clock.start() + Duration::from_secs(seconds.into());
    let mut player = Player::new(backend, policy, clock, &timeline)?;
    let mut other = None;
    if let Some((_, old)) = wanted.against {
        other = Some(Other {
            player: Player::new(Local::start(old, clock, &timeline)?, old, clock, &timeline)?,
            comparer: Comparer::default(),
            sizer: Projection::is_needed(old, &traffic).then(|| Sizer::new(old)),
        });
    }
    let mut notes = Notes::new(policy, &timeline, clock, &wanted);
    let mut decisions =
        (wanted.decisions).map(|out| DecisionLines::new(out, timeline.files().len() > 1));
    let (mut skips, mut refused_ops) = (Vec::new(), 0);

    timeline.drain(
        |record: &TimedRecord<'_>, names: &Names| match record.step {
            Step::Request(request, account) => {
                player.decide(record.t, (request, account), names, |played| {
                    notes.add(played, names);
                    if let Some(other) = &mut other {
                        other
                            .player
                            .decide(record.t, (request, account), names, |old| {
                                other.comparer.add(played, old);
                                other.sizer.as_mut().map(|sizer| sizer.add(old, names));
                            })?;
                    }
                    (decisions.as_mut()).map_or(Ok(()), |lines| lines.write(record, played))
                })?
            }
            Step::Op(op) => {
                let apply = |player: &mut Player, sizer: Option<&mut Sizer>, op: &Op| {
                    let applied = player.apply(record.t, op, names)?;
                    if let Some(sizer) = sizer {
                        sizer.apply(clock.reading(record.t), op, applied.is_err());
                    }
                    anyhow::Ok(applied.err())
                };
                if let Some(other) = &mut other {
                    apply(&mut other.player, other.sizer.as_mut(), op)?;
                }
                if let Some(why) = apply(&mut player, Some(&mut notes.sizer), op)? {
                    refused_ops += 1;
                    if refused_ops <= NAMED_REFUSALS {
                        skips.push(format!(
                            "{}: line {}: skipped: {why}",
                            record.file, record.line
                        ));
                    }
                }
                Ok(())
            }
        },
    )?;

    let mut warnings = [timeline.warnings(), &skips].concat();
    if refused_ops > NAMED_REFUSALS {
        let more = counted(refused_ops - NAMED_REFUSALS, "more operation");
        warnings.push(format!("skipped {more}"));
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
    let mut profile = (notes.recorder.take())
        .map(|recorder| recorder.finish(&timeline, &mut player, notes.sizer.clients()));
    // Its windows make room for sorting the peaks.
    drop(player);
    let overruns = notes.sizer.overruns(&traffic, labels(policy));
    let against = other.zip(wanted.against).map(|(other, (name, old))| {
        let before = other.sizer.map(|it| it.overruns(&traffic, labels(old)));
        Comparison {
            projected: Projection::of(&overruns, &before.unwrap_or_default()),
            ..other.comparer.finish(name, labels(policy), labels(old))
        }
    });
    let sizing = notes.sizer.sizing(labels(policy));
    profile
        .iter_mut()
        .for_each(|it| it.note_lowest_limits(&sizing));
    Ok(Replayed {
        limits: notes.limits(policy, &timeline, &sizing, labels(policy)),
        counts: notes.counts,
        would_deny: notes.would_deny,
        skipped: timeline.skipped() + refused_ops,
        lines: timeline.records() + timeline.skipped(),
        seconds,
        clients: notes.sizer.clients().count(),
        accounts: notes.coverage.accounts(),
        most_refused: notes.refusals.most(None, labels(policy)),
        sizing,
        projected: Projection::of(&overruns, &HashMap::default())
            .filter(|_| seconds >= Projection::LEAST_SECONDS),
        against,
        warnings,
        profile,
    })
}

impl<'a> Notes<'a> {
    fn new(policy: &'a Policy, timeline: &Sorted, clock: Clock, wanted: &Wanted<'_>) -> Notes<'a> {
        let policies = || [policy].into_iter().chain(timeline.swapped_policies());
        let shadows = policies()
            .flat_map(Policy::limits)
            .filter(|it| it.is_shadow());
        let counts = Counts::new(policies());
        Notes {
            refusals: Refusals::default(),
            would_deny: shadows.map(|limit| (limit.name(), 0)).collect(),
            would_be_refusals: Refusals::default(),
            coverage: Coverage::new(policy, wanted.written),
            sizer: Sizer::new(policy),
            recorder: (wanted.profile)
                .then(|| Recorder::new(policy, timeline, clock.start(), &counts)),
            counts,
        }
    }

    #[inline]
    fn add(&mut self, played: &Played<'_>, names: &Names) {
        let outcomes = &played.outcomes;
        self.counts.add(outcomes);
        if outcomes.denied + outcomes.denied_by_ip > 0 {
            (self.refusals).add(played, outcomes.denied_by, outcomes.denied);
            self.refusals.add(played, IP, outcomes.denied_by_ip);
        }
        for &(shadow, requests) in played.would_deny {
            *self.would_deny.entry(shadow).or_default() += u64::from(requests);
            self.would_be_refusals.add(played, shadow, requests);
        }
        self.coverage.add(played);
        let visit = self.sizer.add(played, names);
        if let Some(recorder) = &mut self.recorder {
            recorder.decided(played, visit);
        }
    }

    /// One for each name, in the order in which the policies bring them.
    fn limits(
        &self,
        policy: &Policy,
        timeline: &Sorted,
        sizing: &[Sizing],
        labels: Labels<'_>,
    ) -> Vec<LimitProfile> {
        let mut limits = Vec::<LimitProfile>::new();
        for limit in [policy]
            .into_iter()
            .chain(timeline.swapped_policies())
            .flat_map(Policy::limits)
        {
            let name = limit.name();
            if limits.iter().any(|known| known.name == name) {
                continue;
            }
            let mut profile = LimitProfile::new(limit);
            if let Some(sizing) = sizing.iter().find(|it| it.name == name) {
                (profile.requests, profile.lowest_limit) = (sizing.requests, sizing.highest());
            }
            profile.refused = self.counts.denied.by(name);
            profile.would_deny = self.would_deny.get(name).copied();
            profile.most_refused = match profile.refused {
                0 => self.would_be_refusals.most(Some(name), labels),
                _ => self.refusals.most(Some(name), labels),
            };
            limits.push(profile);
        }
        limits
    }
}
