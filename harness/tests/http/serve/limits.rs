//! Named limits, plans, routes and settling. Each check takes a server, so that it holds for both
//! stores.

use super::identity::Keys;
use crate::support::{Host, Reply, Request, Server, command, get, post};
use axum::Router;
use http::HeaderMap;
use serde_json::Value;
use std::fs;
use tempfile::TempDir;

pub const POLICY: &str = r#"
[[limits]]
name = "daily"
limit = 3
per = "1d"
by = ["account"]
headers = true

[[limits]]
name = "login"
limit = 2
per = "15m"
by = ["user"]
actions = ["login"]
required = true

[[limits]]
name = "tokens"
limit = 5000
per = "1h"
by = ["account"]
counts = "tokens"

[plans.pro]
rpm = 600
limits = { daily = 1000 }

[attributes]
user = "param:username"

[[routes]]
methods = ["DELETE"]
path = "/orders/{id}"
action = "cancel"

[[routes]]
path = "/login"
action = "login"
public = true

[[routes]]
path = "/chat/*"
amounts = { tokens = 4000 }
"#;

/// An upstream that settles with what the request's `X-Used` says.
pub fn settling() -> Host {
    Host::of(Router::new().fallback(async |headers: HeaderMap| {
        let used = headers.get("x-used").cloned();
        (used.map(|used| [("x-ratelimit-settle", used)]), "")
    }))
}

pub fn chat(used: u64) -> Request {
    (get("/chat/new").key("k1")).header("X-Used", format!("tokens={used}"))
}

