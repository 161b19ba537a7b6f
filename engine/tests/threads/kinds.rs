//! Buckets, calendar quotas and requests in flight on real threads, with exact results.

use crate::races::{THREADS, limiter, race};
use ringlimit::{KeyedLimiter, Limit, ManualClock, Policy, PolicyBuilder, Quota, Request, Resets};
use std::{
    panic::{self, AssertUnwindSafe},
    sync::atomic::{AtomicU32, Ordering::SeqCst},
    thread,
    time::Duration,
};

const DAY: u64 = 86_400;
/// A limit in the account, and one in a table.
const KEYS: [&[&str]; 2] = [&["account"], &["account", "user"]];

fn only(limits: impl IntoIterator<Item = Limit>) -> PolicyBuilder {
    (limits.into_iter()).fold(Policy::builder().tiers([]), PolicyBuilder::limit)
}

fn request() -> Request<'static> {
    Request::new().attributes(&[("user", "alice")])
}

/// The races are for a key's first charge, its last unit, a refill or a new period, and reuse.
#[test]
fn racing_requests_take_exactly_what_a_bucket_or_a_calendar_quota_has_left() {
    const WINDOWS: u32 = 300;
    let bucket = [(0, 8), (0, 3), (5, 5), (5, 0), (999, 8)];
    let calendar = [(0, 8), (1, 3), (DAY - 1, 0), (DAY, 8), (DAY - 1, 3)];
    for (quota, rounds) in [
        (Quota::per_second(1).burst(11), bucket),
        (Quota::calendar(11, Resets::Day), calendar),
    ] {
        let limits = KEYS.map(|by| Limit::of_kind("quota", quota.limit(), quota.kind()).by(by));
        let named = limits.map(|limit| limiter(only([limit]), 1));
        let clock = ManualClock::new();
        let keyed = KeyedLimiter::builder().quota(quota).clock(clock.clone());
        let keyed = keyed.build().unwrap();
        for (second, admitted) in rounds {
            let (time, expected) = (Duration::from_secs(second), [admitted; WINDOWS as usize]);
            clock.set(time);
            assert_eq!(race(WINDOWS, |_, key| keyed.check(&key).is_ok()), expected);
            for (limiter, clock) in &named {
                clock.set(time);
                let wins = race(WINDOWS, |_, key| {
                    let account = limiter.account(&key.to_string());
                    limiter.decide(&request(), || &account).is_admitted()
                });
                assert_eq!(wins, expected, "{quota:?}, {second} s");
            }
        }
    }
}

#[test]
fn racing_settlements_and_refusals_leave_each_kind_with_the_true_amounts() {
    const STEPS: u32 = 500;
    const ADMITTED: u64 = 3000;
    for by in KEYS {
        let limits = [
            Limit::new("bucket", 1, Duration::from_secs(1)).burst(99_999),
            Limit::calendar("calendar", 99_999, Resets::Billing),
        ];
        let limits = limits.map(|it| it.counts("tokens")).into_iter();
        let calls = Limit::calendar("calls", ADMITTED, Resets::Day);
        let (limiter, _) = limiter(only(limits.chain([calls]).map(|it| it.by(by))), 1);
        let acme = limiter.account("acme");
        let decide = || limiter.decide(&request().amounts(&[("tokens", 5)]), || &acme);
        let amount = |step: u32| u64::from(step % 9);
        let wins = race(STEPS, |_, step| {
            let reservation = decide().take_reservation();
            (reservation.map(|it| it.settle(&[("tokens", amount(step))]))).is_some()
        });
        let settled = (0..).zip(wins).map(|(step, n)| amount(step) * u64::from(n));
        let total: u64 = settled.sum();
        let used = Vec::from_iter(decide().limits().map(|it| it.1.used()));
        assert_eq!(used, [total, total, ADMITTED]);
    }
}

/// Holds a place for a moment, and lets go of it by a return or by a panic.
fn visit<Place>(place: Place, inside: &AtomicU32, most: u32, step: u32) {
    assert!(inside.fetch_add(1, SeqCst) < most);
    if step.is_multiple_of(64) {
        thread::yield_now();
    }
    inside.fetch_sub(1, SeqCst);
    let _ = panic::catch_unwind(AssertUnwindSafe(|| {
        let _place = place;
        if step.is_multiple_of(5) {
            panic::resume_unwind(Box::new(()));
        }
    }));
}

#[test]
fn no_place_is_lost_or_freed_twice_under_panics_swaps_and_clears() {
    for by in KEYS {
        let policy = || only([Limit::in_flight("streams", 3).by(by)]);
        let ((limiter, _), inside) = (limiter(policy(), 1), AtomicU32::new(0));
        let acme = limiter.account("acme");
        let enter = || limiter.decide(&request(), || &acme).take_places();
        let _throughout = enter().unwrap();
        let wins = race(2000, |thread, step| {
            if thread == 0 && step.is_multiple_of(50) {
                limiter.set_policy(policy().build().unwrap()).unwrap();
                acme.clear().unwrap();
            }
            enter().map(|it| visit(it, &inside, 2, step)).is_some()
        });
        assert!(wins.iter().sum::<u32>() > 0);
        let places = [(); 3].map(|()| enter());
        assert_eq!(places.iter().flatten().count(), 2);
    }
}

#[test]
fn no_place_is_lost_while_keys_take_each_others_records() {
    const KEYS: u32 = 100;
    let builder = KeyedLimiter::builder().quota(Quota::in_flight(1));
    let limiter = builder.max_keys(2 * THREADS as usize).build().unwrap();
    let inside = [const { AtomicU32::new(0) }; KEYS as usize];
    let wins = race(3000, |thread, step| {
        let key = (step + thread / 2) % KEYS;
        let place = limiter.enter(&key);
        (place.map(|it| visit(it, &inside[key as usize], 1, step))).is_ok()
    });
    assert!(wins.iter().sum::<u32>() > 0);
    assert_eq!(
        (limiter.tracked_keys(), limiter.overflowed_requests()),
        (0, 0)
    );
    assert!((0..KEYS).all(|key| limiter.check(&key).is_ok()));
}
