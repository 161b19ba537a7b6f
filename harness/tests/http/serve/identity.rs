//! Whose request it is: a key in a named header, a key service, or a proxy's word.

use crate::support::{Host, Server, echo, get, race, wait_until};
use axum::Router;
use http::{HeaderMap, StatusCode};
use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

/// In place of a status: the service says nothing.
const SILENT: u16 = 0;

/// An operator's key service. A key that it has no answer for is unknown, and `silent` gets none.
pub struct Keys {
    pub host: Host,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    answers: HashMap<String, (u16, String)>,
    asked: Vec<String>,
}

impl Keys {
    pub fn start(answers: &[(&str, u16, &str)]) -> Keys {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let answer = async move |headers: HeaderMap| {
            let key = headers["x-api-key"].to_str().unwrap().to_owned();
            shared.lock().unwrap().asked.push(key.clone());
            let status = shared.lock().unwrap().answers.get(&key).map(|it| it.0);
            let is_silent = key == "silent" || status == Some(SILENT);
            let pause = if is_silent { 600_000 } else { 20 };
            tokio::time::sleep(Duration::from_millis(pause)).await;
            let found = shared.lock().unwrap().answers.get(&key).cloned();
            let (status, body) = found.unwrap_or((404, String::new()));
            (StatusCode::from_u16(status).unwrap(), body)
        };
        let host = Host::of(Router::new().route("/key", axum::routing::get(answer)));
        let keys = Keys { host, state };
        for &(key, status, body) in answers {
            keys.set(key, status, body);
        }
        keys
    }

    pub fn url(&self) -> String {
        self.host.url() + "/key"
    }

    pub fn set(&self, key: &str, status: u16, body: &str) {
        (self.state.lock().unwrap().answers).insert(key.into(), (status, body.into()));
    }

    fn asked(&self) -> Vec<String> {
        self.state.lock().unwrap().asked.clone()
    }
}

const ACME: &str = r#"{"account": "acme"}"#;

