//! Money, networks and policies made in code.

use crate::rig::{ip, money};
use ringlimit::{Error, ErrorKind, MAX_LIMIT, Money, Network, Policy};
use std::fmt::Debug;

#[track_caller]
pub fn assert_invalid<T: Debug>(result: Result<T, Error>, cause: &str) -> String {
    let error = result.expect_err(cause);
    assert_eq!(error.kind(), ErrorKind::Invalid);
    assert!(error.to_string().contains(cause), "{cause:?} in {error}");
    error.to_string()
}

#[test]
fn money_is_exact_to_8_decimals() {
    let amounts = [
        ("0", 0, "0.00000000"),
        ("0.00000001", 1, "0.00000001"),
        (".25", 25_000_000, "0.25000000"),
        ("010.5", 1_050_000_000, "10.50000000"),
        ("9.99999999", 999_999_999, "9.99999999"),
        (
            "92233720368.54775807",
            i64::MAX as u64,
            "92233720368.54775807",
        ),
    ];
    for (text, units, shown) in amounts {
        assert_eq!(money(text).units(), units);
        assert_eq!(Money::from_units(units).unwrap().to_string(), shown);
    }
    assert_eq!(Money::from_units(Money::MAX.units() + 1), None);
}

#[test]
fn a_bad_amount_is_refused_with_its_cause() {
    let refuse = |text: &str, cause| assert_invalid(text.parse::<Money>(), cause);
    refuse("-0.01", "negative");
    refuse("0.000000001", "more than 8 decimals");
    refuse("92233720368.54775808", "above the maximum");
    refuse("184467440737.09551616", "above the maximum");
    for text in ["", ".", "1e3", "1,000", "1.2.3", "$5", "NaN", "١٢"] {
        refuse(text, "not a plain decimal number");
    }
    assert!(refuse(&"9".repeat(100_000), "above the maximum").len() < 200);
}

#[test]
fn a_network_holds_exactly_its_range() {
    let ranges = [
        ("10.1.2.3/8", "10.0.0.0/8", "10.255.255.255", "11.0.0.0"),
        (" 10.1.2.3 ", "10.1.2.3/32", "::ffff:10.1.2.3", "10.1.2.2"),
        ("0.0.0.0/0", "0.0.0.0/0", "64:ff9b::1.2.3.4", "::1"),
        ("::ffff:10.0.0.0/104", "10.0.0.0/8", "10.1.2.3", "11.0.0.0"),
        ("64:ff9b::/96", "0.0.0.0/0", "10.1.2.3", "::1"),
        (
            "2001:DB8::1",
            "2001:db8::1/128",
            "2001:db8::1",
            "2001:db8::",
        ),
        ("::/0", "::/0", "2001:db8::1", "::ffff:10.1.2.3"),
    ];
    for (text, shown, inside, outside) in ranges {
        let network: Network = text.parse().unwrap();
        assert_eq!(network.to_string(), shown);
        assert!(network.contains(ip(inside)), "{inside} in {text}");
        assert!(!network.contains(ip(outside)), "{outside} in {text}");
    }
}

#[test]
fn a_bad_network_is_refused_by_name() {
    for text in [
        "",
        "10.0.0",
        "10.0.0.0/",
        "10.0.0.0/33",
        "::/129",
        "1.2.3.4/8/8",
        "localhost",
    ] {
        assert_invalid(text.parse::<Network>(), &format!("{text:?} is not"));
    }
}

#[test]
fn a_bad_policy_is_refused_with_its_cause() {
    let (new, over) = (Policy::builder, MAX_LIMIT + 1);
    let tiers = |count| (0..count).map(|units| (Money::from_units(units).unwrap(), 1));
    let actions = |count| (0..count).map(|number: u32| (number.to_string(), 1));
    let ranges = |count| vec!["10.0.0.0/8".parse().unwrap(); count];
    let faults = [
        (new().ip_limit(over), "10000001"),
        (new().tiers([(Money::ZERO, over)]), "10000001"),
        (new().actions([("cancel", over)]), "10000001"),
        (new().ipv6_prefix(129).ip_limit(over), "0 to 128"),
        (new().tiers([(money("1"), 1)]), "must be 0"),
        (new().tiers([(Money::ZERO, 1); 2]), "must be above"),
        (new().tiers(tiers(101)), "at most 100 tiers"),
        (new().actions([(" ", 1)]), "name"),
        (new().actions([("a".repeat(1025), 1)]), "1024 bytes"),
        (new().actions([("cancel", 1), ("Cancel ", 2)]), "twice"),
        (new().actions(actions(10_001)), "at most 10000 actions"),
        (new().exempt(ranges(10_001)), "at most 10000 exempt"),
    ];
    for (policy, cause) in faults {
        assert_invalid(policy.build(), cause);
    }
    let largest = new().tiers(tiers(100)).actions(actions(10_000));
    let largest = largest.exempt(ranges(10_000)).build().unwrap();
    assert_eq!(
        (largest.tiers().len(), largest.actions().len()),
        (100, 10_000)
    );
}