pub fn login(user: &str) -> Request {
    let body = format!(r#"{{"username": "{user}"}}"#);
    post("/login", "application/json", body)
}

fn outcome(reply: &Reply) -> String {
    let limit = reply.header("X-RateLimit-DeniedBy");
    limit.map_or(reply.status.to_string(), str::to_owned)
}

pub fn start(upstream: &Host, flags: &[&str]) -> Server {
    let url = upstream.url();
    Server::with_policy(POLICY, &[flags, &["--upstream", &url]].concat()).with_key()
}

pub fn check_logins(server: &Server) {
    let requests = [
        login("alice"),
        login(" ALICE ").key("wrong"),
        get("/login?username=alice"),
        login("bob"),
        get("/x/../login?username=bob"),
        get("/login?username=carol&username=dave"),
    ];
    let outcomes = requests.map(|request| outcome(&request.to(server.at)));
    assert_eq!(outcomes, ["200", "200", "login", "200", "401", "400"]);
    let denied = r#"requests_total{outcome="denied",layer="login"}"#;
    assert_eq!(server.metric(denied), 1);
    assert_eq!(server.metric(r#"limit_admitted_total{limit="login"}"#), 3);
}

pub fn check_settling(server: &Server) {
    let first = chat(1000).to(server.at);
    assert_eq!(first.header("X-RateLimit-Settle"), None);
    assert_eq!(first.header("X-RateLimit-Remaining-daily"), Some("2"));
    let outcomes = [1, 0].map(|used| outcome(&chat(used).to(server.at)));
    assert_eq!(outcomes, ["200", "tokens"]);
}

pub fn check_plans_and_windows(server: &Server) {
    let set_plan = |body| server.manage("PUT", "/accounts/acme/plan", body);
    let cancel = || Request::new("DELETE", "/orders/7").key("k1").to(server.at);
    let windows = || {
        let status = server.status_of("acme");
        let show = |it: &Value| format!("{} {}/{}", it["name"], it["used"], it["limit"]);
        Vec::from_iter(status["windows"].as_array().unwrap().iter().map(show)).join(" ")
    };
    let outcomes = [(); 4].map(|()| outcome(&cancel()));
    assert_eq!(outcomes, ["200", "200", "200", "daily"]);

    for body in [r#"{"plan": "gold"}"#, r#"{"plan": 1}"#, ""] {
        assert_eq!(set_plan(body).status, 400, "{body}");
    }
    let status = set_plan(r#"{"plan": "pro"}"#).json();
    assert_eq!([&status["plan"], &status["source"]], ["pro", "plan"]);
    assert_eq!(cancel().header("X-RateLimit-Plan"), Some("pro"));
    assert_eq!(server.status_of("acme")["plan"], "pro");
    assert_eq!(windows(), r#""cancel" 4/30 "daily" 4/1000 "tokens" 0/5000"#);

    assert_eq!(set_plan(r#"{"plan": null}"#).json()["source"], "tier");
    assert_eq!(outcome(&cancel()), "daily");
    let clear = |path| server.manage("DELETE", path, "").status;
    assert_eq!(clear("/accounts/nobody/windows"), 404);
    assert_eq!(clear("/accounts/acme/windows"), 204);
    assert_eq!(windows(), r#""cancel" 0/30 "daily" 0/3 "tokens" 0/5000"#);
    assert_eq!(cancel().header("X-RateLimit-Remaining"), Some("119"));
}

#[test]
fn plans_are_set_and_windows_are_shown_and_emptied() {
    check_plans_and_windows(&Server::with_policy(POLICY, &[]).with_key());
}

#[test]
fn a_public_route_is_limited_by_an_attribute() {
    let server = Server::with_policy(POLICY, &[]);
    check_logins(&server);
    assert_eq!(server.metric(r#"limit_tracked_keys{limit="login"}"#), 2);
}

#[test]
fn the_upstream_settles_by_a_header_that_the_client_never_sees() {
    check_settling(&start(&settling(), &[]));
}

#[test]
fn a_key_service_gives_and_takes_a_plan() {
    let keys = Keys::start(&[("k1", 200, r#"{"account": "acme", "plan": "pro"}"#)]);
    let server = Server::with_policy(POLICY, &["--auth-url", &keys.url(), "--auth-cache", "0"]);
    let daily = || {
        let reply = get("/").key("k1").to(server.at);
        reply
            .header("X-RateLimit-Remaining-daily")
            .unwrap()
            .to_owned()
    };
    assert_eq!(daily(), "999");
    keys.set("k1", 200, r#"{"account": "acme"}"#);
    assert_eq!(daily(), "1");
}

#[test]
fn a_limit_that_nothing_supplies_stops_the_start() {
    let home = TempDir::new().unwrap();
    for (policy, flags, cause) in [
        (POLICY.replace("user = ", "name = "), &[][..], "\"user\""),
        (POLICY.replace("{ tokens", "{ words"), &[], "\"tokens\""),
        (POLICY.into(), &["--headers-only"], "only headers are read"),
        (
            POLICY.into(),
            &["--decide", "nginx", "--trusted-proxy", "::1"],
            "query:username",
        ),
    ] {
        fs::write(home.path().join("policy.toml"), policy).unwrap();
        let mut serve = command("serve");
        serve.args(["--policy", "policy.toml"]).args(flags);
        let output = serve.current_dir(&home).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(2));
        assert!(message.contains(cause), "{message}");
    }
}

#[test]
#[cfg(unix)]
fn a_limit_that_nothing_supplies_stops_a_reload() {
    let server = Server::with_policy(POLICY, &[]);
    server.reload(&POLICY.replace("user = ", "name = "));
    assert_eq!(server.metric("policy_stale"), 1);
    check_logins(&server);
    server.reload(POLICY);
    assert_eq!(server.metric("policy_stale"), 0);
    assert_eq!(outcome(&login("alice").to(server.at)), "login");
}

#[test]
fn limits_that_the_flags_hide_draw_a_warning() {
    let warnings = |policy, flags| Server::with_policy(policy, flags).log();
    let decide = &["--decide", "nginx", "--trusted-proxy", "::1"][..];
    let routed = "[[routes]]\npath = '/cancel'\naction = 'Cancel'";
    assert!(
        warnings("strict = false", &["--headers-only"])
            .contains("no route sets the action \"cancel\"")
    );
    assert!(warnings("strict = false", decide).contains("no bodies, so the action \"cancel\""));
    assert_eq!(warnings(routed, &["--headers-only"]), "");
    assert!(!warnings(routed, decide).contains("warning"));
}
