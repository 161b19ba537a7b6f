//! Under a policy with routes, an API's parameters are its own.

use crate::support::{Host, Request, Server, echo, get, post};

const JSON: &str = "application/json";
const ROUTES: &str = r#"routes = [{ path = "/export", action = "export" }, { path = "/*" }]"#;

fn start(api: &Host, policy: &str, flags: &[&str]) -> Server {
    Server::with_policy(policy, &[flags, &["--upstream", &api.url()]].concat()).with_key()
}

fn large(path: &str) -> Request {
    let body = format!(r#"{{"text": "{}"}}"#, "a".repeat(2 << 20));
    post(path, JSON, body).key("k1")
}

fn cancel() -> Request {
    post("/", JSON, r#"{"action": "cancel"}"#).key("k1")
}

#[test]
fn keys_actions_and_bodies_of_the_api_are_passed_on() {
    let api = Host::of(echo());
    let server = start(&api, ROUTES, &[]);
    let requests = [
        post("/", JSON, r#"{"key": "color"}"#).key("k1"),
        get("/?key=color").key("k1"),
        get("/?action=account_status&action=other").key("k1"),
        large("/"),
        post("/", JSON, [0x1f, 0x8b])
            .header("Content-Encoding", "gzip")
            .key("k1"),
        // Without one in a header, the parameter is still a key.
        get("/?key=k1"),
        post("/", JSON, r#"{"key": "k1"}"#),
    ];
    for request in requests.into_iter().chain(vec![cancel(); 31]) {
        assert_eq!(
            request.to(server.at).json()["headers"]["x-account-id"],
            "acme"
        );
    }
    let log = server.log();
    assert!(log.contains(
        "key is read only if no header holds a key, and the parameter action is not read"
    ));
    assert!(
        log.contains("warning: no route sets the action \"cancel\""),
        "{log}"
    );

    // The policy that it shows means the same.
    let shown = server.manage("GET", "/policy", "").text;
    assert!(
        !ringlimit::Policy::from_toml(&shown)
            .unwrap()
            .reads_action_parameter()
    );
}

#[test]
fn a_policy_that_lists_no_actions_draws_no_warning_of_cancel() {
    let api = Host::of(echo());
    let server = start(&api, &format!("{ROUTES}\n[actions]"), &[]);
    let log = server.log();
    assert!(
        log.contains("action is not read") && !log.contains("warning"),
        "{log}"
    );
}

#[test]
fn the_action_is_read_if_the_policy_needs_it_and_the_route_gives_none() {
    let api = Host::of(echo());
    let limit = "[[limits]]\nname = 'c'\nlimit = 1\nper = '1h'\nby = []\nactions = ['cancel']";
    for rest in ["[actions]\ncancel = 1", limit] {
        let server = start(&api, &format!("{ROUTES}\n{rest}"), &[]);
        let requests = [
            cancel(),
            cancel(),
            large("/export"),
            get("/?key=color").key("k1"),
        ];
        assert_eq!(
            requests.map(|it| it.to(server.at).status),
            [200, 429, 200, 200]
        );
        assert!(!server.log().contains("warning"));
    }
}

#[test]
fn with_the_flag_both_are_read_and_a_413_names_the_size() {
    let api = Host::of(echo());
    let server = start(&api, ROUTES, &["--parameters", "--max-body", "20"]);
    assert_eq!(get("/?key=color").key("k1").to(server.at).status, 400);
    let status = get("/?action=account_status").key("k1").to(server.at);
    assert_eq!(status.json()["remaining"], 119);
    let refused = post("/export", JSON, r#"{"text": "twenty-one"}"#)
        .key("k1")
        .to(server.at);
    assert_eq!(refused.status, 413);
    assert!(
        refused.text.contains("20 bytes, which --max-body"),
        "{refused:?}"
    );
}
