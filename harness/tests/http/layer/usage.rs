//! Routes with `amounts_from` and `usage`, and settling by a trailer.

use super::parameters::JSON;
use crate::support::{Host, get, known_keys, post, still_limiter};
use axum::{
    BoxError,
    body::{Body, Bytes},
};
use http::{HeaderMap, Request, Response};
use http_body::Body as _;
use http_body_util::{BodyExt, Channel, channel::Sender};
use ringlimit::{Limiter, Policy, http::RateLimitLayer};
use std::{convert::Infallible, future::ready, net::SocketAddr};
use tower::{Layer, ServiceExt, service_fn};

const POLICY: &str = r#"
tiers = []
limits = [
    { name = "tokens", limit = 1000000, per = "1h", by = ["account"], counts = "tokens" },
    { name = "tools", limit = 1000, per = "1h", by = ["account"], counts = "tools" },
]
[[routes]]
path = "/plain"
amounts = { tokens = 4000 }
[[routes]]
path = "/messages"
amounts = { tokens = 4000 }
usage = { tokens = "Anthropic" }
[[routes]]
path = "/sized/*"
amounts = { tokens = 4000 }
amounts_from = { tokens = ["param:max_tokens", "header:X-Tokens"] }
[[routes]]
path = "/*"
amounts = { tokens = 4000, tools = 5 }
usage = { tokens = "openai" }
"#;

const EVENTS: (&str, &str) = ("content-type", "text/event-stream");
const TEXT: &str = "data: {\"choices\":[{}],\"usage\":null}\n\n";
const USAGE: &str = "data: {\"choices\":[],\"usage\":{\"total_tokens\":50}}\n\n";
const DONE: &str = "data: [DONE]\n\n";

fn used(limiter: &Limiter, limit: &str) -> u64 {
    limiter.account("acme").limit_usage(limit).unwrap().used()
}

/// A streamed chat whose answer the test writes piece by piece.
struct Exchange {
    limiter: Limiter,
    layer: RateLimitLayer,
    upstream: Sender<Bytes, BoxError>,
    answer: Response<Body>,
}

