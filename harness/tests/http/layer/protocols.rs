//! What HTTP/2, gRPC, Connect and bearer tokens ask of the layer.

use crate::support::{Host, Http2, echo, get, known_keys, post, still_limiter};
use http::Request;
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http2};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use tower::ServiceBuilder;

const CLOSED: &str = "[[tiers]]\nmin_spend = 0\nrpm = 0";

/// Without axum around the layer, which would drop the body itself.
#[test]
fn a_refused_head_request_has_no_body_over_http2() {
    let layer = known_keys(&still_limiter(CLOSED).0);
    let host = Host::run(async |listener| {
        let (stream, peer) = listener.accept().await.unwrap();
        let with_peer = move |mut request: Request<Incoming>| {
            request.extensions_mut().insert(peer);
            request
        };
        let service = ServiceBuilder::new().map_request(with_peer).layer(layer);
        let service = TowerToHyperService::new(service.service(echo()));
        let server = http2::Builder::new(TokioExecutor::new());
        server.serve_connection(TokioIo::new(stream), service).await
    });
    let mut client = Http2::open(host.runtime.handle(), host.at);
    let without_key = Request::head("http://api.example/");
    for (request, status) in [(without_key, 401), (Http2::request("HEAD", "/"), 429)] {
        let (head, body) = client.ask(request).into_parts();
        assert_eq!(head.status, status);
        let body = host.runtime.block_on(body.collect()).unwrap();
        assert_eq!(body.to_bytes(), "");
    }
}

#[test]
fn json_in_frames_is_passed_on() {
    let host = Host::behind(known_keys(&still_limiter("").0).parameters(true));
    let framed = "\0\0\0\0\x02{}";
    for kind in ["grpc", "grpc-web", "Connect"] {
        let content_type = format!("application/{kind}+json; charset=utf-8");
        let reply = post("/", &content_type, framed).key("k1").to(host.at);
        assert_eq!(reply.json()["body"], framed, "{kind}");
    }
    let plain = post("/", "application/json", framed).key("k1");
    assert_eq!(plain.to(host.at).status, 400);
}

#[test]
fn a_grpc_call_that_can_never_fit_is_told_not_to_retry() {
    let host = Host::behind(known_keys(&still_limiter(CLOSED).0));
    let reply = post("/", "application/grpc-web", "").key("k1").to(host.at);
    let seen = ["grpc-status", "grpc-retry-pushback-ms"].map(|name| reply.header(name));
    assert_eq!((reply.status, seen), (200, [Some("8"), Some("-1")]));
}

#[test]
fn a_challenge_has_a_realm_and_an_error_only_for_a_token() {
    let host = Host::behind(known_keys(&still_limiter("").0));
    for (request, challenge) in [
        (get("/"), r#"Bearer realm="api""#),
        (
            get("/").key("guess"),
            r#"Bearer realm="api", error="invalid_token""#,
        ),
    ] {
        let reply = request.to(host.at);
        assert_eq!(reply.header("WWW-Authenticate"), Some(challenge));
    }
}
