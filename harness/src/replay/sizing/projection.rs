//! What limits with a longer period than the traffic would refuse, if it went on at the same pace.
//! A day of traffic never reaches a monthly quota, and a check must not pass for that reason.

use super::{
    Sizer,
    study::{SECOND, Study, Terms, nanos},
};
use crate::{
    replay::{HashMap, refusals::Labels},
    text::{grouped, shortened},
};
use ringlimit::{Kind, Limit, Policy};
use serde::Serialize;
use std::{fmt, ops::Range, time::Duration};

/// Any traffic is taken to cover a period this short.
const SHORT: u64 = 60 * SECOND;
const LISTED: usize = 10;

/// It serializes as the summary's `projected`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Projection {
    /// The requests that would be refused in one whole period.
    pub requests: u64,
    /// As many of the traffic's own requests as make the same share.
    #[serde(skip)]
    pub scaled_down: f64,
    /// The largest first.
    pub most: Vec<Overrun>,
}

/// One client that would pass a limit.
#[derive(Clone, Debug, Serialize)]
pub struct Overrun {
    pub client: String,
    pub limit: &'static str,
    pub would_need: u64,
    pub has: u64,
    pub requests: u64,
    /// The period, as a multiple of what the traffic covers of it.
    #[serde(skip)]
    stretch: f64,
}

impl fmt::Display for Overrun {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (client, limit) = (shortened(&self.client, 64), self.limit);
        let (need, has) = (grouped(self.would_need), grouped(self.has));
        write!(
            f,
            "{client} would need {need} of the {limit} limit, and has {has}"
        )
    }
}

/// The time that a client may take to use up a limit.
fn horizon(limit: &Limit) -> u64 {
    match limit.kind() {
        Kind::Bucket { per, burst } => {
            let to_fill = per.as_nanos() * u128::from(burst) / u128::from(limit.limit());
            nanos(per).max(to_fill as u64)
        }
        kind => nanos(kind.period()),
    }
}

/// The period as a multiple of the longest part of one that lies in the traffic, if that is above 1.
fn stretch(limit: &Limit, billing_day: u8, traffic: &Range<Duration>) -> Option<f64> {
    let period = Some(horizon(limit)).filter(|&it| it > SHORT && !limit.is_shadow())?;
    let covered = match limit.period_end(traffic.start, billing_day) {
        Some(end) if end < traffic.end => {
            limit
                .period_end(end, billing_day)
                .filter(|&next| next > traffic.end)?;
            (end - traffic.start).max(traffic.end - end)
        }
        _ => traffic.end - traffic.start,
    };
    (nanos(covered) < period).then(|| period as f64 / nanos(covered) as f64)
}

impl Projection {
    /// Shorter traffic says little of a day or a month. It only shows that a change may matter.
    pub const LEAST_SECONDS: u32 = 3600;

    /// Whether the policy has a limit whose period the traffic may not cover.
    pub(in crate::replay) fn is_needed(policy: &Policy, traffic: &Range<Duration>) -> bool {
        let is_long = |limit| (1..=31).any(|day| stretch(limit, day, traffic).is_some());
        policy.limits().iter().any(is_long)
    }

    /// Of the overruns that go beyond those under another policy. `None` if there are none.
    pub(in crate::replay) fn of(
        overruns: &HashMap<String, Overrun>,
        other: &HashMap<String, Overrun>,
    ) -> Option<Projection> {
        let beyond = overruns.values().filter_map(|own| {
            // Periods may differ, so the other's are counted over this one.
            let before = other.get(&own.client);
            let before = before.map_or(0.0, |it| it.requests as f64 * (own.stretch / it.stretch));
            let requests = own.requests.saturating_sub(before.round() as u64);
            (requests > 0).then(|| Overrun {
                requests,
                ..own.clone()
            })
        });
        let mut most = Vec::from_iter(beyond);
        most.sort_by(|a, b| (b.requests, &a.client).cmp(&(a.requests, &b.client)));
        let requests = (most.iter()).fold(0u64, |sum, it| sum.saturating_add(it.requests));
        let scaled_down = most.iter().map(|it| it.requests as f64 / it.stretch).sum();
        most.truncate(LISTED);
        (requests > 0).then_some(Projection {
            requests,
            scaled_down,
            most,
        })
    }
}

impl Sizer {
    /// Each client's worst, by its name. `traffic` is on the simulated clock.
    pub(in crate::replay) fn overruns(
        &self,
        traffic: &Range<Duration>,
        labels: Labels<'_>,
    ) -> HashMap<String, Overrun> {
        let mut worst = HashMap::<String, Overrun>::default();
        for study in self.of_limits.iter().map(|&at| &self.studies[at]) {
            let stretches = Vec::from_iter((1..=31).map(|day| stretch(&study.limit, day, traffic)));
            if stretches.iter().all(Option::is_none) {
                continue;
            }
            for (slot, peak) in study.windows.peaks() {
                let terms = study.terms_of(slot);
                let stretch = stretches[usize::from(terms.billing_day) - 1];
                let Some(mut overrun) = stretch.and_then(|it| overrun(study, peak, terms, it))
                else {
                    continue;
                };
                overrun.client = study.label(slot, &self.clients, labels);
                let share = |it: &Overrun| it.requests as f64 / it.stretch;
                if (worst.get(&overrun.client)).is_none_or(|it| share(it) < share(&overrun)) {
                    worst.insert(overrun.client.clone(), overrun);
                }
            }
        }
        worst
    }
}

fn overrun(study: &Study, peak: u64, terms: Terms, stretch: f64) -> Option<Overrun> {
    let would_need = (peak as f64 * stretch) as u64;
    let mean_amount = study.amounts as f64 / study.requests as f64;
    (would_need > terms.size).then(|| Overrun {
        client: String::new(),
        limit: study.limit.name(),
        would_need,
        has: terms.size,
        requests: ((would_need - terms.size) as f64 / mean_amount).ceil() as u64,
        stretch,
    })
}
