//! The ways in which limiters are known to miscount, one test for each.

use crate::rig::{Rig, money, wire};
use ringlimit::{Layer, MAX_LIMIT, Money, Policy};
use std::{sync::Barrier, thread};

#[test]
fn a_wait_is_rounded_up() {
    let rig = Rig::default();
    assert_eq!(rig.burst(None, 120), 120);
    assert_eq!(
        wire(rig.at(59.7).request()),
        "429 Limit=120 Remaining=0 Reset=1 Tier=0 Source=tier \
         DeniedBy=api_requests_per_minute Retry-After=1"
    );
}

#[test]
fn a_wait_ends_when_the_oldest_charge_leaves() {
    let rig = Rig::default();
    assert_eq!(rig.burst(None, 1) + rig.at(30.0).burst(None, 119), 120);
    assert_eq!(rig.at(31.0).request().retry_after(), Some(29));
    assert_eq!(rig.at(59.999).burst(None, 1), 0);
    assert_eq!(rig.at(60.0).burst(None, 2), 1);
}

#[test]
fn an_idle_client_gets_one_limit_and_no_refill() {
    let rig = Rig::default();
    let admitted = (0..590).map(|tenth| rig.at(f64::from(tenth) / 10.0).burst(None, 10));
    assert_eq!(admitted.sum::<usize>(), 120);
}

#[test]
fn refusals_do_not_count() {
    let rig = Rig::new(Policy::builder().ip_limit(1));
    rig.burst(Some("cancel"), 30);
    rig.burst(None, 90);
    assert!(rig.visit("203.0.113.7").is_admitted());
    for second in 1..=60 {
        rig.at(second.into());
        let retries = [
            rig.visit("203.0.113.7"),
            rig.request(),
            rig.charge(Some("cancel"), 1),
        ];
        assert_eq!(retries.map(|retry| retry.is_admitted()), [second == 60; 3]);
    }
}

#[test]
fn a_refused_action_does_not_spend_the_account() {
    let rig = Rig::default();
    assert_eq!(rig.burst(Some("cancel"), 500), 30);
    assert_eq!(rig.burst(Some("status"), 500), 90);
}

#[test]
fn a_refused_account_does_not_spend_the_action() {
    let rig = Rig::default();
    rig.burst(None, 120);
    assert_eq!(rig.at(30.0).burst(Some("cancel"), 500), 0);
    assert_eq!(rig.at(60.0).burst(Some("cancel"), 500), 30);
}

#[test]
fn a_limit_of_zero_admits_nothing_and_promises_no_retry() {
    let rig = Rig::new(Policy::builder().ip_limit(0).actions([("cancel", 0)]));
    assert_eq!(
        wire(rig.visit("203.0.113.7")),
        "429 Limit=0 Remaining=0 Reset=60 DeniedBy=ip"
    );
    assert_eq!(
        wire(rig.charge(Some("cancel"), 1)),
        "429 Limit=0 Remaining=0 Reset=60 Tier=0 Source=tier DeniedBy=action"
    );
    assert!(rig.request().is_admitted());
    rig.acme.set_override(Some(0)).unwrap();
    assert_eq!(
        wire(rig.at(10.0).request()),
        "429 Limit=0 Remaining=0 Reset=60 Tier=0 Source=custom DeniedBy=api_requests_per_minute"
    );
}

#[test]
fn a_limit_lowered_below_usage_leaves_nothing() {
    let rig = Rig::default();
    rig.acme.set_spend(money("50"));
    assert_eq!(rig.burst(None, 100) + rig.at(10.0).burst(None, 300), 400);
    rig.acme.record_refund(money("40")).unwrap();
    // The first 100 leave at 60 s, and that still frees no slot.
    assert_eq!(
        wire(rig.at(20.0).request()),
        "429 Limit=300 Remaining=0 Reset=50 Tier=1 Source=tier \
         DeniedBy=api_requests_per_minute Retry-After=50"
    );
    assert_eq!(rig.acme.status().usage().used(), 400);
}

