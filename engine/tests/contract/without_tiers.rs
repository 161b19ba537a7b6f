//! Policies under which spend sets no limit, and those that must say whether it does.

use crate::rig::{Rig, ip, limit, money, wire};
use ringlimit::{Error, ErrorKind, Limit, Money, Plan, Policy, PolicyBuilder, Request, Source};

fn a_minute(most: u32) -> Limit {
    limit("rpm", most.into(), 60).by(["account"])
}

pub fn without_tiers() -> PolicyBuilder {
    let policy = Policy::builder().tiers([]).limit(a_minute(1000));
    policy
        .plan(Plan::new("slow").rpm(3))
        .plan(Plan::new("plain"))
}

#[track_caller]
fn assert_shows_both_ways_out(built: Result<Policy, Error>) -> String {
    let error = built.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Invalid);
    for part in ["rpm", "tiers = []", "[[tiers]]", "120"] {
        assert!(error.to_string().contains(part), "{error}");
    }
    error.to_string()
}

#[test]
fn a_limit_that_the_built_in_tiers_would_cut_short_is_an_error() {
    let with = |limit| Policy::builder().limit(limit);
    assert_shows_both_ways_out(with(a_minute(121)).build());
    let by_plan = with(a_minute(9)).plan(Plan::new("pro").limit("rpm", 121));
    assert_shows_both_ways_out(by_plan.build());
    for clear in [
        with(a_minute(120)),
        with(a_minute(121)).tiers([]),
        with(a_minute(121)).tiers([(Money::ZERO, 120)]),
        with(a_minute(121).actions(["export"])),
        with(a_minute(121).counts("tokens")),
        with(a_minute(121).by(["account", "user"])),
        with(limit("rpm", 121, 120).by(["account"])),
    ] {
        clear.build().unwrap();
    }
}

#[test]
#[cfg(feature = "toml")]
fn a_file_is_told_the_same_with_its_line() {
    let text = "\n[[limits]]\nname = 'rpm'\nlimit = 1000\nper = '1m'\nby = ['account']\n";
    let error = assert_shows_both_ways_out(Policy::from_toml(text));
    assert!(error.contains("line "), "{error}");
    let policy = Policy::from_toml(&format!("tiers = []{text}")).unwrap();
    assert_eq!(policy.tiers().len(), 0);
    assert_eq!(Policy::from_toml(&policy.to_toml()).unwrap(), policy);
}

#[test]
fn only_an_override_or_a_plans_rpm_brings_the_account_layer() {
    let rig = Rig::new(without_tiers());
    rig.acme.set_spend(money("5000"));
    assert_eq!(wire(rig.request()), "200 Limit=1000 Remaining=999 Reset=60");
    assert_eq!(rig.burst(None, 1000), 999);
    let status = rig.acme.status();
    assert_eq!((status.source(), status.usage().used()), (None, 0));

    rig.at(60.0).acme.set_plan(Some("plain")).unwrap();
    assert_eq!(rig.burst(None, 200), 200);
    rig.acme.set_plan(Some("slow")).unwrap();
    assert_eq!(rig.burst(None, 9), 3);
    rig.acme.set_override(Some(5)).unwrap();
    let decision = rig.request();
    assert_eq!((decision.remaining(), decision.tier()), (Some(1), None));
    assert_eq!(decision.source(), Some(Source::Custom));
}

#[test]
fn the_window_with_the_least_room_is_reported() {
    let reported = |ip_limit, action, named| {
        let policy = Policy::builder().tiers([]).ip_limit(ip_limit);
        let policy = policy.actions([("cancel", action)]);
        let rig = Rig::new(policy.limit(limit("named", named, 30)));
        let request = Request::new().address(ip("192.0.2.1")).action("cancel");
        assert!(rig.visit("192.0.2.1").is_admitted());
        wire(rig.decide(request).decision())
    };
    assert_eq!(reported(6, 5, 6), "200 Limit=6 Remaining=4 Reset=30");
    assert_eq!(reported(6, 5, 7), "200 Limit=5 Remaining=4 Reset=60");
    assert_eq!(reported(5, 5, 7), "200 Limit=5 Remaining=3 Reset=60");
}
