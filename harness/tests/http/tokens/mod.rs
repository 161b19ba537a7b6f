//! The manual's policy for tokens, in front of an upstream that knows nothing of it.

mod provider;

use crate::support::{Connection, Host, Server, post, wait_until};
use axum::{
    Router,
    body::{Body, Bytes},
};
use futures_util::{StreamExt, stream};
use http::HeaderMap;
use http_body_util::BodyExt;
use provider::{Provider, WORDS};
use std::{convert::Infallible, env, future::ready, process::Command};

const JSON: &str = "application/json";

fn start(upstream: &Host, more: &str) -> Server {
    let (_, page) = include_str!("../../../../docs/tokens.md")
        .split_once("```toml\n")
        .unwrap();
    // So that nothing expires, however slow the machine.
    let policy = page
        .split_once("```")
        .unwrap()
        .0
        .replace("\"1m\"", "\"1d\"");
    Server::with_policy(&(policy + more), &["--upstream", &upstream.url()]).with_key()
}

fn used(server: &Server) -> u64 {
    let status = server.status_of("acme");
    let mut windows = status["windows"].as_array().unwrap().iter();
    windows.find(|it| it["name"] == "tokens").unwrap()["used"]
        .as_u64()
        .unwrap()
}

#[test]
fn the_accounts_usage_is_the_upstreams_own_count() {
    let provider = Provider::start();
    let server = start(&provider.host, "");
    for path in ["chat/completions", "responses", "messages", "embeddings"] {
        for streams in [false, path != "embeddings"] {
            let body = format!(r#"{{"messages": [], "stream": {streams}}}"#);
            let reply = post(&format!("/v1/{path}"), JSON, body)
                .key("k1")
                .to(server.at);
            assert!(
                reply.status == 200 && !reply.text.contains(r#""choices":[]"#),
                "{reply:?}"
            );
            assert_eq!(used(&server), provider.count(), "{path} {streams}");
        }
    }
    assert_eq!(server.metric("untold_usage_total"), 0);
}

#[test]
fn the_upstream_settles_by_a_trailer_that_the_client_did_not_ask_for() {
    let upstream = Host::of(Router::new().fallback(async || {
        let settle = (
            "x-ratelimit-settle".parse().unwrap(),
            "tokens=50".parse().unwrap(),
        );
        let trailers = ready(Some(Ok(HeaderMap::from_iter([settle]))));
        let body =
            Body::from_stream(stream::iter([Ok::<_, Infallible>("text")])).with_trailers(trailers);
        ([("trailer", "x-ratelimit-settle")], Body::new(body))
    }));
    let server = start(&upstream, "");
    let reply = post("/v1/a", JSON, "{}").key("k1").to(server.at);
    assert_eq!(
        (&*reply.text, reply.header("trailer"), used(&server)),
        ("text", None, 50)
    );
}

#[test]
#[cfg(target_os = "linux")]
fn an_endless_event_reaches_the_client_and_takes_no_memory() {
    let upstream = Host::of(Router::new().fallback(async || {
        let opening = stream::iter([Bytes::from(r#"data: {"usage":{"total_tokens":""#)]);
        let endless = opening.chain(stream::repeat(Bytes::from_static(&[b'7'; 1 << 16])));
        let body = Body::from_stream(endless.map(Ok::<_, Infallible>));
        ([("content-type", "text/event-stream")], body)
    }));
    let server = start(&upstream, "");
    let mut client = Connection::open(server.at);
    let chat = post("/v1/chat/completions", JSON, r#"{"stream": true}"#);
    client.write(chat.key("k1").bytes());
    assert_eq!(client.head().unwrap().status, 200);
    assert!(client.chunk().unwrap().unwrap().starts_with("data: "));
    let (before, mut length) = (server.peak_memory(), 0);
    while length < 24 << 20 {
        length += client.chunk().unwrap().unwrap().len();
    }
    assert!(server.peak_memory() < before + 8);
    drop(client);
    wait_until("it is counted", || server.metric("untold_usage_total") == 1);
    assert_eq!(used(&server), 4000);
}

/// Runs a function of sdks.py against a server with this limit too. Gives how often that refused.
fn run_sdks(scenario: &str, limit: &str) -> u64 {
    let provider = Provider::start();
    let server = start(
        &provider.host,
        &format!("[[limits]]\nname = 'it'\nby = ['account']\n{limit}"),
    );
    let mut python = Command::new("python3");
    // The clients would take keys, addresses and proxies from the environment.
    let is_needed = |(name, _): &(_, _)| name == "PATH" || name == "PYTHONPATH";
    python.env_clear().envs(env::vars_os().filter(is_needed));
    python.args([
        "-c",
        include_str!("sdks.py"),
        scenario,
        &format!("http://{}", server.at),
    ]);
    let output = python.arg(WORDS.concat()).output().unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    assert_eq!(used(&server), provider.count());
    assert_eq!(server.metric("untold_usage_total"), 0);
    server.metric(r#"requests_total{outcome="denied",layer="it"}"#)
}

#[test]
#[ignore = "needs Python's openai and anthropic"]
fn sdks_stream_and_are_charged_to_the_token() {
    assert_eq!(run_sdks("stream", "limit = 8\nper = '1h'"), 0);
}

#[test]
#[ignore = "needs Python's openai and anthropic"]
fn sdks_wait_as_they_are_told() {
    assert_eq!(run_sdks("wait", "limit = 1\nper = '4s'\nburst = 1"), 2);
}

#[test]
#[ignore = "needs Python's openai and anthropic"]
fn sdks_give_up_at_once_on_a_spent_monthly_quota() {
    assert_eq!(
        run_sdks(
            "give_up",
            "limit = 5000\nresets = 'month'\ncounts = 'tokens'"
        ),
        2
    );
}
