//! The families of headers.

use crate::rig::{Rig, answer, limit, wire};
use ringlimit::{
    HeaderStyle::{Ietf, Sdk},
    Limit, Plan, Policy, Request,
};

#[test]
fn the_ietfs_lists_have_the_reported_window_and_each_limit_with_headers() {
    let limits = [
        Limit::in_flight("streams", 1).headers(true),
        limit("smooth", 10, 1)
            .burst(55)
            .counts("Tokens")
            .headers(true),
        limit("quiet", 900, 3600),
    ];
    let rig = Rig::new(
        limits
            .into_iter()
            .fold(Policy::builder().header_styles([Ietf]), |it, limit| {
                it.limit(limit)
            }),
    );
    let reports = [(); 2].map(|()| rig.decide(Request::new().amounts(&[("Tokens", 5)])));
    let policies =
        r#""streams";q=1;qu="concurrent-requests", "smooth";q=55;w=6;ringlimit-unit="tokens""#;
    let states = r#""streams";r=0, "smooth";r=50;t=1"#;
    assert_eq!(
        reports.each_ref().map(answer),
        [
            format!(
                r#"200 RateLimit-Policy="account";q=120;w=60, {policies} RateLimit="account";r=119;t=60, {states}"#
            ),
            format!("429 Retry-After=1 RateLimit-Policy={policies} RateLimit={states}"),
        ]
    );
}

#[test]
fn sdks_are_told_the_wait_in_milliseconds_and_when_to_give_up() {
    let refusal = |limit: Limit, cost| {
        let rig = Rig::new(Policy::builder().header_styles([Sdk]).limit(limit));
        assert_eq!(wire(rig.request()), "200");
        wire(rig.at(0.25).charge(None, cost))
    };
    assert_eq!(
        refusal(limit("it", 1, 60), 1),
        "429 Retry-After=60 retry-after-ms=59750"
    );
    assert_eq!(
        refusal(limit("it", 1, 2), 1),
        "429 Retry-After=2 retry-after-ms=1750"
    );
    assert_eq!(
        refusal(limit("it", 3, 1).burst(1), 1),
        "429 Retry-After=1 retry-after-ms=84"
    );
    assert_eq!(
        refusal(limit("it", 1, 120), 1),
        "429 Retry-After=120 retry-after-ms=119750 x-should-retry=false"
    );
    assert_eq!(refusal(limit("it", 1, 60), 2), "429 x-should-retry=false");
}

#[test]
fn of_two_waits_within_one_second_sdks_are_told_the_longer() {
    let policy = Policy::builder()
        .header_styles([Sdk])
        .limit(limit("first", 5, 1).burst(1));
    let rig = Rig::new(policy.limit(limit("second", 2, 1).burst(1)));
    let [_, refusal] = [(); 2].map(|()| rig.request());
    assert_eq!(
        (refusal.denied_by_name(), &*wire(refusal)),
        (Some("first"), "429 Retry-After=1 retry-after-ms=500")
    );
}

#[test]
fn with_no_style_only_retry_after_is_sent() {
    let policy = Policy::builder()
        .header_styles([])
        .ip_limit(1)
        .plan(Plan::new("pro"));
    let rig = Rig::new(policy.limit(limit("daily", 9, 86_400).headers(true)));
    rig.acme.set_plan(Some("pro")).unwrap();
    assert_eq!(answer(&rig.decide(Request::new())), "200");
    assert_eq!(
        [(); 2].map(|()| wire(rig.visit("192.0.2.1"))),
        ["200", "429 Retry-After=60"]
    );
    assert_eq!(rig.limiter.policy().header_names(), ["Retry-After"]);
}

#[cfg(feature = "tower")]
#[test]
fn a_map_gets_what_the_policy_names() {
    let policy = Policy::builder()
        .header_styles([ringlimit::HeaderStyle::XRateLimit, Ietf, Sdk])
        .plan(Plan::new("pro"));
    let rig = Rig::new(policy.limit(limit("daily", 1, 86_400).headers(true)));
    rig.acme.set_plan(Some("pro")).unwrap();
    let [_, refusal] = [(); 2].map(|()| rig.decide(Request::new()));
    let mut map = http::HeaderMap::new();
    refusal.write_headers(&mut map);
    assert!(
        refusal
            .headers()
            .all(|(name, value)| map[name] == value.to_string())
    );
    let names = ringlimit::http::header_names(&rig.limiter.policy());
    assert!(map.len() == names.len() && names.iter().all(|it| map.contains_key(it)));
}
