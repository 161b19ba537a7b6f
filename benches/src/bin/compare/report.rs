//! The table of results, and their means.

use crate::measure::Row;
use ringlimit_benches::{
    cases::Group,
    limiters::{Limiter, name},
};

/// Defaults against defaults, and tuned against tuned.
const PAIRS: [(&str, Limiter); 2] = [
    ("defaults", Limiter::Ringlimit),
    ("tuned", Limiter::RinglimitTuned),
];

fn ratio(row: &Row) -> Option<f64> {
    match row.limiter {
        Limiter::RinglimitTuned => row.over_governor_tuned,
        _ => row.over_governor,
    }
}

/// ringlimit's throughput in multiples of governor's, over some cases.
#[derive(serde::Serialize)]
pub struct Mean<'a> {
    settings: &'static str,
    over: &'static str,
    threads: usize,
    cases: usize,
    geometric_mean: f64,
    worst: f64,
    worst_case: &'a str,
}

pub fn means(rows: &[Row]) -> Vec<Mean<'_>> {
    let mut means = Vec::new();
    for (settings, limiter) in PAIRS.into_iter().rev() {
        for (over, group) in [
            ("the uses", Some(Group::Use)),
            ("buckets", Some(Group::Bucket)),
            ("all cases", None),
        ] {
            for threads in [1, 2] {
                let ratios = (rows.iter())
                    .filter(|row| (row.limiter, row.threads) == (limiter, threads))
                    .filter(|row| group.is_none_or(|group| row.group == group))
                    .filter_map(|row| Some((ratio(row)?, row.case.as_str())));
                let ratios = Vec::from_iter(ratios);
                let logs: f64 = ratios.iter().map(|it| it.0.ln()).sum();
                let worst = ratios.iter().min_by(|a, b| a.0.total_cmp(&b.0));
                means.extend(worst.map(|&(worst, worst_case)| Mean {
                    settings,
                    over,
                    threads,
                    cases: ratios.len(),
                    geometric_mean: (logs / ratios.len() as f64).exp(),
                    worst,
                    worst_case,
                }));
            }
        }
    }
    means
}

pub fn print(rows: &[Row], limiters: &[Limiter]) {
    let cell = |heading: &str, value: Option<f64>, decimals: usize| {
        let value = value.map_or(String::new(), |it| format!("{it:.decimals$}"));
        print!("{value:>width$}", width = heading.len() + 2);
    };
    println!("Throughput in multiples of governor's, then ns for a decision. A * marks the uses.");
    print!("{:<20}threads", "case");
    PAIRS.iter().for_each(|pair| print!("  {}", pair.0));
    limiters.iter().for_each(|&it| print!("  {}", name(it)));
    println!();
    for line in rows.chunk_by(|a, b| (&a.case, a.threads) == (&b.case, b.threads)) {
        let of = |limiter| line.iter().find(|row| row.limiter == limiter);
        let mark = if line[0].group == Group::Use { "*" } else { "" };
        print!("{:<20}{:>7}", line[0].case.clone() + mark, line[0].threads);
        for (heading, limiter) in PAIRS {
            cell(heading, of(limiter).and_then(ratio), 2);
        }
        for &limiter in limiters {
            let time = of(limiter).map(|row| row.ns_per_decision);
            cell(&name(limiter), time, 1);
        }
        println!();
    }
    println!();
    for it in means(rows) {
        println!(
            "{:<9}{:<10}({:>2}) on {} of 2 threads: geometric mean {:.2}, worst {:.2} in {}",
            it.settings, it.over, it.cases, it.threads, it.geometric_mean, it.worst, it.worst_case
        );
    }
}
