//! Threads race each other and the clock, and every decision is audited.

use crate::traffic::{Auditor, Dice, Log, Traffic};
use std::{sync::Barrier, thread};

const THREADS: u64 = 8;
/// For each thread, between audits.
const ROUND: u64 = 12_500;

fn stress(decisions: u64, strict: bool) {
    let (traffic, start) = (Traffic::new(strict), Barrier::new(THREADS as usize));
    let mut auditor = Auditor::new(&traffic);
    let race = |seed| {
        let (mut dice, mut log) = (Dice(seed), Log::with_capacity(4 * ROUND as usize));
        start.wait();
        for _ in 0..ROUND {
            if dice.below(500) == 0 {
                traffic.administer(&mut dice);
            }
            traffic.decide(&mut dice, &mut log);
        }
        log
    };
    for round in 0..decisions.div_ceil(THREADS * ROUND) {
        let logs: Vec<Log> = thread::scope(|scope| {
            let seeds = round * THREADS..(round + 1) * THREADS;
            let racers: Vec<_> = seeds.map(|seed| scope.spawn(move || race(seed))).collect();
            let racers = racers.into_iter();
            racers.map(|racer| racer.join().unwrap()).collect()
        });
        auditor.audit(&traffic, logs);
    }
    auditor.assert_coverage();
}

#[test]
fn racing_threads_pass_no_limit_and_lose_no_charge() {
    stress(200_000, false);
    stress(200_000, true);
}

#[test]
#[ignore = "long: 100 million decisions; use --release"]
fn a_hundred_million_decisions_pass_no_limit_and_lose_no_charge() {
    stress(50_000_000, false);
    stress(50_000_000, true);
}