#[test]
fn a_key_service_names_the_account_and_is_asked_once() {
    let rich = r#"{"account": "rich", "spend": 10.0, "name": "Rich Ltd"}"#;
    let keys = Keys::start(&[
        ("k1", 200, ACME),
        ("k2", 200, rich),
        ("k3", 200, r#"{"account": "vip", "rpm": 7}"#),
    ]);
    let server = Server::start(&["--auth-url", &keys.url()]);
    assert_eq!(
        race(&vec![(server.at, get("/").key("k1")); 8], 20),
        (120, 40)
    );
    let reply = get("/?key=k2").to(server.at);
    assert_eq!(
        (reply.header("X-Account-Id"), &*reply.limits()),
        (Some("rich"), "300 299 60 1 tier - -")
    );
    assert_eq!(
        get("/").key("k3").to(server.at).limits(),
        "7 6 60 0 custom - -"
    );
    assert_eq!(keys.asked(), ["k1", "k2", "k3"]);
    assert_eq!(server.metric(r#"key_lookups_total{result="known"}"#), 3);
}

#[test]
fn only_a_clear_answer_admits_and_only_a_clear_refusal_is_a_401() {
    let answers = [
        (401, "", 401),
        (403, ACME, 401),
        (404, "", 401),
        (500, ACME, 503),
        (204, "", 503),
        (302, ACME, 503),
        (200, "<html>", 503),
        (200, "{}", 503),
        (200, r#"["acme", null, null, null]"#, 503),
        (200, r#"{"account": ""}"#, 503),
        (200, r#"{"account": 7.5}"#, 503),
        (200, r#"{"account": null}"#, 503),
        (200, r#"{"account": "acme", "spend": "NaN"}"#, 503),
        (200, r#"{"account": "acme", "spend": "-1"}"#, 503),
        (200, r#"{"account": "acme", "rpm": 4000000000}"#, 503),
        (200, r#"{"account": "acme", "billing_day": 32}"#, 503),
        (200, r#"{"account": "acme", "limits": {"daily": -1}}"#, 503),
        (
            200,
            r#"{"account": "acme", "limits": {"daily": {"limit": 1}}}"#,
            503,
        ),
        (
            200,
            r#"{"account": "acme", "rpm": {"value": 1, "until": "soon"}}"#,
            503,
        ),
        (
            200,
            r#"{"account": "acme", "limits": [], "billing_day": "15"}"#,
            200,
        ),
        (
            200,
            r#"{"account": "acme", "limits": {"a": null, "b": {"value": null}}}"#,
            200,
        ),
    ];
    let keys = Keys::start(&[]);
    let server = Server::start(&["--auth-url", &keys.url()]);
    for (number, (status, body, right)) in answers.into_iter().enumerate() {
        let key = format!("secret-{number}");
        keys.set(&key, status, body);
        assert_eq!(
            get("/").key(&key).to(server.at).status,
            right,
            "{status} {body}"
        );
    }
    for target in ["/", "/?key=a%0d%0ab"] {
        assert_eq!(get(target).to(server.at).status, 401);
    }
    assert_eq!(keys.asked().len(), answers.len());
    server.wait_for_warning("the key service failed: it answered 500");
    assert!(!server.log().contains("secret"));
}

#[test]
fn a_service_that_is_silent_or_down_is_a_503() {
    let (keys, down) = (Keys::start(&[]), Host::hanging_up());
    for url in [keys.url(), down.url()] {
        let server = Server::start(&["--auth-url", &url, "--timeout", "1s"]);
        let reply = get("/").key("silent").to(server.at);
        assert_eq!(
            (reply.status, reply.header("Retry-After")),
            (503, Some("1"))
        );
    }
}

#[test]
fn the_service_is_asked_only_once_the_address_is_admitted() {
    let keys = Keys::start(&[]);
    let server = Server::with_policy("[ip]\nlimit = 2", &["--auth-url", &keys.url()]);
    let statuses = ["a", "b", "c"].map(|key| get("/").key(key).to(server.at).status);
    assert_eq!((statuses, keys.asked().len()), ([401, 401, 429], 2));
}

#[test]
fn answers_expire_and_what_is_no_longer_given_is_cleared() {
    let keys = Keys::start(&[("k1", 200, r#"{"account": "acme", "rpm": 100000}"#)]);
    let server = Server::with_policy(
        "[ip]\nlimit = 100000",
        &["--auth-url", &keys.url(), "--auth-cache", "100ms"],
    );
    let ask = |key| get("/").key(key).to(server.at);
    assert_eq!(ask("k1").header("X-RateLimit-Source"), Some("custom"));
    keys.set("k1", 200, ACME);
    wait_until("the override is gone", || {
        ask("k1").header("X-RateLimit-Source") == Some("tier")
    });
    keys.set("k1", 500, "");
    wait_until("no old answer admits", || ask("k1").status == 503);
    keys.set("k1", 401, "");
    wait_until("the key is revoked", || ask("k1").status == 401);
    keys.set("k1", 200, r#"{"account": "new"}"#);
    wait_until("the key works again", || ask("k1").status == 200);
}

#[test]
fn known_keys_outlast_an_outage_of_the_service_for_as_long_as_is_allowed() {
    let keys = Keys::start(&[]);
    let start = |stale| {
        let flags = [
            "--auth-cache",
            "0",
            "--auth-stale",
            stale,
            "--auth-url",
            &keys.url(),
        ];
        Server::with_policy("tiers = []\n[ip]\nlimit = 100000", &flags)
    };
    let (long, short) = (start("1h"), start("200ms"));
    let ask = |server: &Server, key| get("/").key(key).to(server.at).status;
    for (key, outage) in [("k1", 500), ("k2", SILENT)] {
        keys.set(key, 200, ACME);
        assert_eq!(ask(&long, key), 200);
        keys.set(key, outage, "");
        assert_eq!([ask(&long, key), ask(&long, key)], [200, 200]);
    }
    keys.set("new", 500, "");
    assert_eq!(ask(&long, "new"), 503);

    keys.set("k1", 401, "");
    wait_until("the key is revoked", || ask(&long, "k1") == 401);
    keys.set("k1", 500, "");
    assert_eq!(
        ask(&long, "k1"),
        503,
        "an outage brings no revoked key back"
    );

    keys.set("k3", 200, ACME);
    assert_eq!(ask(&short, "k3"), 200);
    keys.set("k3", 500, "");
    wait_until("the answer is too old", || ask(&short, "k3") == 503);
}

#[test]
fn an_unknown_key_is_soon_asked_about_again_however_long_answers_are_kept() {
    let keys = Keys::start(&[]);
    let server = Server::start(&["--auth-url", &keys.url(), "--auth-cache", "24h"]);
    let ask = || get("/").key("new").to(server.at).status;
    assert_eq!(ask(), 401);
    keys.set("new", 200, ACME);
    std::thread::sleep(Duration::from_secs(5));
    assert_eq!(ask(), 200);
}

#[test]
fn only_a_trusted_proxy_names_an_account() {
    let upstream = Host::of(echo());
    let start = |proxy| {
        let flags = [
            "--account-header",
            "X-User",
            "--trusted-proxy",
            proxy,
            "--upstream",
            &upstream.url(),
        ];
        Server::start(&flags).with_key()
    };
    let named = get("/")
        .header("X-User", "globex")
        .header("X_User", "other");

    let server = start("127.0.0.1");
    let seen = named.clone().key("the API's own").to(server.at).json();
    let headers = ["x-account-id", "x-user", "x_user"].map(|name| seen["headers"][name].as_str());
    assert_eq!(headers, [Some("globex"), Some("globex"), None]);
    assert_eq!(
        named.clone().header("X-User", "acme").to(server.at).status,
        400
    );
    assert_eq!(get("/").header("X-User", "").to(server.at).status, 401);
    assert_eq!(server.metric(r#"requests_total{outcome="admitted"}"#), 1);

    let server = start("10.0.0.1");
    assert_eq!(named.to(server.at).status, 401);
    let seen = named.key("k1").to(server.at).json();
    assert_eq!(
        ["x-account-id", "x-user"].map(|name| seen["headers"][name].as_str()),
        [Some("acme"), None]
    );
}

#[test]
fn a_key_service_may_spell_values_as_its_language_does() {
    let keys = Keys::start(&[]);
    let server = Server::with_policy("[plans.pro]\nrpm = 900", &["--auth-url", &keys.url()]);
    for (key, fields, field, right) in [
        ("k1", r#""a", "plan": " Pro""#, "requests_per_minute", "900"),
        ("k2", "4711", "account", r#""4711""#),
        (
            "k3",
            "123456789012345678901",
            "account",
            r#""123456789012345678901""#,
        ),
        (
            "k4",
            r#""b", "spend": 0.30000000000000004"#,
            "lifetime_spend",
            r#""0.30000000""#,
        ),
        ("k5", r#""c", "spend": "9.999999999999998""#, "tier", "1"),
        (
            "k6",
            r#""d", "spend": -5.5e-17"#,
            "lifetime_spend",
            r#""0.00000000""#,
        ),
        (
            "k7",
            r#""e", "rpm": 600.0, "plan": """#,
            "requests_per_minute",
            "600",
        ),
        (
            "k8",
            r#""f", "rpm": "600", "plan": null"#,
            "requests_per_minute",
            "600",
        ),
    ] {
        keys.set(key, 200, &format!(r#"{{"account": {fields}}}"#));
        let status = get("/?action=account_status").key(key).to(server.at).json();
        assert_eq!(status[field].to_string(), right, "{fields}");
    }
    assert_eq!(server.metric("unknown_plans_total"), 0);

    keys.set(
        "k9",
        200,
        r#"{"account": "g", "plan": "gold", "limits": {"dayly": 5}}"#,
    );
    let reply = get("/").key("k9").to(server.at);
    assert_eq!(reply.header("X-RateLimit-Limit"), Some("120"));
    assert_eq!(server.metric("unknown_plans_total"), 1);
    assert_eq!(server.metric("unknown_limits_total"), 1);
    server.wait_for_warning(r#""g" on the plan "gold", which the policy lacks"#);
}
