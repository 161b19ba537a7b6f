//! The layer under axum, hyper and tonic.

use crate::support::{Host, echo, get, known_keys, still_limiter};
use axum::{Extension, body::Bytes, extract::connect_info::MockConnectInfo};
use http::{Request, Response};
use http_body_util::Full;
use hyper::{body::Incoming, server::conn::http1};
use hyper_util::{
    client::legacy::Client,
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use ringlimit::{Caller, http::RateLimitLayer};
use std::{convert::Infallible, net::SocketAddr};
use tonic::{
    Code, Status,
    service::Routes,
    transport::{Server, server::TcpIncoming},
};
use tower::{Layer, ServiceBuilder};

#[test]
fn without_a_peer_address_the_error_names_the_fix() {
    let layer = known_keys(&still_limiter("").0);
    let ask = |app: axum::Router| {
        let host = Host::run(|listener| axum::serve(listener, app).into_future());
        get("/").key("k1").to(host.at)
    };
    for layer in [layer.clone(), layer.clone().shadow(true)] {
        let reply = ask(echo().layer(layer));
        assert_eq!(reply.status, 500);
        let message = reply.json()["message"].to_string();
        assert!(message.contains("into_make_service_with_connect_info"));
    }

    let peer: SocketAddr = "203.0.113.7:1".parse().unwrap();
    let mocked = echo().layer(layer.clone()).layer(MockConnectInfo(peer));
    let hooked = echo().layer(layer.peer(|extensions| extensions.get().copied()));
    for app in [mocked, hooked.layer(Extension(peer.ip()))] {
        assert_eq!(ask(app).json()["address"], "203.0.113.7");
    }
}

#[test]
fn hyper_shares_one_window_among_connections() {
    let hello = async |_| Ok::<_, Infallible>(Response::new(Full::new(Bytes::from("hello"))));
    let limited = known_keys(&still_limiter("").0).layer(tower::service_fn(hello));
    let host = Host::run(async |listener| {
        while let Ok((stream, peer)) = listener.accept().await {
            let with_peer = move |mut request: Request<Incoming>| {
                request.extensions_mut().insert(peer);
                request
            };
            let service = ServiceBuilder::new().map_request(with_peer);
            let service = TowerToHyperService::new(service.service(limited.clone()));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
        drop(limited);
    });
    for limits in ["120 119 60 0 tier - -", "120 118 60 0 tier - -"] {
        let reply = get("/").key("k1").to(host.at);
        assert_eq!((&*reply.text, &*reply.limits()), ("hello", limits));
    }
}

/// The status of a gRPC call that is answered without a message.
pub fn call_grpc(host: &Host, server: SocketAddr, key: &str) -> Status {
    let request = Request::post(format!("http://{server}/shop.Orders/List"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .header("authorization", format!("Bearer {key}"))
        .body(Full::new(Bytes::from_static(&[0; 5])));
    let mut client = Client::builder(TokioExecutor::new());
    let client = client.http2_only(true).build_http();
    let response = host.runtime.block_on(client.request(request.unwrap()));
    let response = response.unwrap();
    assert_eq!(response.status(), 200);
    Status::from_header_map(response.headers()).unwrap()
}

#[test]
fn grpc_callers_get_a_status_with_the_headers_as_metadata() {
    let layer = RateLimitLayer::new(still_limiter("").0, |call| match call.key() {
        Some("k1") => Caller::named("acme").with_override(Some(1)),
        Some("down") => Caller::unavailable(),
        _ => Caller::unknown(),
    });
    let host = Host::run(|listener| {
        let mut server = Server::builder().layer(layer);
        (server.add_routes(Routes::default())).serve_with_incoming(TcpIncoming::from(listener))
    });
    for (key, code, remaining, wait) in [
        // This is tonic's own answer, so the call was admitted.
        ("k1", Code::Unimplemented, Some("0"), None),
        ("k1", Code::ResourceExhausted, Some("0"), Some("60")),
        ("guess", Code::Unauthenticated, None, None),
        ("down", Code::Unavailable, None, Some("1")),
    ] {
        let status = call_grpc(&host, host.at, key);
        let metadata = |name| Some(status.metadata().get(name)?.to_str().unwrap());
        let seen = (metadata("x-ratelimit-remaining"), metadata("retry-after"));
        assert_eq!((status.code(), seen), (code, (remaining, wait)));
        let milliseconds = wait.map(|seconds| format!("{seconds}000"));
        assert_eq!(metadata("grpc-retry-pushback-ms"), milliseconds.as_deref());
    }
}
