use super::{KEYS, only, request};
use crate::rig::{Rig, answer, limit};
use proptest::prelude::*;
use ringlimit::{KeyedLimiter, Limit, ManualClock, Quota, Request};
use std::{any::Any, panic, thread, time::Duration};

fn streams(most: u64, by: &[&str]) -> Limit {
    Limit::in_flight("streams", most).by(by)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    /// A step is a key, whether it asks or leaves, and the seconds that pass.
    #[test]
    fn a_key_has_as_many_places_as_it_holds(
        most in 0..4_u64,
        steps in prop::collection::vec((0..30_usize, any::<bool>(), 0..50_u64), 1..200),
    ) {
        let rig = Rig::new(only([streams(most, &["user"]).max_keys(20)]));
        let builder = KeyedLimiter::builder().quota(Quota::in_flight(most)).quota(Quota::per_day(999));
        let keyed = builder.max_keys(20).clock(rig.clock.clone()).build().unwrap();
        let mut held: [Vec<Box<dyn Any>>; 30] = Default::default();
        for (key, asks, seconds) in steps {
            rig.clock.advance(Duration::from_secs(seconds));
            if !asks {
                held[key].pop();
                continue;
            }
            let report = rig.anonymous(Request::new().cost(9).attributes(&[("user", &key.to_string())]));
            let (entered, fits) = (keyed.enter(&key), (held[key].len() as u64) < most);
            prop_assert_eq!((report.is_admitted(), entered.is_ok()), (fits, fits));
            let used = report.decision().usage().unwrap().used();
            held[key].extend(fits.then(|| Box::new((report, entered)) as Box<dyn Any>));
            prop_assert_eq!([used, keyed.usages(&key)[0].used()], [held[key].len() as u64; 2]);
        }
    }
}

#[test]
fn a_refusal_says_one_second_unless_the_limit_is_0() {
    let rig = Rig::new(only([streams(1, KEYS[0])]));
    let _held = rig.decide(request());
    assert_eq!(
        answer(&rig.decide(request())),
        "429 Limit=1 Remaining=0 Reset=1 DeniedBy=streams Retry-After=1"
    );
    rig.swap(only([streams(0, KEYS[0])]));
    assert_eq!(
        answer(&rig.decide(request())),
        "429 Limit=0 Remaining=0 Reset=1 DeniedBy=streams"
    );
}

#[test]
fn a_place_is_held_through_settling_clearing_and_swaps_but_not_a_restart() {
    for by in KEYS {
        let policy = || {
            only([
                streams(1, by),
                limit("tokens", 99, 60).by(by).counts("tokens"),
            ])
        };
        let rig = Rig::new(policy());
        let is_free = |rig: &Rig| rig.decide(request()).is_admitted();
        let mut report = rig.decide(request().amounts(&[("tokens", 5)]));
        let places = report.take_places().unwrap();
        drop(report.take_reservation().unwrap().settle(&[("tokens", 0)]));
        drop(report);
        rig.acme.clear().unwrap();
        rig.swap(only([]));
        rig.at(3600.0).swap(policy());
        assert!(!is_free(&rig) && is_free(&rig.restarted(policy())));
        rig.swap(only([]));
        thread::spawn(move || drop(places)).join().unwrap();
        rig.swap(policy());
        assert!(is_free(&rig) && is_free(&rig));
    }
}

#[test]
fn a_panic_a_refusal_by_another_limit_and_a_plain_check_keep_no_place() {
    for by in [KEYS[0], &[]] {
        let rig = Rig::new(only([streams(1, by), limit("few", 3, 60).by(by)]));
        let handler = panic::AssertUnwindSafe(|| {
            let _report = rig.decide(request());
            panic::resume_unwind(Box::new(()));
        });
        assert!(panic::catch_unwind(handler).is_err());
        assert_eq!(rig.burst(None, 5), 2);
        assert_eq!(rig.at(60.0).burst(None, 5), 3);
    }
    let keyed = KeyedLimiter::new(Quota::in_flight(1)).unwrap();
    assert!(keyed.check("a").is_ok() && keyed.check("a").is_ok());
    let place = keyed.enter("a").unwrap();
    keyed.clear("a");
    assert!(keyed.check("a").is_err());
    place.settle(7);
    assert_eq!(keyed.usage("a").used(), 0);
}

#[test]
fn a_full_table_evicts_no_place_and_takes_a_newcomer_once_one_is_free() {
    let builder = KeyedLimiter::builder()
        .quota(Quota::in_flight(1))
        .max_keys(10);
    let limiter = builder.clock(ManualClock::new()).build().unwrap();
    assert!((0..1000).all(|key| limiter.check(&key).is_ok()));
    let mut held = Vec::from_iter((0..1000).map_while(|key| limiter.enter(&key).ok()));
    assert!((10..100).contains(&held.len()));
    assert_eq!(
        limiter.enter(&-1).unwrap_err().wait(),
        Some(Duration::from_secs(1))
    );
    assert!((0..held.len()).all(|key| limiter.usage(&key).used() == 1));
    held.truncate(10);
    assert!(limiter.enter(&-1).is_ok());
}

#[test]
fn a_table_that_was_full_refuses_no_newcomer_once_it_is_back_at_its_ceiling() {
    let builder = KeyedLimiter::builder().quota(Quota::in_flight(1));
    let builder = builder.max_keys(1000).clock(ManualClock::new());
    let limiter = builder.build().unwrap();
    let mut held = Vec::from_iter((0..2000).filter_map(|key| limiter.enter(&key).ok()));
    assert!(held.len() < 2000);
    let mut dice = 1_usize;
    while held.len() >= 1000 {
        dice = dice * 75 % 65_537;
        drop(held.swap_remove(dice % held.len()));
    }
    assert!((2000..22_000).all(|key| limiter.check(&key).is_ok()));
}
