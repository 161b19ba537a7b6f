//! A window's edges, and clocks that misbehave.

use crate::rig::{Rig, ip, wire};
use ringlimit::{Clock, Decision, Limiter, ManualClock, Money, Policy};
use std::{
    thread,
    time::{Duration, Instant},
};

/// Every layer has a limit of 3.
fn rig(strict: bool) -> Rig {
    let policy = Policy::builder().strict(strict).ip_limit(3);
    Rig::new(policy.tiers([(Money::ZERO, 3)]).actions([("cancel", 3)]))
}

/// One request to each kind of window.
fn everywhere(rig: &Rig) -> [Decision; 3] {
    let (limiter, canceller) = (&rig.limiter, rig.limiter.account("canceller"));
    canceller.set_override(Some(100)).unwrap();
    let cancel = limiter.check(None, Some("cancel"), || Some(&canceller));
    [rig.visit("203.0.113.7"), rig.request(), cancel]
}

fn admitted(rig: &Rig, requests: usize) -> [usize; 3] {
    let rounds: Vec<_> = (0..requests).map(|_| everywhere(rig)).collect();
    [0, 1, 2].map(|kind| rounds.iter().filter(|of| of[kind].is_admitted()).count())
}

fn waits(rig: &Rig) -> [Option<u64>; 3] {
    everywhere(rig).map(|decision| decision.retry_after())
}

#[test]
fn a_charge_counts_until_its_second_comes_round_again() {
    for (strict, end) in [(false, 60.0), (true, 61.0)] {
        let rig = rig(strict);
        assert_eq!(admitted(rig.at(0.999), 4), [3; 3]);
        assert_eq!(waits(&rig), [Some(end as u64); 3]);
        assert_eq!(waits(rig.at(end - 0.001)), [Some(1); 3]);
        assert_eq!(admitted(rig.at(end), 4), [3; 3]);
    }
}

#[test]
fn a_clock_that_steps_back_gives_no_free_quota_and_no_longer_wait() {
    for step in [0.002, 1.0, 61.0, 3600.0] {
        let rig = rig(false);
        assert_eq!(admitted(rig.at(7200.001), 2), [2; 3]);
        assert_eq!(admitted(rig.at(7200.001 - step), 4), [1; 3]);
        assert_eq!(waits(&rig), [Some(60); 3]);
        assert_eq!(waits(rig.at(7259.0)), [Some(1); 3]);
        assert_eq!(admitted(rig.at(7260.0), 4), [3; 3]);
    }
}

#[test]
fn a_client_that_returns_after_a_long_time_has_a_clean_window() {
    for idle in [1_u32 << 6, 61 << 10, 1 << 16, 1 << 24, 1 << 31] {
        let rig = rig(false);
        for start in [0.0, f64::from(idle)] {
            assert_eq!(admitted(rig.at(start), 1), [1; 3]);
            assert_eq!(admitted(rig.at(start + 1.0), 4), [2; 3]);
            assert_eq!(waits(&rig), [Some(59); 3]);
        }
    }
}

#[test]
fn time_runs_for_a_hundred_years_and_then_stops_without_a_panic() {
    let (rig, century) = (rig(false), 100.0 * 365.25 * 86_400.0);
    assert_eq!(admitted(rig.at(century), 4), [3; 3]);
    assert_eq!(admitted(rig.at(century + 60.0), 4), [3; 3]);
    rig.clock.set(Duration::MAX);
    rig.acme.clear().unwrap();
    assert_eq!(admitted(&rig, 4), [3; 3]);
}

#[test]
fn a_slow_key_lookup_is_charged_when_it_ends() {
    let rig = rig(false);
    let slow_lookup = || Some(&rig.at(30.0).acme);
    assert_eq!(
        wire(rig.limiter.check(ip("203.0.113.7"), None, slow_lookup)),
        "200 Limit=3 Remaining=2 Reset=60 Tier=0 Source=tier"
    );
    assert_eq!(rig.at(89.0).acme.status().usage().used(), 1);
}

#[test]
fn clones_of_a_manual_clock_share_one_time() {
    let clock = ManualClock::new();
    clock.clone().set(Duration::from_secs(2));
    clock.clone().advance(Duration::from_nanos(1));
    assert_eq!(clock.now(), Duration::new(2, 1));
}

/// Each reading is bracketed by the standard clock, so a slow machine only widens the bounds.
#[test]
fn the_system_clock_advances_with_real_time() {
    const SLACK: Duration = Duration::from_millis(300);
    let limiter = Limiter::new(Policy::builder().ip_limit(1).build().unwrap());
    let (address, before_charge) = (ip("203.0.113.7"), Instant::now());
    assert!(limiter.check_ip(address).is_admitted());
    let after_charge = Instant::now();
    loop {
        let at_least = after_charge.elapsed().saturating_sub(SLACK).as_secs();
        let reset = limiter.address_usage(address).unwrap().reset();
        let at_most = (before_charge.elapsed() + SLACK).as_secs() + 1;
        let passed = 60 - reset;
        assert!(
            at_most >= 60 || (at_least..=at_most).contains(&passed),
            "{passed} s passed for the limiter, but {at_least} to {at_most} really"
        );
        if at_least >= 2 {
            break;
        }
        thread::sleep(Duration::from_millis(5));
    }
}
