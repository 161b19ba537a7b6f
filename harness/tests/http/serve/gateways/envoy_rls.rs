//! The recipe for Envoy's rate limit filter, with the real Envoy and two nodes on Redis.

use super::{Gateway, forged, free_address};
use crate::{
    redis::{node, servers::Redis},
    serve::tickets::{settle, used},
    support::{Connection, Host, Request, Server, echo, get, wait_until},
};
use axum::{
    body::Body,
    middleware::{Next, from_fn},
    response::Response,
};
use futures_util::stream;
use std::net::SocketAddr;

const KEY: &str = "replace-with-a-secret";
const POLICY: &str = r#"
ip = { limit = 20, blocked = ["127.0.0.9"] }
routes = [{ path = "/chat", action = "chat" }, { methods = ["DELETE"], path = "/*", cost = 100 }]
limits = [
    { name = "tenant", limit = 2, per = "15m", by = ["tenant"] },
    { name = "tokens", limit = 2500, per = "1h", by = ["account"], counts = "tokens", actions = ["chat"] },
    { name = "streams", limit = 1, in_flight = true, max_hold = "1h", by = ["account"], actions = ["chat"] },
]
"#;

/// Tells the tokens that `X-Say-Used` does, and echoes the ticket. `?stream` never ends.
fn model() -> Host {
    Host::of(echo().layer(from_fn(
        async |request: axum::extract::Request, next: Next| {
            let asked = request.headers().clone();
            let mut response = match request.uri().query() {
                None => next.run(request).await,
                Some(_) => Response::new(Body::from_stream(stream::pending::<
                    Result<String, String>,
                >())),
            };
            for (from, to) in [
                ("x-say-used", "x-used-tokens"),
                ("x-ratelimit-ticket", "x-ratelimit-ticket"),
            ] {
                if let Some(value) = asked.get(from) {
                    response.headers_mut().insert(to, value.clone());
                }
            }
            response
        },
    )))
}

fn start_envoy(nodes: &[Server; 2], api: &Host) -> Gateway {
    let at = free_address();
    let port = |at: SocketAddr| format!("127.0.0.1, port_value: {} ", at.port());
    let text = include_str!("../../../../../docs/recipes/envoy-rls.yaml")
        .replace("127.0.0.1, port_value: 8080 ", &port(nodes[0].at))
        .replace("127.0.0.1, port_value: 8090 ", &port(nodes[1].at))
        .replace("127.0.0.1, port_value: 3000 ", &port(api.at))
        .replace("0.0.0.0, port_value: 80 ", &port(at));
    let command = "envoy -c envoy.yaml --concurrency 1 --disable-hot-restart";
    Gateway::run(at, "envoy.yaml", &text, command)
}

#[test]
#[ignore = "needs envoy and redis-server"]
fn two_nodes_limit_by_address_account_attribute_and_reported_tokens() {
    let (mut redis, api) = (Redis::single(), model());
    let flags = ["--decide", "envoy-rls", "--trusted-proxy", "127.0.0.1"];
    let nodes = [(); 2].map(|()| node(&redis, POLICY, &flags).with_account());
    let envoy = start_envoy(&nodes, &api);
    let ask = |client, request: Request| envoy.ask(client, forged(request.key(KEY), 0));
    let denied_by = |client, request| {
        let reply = ask(client, request);
        let denied_by = reply.header("X-RateLimit-DeniedBy").unwrap_or("-");
        assert_eq!(
            reply.status,
            if denied_by == "-" { 200 } else { 429 },
            "{reply:?}"
        );
        denied_by.to_owned()
    };

    let admitted = ask(2, get("/orders"));
    assert_eq!(admitted.json()["headers"]["x-account-id"], "acme");
    assert_eq!(admitted.header("X-RateLimit-Remaining"), Some("119"));
    assert!(!admitted.text.contains("other"), "{admitted:?}");
    let by_address = Vec::from_iter((0..21).map(|_| denied_by(3, get("/"))));
    assert_eq!(by_address, [&["-"; 20][..], &["ip"]].concat());
    let by_tenant = ["a", "a", "a", "b"].map(|it| denied_by(2, get("/").header("X-Tenant", it)));
    assert_eq!(by_tenant, ["-", "-", "tenant", "-"]);
    let refused = ask(2, Request::new("DELETE", "/orders/7"));
    assert_eq!(refused.header("Content-Type"), Some("application/json"));
    assert_eq!(refused.json()["denied_by"], "api_requests_per_minute");
    assert!(refused.header("Retry-After").is_some());
    let blocked = ask(9, get("/"));
    assert_eq!(blocked.status, 403, "{blocked:?}");
    assert!(blocked.json()["error"].is_string());
    for node in &nodes {
        assert!(node.metric(r#"requests_total{outcome="admitted"}"#) > 0);
    }

    let reaches = |tokens, streams| {
        wait_until("the report has arrived", || {
            ["tokens", "streams"].map(|name| used(&nodes[0], name)) == [tokens, streams]
        });
    };
    let chat = |tokens: u32| get("/chat").header("X-Say-Used", tokens);
    let reply = ask(4, chat(42));
    assert_eq!(reply.header("X-RateLimit-Ticket"), None);
    assert!(!reply.text.contains("other"), "{reply:?}");
    reaches(42, 0);
    // An upstream that names no amount can still settle after the stream has ended.
    let ticket = ask(4, get("/chat")).json()["headers"]["x-ratelimit-ticket"].take();
    reaches(1042, 0);
    assert_eq!(settle(nodes[1].admin, &ticket, 8), 204);

    let mut stream = Connection::open_from([127, 0, 0, 4], envoy.at);
    stream.write(
        get("/chat?stream")
            .key(KEY)
            .header("X-Say-Used", 9000)
            .bytes(),
    );
    assert_eq!(stream.head().unwrap().status, 200);
    for _ in 0..3 {
        assert_eq!(denied_by(4, chat(0)), "streams");
    }
    assert_eq!(
        ["tokens", "streams"].map(|name| used(&nodes[0], name)),
        [1050, 1]
    );
    drop(stream);
    reaches(9050, 0);
    for _ in 0..3 {
        assert_eq!(denied_by(4, chat(0)), "tokens");
    }
    assert_eq!(used(&nodes[1], "tokens"), 9050);

    redis.stop();
    assert_eq!(ask(5, get("/")).status, 503);
}
