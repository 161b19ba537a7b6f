//! The admin routes. Each check takes a server, so that it holds for both stores.

#[cfg(unix)]
mod fleet;
#[cfg(unix)]
mod manual;
#[cfg(unix)]
mod modes;

use crate::support::{Host, Request, Server, TOKEN, command, get, race};
use serde_json::{Value, json};
use std::fs;
use tempfile::TempDir;

pub fn entry(id: &str, kind: &str, amount: impl Into<Value>) -> String {
    json!({"id": id, "kind": kind, "amount": amount.into()}).to_string()
}

pub fn check_keys(server: &Server) {
    assert_eq!(server.manage("GET", "/accounts/acme", "").status, 404);
    let issued = server.manage("POST", "/accounts/acme/keys", "");
    assert_eq!(issued.status, 201);
    let [id, key] = ["id", "key"].map(|name| issued.json()[name].as_str().unwrap().to_owned());
    let second = server.manage("POST", "/accounts/acme/keys", "{}").json();
    assert_ne!(second["key"], key);

    let admitted = get("/").key(&key).to(server.at);
    assert_eq!(
        (admitted.status, admitted.json()),
        (200, json!({"ok": true}))
    );
    let stolen = json!({"key": key}).to_string();
    assert_eq!(
        server
            .manage("POST", "/accounts/other/keys", &stolen)
            .status,
        409
    );

    assert_eq!(
        server.manage("DELETE", &format!("/keys/{id}"), "").status,
        204
    );
    assert_eq!(get("/").key(&key).to(server.at).status, 401);
    let again = server.manage("POST", "/accounts/acme/keys", &stolen);
    assert_eq!(
        (again.status, get("/").key(&key).to(server.at).status),
        (409, 401)
    );
    assert_eq!(server.manage("DELETE", "/keys/nonsense", "").status, 404);
    let status = format!(
        "/?action=account_status&key={}",
        second["key"].as_str().unwrap()
    );
    let mut own = get(&status).to(server.at).json();
    own["plan"] = Value::Null;
    let windows = json!([{"name": "cancel", "limit": 30, "used": 0, "reset": 60}]);
    assert_eq!(own["windows"], windows);
    assert_eq!(own, server.status_of("acme"));
    assert_eq!(server.status_of("acme")["remaining"], 118);
}

