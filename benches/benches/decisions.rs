//! The workloads of `compare` under criterion. A time is one thread's, for one decision.

use clap::ValueEnum;
use criterion::{BenchmarkId, Criterion, SamplingMode, criterion_group, criterion_main};
use ringlimit_benches::{
    limiters::{Limiter, name},
    workload::{Until, Workload},
};
use std::{cell::LazyCell, time::Duration};

fn decisions(criterion: &mut Criterion) {
    // `visits` cannot stop after a given number of decisions.
    let workloads = Workload::value_variants().iter();
    for &workload in workloads.filter(|&&workload| workload != Workload::Visits) {
        let prepare = LazyCell::new(|| workload.generate().unwrap());
        let mut group = criterion.benchmark_group(name(workload));
        group
            .sampling_mode(SamplingMode::Flat)
            .sample_size(10)
            .warm_up_time(Duration::from_secs(1));
        for &limiter in Limiter::value_variants() {
            let runner = LazyCell::new(|| prepare(limiter).unwrap());
            for &threads in workload.threads() {
                group.bench_function(BenchmarkId::new(name(limiter), threads), |bencher| {
                    let runner = &*runner;
                    bencher.iter_custom(|decisions| {
                        let run = runner(threads, Until::Decisions(decisions));
                        // A short run can fall within what a peer has refilled meanwhile.
                        if run.thread_time > Duration::from_millis(200) {
                            workload.check(&run).unwrap();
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
