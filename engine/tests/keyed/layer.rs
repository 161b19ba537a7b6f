//! The keyed layer, called as a service with no socket.

use crate::limiter;
use axum::{
    Router,
    body::{Body, Bytes},
    extract::ConnectInfo,
    response::Response,
    routing::get,
};
use http::{HeaderValue, Request};
use http_body::Frame;
use ringlimit::{
    Caller, HeaderStyle, Limiter, Quota, Resets,
    http::{KeyedLayer, RateLimitLayer},
};
use std::{
    convert::Infallible,
    net::{IpAddr, SocketAddr},
    pin::Pin,
    task::{Context, Poll, Waker},
    time::Duration,
};
use tower_service::Service;

const ONE: Quota = Quota::per_hour(1);
const PEER: &str = "192.0.2.1";

fn behind(layer: KeyedLayer) -> Router {
    Router::new().fallback(async || "hello").layer(layer)
}

fn request(path: &str, peer: &str, headers: &[(&str, &str)]) -> Request<Body> {
    let peer = ConnectInfo(SocketAddr::new(peer.parse().unwrap(), 4000));
    let request = Request::get(path).extension(peer);
    let request = (headers.iter()).fold(request, |all, &(name, value)| all.header(name, value));
    request.body(Body::empty()).unwrap()
}

fn call(app: &Router, request: Request<Body>) -> Response {
    pollster::block_on(app.clone().call(request)).unwrap()
}

fn ask(app: &Router, peer: &str, headers: &[(&str, &str)]) -> Response {
    call(app, request("/", peer, headers))
}

fn status(app: &Router, peer: &str, headers: &[(&str, &str)]) -> u16 {
    ask(app, peer, headers).status().as_u16()
}

fn text(response: Response) -> String {
    let bytes = pollster::block_on(axum::body::to_bytes(response.into_body(), 1000));
    String::from_utf8(bytes.unwrap().into()).unwrap()
}

fn limit_headers(response: &Response) -> Vec<String> {
    let lines = (response.headers().iter())
        .filter(|(name, _)| !name.as_str().starts_with('c'))
        .map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()));
    let mut lines = Vec::from_iter(lines);
    lines.sort();
    lines
}

#[test]
fn a_bucket_by_address_admits_its_burst_and_then_its_rate() {
    let (limiter, clock) = limiter(&[Quota::per_minute(6).burst(2)]);
    let app = behind(KeyedLayer::per_ip(limiter));
    let [first, _, refused] = [PEER; 3].map(|peer| ask(&app, peer, &[]));
    assert_eq!(
        limit_headers(&first),
        [
            "x-ratelimit-limit: 2",
            "x-ratelimit-remaining: 1",
            "x-ratelimit-reset: 10"
        ]
    );
    assert_eq!(text(first), "hello");
    assert_eq!(refused.status(), 429);
    assert_eq!(
        limit_headers(&refused),
        [
            "retry-after: 10",
            "x-ratelimit-deniedby: ip",
            "x-ratelimit-limit: 2",
            "x-ratelimit-remaining: 0",
            "x-ratelimit-reset: 10"
        ]
    );
    assert_eq!(
        text(refused),
        r#"{"error":"rate_limited","message":"too many requests from this address","denied_by":"ip","retry_after":10}"#
    );
    assert_eq!(status(&app, "192.0.2.2", &[]), 200);
    clock.advance(Duration::from_secs(10));
    assert_eq!([PEER; 2].map(|peer| status(&app, peer, &[])), [200, 429]);
}

#[test]
fn several_quotas_of_any_kind_apply_together() {
    let quotas = [
        Quota::per_second(2),
        Quota::calendar(3, Resets::Day),
        Quota::in_flight(9),
    ];
    let (limiter, clock) = limiter(&quotas);
    let app = behind(KeyedLayer::global(limiter));
    let peers = ["192.0.2.1", "192.0.2.2", "192.0.2.3"];
    assert_eq!(peers.map(|peer| status(&app, peer, &[])), [200, 200, 429]);
    clock.advance(Duration::from_secs(400));
    assert_eq!(status(&app, PEER, &[]), 200);
    assert_eq!(ask(&app, PEER, &[]).headers()["retry-after"], "86000");
    assert_eq!(KeyedLayer::global(quotas).limiter().quotas(), quotas);
}

#[test]
fn addresses_are_grouped_by_ipv6_prefix_and_ipv4_is_one_however_it_is_written() {
    let peers = [
        "2001:db8::1",
        "2001:db8::2",
        "2001:db8:0:1::1",
        PEER,
        "::ffff:192.0.2.1",
    ];
    let statuses = |layer| {
        let app = behind(layer);
        peers.map(|peer| status(&app, peer, &[]))
    };
    let layer = || KeyedLayer::per_ip(ONE);
    assert_eq!(statuses(layer()), [200, 429, 200, 200, 429]);
    assert_eq!(statuses(layer().ipv6_prefix(48)), [200, 429, 429, 200, 429]);
    assert_eq!(
        statuses(layer().ipv6_prefix(128)),
        [200, 200, 200, 200, 429]
    );
}

