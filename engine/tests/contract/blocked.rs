//! Addresses that the policy shuts out.

use crate::rig::{Rig, ip, wire};
use ringlimit::{Outcome, Policy, Request};

fn rig() -> Rig {
    let ranges = [
        "10.1.2.0/24",
        "10.0.0.0/8",
        "10.0.0.0/16",
        "192.0.2.7",
        "2001:db8::/48",
    ];
    let policy = Policy::builder().blocked(ranges.map(|it| it.parse().unwrap()));
    Rig::new(policy.exempt(["192.0.2.0/24".parse().unwrap()]))
}

#[test]
fn exactly_the_addresses_in_a_range_are_blocked_in_any_spelling() {
    let rig = rig();
    for address in [
        "10.0.0.0",
        "10.255.255.255",
        "::ffff:10.2.0.1",
        "64:ff9b::192.0.2.7",
        "2001:db8:0:ffff::1",
    ] {
        assert_eq!(wire(rig.visit(address)), "403", "{address}");
    }
    for address in [
        "9.255.255.255",
        "11.0.0.0",
        "192.0.2.8",
        "2001:db8:1::",
        "::1",
    ] {
        assert!(rig.visit(address).is_admitted(), "{address}");
    }
}

#[test]
fn no_call_charges_anything_or_looks_at_the_key() {
    let (rig, address) = (rig(), ip("10.9.9.9"));
    let never = || -> Option<ringlimit::Account> { unreachable!() };
    let decisions = [
        rig.limiter.check(address, None, never),
        rig.limiter
            .decide(&Request::new().address(address), never)
            .decision(),
        rig.limiter.admit_ip(address).unwrap_err(),
    ];
    assert_eq!(decisions.map(|it| it.outcome()), [Outcome::Blocked; 3]);
    assert_eq!(rig.limiter.tracked_addresses(), 0);
}
