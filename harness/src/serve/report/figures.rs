//! How long decisions take, and how the accounts of each plan fare.

use ringlimit::http::Event;
use std::{
    collections::BTreeMap,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

/// The upper ends of the histogram's buckets, in microseconds. One more takes the rest.
const BOUNDS: [u64; 13] = [
    10, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 50_000, 100_000, 250_000, 1_000_000,
];
const SHARDS: usize = 32;

#[derive(Default)]
pub(in crate::serve) struct Figures {
    by_time: [u64; BOUNDS.len() + 1],
    pub(in crate::serve) total_time: Duration,
    /// Admitted and denied. Accounts with no plan are under the empty name.
    pub(in crate::serve) by_plan: BTreeMap<&'static str, [u64; 2]>,
}

impl Figures {
    /// Each bucket's upper end in seconds, and the decisions that fell into it.
    pub(in crate::serve) fn buckets(&self) -> Vec<(f64, u64)> {
        let ends = BOUNDS.map(|micros| micros as f64 / 1e6);
        (ends.into_iter().chain([f64::INFINITY]).zip(self.by_time)).collect()
    }
}

/// Each thread writes to a shard of its own, as far as there are shards, so no request waits.
#[derive(Default)]
pub(in crate::serve) struct SharedFigures([Shard; SHARDS]);

#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Figures>);

impl Shard {
    fn lock(&self) -> MutexGuard<'_, Figures> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SharedFigures {
    pub(super) fn count(&self, event: &Event<'_>) {
        // It only spreads threads, so it is Relaxed.
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHARD: usize = THREADS.fetch_add(1, Relaxed) % SHARDS);
        let time = event.elapsed();
        let micros = time.as_micros() as u64;
        let mut figures = self.0[SHARD.with(|shard| *shard)].lock();
        figures.by_time[BOUNDS.iter().take_while(|&&end| end <= micros).count()] += 1;
        figures.total_time += time;
        let outcome = match event.refusal() {
            None => 0,
            Some(refusal) if refusal.denied_by().is_some() => 1,
            Some(_) => return,
        };
        if event.account().is_some() {
            let plan = event.report().decision().plan().unwrap_or_default();
            figures.by_plan.entry(plan).or_default()[outcome] += 1;
        }
    }

    pub(in crate::serve) fn read(&self) -> Figures {
        let mut sum = Figures::default();
        let add = |sums: &mut [u64], counts: &[u64]| {
            (sums.iter_mut().zip(counts)).for_each(|(sum, count)| *sum += count);
        };
        for figures in self.0.iter().map(Shard::lock) {
            add(&mut sum.by_time, &figures.by_time);
            sum.total_time += figures.total_time;
            for (plan, counts) in &figures.by_plan {
                add(sum.by_plan.entry(plan).or_default(), counts);
            }
        }
        sum
    }
}