#[test]
fn only_a_trusted_proxy_names_the_client() {
    let trusting = || KeyedLayer::per_ip(ONE).trusted_proxies(["10.0.0.0/8".parse().unwrap()]);
    let app = behind(trusting());
    let forwarded = |peer, list| status(&app, peer, &[("x-forwarded-for", list)]);
    assert_eq!(forwarded("10.0.0.1", "203.0.113.1"), 200);
    assert_eq!(forwarded("10.0.0.1", "203.0.113.2"), 200);
    assert_eq!(forwarded("10.0.0.2", "203.0.113.9, 203.0.113.1"), 429);
    assert_eq!(forwarded(PEER, "203.0.113.3"), 200);
    assert_eq!(forwarded(PEER, "203.0.113.4"), 429);

    let app = behind(trusting().client_header("Forwarded"));
    let lists = [
        "for=203.0.113.1",
        "for=203.0.113.2",
        "for=203.0.113.1;proto=https",
    ];
    let statuses = lists.map(|list| status(&app, "10.0.0.1", &[("forwarded", list)]));
    assert_eq!(statuses, [200, 200, 429]);
}

#[test]
fn keys_are_exact_and_a_request_without_one_counts_by_its_address() {
    let app = behind(KeyedLayer::per_header(ONE, "X-User"));
    let long = ["a", "b"].map(|end| "x".repeat(5000) + end);
    for key in ["alice", "Alice", "al ice", PEER, &long[0], &long[1]] {
        let statuses = [PEER, "192.0.2.2"].map(|peer| status(&app, peer, &[("x-user", key)]));
        assert_eq!(statuses, [200, 429], "{key}");
    }
    assert_eq!(status(&app, PEER, &[]), 200);
    assert_eq!(status(&app, PEER, &[("x-user", "")]), 429);
    assert_eq!(status(&app, "192.0.2.2", &[]), 200);

    for (byte, expected) in [(0xfe, 200), (0xff, 200), (0xff, 429)] {
        let mut request = request("/", PEER, &[]);
        let value = HeaderValue::from_bytes(&[byte]).unwrap();
        request.headers_mut().insert("x-user", value);
        assert_eq!(call(&app, request).status(), expected);
    }
}

#[test]
fn two_different_keys_are_a_bad_request_and_charge_neither() {
    let app = behind(KeyedLayer::per_header(ONE, "x-user"));
    assert_eq!(status(&app, PEER, &[("x-user", "a"), ("x-user", "b")]), 400);
    assert_eq!(status(&app, PEER, &[("x-user", "a"), ("x-user", "a")]), 200);
    assert_eq!(status(&app, PEER, &[("x-user", ""), ("x-user", "a")]), 429);
    assert_eq!(status(&app, PEER, &[("x-user", "b")]), 200);
}

#[test]
fn a_closure_s_key_never_shares_a_count_with_an_address() {
    let app = behind(KeyedLayer::per_key(ONE, |head| {
        head.uri.query()?.parse::<IpAddr>().ok()
    }));
    let paths = ["/?192.0.2.1", "/", "/?192.0.2.2", "/?192.0.2.1", "/"];
    let statuses = paths.map(|path| call(&app, request(path, PEER, &[])).status().as_u16());
    assert_eq!(statuses, [200, 200, 200, 429, 429]);
}

#[test]
fn layers_are_independent_and_clones_share_whatever_is_set_on_them() {
    let shared = KeyedLayer::per_ip(ONE);
    let app = Router::new()
        .route("/a", get(async || ()).layer(shared.clone()))
        .route("/b", get(async || ()).layer(shared.header_styles([])))
        .route("/c", get(async || ()).layer(KeyedLayer::per_ip(ONE)));
    let statuses = ["/a", "/b", "/c"].map(|path| call(&app, request(path, PEER, &[])).status());
    assert_eq!(statuses, [200, 429, 200]);
}

#[test]
fn the_host_names_keys_to_the_layer_s_limiter() {
    let by_user = KeyedLayer::per_header(ONE, "x-user");
    by_user
        .limiter()
        .set_key_quota("partner", Quota::per_hour(7))
        .unwrap();
    let response = ask(&behind(by_user), PEER, &[("x-user", "partner")]);
    assert_eq!(response.headers()["x-ratelimit-remaining"], "6");

    let by_address = KeyedLayer::per_ip(ONE);
    let app = behind(by_address.clone());
    assert_eq!([PEER; 2].map(|peer| status(&app, peer, &[])), [200, 429]);
    by_address.limiter().clear(&PEER.parse::<IpAddr>().unwrap());
    assert_eq!(status(&app, PEER, &[]), 200);
}

