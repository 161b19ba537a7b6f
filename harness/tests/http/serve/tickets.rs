//! Tickets: from `POST /decide` or behind the proxy, to `POST /settle` on any node.

mod on_redis;

use super::{
    api::{API, decide, send},
    report::{records, replayed},
};
use crate::support::{Connection, Host, Server, command, echo, get, wait_until};
use axum::{Router, body::Body, extract::Request, middleware::Next, response::Response};
use futures_util::stream;
use serde_json::{Value, json};
use std::{fs, net::SocketAddr, thread, time::Instant};

const TOKENS: &str = r#"
routes = [{ path = "/chat", amounts = { tokens = 400 } }]
limits = [{ name = "tokens", limit = 1000, per = "1h", by = ["account"], counts = "tokens" }]
"#;
const STREAMS: &str = r#"
limits = [
    { name = "brief", limit = 1, in_flight = true, max_hold = "2s", by = ["brief"] },
    { name = "streams", limit = 1, in_flight = true, max_hold = "1h", by = ["account"] },
]
"#;

pub fn settle(at: SocketAddr, ticket: &Value, tokens: u64) -> u16 {
    let body = json!({"ticket": ticket, "amounts": {"tokens": tokens}});
    send(at, "/settle", body).status
}

/// What `acme` has used of a limit.
#[track_caller]
pub fn used(server: &Server, limit: &str) -> u64 {
    let status = server.status_of("acme");
    let mut windows = status["windows"].as_array().unwrap().iter();
    let window = windows.find(|window| window["name"] == limit).unwrap();
    window["used"].as_u64().unwrap()
}

#[track_caller]
fn reserve(server: &Server) -> Value {
    let ticket = decide(server, json!({"key": "k1", "path": "/chat"}))["ticket"].take();
    assert!(ticket.is_string());
    ticket
}

/// `first` gives the tickets, and `second` settles them.
fn check_settling(first: &Server, second: &Server) {
    let (less, more) = (reserve(first), reserve(first));
    let refused = decide(first, json!({"key": "k1", "path": "/chat"}));
    assert_eq!(
        json!([refused["status"], refused["ticket"]]),
        json!([429, null])
    );

    let text = less.as_str().unwrap();
    let changed = |at: usize| {
        let other = if &text[at..=at] == "A" { "B" } else { "A" };
        [&text[..at], other, &text[at + 1..]].concat()
    };
    let forgeries = (0..text.len()).step_by(5).map(changed);
    for forged in forgeries.chain(["", "1", "é", &text[..40]].map(String::from)) {
        assert_eq!(settle(second.admin, &forged.into(), 0), 404);
    }
    for (body, named) in [
        (json!({"amounts": {}}), "ticket is missing"),
        (json!({"ticket": less, "tokens": 5}), "tokens"),
        (
            json!({"ticket": less, "amounts": {"tokens": -5}}),
            "tokens is",
        ),
    ] {
        let reply = send(second.admin, "/settle", body);
        assert!(
            reply.status == 400 && reply.text.contains(named),
            "{reply:?}"
        );
    }
    assert_eq!(used(second, "tokens"), 800);

    let ports = [second.at, second.admin, first.at, first.admin].repeat(2);
    let mut statuses: Vec<u16> = thread::scope(|scope| {
        let less = &less;
        let racers = ports
            .iter()
            .map(|&at| scope.spawn(move || settle(at, less, 50)));
        let racers = Vec::from_iter(racers).into_iter();
        racers.map(|racer| racer.join().unwrap()).collect()
    });
    statuses.sort();
    assert_eq!(statuses, [204, 409, 409, 409, 409, 409, 409, 409]);
    assert_eq!(used(second, "tokens"), 450);
    assert_eq!(settle(second.at, &more, 5000), 204);
    assert_eq!(used(first, "tokens"), 5050);
}