pub fn check_ledger(server: &Server) {
    let path = "/accounts/a%2Fb%20%7B%C3%A9%7D";
    for (body, status, spend, tier) in [
        (entry("1", "delivery", "9.99999999"), 200, "9.99999999", 0),
        (entry("2", "delivery", "0.00000001"), 200, "10.00000000", 1),
        (entry("2", "delivery", "0.00000001"), 200, "10.00000000", 1),
        (entry("2", "delivery", "5"), 409, "10.00000000", 1),
        (entry("3", "refund", "10.5"), 409, "10.00000000", 1),
        (entry("3", "refund", 0.5), 200, "9.50000000", 0),
        (entry("4", "total", 100), 200, "100.00000000", 3),
        (entry("5", "delivery", "-1"), 400, "100.00000000", 3),
        (
            entry("5", "delivery", "0.000000001"),
            400,
            "100.00000000",
            3,
        ),
        (entry("5", "delivery", true), 400, "100.00000000", 3),
        (entry("5", "gift", "1"), 400, "100.00000000", 3),
        (entry("", "delivery", "1"), 400, "100.00000000", 3),
        (r#"["5", "delivery", "1"]"#.into(), 400, "100.00000000", 3),
        (" ".repeat(100_000), 413, "100.00000000", 3),
    ] {
        let reply = server.manage("POST", &format!("{path}/ledger"), &body);
        assert_eq!(reply.status, status, "{body:.80} got {}", reply.text);
        let mut now = server.manage("GET", path, "").json();
        let is_in_status = |name: &str| !["plan", "windows"].contains(&name);
        now.as_object_mut()
            .unwrap()
            .retain(|name, _| is_in_status(name));
        let seen = json!([now["account"], now["lifetime_spend"], now["tier"]]);
        assert_eq!(seen, json!(["a/b {é}", spend, tier]), "{body:.80}");
        assert!(reply.json() == now || reply.json()["message"].is_string());
    }
}

pub fn check_override(server: &Server) {
    server.manage("POST", "/accounts/vip/keys", r#"{"key": "vip"}"#);
    for (body, status, limit, source) in [
        (r#"{"rpm": 5000}"#, 200, "5000", "custom"),
        ("", 400, "5000", "custom"),
        (r#"{"rmp": 1}"#, 400, "5000", "custom"),
        (r#"{"rpm": -1}"#, 400, "5000", "custom"),
        (r#"{"rpm": 10000001}"#, 400, "5000", "custom"),
        (r#"{"rpm": null}"#, 200, "120", "tier"),
    ] {
        let put = server.manage("PUT", "/accounts/vip/override", body);
        let next = get("/").key("vip").to(server.at);
        let seen = ["X-RateLimit-Limit", "X-RateLimit-Source"].map(|name| next.header(name));
        assert_eq!(
            (put.status, seen),
            (status, [limit, source].map(Some)),
            "{body}"
        );
    }
}

/// Every item of a list, two a page.
fn all_of(server: &Server, path: &str, field: &str) -> Vec<Value> {
    let (mut items, mut after) = (Vec::new(), String::new());
    loop {
        let page = server
            .manage("GET", &format!("{path}?limit=2&after={after}"), "")
            .json();
        items.extend(
            page["items"]
                .as_array()
                .unwrap()
                .iter()
                .map(|item| item[field].clone()),
        );
        match page["next"].as_str() {
            Some(next) => after = next.into(),
            None => return items,
        }
    }
}

pub fn check_lists(server: &Server) {
    let path = "/accounts/listed";
    let mut ids = Vec::new();
    for number in ["1", "2", "3"] {
        server.manage(
            "POST",
            &format!("{path}/ledger"),
            &entry(number, "delivery", "2"),
        );
        ids.push(server.manage("POST", &format!("{path}/keys"), "").json()["id"].clone());
        server.manage("POST", &format!("/accounts/listed-{number}/keys"), "");
    }
    let accounts = all_of(server, "/accounts", "account");
    let ours = accounts
        .iter()
        .filter(|name| name.as_str().unwrap().starts_with("listed"));
    assert_eq!(ours.count(), 4);
    let keys = all_of(server, &format!("{path}/keys"), "id");
    assert!(keys.len() == 3 && ids.iter().all(|id| keys.contains(id)));
    let totals = all_of(server, &format!("{path}/ledger"), "total");
    assert_eq!(totals, ["2.00000000", "4.00000000", "6.00000000"]);
    for (path, status) in [
        ("/accounts?limit=0", 400),
        ("/accounts?limit=x", 400),
        ("/accounts?page=2", 400),
        ("/accounts/nobody/keys", 404),
    ] {
        assert_eq!(server.manage("GET", path, "").status, status, "{path}");
    }
}

#[test]
fn lists_come_in_pages() {
    check_lists(&Server::start(&[]));
}

#[test]
fn the_policy_in_force_is_shown() {
    let policy = "[ip]\nlimit = 7";
    let shown = Server::with_policy(policy, &[])
        .manage("GET", "/policy", "")
        .text;
    assert_eq!(
        shown,
        ringlimit::Policy::from_toml(policy).unwrap().to_toml()
    );
}

#[test]
fn keys_are_issued_and_revoked() {
    check_keys(&Server::start(&[]));
}

#[test]
fn the_ledger_takes_each_entry_once() {
    check_ledger(&Server::start(&[]));
}

#[test]
fn an_override_holds_from_the_next_request() {
    check_override(&Server::start(&[]));
}

#[test]
fn racing_requests_on_two_keys_admit_exactly_the_limit() {
    let server = Server::start(&[]).with_key();
    server.manage("POST", "/accounts/acme/keys", r#"{"key": "k2"}"#);
    let lanes = ["k1", "k2"].repeat(8).into_iter();
    let lanes = Vec::from_iter(lanes.map(|key| (server.at, get("/").key(key))));
    assert_eq!(race(&lanes, 25), (120, 280));
    assert_eq!(server.metric(r#"requests_total{outcome="admitted"}"#), 120);
    let denied = r#"requests_total{outcome="denied",layer="api_requests_per_minute"}"#;
    assert_eq!(server.metric(denied), 280);
    assert_eq!(server.metric("tracked_addresses"), 1);
}

#[test]
fn only_the_token_opens_the_account_and_key_routes() {
    let with_token = |token: Option<&str>| {
        let mut serve = command("serve");
        serve.env_remove("RINGLIMIT_ADMIN_TOKEN");
        serve.envs(token.map(|token| ("RINGLIMIT_ADMIN_TOKEN", token)));
        Server::spawn(&mut serve, TempDir::new().unwrap().into())
    };
    let wrong = ["", "wrong", &TOKEN[1..], &format!("{TOKEN}x")].map(str::to_owned);
    for (server, tokens) in [
        (with_token(Some(TOKEN)), &wrong[..]),
        (with_token(Some("")), &["".into(), TOKEN.into()]),
        (with_token(None), &["".into(), TOKEN.into()]),
    ] {
        for route in [
            Request::new("GET", "/accounts"),
            Request::new("GET", "/policy"),
            Request::new("GET", "/accounts/a"),
            Request::new("POST", "/accounts/a/keys"),
            Request::new("POST", "/accounts/a/ledger"),
            Request::new("PUT", "/accounts/a/override"),
            Request::new("PUT", "/accounts/a/limits/daily"),
            Request::new("PUT", "/accounts/a/billing-day"),
            Request::new("GET", "/addresses/192.0.2.1"),
            Request::new("DELETE", "/addresses/192.0.2.1/windows"),
            Request::new("DELETE", "/keys/1"),
        ] {
            assert_eq!(route.to(server.admin).status, 401);
            for token in tokens {
                assert_eq!(route.clone().key(token).to(server.admin).status, 401);
            }
        }
        assert_eq!(get("/healthz").to(server.admin).status, 200);
        assert_eq!(get("/accounts/a").key(TOKEN).to(server.at).status, 401);
    }
}

#[test]
fn no_key_reaches_a_file_the_log_or_a_label() {
    let key = "k-very-secret";
    let upstream = Host::hanging_up();
    let server = Server::with_policy(
        "[ip]\nlimit = 0",
        &["--shadow", "--upstream", &upstream.url()],
    );
    server.manage(
        "POST",
        "/accounts/acme/keys",
        &json!({"key": key}).to_string(),
    );
    get(&format!("/{key}?key={key}&action={key}")).to(server.at);
    server.wait_for_warning(r#"would answer 429 to 127.0.0.1, account "acme""#);
    assert!(!get("/metrics").to(server.admin).text.contains(key));
    for file in fs::read_dir(server.home.path()).unwrap() {
        let bytes = fs::read(file.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(key));
    }
}
