//! Times ringlimit beside its peers, in interleaved rounds.

mod chart;

use clap::{Parser, ValueEnum};
use ringlimit_benches::{
    limiters::{Limiter, name},
    workload::{Run, Until, Workload},
};
use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

/// Times ringlimit beside its peers. A figure is the median round's nanoseconds per decision
/// and thread, and a ratio is throughput in multiples of the fastest peer's.
/// With the defaults it takes about eight minutes.
#[derive(Parser)]
struct Args {
    /// Print the rows as a JSON array
    #[arg(long)]
    json: bool,
    /// Only these workloads
    #[arg(long, value_delimiter = ',')]
    workload: Vec<Workload>,
    /// Only these limiters
    #[arg(long, value_delimiter = ',')]
    limiter: Vec<Limiter>,
    /// How many turns each limiter gets
    #[arg(long, default_value = "9")]
    rounds: NonZeroUsize,
    /// The length of a turn in milliseconds; for ips_1m it is five times this, and visits runs whole
    #[arg(long, default_value_t = 300)]
    millis: u64,
    /// Also draw the result into this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
}

#[derive(serde::Serialize)]
struct Row {
    workload: Workload,
    threads: usize,
    limiter: Limiter,
    ns_per_decision: f64,
    admitted: u64,
    denied: u64,
}

fn chosen<T: ValueEnum>(chosen: &[T]) -> &[T] {
    if chosen.is_empty() {
        T::value_variants()
    } else {
        chosen
    }
}

fn measure(args: &Args, workload: Workload) -> anyhow::Result<Vec<Row>> {
    let prepare = workload.generate()?;
    let ready = |&limiter| Some((limiter, prepare(limiter)?));
    let (limiters, runners): (Vec<_>, Vec<_>) =
        chosen(&args.limiter).iter().filter_map(ready).unzip();
    // A short turn would end before a million addresses had each come round.
    let stretch = if workload == Workload::Ips1m { 5 } else { 1 };
    let turn = Until::Elapsed(Duration::from_millis(args.millis) * stretch);
    let mut rows = Vec::new();
    for &threads in workload.threads() {
        eprintln!("{} on {threads} of 2 threads", name(workload));
        let mut runs = vec![Vec::new(); runners.len()];
        for _ in 0..args.rounds.get() {
            for (runner, runs) in runners.iter().zip(&mut runs) {
                runs.push(runner(threads, turn));
            }
        }
        for (&limiter, mut runs) in limiters.iter().zip(runs) {
            runs.sort_by(|a, b| a.ns_per_decision().total_cmp(&b.ns_per_decision()));
            let ns_per_decision = runs[runs.len() / 2].ns_per_decision();
            let total @ Run {
                admitted, denied, ..
            } = runs.into_iter().sum();
            workload.check(&total)?;
            rows.push(Row {
                workload,
                threads,
                limiter,
                ns_per_decision,
                admitted,
                denied,
            });
        }
    }
    Ok(rows)
}

/// The rows of each workload and number of threads.
fn groups(rows: &[Row]) -> impl Iterator<Item = &[Row]> {
    rows.chunk_by(|a, b| (a.workload, a.threads) == (b.workload, b.threads))
}

fn print_table(rows: &[Row]) {
    for group in groups(rows) {
        println!(
            "{}, {} of 2 threads",
            name(group[0].workload),
            group[0].threads
        );
        // pingora keeps no keys, which is the whole cost of these two workloads.
        let keeps_keys = |row: &&Row| {
            row.limiter != Limiter::Pingora
                || !matches!(row.workload, Workload::Ips1m | Workload::Visits)
        };
        let peers = group.iter().filter(|row| !row.limiter.is_ours());
        let fastest = (peers.filter(keeps_keys).map(|row| row.ns_per_decision)).reduce(f64::min);
        for Row {
            limiter,
            ns_per_decision,
            admitted,
            denied,
            ..
        } in group
        {
            let ratio = fastest.map_or(String::new(), |fastest| {
                format!("{:.2}x", fastest / ns_per_decision)
            });
            println!(
                "  {:<16}{ns_per_decision:>9.1} ns{ratio:>10}{admitted:>13} admitted{denied:>13} refused",
                name(*limiter)
            );
        }
    }
}

fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let mut rows = Vec::new();
    for &workload in chosen(&args.workload) {
        rows.extend(measure(&args, workload)?);
    }
    if args.json {
        println!("{}", serde_json::to_string_pretty(&rows)?);
    } else {
        print_table(&rows);
    }
    args.chart.map_or(Ok(()), |path| chart::draw(&rows, &path))
}
