//! Races on real threads whose result is known exactly.

use ringlimit::{Layer, Limiter, ManualClock, Money, Policy, PolicyBuilder};
use std::{
    net::{IpAddr, Ipv4Addr},
    sync::Barrier,
    thread,
    time::Duration,
};

pub const THREADS: u32 = 8;

pub fn limiter(policy: PolicyBuilder, ceiling: usize) -> (Limiter, ManualClock) {
    let clock = ManualClock::new();
    let builder = Limiter::builder().policy(policy.build().unwrap());
    let builder = builder.max_addresses(ceiling).clock(clock.clone());
    (builder.build().unwrap(), clock)
}

fn address(number: u32) -> IpAddr {
    Ipv4Addr::from_bits(number).into()
}

/// Each thread tries every step. Returns how many of them succeeded at each.
pub fn race(steps: u32, attempt: impl Fn(u32, u32) -> bool + Sync) -> Vec<u32> {
    let start = Barrier::new(THREADS as usize);
    let run = |thread| {
        start.wait();
        Vec::from_iter((0..steps).map(|step| attempt(thread, step)))
    };
    let mut wins = vec![0; steps as usize];
    thread::scope(|scope| {
        let racers = Vec::from_iter((0..THREADS).map(|thread| scope.spawn(move || run(thread))));
        for racer in racers {
            for (wins, won) in wins.iter_mut().zip(racer.join().unwrap()) {
                *wins += u32::from(won);
            }
        }
    });
    wins
}

/// The races are for a window's making, its roll to a new second, its last slots, and its reuse.
#[test]
fn racing_requests_admit_exactly_what_remains() {
    const WINDOWS: u32 = 500;
    for layer in [Layer::Ip, Layer::Account, Layer::Action] {
        let account_limit = if layer == Layer::Account { 19 } else { 1000 };
        let policy = Policy::builder().ip_limit(19).actions([("cancel", 19)]);
        let (limiter, clock) = limiter(policy.tiers([(Money::ZERO, account_limit)]), 1000);
        for (second, admitted) in [(0, 8), (1, 8), (2, 3), (59, 0), (60, 8), (200, 8)] {
            clock.set(Duration::from_secs(second));
            let wins = race(WINDOWS, |_, window| {
                let account = || Some(limiter.account(&window.to_string()));
                let decision = match layer {
                    Layer::Ip => limiter.check_ip(address(window)),
                    Layer::Account => limiter.check(None, None, account),
                    _ => limiter.check(None, Some("cancel"), account),
                };
                decision.is_admitted()
            });
            assert_eq!(wins, [admitted; WINDOWS as usize], "{layer:?}, {second} s");
        }
    }
}

#[test]
fn a_crowd_racing_past_the_ceiling_frees_no_address_at_its_limit() {
    let (limiter, clock) = limiter(Policy::builder().ip_limit(2), 30);
    for minute in 0..10 {
        let resident = |step| address(minute * 10 + step % 10);
        clock.set(Duration::from_secs(u64::from(minute) * 120));
        assert!((0..20).all(|step| limiter.check_ip(resident(step)).is_admitted()));
        let wins = race(59, |thread, step| {
            clock.advance(Duration::from_secs(u64::from(thread == 0)));
            assert!(
                limiter
                    .check_ip(address(1000 + step * THREADS + thread))
                    .is_admitted()
            );
            limiter.check_ip(resident(step)).is_admitted()
        });
        assert_eq!(wins, [0; 59]);
    }
    assert!(limiter.overflowed_requests() > 4000);
}

#[test]
fn racing_deliveries_and_refunds_add_up_and_hold_from_the_next_request() {
    let cent = Money::from_units(1_000_000).unwrap();
    let (limiter, _) = limiter(
        Policy::builder().tiers([(Money::ZERO, 0), (cent, 1_000_000)]),
        1,
    );
    let acme = limiter.account("acme");
    let wins = race(2000, |_, _| {
        acme.record_delivery(cent).unwrap();
        let decision = limiter.check(None, None, || Some(&acme));
        acme.record_refund(cent).unwrap();
        decision.is_admitted()
    });
    assert_eq!(wins, [THREADS; 2000]);
    assert_eq!(acme.status().spend(), Money::ZERO);
    assert_eq!(limiter.check(None, None, || Some(&acme)).limit(), Some(0));
}

/// Each policy refuses `cancel` in another layer, so only a mix of the two could admit it.
#[test]
fn a_decision_never_mixes_two_policies() {
    let policy = |account, action| {
        let policy = Policy::builder().tiers([(Money::ZERO, account)]);
        policy.actions([("cancel", action)])
    };
    let (limiter, _) = limiter(policy(0, 100), 1);
    let acme = limiter.account("acme");
    let policies = [policy(0, 100), policy(100, 0)].map(|policy| policy.build().unwrap());
    let wins = race(2000, |thread, step| {
        if thread % 2 == 0 {
            let next = policies[step as usize % 2].clone();
            limiter.set_policy(next).unwrap();
        }
        limiter
            .check(None, Some("cancel"), || Some(&acme))
            .is_admitted()
    });
    assert_eq!(wins, [0; 2000]);
}
