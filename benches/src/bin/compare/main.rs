//! Times ringlimit beside its peers, in short paired rounds.

mod measure;
mod report;

use clap::{Parser, ValueEnum};
use ringlimit_benches::{
    cases::{self, Case, Group},
    limiters::Limiter,
    prepare::{age, prepare},
};
use std::{num::NonZeroUsize, time::Duration};

/// Times ringlimit beside its peers. A time is the median round's nanoseconds per decision and
/// thread. A ratio is the median, over rounds, of throughput in multiples of governor's in the
/// same round.
#[derive(Parser)]
struct Args {
    /// Print the rows and the means as JSON
    #[arg(long)]
    json: bool,
    /// Print the cases, and time nothing
    #[arg(long)]
    list: bool,
    /// Draw other cases from the same dimensions
    #[arg(long)]
    seed: Option<u64>,
    /// Only these cases, or these groups: original, uses, buckets
    #[arg(long, value_delimiter = ',')]
    case: Vec<String>,
    /// Only these limiters
    #[arg(long, value_delimiter = ',')]
    limiter: Vec<Limiter>,
    /// Only this many threads
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=2))]
    threads: Option<u8>,
    /// Turns for ringlimit and governor; the others get half as many, and visits a quarter
    #[arg(long, default_value = "21")]
    rounds: NonZeroUsize,
    /// The length of a turn in milliseconds; visits runs whole
    #[arg(long, default_value_t = 10)]
    millis: u64,
    /// Seconds for which ringlimit's keys are in use before they are timed
    #[arg(long, default_value_t = 8)]
    warm_up: u64,
}

fn is_called(case: &Case, name: &str) -> bool {
    match name {
        "original" => case.group == Group::Original,
        "uses" => case.group == Group::Use,
        "buckets" => case.group == Group::Bucket,
        _ => case.name == name,
    }
}

fn chosen_cases(args: &Args) -> anyhow::Result<Vec<Case>> {
    let mut cases = args.seed.map_or_else(cases::fixed, cases::drawn);
    for name in &args.case {
        let known = cases.iter().any(|case| is_called(case, name));
        anyhow::ensure!(known, "there is no case {name:?}; --list names them");
    }
    cases.retain(|case| args.case.is_empty() || args.case.iter().any(|it| is_called(case, it)));
    Ok(cases)
}

/// The next cases, which warm up together. They are few enough to fit in memory, and to be timed
/// well within the minute that their windows last.
fn next_together<'a>(cases: &mut &'a [Case], limiters: usize) -> &'a [Case] {
    let mut windows = 0;
    let fitting = cases.iter().take_while(|case| {
        windows += case.keys.max(100_000) * case.periods.len().max(1) * limiters;
        windows <= 12_000_000
    });
    let (together, rest) = cases.split_at(fitting.count().max(1));
    *cases = rest;
    together
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let cases = chosen_cases(&args)?;
    if args.list {
        (cases.iter()).for_each(|case| println!("{:<20}{case}", case.name));
        return Ok(());
    }
    let mut limiters = Limiter::value_variants().to_vec();
    limiters.retain(|it| args.limiter.is_empty() || args.limiter.contains(it));

    let (mut rows, mut waiting) = (Vec::new(), cases.as_slice());
    while !waiting.is_empty() {
        let mut ready = Vec::new();
        for case in next_together(&mut waiting, limiters.len()) {
            ready.push((case, prepare(case, &limiters)?));
        }
        age(&mut ready, Duration::from_secs(args.warm_up));
        for (case, mut entries) in ready {
            eprintln!("{}: {case}", case.name);
            rows.extend(measure::case(&args, case, &mut entries)?);
        }
    }
    if args.json {
        let all = serde_json::json!({ "rows": rows, "means": report::means(&rows) });
        println!("{all:#}");
    } else {
        report::print(&rows, &limiters);
    }
    Ok(())
}