fn check_places(first: &Server, second: &Server) {
    let acme = json!({"account": "acme"});
    let held = decide(first, acme.clone());
    assert_eq!(decide(second, acme.clone())["denied_by"], "streams");
    let bare = json!({"ticket": held["ticket"]});
    assert_eq!(send(second.at, "/settle", &bare).status, 204);

    let (start, brief) = (Instant::now(), json!({"attributes": {"brief": "x"}}));
    let both = json!({"account": "acme", "attributes": {"brief": "x"}});
    let held = decide(first, both);
    assert_eq!(held["status"], 200);
    assert_eq!(send(second.at, "/settle", &bare).status, 409);
    wait_until("the shorter hold ends", || {
        decide(second, brief.clone())["status"] == 200
    });
    assert!(start.elapsed().as_millis() >= 1990);
    assert_eq!(decide(second, acme.clone())["denied_by"], "streams");
    assert_eq!(settle(second.admin, &held["ticket"], 0), 204);
    assert_eq!(decide(second, acme)["status"], 200);
}

#[test]
fn a_ticket_settles_once_and_nothing_else_does() {
    let flags = [&API[..], &["--log", "log.jsonl", "--log-all"]].concat();
    let server = Server::with_policy(TOKENS, &flags).with_key();
    let other = Server::with_policy(TOKENS, &API).with_key();
    assert_eq!(settle(server.at, &reserve(&other), 0), 404);
    check_settling(&server, &server);
    assert_eq!(
        server.metric(r#"ticket_settlements_total{result="settled"}"#),
        2
    );
    assert_eq!(
        server.metric(r#"ticket_settlements_total{result="repeated"}"#),
        7
    );
    assert_eq!(server.metric("open_tickets"), 0);
    let lines = records(&server, "log.jsonl", 5);
    assert_eq!(
        (&lines[3]["id"], &lines[4]["id"]),
        (&lines[0]["id"], &lines[1]["id"])
    );
    assert_eq!(lines[4]["amounts"], json!({"tokens": 5000}));
    assert_eq!(
        replayed(&server, "X-RateLimit-DeniedBy")[2],
        json!([429, "tokens"])
    );
}

#[test]
fn a_place_is_free_again_once_its_ticket_is_settled_or_its_own_hold_ends() {
    let server = Server::with_policy(STREAMS, &API);
    check_places(&server, &server);
}

#[cfg(unix)]
#[test]
fn a_decision_service_refuses_a_limit_in_flight_without_max_hold() {
    let endless =
        r#"limits = [{ name = "streams", limit = 1, in_flight = true, by = ["account"] }]"#;
    let server = Server::with_policy(STREAMS, &API);
    server.reload(endless);
    assert_eq!(server.metric("policy_stale"), 1);
    fs::write(server.file("policy.toml"), endless).unwrap();
    for family in ["api", "envoy-rls", "envoy", "nginx", "forwarded"] {
        let mut serve = command("serve");
        serve.args(["--decide", family, "--trusted-proxy", "127.0.0.1"]);
        let serve = serve.args(["--policy", "policy.toml", "--timeout", "1s"]);
        let output = serve.current_dir(server.home.path()).output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(
            message.contains("\"streams\"") && message.contains("max_hold"),
            "{message}"
        );
    }
}

/// Echoes the request and its ticket, and obeys `X-Say-Settle`. `/chat?stream` never ends.
fn upstream() -> Host {
    let answer = async |request: Request, next: Next| {
        let asked = request.headers().clone();
        let mut response = match request.uri().query() {
            None => next.run(request).await,
            Some(_) => Response::new(Body::from_stream(
                stream::pending::<Result<String, String>>(),
            )),
        };
        for (from, to) in [
            ("x-ratelimit-ticket", "x-ratelimit-ticket"),
            ("x-ratelimit-ticket", "x-seen"),
            ("x-say-settle", "x-ratelimit-settle"),
        ] {
            let echoed = asked
                .get(from)
                .map(|it| (to.parse::<http::HeaderName>().unwrap(), it.clone()));
            response.headers_mut().extend(echoed);
        }
        response
    };
    Host::of(Router::layer(echo(), axum::middleware::from_fn(answer)))
}

const PROXIED: &str = r#"
routes = [{ path = "/chat", amounts = { tokens = 400 }, action = "chat" }]
limits = [
    { name = "tokens", limit = 1000, per = "1h", by = ["account"], counts = "tokens" },
    { name = "streams", limit = 1, in_flight = true, by = ["account"], actions = ["chat"] },
]
"#;

fn check_proxy(proxy: &Server, other: &Server) {
    let chat = || {
        wait_until("the place is free", || used(proxy, "streams") == 0);
        get("/chat").key("k1")
    };
    let forged = |request: crate::support::Request| {
        (request.header("X-RateLimit-Ticket", "forged")).header("X_RateLimit_Ticket", "forged")
    };
    let plain = forged(get("/").key("k1")).to(proxy.at);
    assert!(!plain.text.contains("ticket"), "{plain:?}");

    let reply = forged(chat()).to(proxy.at);
    assert!(!reply.text.contains("forged"), "{reply:?}");
    assert_eq!(reply.header("X-RateLimit-Ticket"), None);
    let ticket = reply.header("X-Seen").into();
    assert_eq!(
        send(proxy.at, "/settle", json!({"ticket": ticket})).status,
        401
    );
    assert_eq!(
        [50, 0].map(|tokens| settle(other.admin, &ticket, tokens)),
        [204, 409]
    );
    assert_eq!(used(proxy, "tokens"), 50);

    let reply = chat().header("X-Say-Settle", "tokens=7").to(proxy.at);
    assert_eq!(settle(other.admin, &reply.header("X-Seen").into(), 0), 409);
    assert_eq!(used(proxy, "tokens"), 57);

    chat();
    let mut stream = Connection::open(proxy.at);
    stream.write(get("/chat?stream").key("k1").bytes());
    let ticket = stream.head().unwrap().header("X-Seen").into();
    assert_eq!(get("/chat").key("k1").to(other.at).status, 429);
    assert_eq!(settle(other.admin, &ticket, 3), 204);
    assert_eq!((used(proxy, "tokens"), used(proxy, "streams")), (60, 0));
}

#[test]
fn behind_the_proxy_the_upstream_gets_the_ticket_and_the_client_does_not() {
    let api = upstream();
    let proxy = Server::with_policy(PROXIED, &["--upstream", &api.url()]).with_key();
    check_proxy(&proxy, &proxy);
}

#[cfg(target_os = "linux")]
#[test]
fn tickets_that_are_never_settled_push_out_their_own_within_the_memory() {
    const ROOMY: &str = r#"
    tiers = []
    routes = [{ path = "/chat", amounts = { tokens = 400 } }]
    limits = [{ name = "tokens", limit = 1000000000, per = "1h", by = ["account"], counts = "tokens" }]"#;
    let flags = [&API[..], &["--max-memory", "8"]].concat();
    let server = Server::with_policy(ROOMY, &flags).with_key();
    // One of the others may share the flood's lane.
    let quiet =
        ["a", "b", "c", "d"].map(|name| decide(&server, json!({"account": name, "path": "/chat"})));
    let (oldest, before) = (reserve(&server), server.peak_memory());
    for _ in 0..40 {
        decide(
            &server,
            json!({"key": "k1", "path": "/chat", "repeat": 1000}),
        );
    }
    assert!(
        server.peak_memory() - before <= 4,
        "{before} MB, then {}",
        server.peak_memory()
    );
    assert!(server.metric("forgotten_tickets_total") > 35_000);
    assert_eq!(settle(server.at, &oldest, 0), 404);
    assert_eq!(settle(server.at, &reserve(&server), 0), 204);
    assert!(
        quiet
            .iter()
            .any(|it| settle(server.at, &it["ticket"], 0) == 204)
    );
}
