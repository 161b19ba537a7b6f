//! Threads race in one table while it grows, reuses records, clears keys and evicts them.

use ringlimit::{KeyedLimiter, ManualClock, Quota};
use std::{
    sync::{
        Barrier,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

const THREADS: u64 = 6;
const LIMIT: u64 = 4;

fn limiter(has_two_quotas: bool, ceiling: usize) -> (KeyedLimiter, ManualClock) {
    let (clock, builder) = (ManualClock::new(), KeyedLimiter::builder());
    let loose = has_two_quotas.then(|| Quota::per_second(1000));
    let builder = loose.into_iter().fold(builder, |all, one| all.quota(one));
    let builder = builder.quota(Quota::per_minute(LIMIT)).max_keys(ceiling);
    (builder.clock(clock.clone()).build().unwrap(), clock)
}

/// Each thread takes every step. They meet now and then, so that they work on the same keys.
fn race(steps: u64, step: impl Fn(u64, u64) + Sync) {
    let meeting = Barrier::new(THREADS as usize);
    thread::scope(|scope| {
        for thread in 0..THREADS {
            let (meeting, step) = (&meeting, &step);
            scope.spawn(move || {
                for at in 0..steps {
                    if at % 500 == 0 {
                        meeting.wait();
                    }
                    step(thread, at);
                }
            });
        }
    });
}

fn counters(length: u64) -> Vec<AtomicU64> {
    Vec::from_iter((0..length).map(|_| AtomicU64::new(0)))
}

fn values(counters: Vec<AtomicU64>) -> impl Iterator<Item = (u64, u64)> {
    (0..).zip(counters.into_iter().map(AtomicU64::into_inner))
}

/// Each round has more keys than the last. Half of those come back, and the others lie idle.
#[test]
fn no_key_passes_its_limit_while_the_table_grows_reuses_and_clears() {
    for has_two_quotas in [false, true] {
        let (limiter, clock) = limiter(has_two_quotas, 20_000);
        for (round, keys) in (0..).zip([100, 300, 1000, 2500, 6000, 14_000]) {
            clock.set(Duration::from_secs(200 * round));
            let key = |at: u64| (at, at % 2 * round);
            let is_cleared = |at| at % 7 == 0;
            let admitted = counters(keys);
            race(keys, |thread, at| {
                if thread == 0 && at % (keys / 40) == 0 {
                    clock.advance(Duration::from_secs(1));
                }
                if is_cleared(at) && thread == at % THREADS {
                    limiter.clear(&key(at));
                }
                let is_admitted = limiter.check(&key(at)).is_ok();
                admitted[at as usize].fetch_add(is_admitted.into(), Relaxed);
            });
            for (at, admitted) in values(admitted) {
                // The clearing thread's own request shows that its key took one record again.
                let (used, most) = (limiter.usages(&key(at)).pop().unwrap().used(), THREADS);
                let right = match is_cleared(at) {
                    true => (LIMIT..=most).contains(&admitted) && (1..=LIMIT).contains(&used),
                    false => (admitted, used) == (LIMIT, LIMIT),
                };
                assert!(
                    right,
                    "round {round}, key {at}: {admitted} admitted, {used} used"
                );
            }
            assert_eq!(limiter.tracked_keys(), keys as usize);
        }
        assert_eq!(limiter.overflowed_requests(), 0);
    }
}

#[test]
fn a_crowd_racing_past_the_ceiling_locks_out_nobody_and_frees_nobody() {
    const CEILING: u64 = 1000;
    const FULL: u64 = CEILING / 4;
    const STEPS: u64 = 10 * CEILING / THREADS;
    for has_two_quotas in [false, true] {
        let (limiter, clock) = limiter(has_two_quotas, CEILING as usize);
        for round in 0..3_u64 {
            clock.set(Duration::from_secs(200 * round));
            let full = |at: u64| (round, THREADS, at % FULL);
            assert!((0..FULL).all(|at| limiter.check_n(&full(at), LIMIT).is_ok()));
            let faults = counters(2);
            race(STEPS, |thread, at| {
                if thread == 0 && at % (STEPS / 40) == 0 {
                    clock.advance(Duration::from_secs(1));
                }
                let used = limiter
                    .check(&(round, thread, at))
                    .map(|usage| usage.used());
                faults[0].fetch_add(u64::from(used.ok() != Some(1)), Relaxed);
                faults[1].fetch_add(limiter.check(&full(at)).is_ok().into(), Relaxed);
            });
            assert_eq!(Vec::from_iter(values(faults)), [(0, 0), (1, 0)]);
            assert!(limiter.tracked_keys() < 2 * CEILING as usize);
        }
        assert!(limiter.overflowed_requests() > 3 * 8 * CEILING);
    }
}
