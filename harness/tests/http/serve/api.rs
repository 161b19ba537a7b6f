//! `--decide api`, asked as a program in another language would ask.

use super::report::{records, replayed};
use crate::support::{Connection, Reply, Request, Server, get, post};
use serde_json::{Value, json};
use std::net::SocketAddr;

pub const API: [&str; 4] = ["--decide", "api", "--trusted-proxy", "127.0.0.1"];

const POLICY: &str = r#"
ip = { limit = 3 }
actions = { cancel = 1 }
plans = { pro = { rpm = 600 } }
routes = [
    { methods = ["DELETE"], path = "/orders/{id}", action = "cancel" },
    { path = "/login", public = true },
]
limits = [
    { name = "daily", limit = 10, per = "1d", by = ["account"], headers = true },
    { name = "tenant", limit = 1, per = "1h", by = ["tenant"] },
    { name = "tokens", limit = 100, per = "1h", by = ["account"], counts = "tokens" },
]
"#;

fn start(flags: &[&str]) -> Server {
    Server::with_policy(POLICY, &[&API, flags].concat()).with_key()
}

pub fn send(at: SocketAddr, route: &str, body: impl ToString) -> Reply {
    post(route, "application/json", body.to_string()).to(at)
}

#[track_caller]
pub fn decide(server: &Server, question: Value) -> Value {
    let reply = send(server.at, "/decide", question);
    assert_eq!(reply.status, 200, "{reply:?}");
    reply.json()
}

fn outcome(server: &Server, question: Value) -> Value {
    let answer = decide(server, question);
    json!([answer["status"], answer["account"], answer["denied_by"]])
}

#[test]
fn the_answer_has_the_status_and_the_headers_that_the_client_is_to_get() {
    let server = start(&[]);
    let cancel = json!({"key": "k1", "method": "DELETE", "path": "/orders/7?why=a b"});
    let mut admitted = decide(&server, cancel.clone());
    admitted["headers"]["X-RateLimit-Reset-daily"].take();
    let headers = json!({
        "X-RateLimit-Limit": "120", "X-RateLimit-Remaining": "119", "X-RateLimit-Reset": "60",
        "X-RateLimit-Tier": "0", "X-RateLimit-Source": "tier", "X-RateLimit-Limit-daily": "10",
        "X-RateLimit-Remaining-daily": "9", "X-RateLimit-Reset-daily": null,
    });
    assert_eq!(
        admitted,
        json!({"status": 200, "account": "acme", "denied_by": null, "headers": headers, "ticket": null})
    );

    let refused = decide(&server, cancel);
    assert_eq!(refused["status"], 429);
    assert_eq!(refused["denied_by"], "action");
    let wait = refused["headers"]["Retry-After"].as_str().unwrap();
    assert!((1..=60).contains(&wait.parse::<u32>().unwrap()));

    let stranger = decide(&server, json!({"key": "guess"}));
    assert_eq!(stranger["status"], 401);
    assert!(stranger["headers"]["WWW-Authenticate"].is_string());
}

