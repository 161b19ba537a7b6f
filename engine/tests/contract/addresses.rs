//! Which addresses share a window, and which have none.

use crate::rig::{Rig, ip, wire};
use ringlimit::Policy;
use std::net::{IpAddr, Ipv6Addr};

fn share_a_window(prefix: u8, first: IpAddr, second: IpAddr) -> bool {
    let limiter = Rig::with_ceiling(Policy::builder().ipv6_prefix(prefix), 1).limiter;
    assert!(limiter.check_ip(first).is_admitted());
    let shared = limiter.check_ip(second).remaining() == Some(19_998);
    let policy = limiter.policy();
    assert_eq!(policy.client(first) == policy.client(second), shared);
    shared
}

#[test]
fn only_mapped_and_nat64_addresses_are_their_ipv4_address() {
    let spellings = [
        ("::ffff:203.0.113.7", true),
        ("64:ff9b::203.0.113.7", true),
        ("::ffff:203.0.113.8", false),
        ("::203.0.113.7", false),
        ("1::ffff:203.0.113.7", false),
        ("64:ff9b:1::203.0.113.7", false),
    ];
    for (spelling, same) in spellings {
        for prefix in [0, 64, 128] {
            let shared = share_a_window(prefix, ip("203.0.113.7"), ip(spelling));
            assert_eq!(shared, same, "{spelling} under /{prefix}");
        }
    }
}

#[test]
fn ipv6_addresses_share_a_window_exactly_within_the_prefix() {
    let base: Ipv6Addr = "2001:db8:1:2:3:4:5:6".parse().unwrap();
    for prefix in [0, 1, 48, 63, 64, 65, 96, 127, 128_u8] {
        for bit in prefix.saturating_sub(2)..(prefix + 2).min(128) {
            let other = Ipv6Addr::from_bits(base.to_bits() ^ 1 << (127 - bit));
            let shared = share_a_window(prefix, base.into(), other.into());
            assert_eq!(shared, bit >= prefix, "bit {bit} under /{prefix}");
        }
    }
}

/// So many addresses in so small a table are sure to meet in one line.
#[test]
fn addresses_that_differ_only_past_bit_64_never_merge() {
    let rig = Rig::with_ceiling(Policy::builder().ipv6_prefix(128), 16);
    for minute in 0..5 {
        rig.at(f64::from(minute * 60));
        for remaining in [19_999, 19_998] {
            for host in 0..16 {
                let decision = rig.visit(&format!("2001:db8::{minute}:{host}"));
                assert_eq!(decision.remaining(), Some(remaining));
            }
        }
        assert_eq!(rig.limiter.tracked_addresses(), 16);
    }
}

#[test]
fn an_ipv4_address_and_an_ipv6_prefix_with_the_same_bits_are_two_clients() {
    let prefixes = [
        "0:0:cb00:7107::",
        "0:0:771:cb::",
        "cb00:7107::",
        "771:cb::",
        "::cb00:7107",
    ];
    for prefix in [64, 128] {
        assert!(!share_a_window(prefix, ip("0.0.0.0"), ip("::")));
        for look_alike in prefixes {
            assert!(!share_a_window(prefix, ip("203.0.113.7"), ip(look_alike)));
            assert!(!share_a_window(prefix, ip(look_alike), ip("203.0.113.7")));
        }
    }
}

#[test]
fn an_exemption_matches_the_whole_address_and_skips_only_the_ip_layer() {
    let ranges = ["10.0.0.0/8", "2001:db8::1"].map(|range| range.parse().unwrap());
    let rig = Rig::new(Policy::builder().ip_limit(0).exempt(ranges));
    for exempt in [
        "10.1.2.3",
        "::ffff:10.1.2.3",
        "64:ff9b::a01:203",
        "2001:db8::1",
    ] {
        assert_eq!(wire(rig.visit(exempt)), "200");
        assert_eq!(rig.limiter.address_usage(ip(exempt)), None);
        let decision = rig.limiter.check(ip(exempt), None, || Some(&rig.acme));
        assert_eq!(decision.limit(), Some(120));
    }
    for limited in ["11.0.0.0", "2001:db8::2", "::10.1.2.3"] {
        assert_eq!(rig.visit(limited).status(), 429);
    }
    assert_eq!(wire(rig.limiter.check_ip(None)), "200");
}

#[test]
fn a_cleared_address_starts_afresh_and_its_neighbours_do_not() {
    let rig = Rig::default();
    for (second, neighbour_has) in [(0.0, 19_999), (1.0, 19_998), (1.5, 19_997), (2.0, 19_996)] {
        rig.at(second)
            .limiter
            .clear_address(ip("::ffff:203.0.113.7"));
        assert_eq!(rig.visit("203.0.113.7").remaining(), Some(19_999));
        assert_eq!(rig.visit("203.0.113.8").remaining(), Some(neighbour_has));
        assert_eq!(rig.limiter.tracked_addresses(), 2);
    }
}