#[test]
fn header_styles_choose_what_is_sent() {
    let answers = |styles: &[HeaderStyle]| {
        let (limiter, _) = limiter(&[Quota::new(2, Duration::from_secs(3)).burst(1)]);
        let app = behind(KeyedLayer::per_ip(limiter).header_styles(styles.iter().copied()));
        [PEER; 2].map(|peer| limit_headers(&ask(&app, peer, &[])))
    };
    assert_eq!(answers(&[]), [&[][..], &["retry-after: 2"]]);
    assert_eq!(
        answers(&[HeaderStyle::Sdk])[1],
        ["retry-after-ms: 1500", "retry-after: 2"]
    );
    assert_eq!(
        answers(&[HeaderStyle::Ietf])[0],
        [
            r#"ratelimit-policy: "ip";q=1;w=2"#,
            r#"ratelimit: "ip";r=0;t=2"#
        ]
    );
}

#[test]
fn a_custom_refusal_shows_the_limit_and_the_wait_and_grpc_gets_its_own() {
    let (limiter, _) = limiter(&[Quota::per_minute(1)]);
    let plain = HeaderValue::from_static("text/plain");
    let app = behind(KeyedLayer::global(limiter).refusal_body(plain, |refusal| {
        format!("{:?} {:?}", refusal.limit(), refusal.retry_after())
    }));
    let [_, refused] = [PEER; 2].map(|peer| ask(&app, peer, &[]));
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.headers()["content-type"], "text/plain");
    assert_eq!(text(refused), "Some(1) Some(60)");
    let refused = ask(&app, PEER, &[("content-type", "application/grpc")]);
    assert_eq!(refused.headers()["grpc-status"], "8");
}

#[test]
fn a_missing_peer_is_an_error_only_where_the_address_is_needed() {
    let status = |layer| call(&behind(layer), Request::new(Body::empty())).status();
    assert_eq!(status(KeyedLayer::per_ip(ONE)), 500);
    assert_eq!(status(KeyedLayer::per_header(ONE, "x-user")), 500);
    assert_eq!(status(KeyedLayer::global(ONE)), 200);
    assert_eq!(
        status(KeyedLayer::per_ip(ONE).peer(|_| PEER.parse().ok())),
        200
    );
}

#[test]
fn an_inner_layer_s_refusal_keeps_its_headers() {
    let policy = || RateLimitLayer::new(Limiter::default(), |_| Caller::named("acme"));
    let wide = || KeyedLayer::global(Quota::per_hour(50));
    let narrow = || behind(KeyedLayer::global(ONE));
    for app in [narrow().layer(wide()), narrow().layer(policy())] {
        let [_, refused] = [PEER; 2].map(|peer| ask(&app, peer, &[]));
        assert_eq!(refused.headers()["x-ratelimit-remaining"], "0");
    }
    let app = Router::new()
        .fallback(async || ())
        .layer(policy())
        .layer(wide());
    assert_eq!(ask(&app, PEER, &[]).headers()["x-ratelimit-limit"], "120");
}

/// Gives one frame for each poll.
struct Frames(u8);

impl http_body::Body for Frames {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let left = self.0.checked_sub(1).inspect(|&left| self.0 = left);
        Poll::Ready(left.map(|_| Ok(Frame::data("x".into()))))
    }
}

#[test]
fn a_place_is_held_until_the_body_ends_or_the_request_is_given_up() {
    use http_body::Body as _;

    let layer = KeyedLayer::global(Quota::in_flight(1));
    let held = || layer.limiter().usage(&()).used();
    let app = Router::new()
        .route("/", get(async || Body::new(Frames(2))))
        .route("/hang", get(std::future::pending::<()>))
        .route(
            "/panic",
            get::<_, _, ()>(async || -> () { panic!("the handler fails") }),
        )
        .layer(layer.clone());
    let context = &mut Context::from_waker(Waker::noop());

    let mut body = ask(&app, PEER, &[]).into_body();
    assert_eq!(ask(&app, PEER, &[]).headers()["retry-after"], "1");
    let after_each_poll = [(); 3].map(|()| {
        assert!(Pin::new(&mut body).poll_frame(context).is_ready());
        held()
    });
    assert_eq!(after_each_poll, [1, 1, 0]);

    let unread = ask(&app, PEER, &[]);
    assert_eq!(held(), 1);
    drop(unread);
    assert_eq!(held(), 0);

    let mut hanging = Box::pin(app.clone().call(request("/hang", PEER, &[])));
    assert!(hanging.as_mut().poll(context).is_pending());
    assert_eq!(held(), 1);
    drop(hanging);
    assert_eq!(held(), 0);

    let panicking = std::panic::AssertUnwindSafe(|| call(&app, request("/panic", PEER, &[])));
    assert!(std::panic::catch_unwind(panicking).is_err());
    assert_eq!(held(), 0);
}

#[test]
#[should_panic = "the rate limit is not valid"]
fn a_quota_out_of_range_stops_the_program_at_its_start() {
    let _ = KeyedLayer::per_ip(Quota::per_second(10).burst(0));
}
