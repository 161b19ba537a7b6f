//! A limit applies wherever the policy says, or the layer says why it cannot.

use super::parameters::{FORM, JSON};
use crate::support::{Host, Request, echo, get, known_keys, post, still_limiter};
use axum::Router;
use ringlimit::{Policy, http::RateLimitLayer};

fn one_a_day(rest: &str) -> String {
    format!("[[limits]]\nname = 'once'\nlimit = 1\nper = '1d'\n{rest}")
}

fn statuses<const N: usize>(host: &Host, requests: [Request; N]) -> [u16; N] {
    requests.map(|request| request.key("k1").to(host.at).status)
}

#[test]
fn a_limit_that_nothing_can_supply_is_an_error_and_nothing_is_admitted() {
    type Setting = fn(RateLimitLayer) -> RateLimitLayer;
    let by_name = "by = ['user']\n[attributes]\nuser = 'param:name'";
    let cases: [(&str, Setting, &str); 6] = [
        ("by = ['ip']", |it| it, "The client is 'address'"),
        (
            "by = ['usér']",
            |it| it.attribute("user", |_| Some("a")),
            "attribute 'us?r'",
        ),
        ("by = ['account']", |it| it, "ip_only knows no accounts"),
        ("by = []\ncounts = 'tokens'", |it| it, "the amount 'tokens'"),
        (by_name, |it| it.parameters(false), "only headers are read"),
        (by_name, |it| it.decide_only(true), "query:name"),
    ];
    for (rest, set, cause) in cases {
        let (limiter, _) = still_limiter(&one_a_day(rest));
        let layer = set(RateLimitLayer::ip_only(limiter.clone()));
        assert!(layer.check(&limiter.policy()).is_err(), "{rest}");
        let reply = get("/").to(Host::behind(layer.clone()).at);
        let message = reply.json()["message"].to_string();
        let is_named = message.contains("limit 'once'") || message.contains("attribute 'user'");
        assert!(
            reply.status == 500 && is_named && message.contains(cause),
            "{reply:?}"
        );
        assert_eq!(layer.counters().admitted(), 0);
    }
}

#[test]
fn each_new_policy_is_checked_and_hooks_supply_too() {
    let (limiter, _) = still_limiter(&one_a_day("by = ['user']\ncounts = 'words'"));
    let layer = known_keys(&limiter).attribute("user", |_| Some("al"));
    let host = Host::behind(layer.amount("words", |_| Some(1)));
    assert_eq!(statuses(&host, [get("/"), get("/")]), [200, 429]);
    for (rest, status) in [
        ("by = ['usr']", 500),
        ("by = ['usr']\nactions = ['by-hand']", 200),
    ] {
        let policy = Policy::from_toml(&one_a_day(rest)).unwrap();
        limiter.set_policy(policy).unwrap();
        assert_eq!(statuses(&host, [get("/"), get("/")]), [status; 2]);
    }
}

fn by_user(source: &str) -> Host {
    let policy = one_a_day(&format!("by = ['user']\n[attributes]\nuser = '{source}'"));
    Host::behind(known_keys(&still_limiter(&policy).0))
}

#[test]
fn a_nested_name_is_one_attribute_in_forms_and_json() {
    let json = |body: &str| post("/", JSON, body);
    for source in ["param:user[email]", "param:user.email"] {
        let requests = [
            json(r#"{"user": {"name": "b", "email": "a"}}"#),
            json(r#"{"User": {"EMAIL": ["a"]}}"#),
            json(r#"{"user[email]": "a"}"#),
            post("/", FORM, "user%5Bemail%5D=a"),
            get("/?user.email=a"),
            get("/?user[email][]=a"),
            json(r#"{"user": {"email": "b"}, "user": {"email": "a"}}"#),
            json(r#"{"email": "a", "user": "a", "x": {"user": {"email": "a"}}}"#),
            json(&format!(
                r#"{{"user":{}1{}"#,
                r#"{"":"#.repeat(50_000),
                "}".repeat(50_001)
            )),
        ];
        let right = [200, 429, 429, 429, 429, 429, 400, 200, 200];
        assert_eq!(statuses(&by_user(source), requests), right);
    }
    let first = json(r#"{"to": [{"name": "a"}, {"name": "b"}]}"#);
    let requests = [first, get("/?to[0][name]=a"), get("/?to[0][name]=b")];
    assert_eq!(
        statuses(&by_user("param:to[0][name]"), requests),
        [200, 429, 200]
    );
}

#[test]
fn a_query_source_reads_no_body() {
    let requests = [
        post("/?name=al", FORM, "name=bo"),
        post("/?NAME=AL", JSON, "{"),
        post("/", FORM, "name=al"),
    ];
    assert_eq!(statuses(&by_user("query:name"), requests), [200, 429, 200]);
}

#[test]
fn inside_a_nested_router_routes_match_the_sent_path_or_else_the_nested_one() {
    for paths in [
        &["/api/login"][..],
        &["/login"],
        &["/login", "/*"],
        &["/login", "/api/*"],
    ] {
        let mut policy = one_a_day("by = ['address']\nactions = ['login']\n");
        for path in paths {
            let action = if path.ends_with('*') {
                ""
            } else {
                "action = 'login'"
            };
            policy += &format!("[[routes]]\npath = '{path}'\n{action}\n");
        }
        let layer = known_keys(&still_limiter(&policy).0).public("/api/docs");
        let host = Host::of(Router::new().nest("/api", echo().layer(layer)));
        let requests = ["/api/login", "/api/login", "/api/other"].map(get);
        assert_eq!(statuses(&host, requests), [200, 429, 200], "{paths:?}");
        assert_eq!(get("/api/docs/a").to(host.at).status, 200);
    }
}