impl Exchange {
    async fn start(path: &str, status: u16, headers: &[(&str, &str)]) -> Exchange {
        let (limiter, _) = still_limiter(POLICY);
        let layer = known_keys(&limiter);
        let (upstream, body) = Channel::new(8);
        let head = (headers.iter()).fold(Response::builder(), |head, it| head.header(it.0, it.1));
        let response =
            std::sync::Arc::new(std::sync::Mutex::new(head.status(status).body(body).ok()));
        let handler = service_fn(move |_| {
            ready(Ok::<_, Infallible>(
                response.lock().unwrap().take().unwrap(),
            ))
        });
        let request = Request::post(path)
            .header("x-api-key", "k1")
            .header("content-type", JSON);
        let request = request.extension(SocketAddr::from(([127, 0, 0, 1], 1)));
        let request = request.body(Body::from(r#"{"messages": [], "stream": true}"#));
        let Ok(answer) = layer.layer(handler).oneshot(request.unwrap()).await;
        let answer = answer.map(Body::new);
        Exchange {
            limiter,
            layer,
            upstream,
            answer,
        }
    }

    /// What the client gets next.
    async fn pass(&mut self, pieces: &[&'static str]) -> Bytes {
        for &piece in pieces {
            self.upstream.send_data(piece.into()).await.unwrap();
        }
        let frame = self.answer.body_mut().frame().await;
        frame.unwrap().unwrap().into_data().unwrap()
    }

    /// The tokens that are charged and the answers that never told, once the client has gone.
    fn hang_up(self) -> (u64, u64) {
        drop(self.answer);
        (
            used(&self.limiter, "tokens"),
            self.layer.counters().untold_usage(),
        )
    }

    /// The same after a clean end, with the trailers that the client gets.
    async fn end(mut self, trailers: &[(&'static str, &str)]) -> (u64, u64, Option<HeaderMap>) {
        if !trailers.is_empty() {
            let trailers = trailers
                .iter()
                .map(|it| (it.0.parse().unwrap(), it.1.parse().unwrap()));
            self.upstream
                .send_trailers(trailers.collect())
                .await
                .unwrap();
        }
        drop(self.upstream);
        let trailers = self
            .answer
            .body_mut()
            .collect()
            .await
            .unwrap()
            .trailers()
            .cloned();
        (
            used(&self.limiter, "tokens"),
            self.layer.counters().untold_usage(),
            trailers,
        )
    }
}

#[tokio::test]
async fn events_pass_as_they_come_and_the_last_one_finds_the_amount_settled() {
    let headers = [
        EVENTS,
        ("content-length", "999"),
        ("x-ratelimit-settle", "tools=2"),
    ];
    let mut chat = Exchange::start("/chat", 200, &headers).await;
    assert!(!chat.answer.headers().contains_key("content-length"));
    assert_eq!(chat.answer.size_hint().upper(), None);
    assert_eq!(chat.pass(&[TEXT]).await, TEXT);
    assert_eq!(used(&chat.limiter, "tokens"), 4000);
    assert_eq!(chat.pass(&[&USAGE[..9], &USAGE[9..], DONE]).await, DONE);
    assert_eq!(
        ["tokens", "tools"].map(|it| used(&chat.limiter, it)),
        [50, 2]
    );
    assert_eq!(chat.hang_up(), (50, 0));
}

#[tokio::test]
async fn an_answer_that_never_tells_stays_as_reserved_unless_it_counted_more() {
    let mut cut_off = Exchange::start("/chat", 200, &[EVENTS]).await;
    cut_off.pass(&[TEXT]).await;
    assert_eq!(cut_off.hang_up(), (4000, 1));
    for (start, charged) in [
        (
            "data: {\"message\":{\"usage\":{\"input_tokens\":10}}}\n\n",
            4000,
        ),
        (
            "data: {\"message\":{\"usage\":{\"input_tokens\":90000}}}\n\n",
            90_000,
        ),
    ] {
        let mut message = Exchange::start("/messages", 200, &[EVENTS]).await;
        message.pass(&[start]).await;
        assert_eq!(message.hang_up(), (charged, 1));
    }
    for headers in [
        &[("content-type", "text/plain")][..],
        &[("content-type", JSON), ("content-encoding", "gzip")],
    ] {
        let mut chat = Exchange::start("/chat", 200, headers).await;
        chat.pass(&[&USAGE[6..]]).await;
        assert_eq!(chat.end(&[]).await, (4000, 1, None));
    }
}

#[tokio::test]
async fn a_header_comes_before_the_usage_and_that_before_a_refund() {
    let mut chat =
        Exchange::start("/chat", 200, &[EVENTS, ("x-ratelimit-settle", "tokens=7")]).await;
    assert_eq!(chat.pass(&[USAGE, DONE]).await, DONE);
    assert_eq!(chat.end(&[]).await, (7, 0, None));
    for (body, charged) in [(&USAGE[6..], 50), (r#"{"error": {}}"#, 0)] {
        let mut chat = Exchange::start("/chat", 500, &[("content-type", JSON)]).await;
        chat.pass(&[body]).await;
        assert_eq!(chat.end(&[]).await, (charged, 0, None));
    }
}

#[tokio::test]
async fn a_trailer_settles_and_never_reaches_the_client() {
    let settle = ("x-ratelimit-settle", "tokens=9");
    let grpc = Exchange::start("/plain", 200, &[]).await;
    let (tokens, _, trailers) = grpc.end(&[settle, ("grpc-status", "0")]).await;
    let names = Vec::from_iter(trailers.unwrap().keys().map(ToString::to_string));
    assert_eq!((tokens, names), (9, vec!["grpc-status".into()]));

    let announced = [EVENTS, ("trailer", "X-RateLimit-Settle, Digest")];
    for (path, status) in [("/chat", 200), ("/plain", 503)] {
        let mut chat = Exchange::start(path, status, &announced).await;
        assert_eq!(chat.answer.headers()["trailer"], "Digest");
        chat.pass(&[USAGE, DONE]).await;
        assert_eq!(chat.end(&[settle]).await, (9, 0, None));
    }
    let settled = Exchange::start("/plain", 200, &[("x-ratelimit-settle", "tokens=1")]).await;
    assert_eq!(settled.end(&[settle]).await, (1, 0, None));
}

#[test]
fn only_a_chat_or_completion_that_streams_is_asked_for_its_usage() {
    let host = Host::behind(known_keys(&still_limiter(POLICY).0));
    let options =
        |given| format!(r#"{{"messages":1.50,"stream_options": {given} ,"stream":true}}"#);
    let asked = r#"{"include_usage":true}"#;
    let same = |path, body: &str| (path, body.to_owned(), body.to_owned());
    for (path, sent, right) in [
        (
            "/v1/completions",
            r#" {"stream": true}"#.into(),
            format!(r#" {{"stream_options":{asked},"stream": true}}"#),
        ),
        ("/chat", options("null"), options(asked)),
        ("/chat", options("{}"), options(asked)),
        (
            "/chat",
            options(r#"{"include_usage":false}"#),
            options(asked),
        ),
        (
            "/chat",
            options(r#"{"a":1}"#),
            options(r#"{"include_usage":true,"a":1}"#),
        ),
        same("/chat", &options(asked)),
        same(
            "/chat",
            r#"{"messages": [{"stream": true}], "stream": false}"#,
        ),
        same("/v1/responses", r#"{"input": "a", "stream": true}"#),
        same(
            "/v1/images/generations",
            r#"{"prompt": "a", "stream": true}"#,
        ),
        same(
            "/v1/embeddings",
            &format!(r#"{{"input": "{}"}}"#, "a".repeat(2 << 20)),
        ),
        same("/messages", r#"{"messages": [], "stream": true}"#),
    ] {
        let request = post(path, JSON, sent)
            .key("k1")
            .header("Accept-Encoding", "gzip");
        let seen = request.to(host.at).json();
        assert!(seen["body"] == right, "{path} {}", seen["body"]);
        assert_eq!(seen["headers"]["content-length"], right.len().to_string());
        assert_eq!(seen["headers"]["accept-encoding"], "identity");
    }
}

#[test]
fn a_request_reserves_the_largest_amount_that_it_names() {
    let (limiter, _) = still_limiter(POLICY);
    let host = Host::behind(known_keys(&limiter));
    let asking = |tokens| post("/sized", JSON, format!(r#"{{"max_tokens": {tokens}}}"#));
    for (request, status, reserved) in [
        (asking("9000"), 200, 9000),
        (asking(r#""9000""#), 200, 9000),
        (asking("9e3, \"max_tokens\": 1"), 200, 9000),
        (asking("10"), 200, 4000),
        (asking("null"), 200, 4000),
        (asking("-1"), 200, 4000),
        (asking("5000").header("X-Tokens", 6000), 200, 6000),
        (get("/sized?max_tokens=7000"), 200, 7000),
        (get("/plain?max_tokens=7000"), 200, 4000),
        (asking("1e99"), 429, 0),
    ] {
        let seen = request.key("k1").to(host.at).status;
        assert_eq!((seen, used(&limiter, "tokens")), (status, reserved));
        limiter.account("acme").clear().unwrap();
    }
}

#[test]
fn a_file_keeps_both_fields_and_names_what_is_wrong_with_them() {
    let policy = Policy::from_toml(POLICY).unwrap();
    assert_eq!(Policy::from_toml(&policy.to_toml()).unwrap(), policy);
    for (field, cause) in [
        ("usage = { token = 'openai' }", "reserves no \"token\""),
        ("usage = { tokens = 'a[0].b' }", "meta.units"),
        ("amounts_from = { tokens = 'max_tokens' }", "is no source"),
        ("amounts_from = { tokens = 5 }", "param:max_tokens"),
    ] {
        let text = format!("[[routes]]\npath = '/'\namounts = {{ tokens = 1 }}\n{field}");
        let message = Policy::from_toml(&text).unwrap_err().to_string();
        assert!(
            message.starts_with("line 4: ") && message.contains(cause),
            "{message}"
        );
    }
}
