//! The rounds of one case.

use crate::Args;
use ringlimit_benches::{
    cases::{Case, Group, SECOND, Spread},
    limiters::{Limiter, name},
    prepare::Entry,
    timing::{Run, Until},
};
use std::time::{Duration, Instant};

#[derive(serde::Serialize)]
pub struct Row {
    pub case: String,
    pub group: Group,
    pub shape: String,
    pub threads: usize,
    pub limiter: Limiter,
    pub ns_per_decision: f64,
    /// Throughput in multiples of governor's with its defaults.
    pub over_governor: Option<f64>,
    /// For the limiters that took turns with tuned governor.
    pub over_governor_tuned: Option<f64>,
    pub admitted: u64,
    pub denied: u64,
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// ringlimit and governor take turns alone, so that their ratio does not depend on who else runs.
/// Then the others take turns with governor.
pub fn case(args: &Args, case: &Case, entries: &mut [Entry]) -> anyhow::Result<Vec<Row>> {
    let rounds = match case.spread {
        Spread::Visits => args.rounds.get().div_ceil(4),
        _ => args.rounds.get(),
    };
    let is_headline = |it: Limiter| matches!(it, Limiter::Ringlimit | Limiter::Governor);
    let mut headline = Vec::from_iter(entries.iter_mut().filter(|it| is_headline(it.limiter)));
    let mut rows = take_turns(args, case, &mut headline, rounds)?;
    if entries.iter().any(|it| !is_headline(it.limiter)) {
        let others = (entries.iter_mut()).filter(|it| it.limiter != Limiter::Ringlimit);
        let more = take_turns(args, case, &mut Vec::from_iter(others), rounds.div_ceil(2))?;
        rows.extend(more.into_iter().filter(|row| !is_headline(row.limiter)));
    }
    rows.sort_by_key(|row| row.threads);
    Ok(rows)
}

/// Untimed turns, which fill the caches, and windows of a second.
fn lead_in(case: &Case, entries: &mut [&mut Entry], turn: Until) {
    entries.iter().for_each(|entry| entry.fill(case));
    let length = match case.periods.contains(&SECOND) {
        true => SECOND,
        false => Duration::from_millis(50),
    };
    let start = Instant::now();
    while case.spread != Spread::Visits && !entries.is_empty() && start.elapsed() < length {
        for entry in entries.iter_mut() {
            entry.runner.run(1, turn);
        }
    }
}

fn take_turns(
    args: &Args,
    case: &Case,
    entries: &mut [&mut Entry],
    rounds: usize,
) -> anyhow::Result<Vec<Row>> {
    let (turn, mut rows) = (
        Until::Elapsed(Duration::from_millis(args.millis)),
        Vec::new(),
    );
    lead_in(case, entries, turn);
    let wanted = |&&threads: &&usize| args.threads.is_none_or(|it| usize::from(it) == threads);
    for &threads in case.threads().iter().filter(wanted) {
        let mut runs = vec![Vec::new(); entries.len()];
        for round in 0..rounds {
            // Each goes first as often as any other.
            for place in 0..entries.len() {
                let at = (round + place) % entries.len();
                runs[at].push(entries[at].runner.run(threads, turn));
            }
        }
        for (entry, own) in entries.iter().zip(&runs) {
            let over = |rival| {
                let theirs = &runs[entries.iter().position(|it| it.limiter == rival)?];
                let ratio = |(a, b): (&Run, &Run)| a.ns_per_decision() / b.ns_per_decision();
                Some(median(theirs.iter().zip(own).map(ratio)))
            };
            let total: Run = own.iter().copied().sum();
            // A fixed window that ends admits its whole limit at once, which spoils a few rounds.
            let spoilt = (own.iter()).filter(|run| !case.is_as_meant(run.admitted, run.denied));
            anyhow::ensure!(
                spoilt.count() <= rounds / 3,
                "{} is meant to be {:?}, but {} admitted {} and refused {}",
                case.name,
                case.verdict,
                name(entry.limiter),
                total.admitted,
                total.denied
            );
            rows.push(Row {
                case: case.name.clone(),
                group: case.group,
                shape: case.to_string(),
                threads,
                limiter: entry.limiter,
                ns_per_decision: median(own.iter().map(Run::ns_per_decision)),
                over_governor: over(Limiter::Governor),
                over_governor_tuned: over(Limiter::GovernorTuned),
                admitted: total.admitted,
                denied: total.denied,
            });
        }
    }
    Ok(rows)
}
