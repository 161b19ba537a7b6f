//! A place in flight lasts as long as its answer, embedded and behind `serve`, however that ends.

use crate::support::{
    Connection, Host, Http2, Request, Server, get, known_keys, still_limiter, wait_until,
};
use axum::{
    Router,
    body::{Body, Bytes},
    extract,
    response::Response,
    routing::any,
};
use futures_util::{StreamExt, stream};
use http::StatusCode;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    service::TowerToHyperService,
};
use ringlimit::http::Admission;
use std::{future::pending, io, net::SocketAddr};
use tower::{Layer, ServiceExt, service_fn};

const POLICY: &str = r#"
tiers = []
ip.limit = 10000000
limits = [{ name = "streams", limit = 2, in_flight = true, by = ["account"], headers = true }]
"#;

fn api() -> Router {
    let begun = || stream::iter([Ok::<_, io::Error>(Bytes::from("begun"))]);
    let fails = || stream::iter([Err(io::Error::other("the model failed"))]);
    Router::new()
        .route("/look", any(async || "text"))
        .route("/empty", any(async || StatusCode::NO_CONTENT))
        .route("/silent", any(pending::<()>))
        .route(
            "/endless",
            any(async move || Body::from_stream(begun().chain(stream::pending()))),
        )
        .route("/mirror", any(async |body: Body| body))
        .route(
            "/broken",
            any(async move || Body::from_stream(begun().chain(fails()))),
        )
        .route("/panic", any(async || -> () { panic!("on purpose") }))
        .route("/socket", any(socket))
}

async fn socket(mut request: extract::Request) -> Response {
    let places = request.extensions().get().and_then(Admission::take_places);
    let upgraded = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let (mut from, mut to) = tokio::io::split(TokioIo::new(upgraded.await.unwrap()));
        let _ = tokio::io::copy(&mut from, &mut to).await;
        drop(places);
    });
    let switch = Response::builder()
        .status(101)
        .header("connection", "upgrade");
    switch
        .header("upgrade", "websocket")
        .body(Body::empty())
        .unwrap()
}

fn embedded() -> Host {
    Host::of(api().layer(known_keys(&still_limiter(POLICY).0)))
}

/// The places that others hold.
fn held(server: SocketAddr) -> u64 {
    let reply = get("/look").key("k1").to(server);
    match reply.status {
        200 => {
            1 - reply
                .header("X-RateLimit-Remaining-streams")
                .unwrap()
                .parse::<u64>()
                .unwrap()
        }
        _ => 2,
    }
}

#[track_caller]
fn wait_for(places: u64, server: SocketAddr) {
    wait_until(&format!("{places} places are held"), || {
        held(server) == places
    });
}

fn begin(request: Request, server: SocketAddr) -> Connection {
    let mut client = Connection::open(server);
    client.write(request.key("k1").bytes());
    client
}

fn check_http1(server: SocketAddr) {
    // A client that has its whole answer finds the place free at once.
    let mut client = Connection::open(server);
    for (method, path) in [("GET", "/look"), ("GET", "/empty"), ("HEAD", "/endless")] {
        client.write(Request::new(method, path).key("k1").bytes());
        let _ = if method == "HEAD" {
            client.head()
        } else {
            client.reply()
        }
        .unwrap();
        assert_eq!(held(server), 0, "{method} {path}");
    }
    let mut mirror = begin(
        Request::new("POST", "/mirror").header("Transfer-Encoding", "chunked"),
        server,
    );
    mirror.write("1\r\na\r\n");
    assert_eq!((mirror.head().unwrap().status, held(server)), (200, 1));
    mirror.write("0\r\n\r\n");
    while mirror.chunk().unwrap().is_some() {}
    assert_eq!(held(server), 0);

    let mut streaming = begin(get("/endless"), server);
    streaming.head().unwrap();
    assert_eq!(streaming.chunk().unwrap().unwrap(), "begun");
    let mut second = begin(get("/endless"), server);
    second.head().unwrap();
    let refused = get("/look").key("k1").to(server);
    assert_eq!(
        (refused.status, refused.header("Retry-After")),
        (429, Some("1"))
    );
    drop(second);
    wait_for(1, server);
    drop(streaming);
    wait_for(0, server);

    let waiting = begin(get("/silent"), server);
    wait_for(1, server);
    drop(waiting);
    wait_for(0, server);

    for path in ["/broken", "/panic"] {
        let reply = begin(get(path), server).reply();
        assert!(
            reply.is_err() || reply.is_ok_and(|it| it.status == 502),
            "{path}"
        );
        wait_for(0, server);
    }

    let upgrade = get("/socket").header("Connection", "Upgrade");
    let mut socket = begin(upgrade.header("Upgrade", "websocket"), server);
    assert_eq!(socket.head().unwrap().status, 101);
    socket.write("ping");
    assert_eq!((&*socket.take(4).unwrap(), held(server)), ("ping", 1));
    drop(socket);
    wait_for(0, server);
}

fn check_http2(server: SocketAddr) {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let mut client = Http2::open(runtime.handle(), server);
    let streaming = client.ask(Http2::request("GET", "/endless"));
    assert_eq!(held(server), 1);
    // Dropping either resets its stream, and the connection goes on.
    drop(streaming);
    wait_for(0, server);
    let waiting = client.start(Http2::request("GET", "/silent"), Body::empty());
    wait_for(1, server);
    waiting.abort();
    wait_for(0, server);

    let _streams = [(); 2].map(|()| client.ask(Http2::request("GET", "/endless")));
    assert_eq!(held(server), 2);
    drop(runtime);
    wait_for(0, server);
}

#[test]
fn embedded_over_http1() {
    check_http1(embedded().at);
}

#[test]
fn embedded_over_http2() {
    let app = api().layer(known_keys(&still_limiter(POLICY).0));
    let host = Host::run(async |listener| {
        while let Ok((stream, peer)) = listener.accept().await {
            let service = TowerToHyperService::new(axum::Extension(peer).layer(app.clone()));
            tokio::spawn(async move {
                let builder = hyper_util::server::conn::auto::Builder::new(TokioExecutor::new());
                builder
                    .serve_connection(TokioIo::new(stream), service)
                    .await
            });
        }
        drop(app);
    });
    check_http2(host.at);
}

#[test]
fn behind_serve_over_both() {
    let upstream = Host::of(api());
    let server = Server::with_policy(POLICY, &["--upstream", &upstream.url()]).with_key();
    check_http1(server.at);
    check_http2(server.at);
}

#[test]
#[cfg(unix)]
#[ignore = "needs redis-server"]
fn behind_serve_on_redis_over_both() {
    let (redis, upstream) = (crate::redis::servers::Redis::single(), Host::of(api()));
    let server = crate::redis::node(&redis, POLICY, &["--upstream", &upstream.url()]).with_key();
    check_http1(server.at);
    check_http2(server.at);
}

#[tokio::test]
async fn a_handler_that_fails_frees_its_place_though_it_keeps_its_admission() {
    let layer = known_keys(&still_limiter(POLICY).0);
    let fails = service_fn(async |request: http::Request<_>| {
        Err::<Response, _>(request.extensions().get::<Admission>().cloned().unwrap())
    });
    let mut kept = Vec::new();
    for _ in 0..3 {
        let request = Http2::request("GET", "/").extension(SocketAddr::from(([127, 0, 0, 1], 1)));
        let answer = layer
            .layer(fails)
            .oneshot(request.body(Body::empty()).unwrap());
        kept.push(answer.await.unwrap_err());
    }
    assert!(kept[0].take_places().is_none());
}
