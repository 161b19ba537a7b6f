//! Policy files, good and bad.

use crate::{rig::money, values::assert_invalid};
use ringlimit::{Money, Policy};

const FULL: &str = r#"strict = true

[ip]
limit = 600
ipv6_prefix = 48
exempt = ["10.0.0.0/8", "2001:db8::1"]

[[tiers]]
min_spend = "0"
rpm = 5

[[tiers]]
min_spend = "100.00"
rpm = 50

[actions]
" Export" = 2
"a.b \"c\"" = 0
"#;

fn full() -> Policy {
    Policy::builder()
        .strict(true)
        .ip_limit(600)
        .ipv6_prefix(48)
        .exempt(["10.0.0.0/8", "2001:db8::1"].map(|range| range.parse().unwrap()))
        .tiers([(Money::ZERO, 5), (money("100"), 50)])
        .actions([("export", 2), ("a.b \"c\"", 0)])
        .build()
        .unwrap()
}

#[test]
fn a_file_sets_every_value_however_it_was_saved() {
    for text in [
        FULL,
        &FULL.replace('\n', "\r\n"),
        &format!("\u{feff}{FULL}"),
    ] {
        assert_eq!(Policy::from_toml(text), Ok(full()));
    }
}

#[test]
fn what_is_left_out_has_its_built_in_value() {
    assert_eq!(Policy::from_toml(""), Ok(Policy::default()));
    let only_ip = Policy::builder().ip_limit(5).build();
    assert_eq!(Policy::from_toml("[ip]\nlimit = 5"), only_ip);
    assert_eq!(Policy::from_toml("[actions]").unwrap().actions().len(), 0);
}

#[test]
fn a_written_policy_reads_back_the_same() {
    let no_actions = Policy::from_toml("[actions]").unwrap();
    for policy in [Policy::default(), full(), no_actions] {
        assert_eq!(Policy::from_toml(&policy.to_toml()), Ok(policy));
    }
}

#[test]
fn a_minimum_spend_never_passes_through_a_float() {
    let spellings = [
        ("10", "10"),
        ("10.5", "10.5"),
        ("+1_000.25", "1000.25"),
        ("92233720368.54775807", "92233720368.54775807"),
    ];
    for (spelling, amount) in spellings {
        for mark in ["", "\u{feff}"] {
            let text = format!("{mark}{}", FULL.replace("\"100.00\"", spelling));
            let policy = Policy::from_toml(&text).unwrap();
            assert_eq!(policy.tiers().last(), Some((money(amount), 50)));
        }
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    let faults = [
        (1, "strict = \"yes\"", "boolean"),
        (1, "strikt = true", "strikt"),
        (3, "[ip", "]"),
        (4, "limit = -1", "-1"),
        (4, "limit = 10000001", "0 to 10000000"),
        (4, "limit = 1.5", "whole number"),
        (4, "limt = 5", "limt"),
        (5, "limit = 5", "duplicate"),
        (5, "ipv6_prefix = 129", "0 to 128"),
        (6, "exempt = [\"10.0.0.0/33\"]", "10.0.0.0/33"),
        (9, "min_spend = 1", "must be 0"),
        (13, "min_spend = 0", "must be above"),
        (13, "min_spend = -5", "negative"),
        (13, "min_spend = 0.123456789", "8 decimals"),
        (13, "min_spend = inf", "plain decimal"),
        (13, "min_spend = true", "plain decimal"),
        (14, "rpm = 4294967297", "4294967297"),
        (14, "rph = 5", "rph"),
        (18, "EXPORT = 1", "twice"),
        (18, "\"\" = 1", "name"),
        (18, "cancel = \"30\"", "whole number"),
    ];
    for (line, fault, cause) in faults {
        let mut lines: Vec<_> = FULL.lines().collect();
        lines[line - 1] = fault;
        let message = assert_invalid(Policy::from_toml(&lines.join("\n")), cause);
        assert!(message.starts_with(&format!("line {line}: ")), "{message}");
    }
    assert_invalid(
        Policy::from_toml("\n[[tiers]]\nrpm = 1"),
        "line 2: missing field `min_spend`",
    );
}

#[test]
fn a_huge_or_deeply_nested_file_is_refused() {
    assert_invalid(Policy::from_toml(&"#".repeat((1 << 20) + 1)), "1 MiB");
    let nested = format!("tiers = {}", "[".repeat(100_000));
    assert_invalid(Policy::from_toml(&nested), "line 1: ");
}
