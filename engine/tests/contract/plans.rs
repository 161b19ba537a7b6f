//! Plans: other limits for some accounts.

use crate::rig::{Rig, answer, limit, money, wire};
use ringlimit::{Caller, Plan, Policy, PolicyBuilder, Request, Source};

fn daily() -> PolicyBuilder {
    Policy::builder().limit(limit("daily", 2, 86_400).by(["account"]))
}

fn pro() -> Plan {
    Plan::new("pro").rpm(600).limit("daily", 5)
}

#[test]
fn the_override_comes_before_the_plan_and_the_plan_before_the_tier() {
    let rig = Rig::new(
        Policy::builder()
            .plan(Plan::new("pro").rpm(600))
            .plan(Plan::new("bare")),
    );
    rig.acme.set_spend(money("10"));
    assert_eq!(
        wire(rig.request()),
        "200 Limit=300 Remaining=299 Reset=60 Tier=1 Source=tier"
    );
    rig.acme.set_plan(Some("pro")).unwrap();
    for remaining in [598, 597] {
        let right =
            format!("200 Limit=600 Remaining={remaining} Reset=60 Tier=1 Source=plan Plan=pro");
        assert_eq!(wire(rig.request()), right);
    }
    rig.acme.set_override(Some(9)).unwrap();
    assert_eq!(
        wire(rig.request()),
        "200 Limit=9 Remaining=5 Reset=60 Tier=1 Source=custom Plan=pro"
    );
    rig.acme.set_override(None).unwrap();
    rig.acme.set_plan(Some("bare")).unwrap();
    assert_eq!(
        wire(rig.request()),
        "200 Limit=300 Remaining=295 Reset=60 Tier=1 Source=tier Plan=bare"
    );
}

#[test]
fn a_plan_changes_a_named_limit_and_keeps_its_usage() {
    let rig = Rig::new(daily().plan(pro()));
    assert_eq!(rig.burst(None, 9), 2);
    rig.acme.set_plan(Some("pro")).unwrap();
    assert_eq!(rig.burst(None, 9), 3);
    rig.acme.set_plan(None).unwrap();
    let usage = rig.acme.limit_usage("daily").unwrap();
    assert_eq!((usage.limit(), usage.used()), (2, 5));
}

#[test]
fn a_plan_that_the_policy_lacks_is_refused_or_waits_for_its_return() {
    let rig = Rig::new(daily().plan(pro()));
    let error = rig.acme.set_plan(Some("gold")).unwrap_err().to_string();
    assert_eq!(
        error,
        r#"there is no plan "gold"; the policy's plans are ["pro"]"#
    );
    rig.acme.set_plan(Some("pro")).unwrap();

    rig.swap(daily());
    let status = rig.acme.status();
    assert_eq!((status.plan(), status.source()), (None, Some(Source::Tier)));
    assert_eq!((rig.request().plan(), rig.acme.plan()), (None, Some("pro")));
    rig.swap(daily().plan(pro()));
    assert_eq!(rig.request().plan(), Some("pro"));

    rig.acme.set_stored_plan(Some("gold")).unwrap();
    assert!(rig.acme.set_stored_plan(Some("Gold!")).is_err());
    rig.swap(daily().plan(Plan::new("gold").rpm(7)));
    assert_eq!(rig.acme.status().usage().limit(), 7);
}

#[test]
fn a_lookup_can_bring_the_plan() {
    let rig = Rig::new(daily().plan(pro()));
    let ask = |caller| answer(&rig.limiter.decide(&Request::new(), || caller));
    assert!(ask(Caller::named("acme").with_plan(Some("pro"))).ends_with("Plan=pro"));
    assert!(ask(Caller::named("acme")).ends_with("Plan=pro"));
    assert!(ask(Caller::named("acme").with_plan(Some("No Such"))).contains("DeniedBy=daily"));
}