#[test]
fn one_of_eight_threads_wins_the_last_slot() {
    let (rig, start) = (Rig::default(), Barrier::new(8));
    for minute in 0..20 {
        assert!(
            rig.at(f64::from(minute * 60))
                .charge(None, 119)
                .is_admitted()
        );
        let race = || {
            start.wait();
            rig.burst(None, 1)
        };
        let winners = thread::scope(|scope| {
            [(); 8]
                .map(|()| scope.spawn(race))
                .map(|racer| racer.join().unwrap())
        });
        assert_eq!(winners.iter().sum::<usize>(), 1);
    }
}

#[test]
fn requests_in_one_nanosecond_all_count() {
    let rig = Rig::default();
    assert_eq!(rig.at(0.5).burst(None, 100), 100);
    assert_eq!(rig.acme.status().usage().used(), 100);
}

#[test]
fn of_two_refusals_the_longer_wait_is_reported_and_the_action_on_a_tie() {
    let refusal = |plain_at, cancels_at, cost| {
        let rig = Rig::default();
        let mut bursts = [(plain_at, None, 90), (cancels_at, Some("cancel"), 30)];
        bursts.sort();
        for (second, action, requests) in bursts {
            assert_eq!(rig.at(f64::from(second)).burst(action, requests), requests);
        }
        // Now the account must lose 31 charges before 1 fits.
        rig.acme.set_override(Some(90)).unwrap();
        let decision = rig.at(20.0).charge(Some("cancel"), cost);
        (decision.denied_by().unwrap(), decision.retry_after())
    };
    assert_eq!(refusal(0, 10, 1), (Layer::Action, Some(50)));
    assert_eq!(refusal(10, 0, 1), (Layer::Account, Some(50)));
    assert_eq!(refusal(10, 10, 1), (Layer::Action, Some(50)));
    assert_eq!(refusal(10, 0, 31), (Layer::Action, None));
    assert_eq!(refusal(10, 0, 91), (Layer::Action, None));
}

#[test]
fn the_highest_limit_counts_exactly_and_no_cost_wraps_around() {
    let policy = Policy::builder().tiers([(Money::ZERO, MAX_LIMIT)]);
    let highest = u64::from(MAX_LIMIT);
    for action in [None, Some("cancel")] {
        let rig = Rig::new(policy.clone().actions([("cancel", MAX_LIMIT)]));
        for cost in [highest + 1, 1 << 24, (1 << 32) + 1, 1 << 63, u64::MAX] {
            let refusal = rig.charge(action, cost);
            assert_eq!((refusal.status(), refusal.retry_after()), (429, None));
        }
        assert_eq!(rig.charge(action, highest - 1).remaining(), Some(1));
        assert_eq!(rig.at(1.0).burst(action, 2), 1);
        assert_eq!(rig.charge(action, highest).retry_after(), Some(60));
    }
}

/// A ring keeps a second's count in 16 bits while that fits.
#[test]
fn large_and_small_seconds_side_by_side_each_free_what_they_took() {
    let costs = [
        0xfffe, 0xffff, 1, 0x1_0000, 0x1_0001, 2, 3, 0xffff, 0x2_0000,
    ];
    for start in [0, 1] {
        let rig = Rig::new(Policy::builder().tiers([(Money::ZERO, MAX_LIMIT)]));
        for (second, cost) in (start..).zip(costs) {
            assert!(
                rig.at(second.into())
                    .charge(None, cost.into())
                    .is_admitted()
            );
        }
        for gone in 0..=costs.len() {
            let status = rig.at(f64::from(start + 59 + gone as u32)).acme.status();
            assert_eq!(
                status.usage().used(),
                u64::from(costs[gone..].iter().sum::<u32>())
            );
        }
    }
}