#[test]
fn each_field_meets_its_limit_and_the_log_replays_to_the_same_answers() {
    let server = start(&["--log", "log.jsonl", "--log-all"]);
    let (ok, acme) = (json!([200, null, null]), json!([200, "acme", null]));
    let tenant = |name| json!({"attributes": {"tenant": name}});
    let tokens = |tokens| json!({"account": "acme", "amounts": {"tokens": tokens}});
    let address = json!({"ip": "203.0.113.7"});
    let cases = [
        (json!({}), ok.clone()),
        (json!({"key": ""}), json!([401, null, null])),
        (json!({"key": "guess", "path": "/login"}), ok.clone()),
        (tenant("a\"b"), ok.clone()),
        (tenant("a\"b"), json!([429, null, "tenant"])),
        (tenant("c"), ok.clone()),
        (address.clone(), ok.clone()),
        (address.clone(), ok.clone()),
        (address.clone(), ok),
        (address, json!([429, null, "ip"])),
        (tokens(101), json!([429, "acme", "tokens"])),
        (tokens(100), acme.clone()),
        (json!({"key": "k1", "cost": 8, "id": "r1"}), acme.clone()),
        (
            json!({"key": "k1", "cost": 2}),
            json!([429, "acme", "daily"]),
        ),
        (json!({"account": "acme", "action": " Cancel"}), acme),
    ];
    for (question, right) in &cases {
        assert_eq!(outcome(&server, question.clone()), *right, "{question}");
    }
    let logged = records(&server, "log.jsonl", cases.len());
    assert_eq!(logged[0].get("ip"), None);
    assert_eq!(logged[2]["path"], "/login");
    assert!(!json!(logged).to_string().contains("guess"));
    let answers = cases.map(|(_, right)| json!([right[0], right[2]]));
    assert_eq!(replayed(&server, "X-RateLimit-DeniedBy"), answers);
    assert_eq!(server.metric(r#"requests_total{outcome="admitted"}"#), 10);
    assert_eq!(server.metric(r#"limit_admitted_total{limit="tenant"}"#), 2);
    let refusals = server.manage("GET", "/refusals", "").text;
    assert!(refusals.contains("203.0.113.7") && !refusals.contains("127.0.0.1"));
}

#[test]
fn a_question_brings_what_a_key_service_would() {
    let server = start(&[]);
    let limit = |question| decide(&server, question)["headers"]["X-RateLimit-Limit"].take();
    assert_eq!(limit(json!({"account": "a", "plan": "Pro"})), "600");
    assert_eq!(limit(json!({"account": "a"})), "120");
    assert_eq!(limit(json!({"account": "b", "spend": 10.5})), "300");
    assert_eq!(limit(json!({"account": "c", "rpm": 7})), "7");
    let thrice = decide(&server, json!({"account": "d", "repeat": 3}));
    assert_eq!(thrice["headers"]["X-RateLimit-Remaining"], "117");
}

#[test]
fn a_malformed_question_names_its_field_and_charges_nothing() {
    let server = start(&[]);
    let deep = format!("{}{}", "[".repeat(20_000), "]".repeat(20_000));
    for (fields, named) in [
        (r#""t": 1"#, "\"t\""),
        (r#""op": "spend""#, "\"op\""),
        (r#""amount": 1"#, "\"amount\""),
        (r#""ip": "localhost""#, "ip is"),
        (r#""key": "k1""#, "a key or an account"),
        (r#""account": "b""#, "account is given twice"),
        (r#""cost": 0"#, "cost is"),
        (r#""cost": "2""#, "cost must"),
        (r#""repeat": 1001"#, "repeat is"),
        (r#""path": 7"#, "path must"),
        (r#""amounts": {"tokens": 1.5}"#, "tokens is"),
        (r#""amounts": {"tokens": -1}"#, "tokens is"),
        (r#""attributes": ["tenant"]"#, "attributes must"),
        (&format!(r#""attributes": {{"x": {deep}}}"#), "x must"),
        (r#""rpm": "many""#, "rpm"),
        (r#""spend": []"#, "spend"),
        (r#""cost": "#, "not valid JSON"),
    ] {
        let reply = send(
            server.at,
            "/decide",
            format!(r#"{{"account": "acme", {fields}}}"#),
        );
        assert_eq!(reply.status, 400, "{reply:?}");
        let message = reply.json()["message"].take();
        assert!(message.as_str().unwrap().contains(named), "{message}");
    }
    for (body, named) in [
        (r#"{"account": ""}"#, "account must"),
        (r#"{"key": "k1", "plan": "pro"}"#, "plan needs an account"),
        ("[]", "a JSON object"),
        ("", "a JSON object"),
    ] {
        let reply = send(server.at, "/decide", body);
        assert!(
            reply.status == 400 && reply.text.contains(named),
            "{reply:?}"
        );
    }
    let large = json!({"account": "acme", "path": "/".repeat(65_536)}).to_string();
    let in_chunks = Request::new("POST", "/decide").chunks(&[&large[..9], &large[9..]]);
    for reply in [send(server.at, "/decide", &large), in_chunks.to(server.at)] {
        assert_eq!(reply.status, 413);
        assert!(reply.text.contains("the body has more than 65536 bytes"));
    }
    assert_eq!(server.status_of("acme")["remaining"], 120);
    assert_eq!(server.metric(r#"requests_total{outcome="admitted"}"#), 0);
    assert_eq!(server.metric("bad_questions_total"), 23);
}

#[test]
fn a_question_may_come_as_clients_really_send_it() {
    let server = start(&[]);
    let pretty = "\u{feff}{\r\n  \"account\": \"acme\",\r\n  \"key\": null, \"plan\": null, \"cost\": 2.0\r\n}\r\n";
    let long = json!({"account": "acme", "path": "/".repeat(60_000)}).to_string();
    let mut connection = Connection::open(server.at);
    for (request, remaining) in [
        (post("/decide", "text/plain", pretty), "118"),
        (
            Request::new("POST", "/decide").chunks(&[&long[..9], &long[9..]]),
            "117",
        ),
    ] {
        let answer = connection.ask(&request).json();
        assert_eq!(answer["headers"]["X-RateLimit-Remaining"], remaining);
    }
}

#[test]
fn only_a_trusted_peer_may_ask_and_only_by_the_two_routes() {
    let server = start(&[]);
    assert_eq!(get("/decide").to(server.at).status, 405);
    assert_eq!(send(server.at, "/", "{}").status, 404);
    assert_eq!(send(server.admin, "/decide", "{}").status, 404);
    let distrustful = Server::start(&["--decide", "api", "--trusted-proxy", "10.0.0.1"]);
    for route in ["/decide", "/settle"] {
        assert_eq!(send(distrustful.at, route, "{}").status, 403);
    }
}

#[test]
fn public_paths_and_shadow_mode_hold_as_in_the_other_families() {
    let server = start(&["--public", "/docs"]);
    let status = |path| decide(&server, json!({"key": "", "path": path}))["status"].take();
    assert_eq!([status("/docs?a"), status("/docs/../a")], [200, 401]);

    let server = start(&["--shadow"]);
    assert_eq!(
        decide(&server, json!({"key": "k1", "cost": 11})),
        json!({"status": 200, "account": "acme", "denied_by": null, "headers": {}, "ticket": null})
    );
    let denied = r#"requests_total{outcome="denied",layer="daily"}"#;
    assert_eq!(server.metric(denied), 1);
}
