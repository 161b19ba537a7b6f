//! What the upstream gets, and what becomes of those who are slow.

use crate::{
    layer::frameworks::call_grpc,
    support::{Connection, Host, Request, Server, echo, get, post, wait_until},
};
use axum::{Router, body::Body};
use http_body_util::{BodyExt, Empty};
use hyper::body::Incoming;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use serde_json::{Value, json};
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    runtime::Runtime,
};
use tonic::{Code, service::Routes, transport::server::TcpIncoming};

pub fn in_front_of(upstream: &Host, flags: &[&str]) -> Server {
    Server::start(&[&["--upstream", &upstream.url()], flags].concat()).with_key()
}

/// The timeout is short, so the key is issued under the usual one first.
fn impatient(upstream: &Host) -> Server {
    let home = Server::start(&[]).with_key().home.clone();
    let mut serve = crate::support::command("serve");
    Server::spawn(
        serve.args(["--upstream", &upstream.url(), "--timeout", "1s"]),
        home,
    )
}

/// An upstream that reads one head, and leaves the rest to `answer`.
pub fn scripted<F>(answer: impl Fn(BufReader<TcpStream>) -> F + Send + 'static) -> Host
where
    F: Future<Output = ()> + Send + 'static,
{
    Host::run(|listener| async move {
        while let Ok((stream, _)) = listener.accept().await {
            let mut stream = BufReader::new(stream);
            while stream.read_line(&mut String::new()).await.unwrap() > 2 {}
            tokio::spawn(answer(stream));
        }
    })
}

pub fn upload(length: usize) -> Request {
    (Request::new("PUT", "/").key("k1")).header("Content-Length", length)
}

#[test]
fn the_upstream_gets_the_request_unchanged_with_its_peer_and_account() {
    let upstream = Host::of(echo());
    let server = in_front_of(&upstream, &[]);
    let (target, body) = ("//a/../%62%2f?x=%41+1&key=k1", "{ \"a\" : 1.0 }");
    let reply = post(target, "application/json", body)
        .header("Idempotency-Key", "order-1")
        .header("X-Forwarded-For", "1.2.3.4")
        .header("X-Forwarded-For", "5.6.7.8")
        .header("X_Forwarded_For", "9.9.9.9")
        .header("X-Account-Id", "other")
        .header("X_Account_ID", "other")
        .header("Connection", "X-Hop, X-Account-Id, Content-Type, Host")
        .header("X-Hop", "1")
        .header("Upgrade", "h2c")
        .to(server.at);
    assert_eq!(reply.limits(), "120 119 60 0 tier - -");
    let seen = reply.json();
    assert_eq!(json!([seen["target"], seen["body"]]), json!([target, body]));
    let headers = json!({
        "host": "api.example", "content-type": "application/json", "content-length": "13",
        "idempotency-key": "order-1", "x-forwarded-for": "1.2.3.4, 5.6.7.8, 127.0.0.1",
        "x-account-id": "acme",
    });
    assert_eq!(seen["headers"], headers);
}

#[test]
fn odd_requests_and_names_arrive_or_are_refused() {
    let upstream = Host::of(echo());
    let server = in_front_of(&upstream, &["--public", "/docs"]);
    let seen = |request: Request| request.to(server.at).json();
    let public = seen(get("/docs").header("X-Account-Id", "acme"));
    assert_eq!(public["headers"].get("x-account-id"), None);
    server.manage("POST", "/accounts/%20%C3%A9%25/keys", r#"{"key": "k2"}"#);
    assert_eq!(
        seen(get("/").key("k2"))["headers"]["x-account-id"],
        "%20%C3%A9%25"
    );
    assert_eq!(seen(get("/").key("k1").chunks(&["a", "b"]))["body"], "ab");
    assert_eq!(
        seen(get("http://api.example/a?b").key("k1"))["target"],
        "/a?b"
    );
    assert_eq!(seen(Request::new("OPTIONS", "*").key("k1"))["target"], "*");
    let connect = Request::new("CONNECT", &upstream.at.to_string()).key("k1");
    assert_eq!(connect.to(server.at).status, 405);
}

#[test]
fn bodies_stream_both_ways() {
    let upstream = Host::of(Router::new().fallback(async |body: Body| body));
    let server = in_front_of(&upstream, &["--max-body", "1"]);
    let mut connection = Connection::open(server.at);
    connection.write([upload(10).bytes(), b"first".into()].concat());
    assert_eq!(connection.head().unwrap().status, 200);
    assert_eq!(connection.take(5).unwrap(), "first");
    connection.write("later");
    assert_eq!(connection.take(5).unwrap(), "later");
}

#[test]
fn a_client_that_sends_before_it_reads_still_gets_its_413() {
    let server = Server::start(&[]).with_key();
    let large = post("/", "application/json", " ".repeat(16 << 20)).key("k1");
    assert_eq!(large.to(server.at).status, 413);
}

#[test]
fn an_upstream_that_fails_is_a_502_and_a_silent_one_a_504() {
    let silent = Host::of(Router::new().fallback(std::future::pending::<()>));
    for (upstream, status) in [(Host::hanging_up(), 502), (silent, 504)] {
        let server = impatient(&upstream);
        let reply = get("/").key("k1").to(server.at);
        assert_eq!(
            (reply.status, &*reply.limits()),
            (status, "120 119 60 0 tier - -")
        );
        let series = format!(r#"upstream_failures_total{{status="{status}"}}"#);
        assert_eq!(server.metric(&series), 1);
    }
}

#[test]
fn slow_clients_time_out() {
    let upstream = Host::of(echo());
    let server = impatient(&upstream);
    let preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";
    let beginnings = ["", "PRI * ", "GET / HTTP/1.1\r\nHost: ", preface];
    let mut stalled = beginnings.map(|bytes| {
        let mut connection = Connection::open(server.at);
        connection.write(bytes);
        connection
    });
    assert_eq!(upload(10).to(server.at).status, 408);
    for (connection, beginning) in stalled.iter_mut().zip(beginnings) {
        assert!(connection.is_closed(), "{beginning:?}");
    }
}

/// An upstream whose answer never ends, and whether the server has let go of it.
pub fn endless() -> (Host, Arc<AtomicBool>) {
    let dropped = Arc::new(AtomicBool::new(false));
    let flag = dropped.clone();
    let upstream = scripted(move |mut stream| {
        let flag = flag.clone();
        async move {
            let head = b"HTTP/1.1 200 OK\r\nContent-Length: 1000000000000\r\n\r\n";
            stream.write_all(head).await.unwrap();
            while stream.write_all(&[0; 1 << 16]).await.is_ok() {}
            flag.store(true, Relaxed);
        }
    });
    (upstream, dropped)
}

/// The answer's head, from a client that answers pings for as long as the answer is held.
fn get_by_http2(runtime: &Runtime, server: &Server) -> http::Response<Incoming> {
    let url = format!("http://{}/?key=k1", server.at);
    let response = runtime.block_on(async {
        let mut client = Client::builder(TokioExecutor::new());
        let client = client.http2_only(true).build_http::<Empty<&[u8]>>();
        client.get(url.parse().unwrap()).await
    });
    response.unwrap()
}

#[test]
fn a_client_that_does_not_read_is_dropped() {
    let (upstream, dropped) = endless();
    let server = impatient(&upstream);
    let mut connection = Connection::open(server.at);
    connection.write(get("/").key("k1").bytes());
    wait_until("the upstream is let go", || dropped.load(Relaxed));
}

#[test]
fn an_http2_client_that_never_opens_its_window_is_dropped() {
    let (upstream, dropped) = endless();
    let server = impatient(&upstream);
    let unread = get_by_http2(&upstream.runtime, &server);
    assert_eq!(unread.status(), 200);
    wait_until("the upstream is let go", || dropped.load(Relaxed));
}

#[test]
fn an_http2_answer_that_moves_outlasts_every_timeout() {
    let upstream = scripted(|mut stream| async move {
        let head = b"HTTP/1.1 200 OK\r\nContent-Length: 70\r\n\r\n";
        stream.write_all(head).await.unwrap();
        for _ in 0..70 {
            tokio::time::sleep(Duration::from_millis(100)).await;
            stream.write_all(b".").await.unwrap();
        }
    });
    let server = impatient(&upstream);
    let body = get_by_http2(&upstream.runtime, &server).collect();
    assert_eq!(
        upstream.runtime.block_on(body).unwrap().to_bytes().len(),
        70
    );
}

#[test]
fn an_answer_that_stalls_is_cut_and_does_not_look_whole() {
    let upstream = scripted(async |mut stream| {
        let start = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n";
        stream.write_all(start).await.unwrap();
        std::future::pending().await
    });
    let server = impatient(&upstream);
    let cut = Connection::open(server.at).try_ask(&get("/").key("k1"));
    assert_eq!(cut.unwrap_err().kind(), std::io::ErrorKind::UnexpectedEof);
}

#[test]
fn a_websocket_is_one_request() {
    let upstream = scripted(async |mut stream| {
        let head = b"HTTP/1.1 101 \r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
        stream.write_all(head).await.unwrap();
        let (mut from, mut to) = tokio::io::split(stream);
        let _ = tokio::io::copy(&mut from, &mut to).await;
    });
    let server = in_front_of(&upstream, &[]);
    let upgrade = get("/")
        .key("k1")
        .header("Connection", "keep-alive, Upgrade");
    let mut connection = Connection::open(server.at);
    let reply = connection.ask(&upgrade.clone().header("Upgrade", "WebSocket"));
    assert_eq!(
        (reply.status, &*reply.limits()),
        (101, "120 119 60 0 tier - -")
    );
    connection.write("ping");
    assert_eq!(connection.take(4).unwrap(), "ping");
    assert_eq!(upgrade.header("Upgrade", "h2c").to(server.at).status, 502);
}

#[test]
fn an_http2_client_reaches_an_http1_upstream() {
    let upstream = Host::of(echo());
    let server = in_front_of(&upstream, &[]);
    let request = http::Request::get(format!("http://{}/?key=k1", server.at))
        .header("cookie", "a=1")
        .header("cookie", "b=2")
        .body(Empty::<&[u8]>::new());
    let body = upstream.runtime.block_on(async {
        let mut client = Client::builder(TokioExecutor::new());
        let response = client
            .http2_only(true)
            .build_http()
            .request(request.unwrap());
        response.await.unwrap().collect().await.unwrap().to_bytes()
    });
    let seen: Value = serde_json::from_slice(&body).unwrap();
    assert_eq!(seen["headers"]["host"], server.at.to_string());
    assert_eq!(seen["headers"]["cookie"], "a=1; b=2");
}

#[test]
fn grpc_is_passed_on_as_http2() {
    let upstream = Host::run(|listener| {
        let routes = tonic::transport::Server::builder().add_routes(Routes::default());
        routes.serve_with_incoming(TcpIncoming::from(listener))
    });
    let server = in_front_of(&upstream, &[]);
    assert_eq!(
        call_grpc(&upstream, server.at, "k1").code(),
        Code::Unimplemented
    );
    assert_eq!(
        call_grpc(&upstream, server.at, "guess").code(),
        Code::Unauthenticated
    );
}
