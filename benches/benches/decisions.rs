//! The cases of `compare` under criterion. A time is one thread's, for one decision.

use criterion::{BenchmarkId, Criterion, SamplingMode, criterion_group, criterion_main};
use ringlimit_benches::{
    cases::{self, Spread},
    limiters::{Limiter, name},
    prepare::{age, prepare},
    timing::Until,
};
use std::time::Duration;

fn decisions(criterion: &mut Criterion) {
    // `visits` cannot stop after a given number of decisions.
    for case in (cases::fixed().iter()).filter(|case| case.spread != Spread::Visits) {
        let mut group = criterion.benchmark_group(&case.name);
        // Short, or the busiest key would fill its limit.
        group
            .sampling_mode(SamplingMode::Flat)
            .sample_size(10)
            .warm_up_time(Duration::from_millis(200))
            .measurement_time(Duration::from_millis(600));
        for limiter in [Limiter::Ringlimit, Limiter::Governor] {
            let mut ready = None;
            for &threads in case.threads() {
                group.bench_function(BenchmarkId::new(name(limiter), threads), |bencher| {
                    let [(_, entries)] = ready.get_or_insert_with(|| {
                        let mut ready = [(case, prepare(case, &[limiter]).unwrap())];
                        age(&mut ready, Duration::from_secs(4));
                        ready[0].1[0].fill(case);
                        ready
                    });
                    bencher.iter_custom(|decisions| {
                        let run = entries[0].runner.run(threads, Until::Decisions(decisions));
                        // A short run can fall within what has refilled meanwhile.
                        if run.thread_time > Duration::from_millis(30) {
                            assert!(case.is_as_meant(run.admitted, run.denied), "{case}");
                        }
                        Duration::from_secs_f64(run.ns_per_decision() * decisions as f64 / 1e9)
                    });
                });
            }
        }
    }
}

criterion_group!(benches, decisions);
criterion_main!(benches);
