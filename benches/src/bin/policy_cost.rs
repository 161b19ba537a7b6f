//! What named limits and routes add to a decision, in nanoseconds on one thread.
//!
//! `cargo run --release -p ringlimit-benches --no-default-features --bin policy_cost`
//!
//! The policies take turns in short rounds, so that drift in the machine meets them all alike.

use anyhow::{Result, ensure};
use ringlimit::{KeyedLimiter, Limiter, MAX_QUOTA, Quota};
use ringlimit_benches::policies::{Sections, Trial};
use std::{hint::black_box, time::Instant};

const ROUNDS: usize = 101;
const DECISIONS: u32 = 20_000;

fn time(decide: impl Fn(u32) -> bool) -> Result<f64> {
    let start = Instant::now();
    ensure!((0..DECISIONS).all(decide), "a request was refused");
    Ok(start.elapsed().as_secs_f64() * 1e9 / f64::from(DECISIONS))
}

fn median(mut times: Vec<f64>) -> f64 {
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

fn main() -> Result<()> {
    let mut trials = Vec::new();
    for (name, [unmet, by_account, by_text, routes]) in [
        ("the three layers alone", [0, 0, 0, 0]),
        ("1 limit that does not apply", [1, 0, 0, 0]),
        ("100 limits that do not apply", [100, 0, 0, 0]),
        ("1 limit by account", [0, 1, 0, 0]),
        ("4 limits by account", [0, 4, 0, 0]),
        ("1 limit by 32 bytes of text", [0, 0, 1, 0]),
        ("4 limits by 32 bytes of text", [0, 0, 4, 0]),
        ("20 routes", [0, 0, 0, 20]),
        ("2,000 routes", [0, 0, 0, 2000]),
    ] {
        let sections = Sections {
            unmet,
            by_account,
            by_text,
            routes,
        };
        trials.push((name, Trial::new(sections, Limiter::builder())?, Vec::new()));
    }
    let keyed = (KeyedLimiter::builder().quota(Quota::per_minute(MAX_QUOTA))).build()?;
    let keys = Vec::from_iter((0..16).map(|client| format!("{client:032}")));
    let check = |turn: u32| black_box(keyed.check(keys[turn as usize % 16].as_str())).is_ok();

    let mut keyed_times = Vec::new();
    for _ in 0..ROUNDS {
        keyed_times.push(time(check)?);
        for (_, trial, times) in &mut trials {
            trial.account.clear()?;
            times.push(time(|turn| trial.decide(turn))?);
        }
    }
    let (keyed, alone) = (median(keyed_times), median(trials[0].2.clone()));
    println!("| Policy | ns a decision | Added, ns | Added, in keyed decisions of {keyed:.0} ns |");
    println!("|---|--:|--:|--:|");
    for (name, _, times) in trials {
        let time = median(times);
        let added = time - alone;
        println!("| {name} | {time:.0} | {added:.0} | {:.1} |", added / keyed);
    }
    Ok(())
}
