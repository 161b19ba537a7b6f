//! The ceiling on addresses: below it, at it and far above it.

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

/// One request from each address. Returns how many of them then had not used `used`.
fn visit(rig: &Rig, addresses: impl Iterator<Item = IpAddr>, used: u32) -> u64 {
    let decisions = addresses.map(|address| rig.limiter.check_ip(address));
    let expected = Some(rig.limiter.policy().ip_limit() - used);
    decisions.filter(|of| of.remaining() != expected).count() as u64
}

/// The hash has a random key, so a table filled to its ceiling may overflow by chance.
const BAD_LUCK: u64 = 2;

#[test]
fn a_table_filled_to_its_ceiling_every_minute_hardly_ever_overflows() {
    for ceiling in [1, 2, 17, 100, 150, 160, 1000, 5000] {
        let rig = Rig::with_ceiling(Policy::builder(), ceiling as usize);
        for minute in 0..3 {
            let crowd = || addresses(minute * ceiling..(minute + 1) * ceiling);
            rig.at(f64::from(minute * 61));
            let first = visit(&rig, crowd(), 1);
            rig.at(f64::from(minute * 61 + 1));
            assert!(first + visit(&rig, crowd(), 2) <= 2 * rig.limiter.overflowed_requests());
        }
        assert!(
            rig.limiter.overflowed_requests() <= 2 * BAD_LUCK,
            "{ceiling}"
        );
    }
}

#[test]
fn a_window_that_counts_is_never_forgotten_above_the_ceiling() {
    for (strict, end) in [(false, 60), (true, 61)] {
        let policy = Policy::builder().strict(strict);
        let rig = Rig::with_ceiling(policy, 40);
        assert_eq!(visit(&rig, addresses(0..40), 1), 0);
        for second in [0, 1, 30, end - 1] {
            let strangers = (second + 1) * 1000;
            visit(
                rig.at(second.into()),
                addresses(strangers..strangers + 400),
                1,
            );
            for resident in addresses(0..40) {
                assert_eq!(rig.limiter.address_usage(resident).unwrap().used(), 1);
            }
        }
        // Every stranger either has a window or was counted.
        let (tracked, overflowed) = (
            rig.limiter.tracked_addresses(),
            rig.limiter.overflowed_requests(),
        );
        assert_eq!(tracked as u64 + overflowed, 40 + 4 * 400);
        assert!(tracked <= 2 * 40 + 8, "{tracked}");

        assert_eq!(visit(rig.at(end.into()), addresses(100..140), 1), 0);
        assert_eq!(rig.limiter.overflowed_requests(), overflowed);
    }
}

#[test]
fn addresses_without_room_are_still_limited_and_do_not_all_share_one_window() {
    let rig = Rig::with_ceiling(Policy::builder().ip_limit(2), 1);
    visit(&rig, addresses(0..30), 1);
    let admitted = |address| {
        (0..5)
            .filter(|_| rig.limiter.check_ip(address).is_admitted())
            .count()
    };
    let overflowed = rig.limiter.overflowed_requests();
    let counts: Vec<_> = addresses(100..200).map(admitted).collect();
    assert_eq!(rig.limiter.overflowed_requests() - overflowed, 500);
    assert_eq!(counts.iter().max(), Some(&2));
    assert!(counts.iter().sum::<usize>() > 100, "{counts:?}");

    rig.at(60.0);
    assert_eq!(visit(&rig, addresses(100..110), 1), 0);
    assert_eq!(rig.limiter.tracked_addresses(), 10);
}

/// The first two levels of the built-in table have 429,312 slots.
#[test]
fn every_level_of_the_built_in_table_finds_its_addresses_again() {
    const CROWD: u32 = 430_000;
    let rig = Rig::with_ceiling(Policy::builder(), 1_000_000);
    assert_eq!(visit(&rig, addresses(0..CROWD), 1), 0);
    assert_eq!(visit(rig.at(59.0), addresses(0..CROWD).step_by(17), 2), 0);
    assert_eq!(rig.limiter.tracked_addresses(), CROWD as usize);
    assert_eq!(rig.limiter.overflowed_requests(), 0);
}

/// This table has two levels, and the later has 131,115 slots.
#[test]
fn an_older_level_is_used_again_when_the_newest_is_full() {
    const CROWD: u32 = 135_000;
    let rig = Rig::with_ceiling(Policy::builder(), 101_000);
    assert_eq!(visit(&rig, addresses(0..33_000), 1), 0);
    let crowd = || addresses(CROWD..2 * CROWD);
    assert!(visit(rig.at(60.0), crowd(), 1) <= BAD_LUCK);
    assert!(rig.limiter.overflowed_requests() <= BAD_LUCK);
    assert!(visit(&rig, crowd().step_by(17), 2) <= BAD_LUCK);
}

#[test]
fn memory_that_is_taken_up_front_is_filled_to_its_end_and_used_again() {
    for (ceiling, slots, prefix) in [(1, 15, 64), (110, 192, 64), (111, 195, 64), (111, 195, 128)] {
        let (clock, policy) = (ManualClock::new(), Policy::builder().ipv6_prefix(prefix));
        let builder = Limiter::builder().policy(policy.build().unwrap());
        let builder = builder.max_addresses(ceiling).preallocate();
        let limiter = builder.clock(clock.clone()).build().unwrap();
        for minute in 0..3 {
            let crowd = || addresses(minute * 3000..(minute + 1) * 3000);
            assert!(crowd().all(|address| limiter.check_ip(address).is_admitted()));
            let has_room = |&it: &IpAddr| limiter.address_usage(it).unwrap().used() == 1;
            let residents = Vec::from_iter(crowd().filter(has_room));
            assert_eq!(residents.len(), slots);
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
            assert_eq!(rig.limiter.address_usage(spelled).unwrap().used(), used);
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
