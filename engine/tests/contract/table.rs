//! The ceiling on addresses. `floods` goes far past it.

use crate::rig::Rig;
use ringlimit::{ErrorKind, Limiter, ManualClock, Policy};
use std::{
    net::{IpAddr, Ipv4Addr},
    ops::Range,
    time::Duration,
};

fn addresses(numbers: Range<u32>) -> impl Iterator<Item = IpAddr> {
    numbers.map(|number| Ipv4Addr::from_bits(number).into())
}

/// The most keys that a table holds.
fn records(ceiling: usize) -> usize {
    ceiling + ceiling / 2 + 16
}

/// One request from each address. Returns how many of them then had not used `used`.
fn visit(rig: &Rig, addresses: impl Iterator<Item = IpAddr>, used: u32) -> u64 {
    let decisions = addresses.map(|address| rig.limiter.check_ip(address));
    let expected = Some(rig.limiter.policy().ip_limit() - used);
    decisions
        .filter(|of| of.remaining() != expected.map(u64::from))
        .count() as u64
}

#[test]
fn a_table_filled_to_its_ceiling_every_minute_forgets_nothing() {
    for ceiling in [1, 2, 17, 100, 150, 160, 1000, 5000] {
        let rig = Rig::with_ceiling(Policy::builder(), ceiling as usize);
        for minute in 0..3 {
            let crowd = || addresses(minute * ceiling..(minute + 1) * ceiling);
            rig.at(f64::from(minute * 61));
            assert_eq!(visit(&rig, crowd(), 1), 0);
            assert_eq!(visit(rig.at(f64::from(minute * 61 + 1)), crowd(), 2), 0);
        }
        assert_eq!(rig.limiter.overflowed_requests(), 0, "{ceiling}");
    }
}

#[test]
fn each_address_past_the_ceiling_is_tracked_or_has_evicted_one() {
    for (strict, end) in [(false, 60), (true, 61)] {
        let rig = Rig::with_ceiling(Policy::builder().strict(strict), 40);
        let counts = || {
            (
                rig.limiter.tracked_addresses(),
                rig.limiter.overflowed_requests(),
            )
        };
        for used in [1, 2] {
            assert_eq!(visit(&rig, addresses(0..15), used), 0);
        }
        for second in [0, 1, 30, end - 1] {
            let strangers = (second + 1) * 1000;
            assert_eq!(
                visit(
                    rig.at(second.into()),
                    addresses(strangers..strangers + 400),
                    1
                ),
                0
            );
            for resident in addresses(0..15) {
                assert_eq!(rig.limiter.address_usage(resident).unwrap().used(), 2);
            }
        }
        let (tracked, evicted) = counts();
        assert_eq!(
            (tracked, evicted),
            (records(40), 15 + 4 * 400 - records(40) as u64)
        );

        assert_eq!(visit(rig.at(end.into()), addresses(100..115), 1), 0);
        assert_eq!(counts().1, evicted);
    }
}

#[test]
fn an_address_that_came_to_a_full_table_has_a_window_of_its_own() {
    let rig = Rig::with_ceiling(Policy::builder().ip_limit(2), 1);
    visit(&rig, addresses(0..30), 1);
    let admitted = |address| {
        (0..5)
            .filter(|_| rig.limiter.check_ip(address).is_admitted())
            .count()
    };
    let evicted = rig.limiter.overflowed_requests();
    assert_eq!(Vec::from_iter(addresses(100..200).map(admitted)), [2; 100]);
    assert_eq!(rig.limiter.overflowed_requests() - evicted, 100);

    rig.at(60.0);
    assert_eq!(visit(&rig, addresses(100..110), 1), 0);
    assert_eq!(rig.limiter.tracked_addresses(), 10);
}

#[test]
fn the_built_in_table_finds_its_addresses_again_at_every_size() {
    const CROWD: u32 = 430_000;
    let rig = Rig::with_ceiling(Policy::builder(), 1_000_000);
    for number in (0..CROWD).step_by(10) {
        assert_eq!(visit(&rig, addresses(number..number + 10), 1), 0);
        let earlier = Ipv4Addr::from_bits(number / 3).into();
        assert_eq!(rig.limiter.address_usage(earlier).unwrap().used(), 1);
    }
    assert_eq!(visit(rig.at(59.0), addresses(0..CROWD).step_by(17), 2), 0);
    assert_eq!(rig.limiter.tracked_addresses(), CROWD as usize);
    assert_eq!(rig.limiter.overflowed_requests(), 0);
}

#[test]
fn idle_records_are_used_again_while_the_table_grows() {
    const CROWD: u32 = 135_000;
    let rig = Rig::with_ceiling(Policy::builder(), 101_000);
    assert_eq!(visit(&rig, addresses(0..33_000), 1), 0);
    let crowd = || addresses(CROWD..2 * CROWD);
    assert_eq!(visit(rig.at(60.0), crowd(), 1), 0);
    assert_eq!(rig.limiter.overflowed_requests(), 0);
    assert_eq!(visit(&rig, crowd().step_by(17), 2), 0);
}

#[test]
fn memory_that_is_taken_up_front_is_filled_to_its_end_and_used_again() {
    for (ceiling, prefix) in [(1, 64), (110, 64), (111, 64), (111, 128)] {
        let (clock, policy) = (ManualClock::new(), Policy::builder().ipv6_prefix(prefix));
        let builder = Limiter::builder().policy(policy.build().unwrap());
        let builder = builder.max_addresses(ceiling).preallocate();
        let limiter = builder.clock(clock.clone()).build().unwrap();
        for minute in 0..3 {
            let crowd = || addresses(minute * 3000..(minute + 1) * 3000);
            assert!(crowd().all(|address| limiter.check_ip(address).is_admitted()));
            let has_room = |&it: &IpAddr| limiter.address_usage(it).unwrap().used() == 1;
            let residents = Vec::from_iter(crowd().filter(has_room));
            assert_eq!(residents.len(), records(ceiling));
            assert_eq!(limiter.tracked_addresses(), residents.len());

            limiter.clear_address(residents[0]);
            assert_eq!(crowd().filter(has_room).count(), residents.len() - 1);
            clock.advance(Duration::from_secs(60));
        }
    }
}

#[test]
fn every_spelling_of_an_ipv4_address_meets_its_own_window() {
    let rig = Rig::with_ceiling(Policy::builder(), 100);
    for text in ["0.0.0.0", "1.2.255.255", "255.255.0.1", "255.255.0.2"] {
        let v4: Ipv4Addr = text.parse().unwrap();
        for (used, spelled) in [(1, v4.into()), (2, v4.to_ipv6_mapped().into())] {
            assert_eq!(visit(&rig, [spelled].into_iter(), used), 0, "{spelled}");
            assert_eq!(
                rig.limiter.address_usage(spelled).unwrap().used(),
                u64::from(used)
            );
        }
    }
}

#[test]
fn a_ceiling_out_of_range_is_refused() {
    for ceiling in [0, 1_000_000_001, usize::MAX] {
        let error = Limiter::builder()
            .max_addresses(ceiling)
            .build()
            .unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid);
        assert!(error.to_string().contains(&ceiling.to_string()), "{error}");
    }
}
