//! An account's own values, and their ends.

use crate::{
    kinds::only,
    rig::{Rig, limit},
};
use ringlimit::{Caller, OwnLimit, Plan, Request, Source};
use std::time::{Duration, SystemTime};

fn second(second: u64) -> Option<SystemTime> {
    Some(SystemTime::UNIX_EPOCH + Duration::from_secs(second))
}

fn rig() -> Rig {
    let limits = [
        limit("daily", 200, 86_400).by(["account", "user"]),
        limit("all", 9000, 60),
    ];
    let rig = Rig::new(only(limits).plan(Plan::new("pro").rpm(600).limit("daily", 1000)));
    rig.acme.set_plan(Some("pro")).unwrap();
    rig
}

fn limits(rig: &Rig, caller: impl Into<Caller>) -> Vec<u64> {
    let report = rig
        .limiter
        .decide(&Request::new().attributes(&[("user", "a")]), || caller);
    let named = report.limits().map(|(_, usage)| usage.limit());
    named.chain(report.decision().limit()).collect()
}

#[test]
fn an_own_value_comes_before_the_plans_until_its_end() {
    let rig = rig();
    rig.acme.set_limit("daily", Some(30), second(100)).unwrap();
    rig.acme.set_override(Some(40)).unwrap();
    rig.acme.set_override_until(Some(50), second(200)).unwrap();
    assert_eq!(limits(rig.at(99.9), &rig.acme), [30, 9000, 50]);
    assert_eq!(
        rig.acme.own_limits(),
        [OwnLimit::new("daily", 30).until(second(100))]
    );
    assert_eq!(limits(rig.at(100.0), &rig.acme), [1000, 9000, 50]);
    assert_eq!(
        (rig.acme.own_limits(), rig.acme.override_end()),
        (vec![], second(200))
    );
    assert_eq!(limits(rig.at(200.0), &rig.acme), [1000, 9000, 600]);
    assert_eq!(rig.acme.status().source(), Some(Source::Plan));
}

#[test]
fn a_later_value_replaces_an_earlier_one_with_its_end() {
    let rig = rig();
    for value in [Some(70), None] {
        rig.acme.set_override_until(Some(50), second(200)).unwrap();
        rig.acme.set_limit("daily", Some(30), second(200)).unwrap();
        rig.acme.set_override(value).unwrap();
        rig.acme
            .set_limit("daily", value.map(u64::from), None)
            .unwrap();
        let expected = if value.is_some() {
            [70, 9000, 70]
        } else {
            [1000, 9000, 600]
        };
        assert_eq!(
            (limits(&rig, &rig.acme), rig.acme.override_end()),
            (expected.into(), None)
        );
    }
}

#[test]
fn only_a_limit_by_the_account_takes_one_within_its_range() {
    let rig = rig();
    for (name, value) in [("all", 5), ("absent", 5), ("daily", 1_000_000_001)] {
        assert!(
            rig.acme.set_limit(name, Some(value), None).is_err(),
            "{name}"
        );
        rig.acme.set_stored_limit(name, Some(value), None).unwrap();
    }
    assert_eq!(limits(&rig, &rig.acme), [1_000_000_000, 9000, 600]);
}

#[test]
fn a_resolver_can_bring_them() {
    let (rig, acme) = (rig(), || Caller::named("acme"));
    let own = [OwnLimit::new("daily", 30).until(second(100))];
    let brought = || {
        acme()
            .with_limits(own.clone())
            .with_override_until(Some(50), second(100))
    };
    assert_eq!(limits(&rig, brought().with_billing_day(15)), [30, 9000, 50]);
    assert_eq!(
        (limits(&rig, acme()), rig.acme.billing_day()),
        (vec![30, 9000, 50], 15)
    );
    assert_eq!(limits(&rig, acme().with_limits([])), [1000, 9000, 50]);
    assert_eq!(limits(rig.at(100.0), brought()), [1000, 9000, 600]);
}
