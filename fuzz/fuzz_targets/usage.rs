//! Answers on routes with `usage`, through the public layer.
//!
//! The first byte of an input says how the rest is cut into pieces. The rest is an answer, and is
//! also the request. Beside the absence of panics: the pieces change nothing, the client gets the
//! answer as it was, a JSON answer costs what a plain parser finds in it, and text costs nothing.

#![no_main]

use bytes::Bytes;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, Channel, Full};
use libfuzzer_sys::fuzz_target;
use ringlimit::{
    Caller, Limiter, Policy,
    http::{Body, RateLimitLayer},
};
use serde_json::{Value, json};
use std::{cell::RefCell, convert::Infallible, net::SocketAddr, sync::LazyLock};
use tokio::runtime::{Builder, Runtime};
use tower::{Layer, ServiceExt, service_fn};

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";
const STREAMED: &[u8] = br#"{"stream": true}"#;
const RESERVED: u64 = 7;

const POLICY: &str = r#"
tiers = []
ip.exempt = ["10.0.0.1"]
limits = [{ name = "t", limit = 1000000000, per = "1s", by = ["account"], counts = "t" }]
routes = [
    { path = "/completions", amounts = { t = 7 }, usage = { t = "openai" } },
    { path = "/messages", amounts = { t = 7 }, usage = { t = "anthropic" } },
    { path = "/path", amounts = { t = 7 }, usage = { t = "usage.total_tokens" } },
]
"#;

thread_local!(static SETTLED: RefCell<Vec<u64>> = const { RefCell::new(Vec::new()) });

static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
static LIMITER: LazyLock<Limiter> =
    LazyLock::new(|| Limiter::new(Policy::from_toml(POLICY).unwrap()));
static LAYER: LazyLock<RateLimitLayer> = LazyLock::new(|| {
    RateLimitLayer::new(LIMITER.clone(), |_| Caller::named("acme"))
        .on_settlement(|_, amounts| SETTLED.with_borrow_mut(|all| all.push(amounts[0].1)))
});

/// What the request is charged, and what the client gets.
fn exchange(
    (path, request): (&str, &[u8]),
    content_type: &'static str,
    answer: &[u8],
    piece: usize,
) -> (u64, Bytes) {
    LIMITER.account("acme").clear().unwrap();
    let (sent, answer) = (
        Bytes::copy_from_slice(request),
        Bytes::copy_from_slice(answer),
    );
    let request = Request::post(path).header("content-type", JSON);
    let request = request.extension(SocketAddr::from(([10, 0, 0, 1], 1)));
    let request = request.body(Full::new(sent.clone())).unwrap();
    let handler = service_fn(move |request: Request<Body<Full<Bytes>>>| {
        let (sent, answer) = (sent.clone(), answer.clone());
        async move {
            only_usage_is_asked_for(&sent, &request.collect().await?.to_bytes());
            let (mut sender, body) = Channel::<Bytes>::new(answer.len() + 1);
            for piece in answer.chunks(piece) {
                sender
                    .try_send(Frame::data(answer.slice_ref(piece)))
                    .unwrap();
            }
            let response = Response::builder().header("content-type", content_type);
            Ok::<_, Infallible>(response.body(body).unwrap())
        }
    });
    let got = RUNTIME.block_on(async {
        let Ok(response) = LAYER.layer(handler).oneshot(request).await;
        response.collect().await.unwrap().to_bytes()
    });
    let settled = SETTLED.take();
    assert!(settled.len() <= 1);
    (settled.first().copied().unwrap_or(RESERVED), got)
}

fn only_usage_is_asked_for(sent: &[u8], got: &[u8]) {
    let Ok(mut right) = serde_json::from_slice::<Value>(sent) else {
        return;
    };
    let options = &right["stream_options"];
    if sent != got || right["stream"] == true && (options.is_null() || options.is_object()) {
        right["stream_options"]["include_usage"] = true.into();
    }
    assert_eq!(serde_json::from_slice::<Value>(got).unwrap(), right);
}

fuzz_target!(|bytes: &[u8]| {
    let [first, answer @ ..] = bytes else { return };
    let (piece, whole) = (usize::from(first / 4) + 1, answer.len() + 1);
    let asked = [
        ("/completions", STREAMED),
        ("/completions", &b"{}"[..]),
        ("/messages", b"{}"),
        ("/path", b"{}"),
    ][usize::from(first % 4)];
    for content_type in [JSON, EVENTS, "application/x-ndjson"] {
        let (charged, got) = exchange(asked, content_type, answer, piece);
        assert_eq!(
            (charged, got.clone()),
            exchange(asked, content_type, answer, whole)
        );
        let may_hide = asked.1 == STREAMED && content_type == EVENTS;
        assert!(got == answer || may_hide && got.len() < answer.len());
    }
    exchange(("/completions", answer), JSON, b"", 1);

    // Written anew, it has each name once and without needless escapes.
    let parsed = serde_json::from_slice(answer);
    let document: Value = parsed.unwrap_or_else(|_| String::from_utf8_lossy(answer).into());
    let number = &document["usage"]["total_tokens"];
    let rounded = number.as_f64().filter(|it| it.is_sign_positive());
    let right = number.as_u64().or(rounded.map(|it| it.ceil() as u64));
    let (charged, _) = exchange(
        ("/path", b"{}"),
        JSON,
        format!("{document:#}").as_bytes(),
        piece,
    );
    assert_eq!(charged, right.unwrap_or(RESERVED));

    let text = format!(
        "data: {}\n\n",
        json!({"choices": [{"delta": document}], "usage": null})
    );
    let usage = json!({"choices": [], "note": document, "usage": {"total_tokens": 42}});
    let stream = format!("{text}data: {usage}\n\n{text}");
    let (charged, got) = exchange(("/completions", STREAMED), EVENTS, stream.as_bytes(), piece);
    assert!(charged == 42 && (got == text.repeat(2) || stream.len() > 4096));
});
