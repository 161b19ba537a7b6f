//! The corners of HTTP: hosts, large heads, and connections that end at awkward moments.

use super::proxy::{in_front_of, scripted, upload};
use crate::support::{Connection, Host, Http2, Request, Server, echo, get, wait_until};
use axum::{Router, body::Body, extract::Request as Arrived};
use http::HeaderMap;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use std::{
    io::Write,
    net::Shutdown,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt};
use tower::ServiceExt;

/// An upstream that takes large heads, and in HTTP/2 at most 100 streams on a connection.
fn upstream(is_http2: bool, app: Router) -> Host {
    Host::run(move |listener| async move {
        while let Ok((stream, _)) = listener.accept().await {
            let (stream, app) = (TokioIo::new(stream), app.clone());
            let service = hyper::service::service_fn(move |request| app.clone().oneshot(request));
            if is_http2 {
                let mut builder = http2::Builder::new(TokioExecutor::new());
                tokio::spawn(
                    builder
                        .max_concurrent_streams(100)
                        .serve_connection(stream, service),
                );
            } else {
                tokio::spawn(
                    http1::Builder::new()
                        .max_headers(1000)
                        .serve_connection(stream, service),
                );
            }
        }
    })
}

fn grpc(path: &str) -> http::request::Builder {
    Http2::request("POST", path).header("content-type", "application/grpc")
}

#[test]
fn the_upstream_gets_one_host_and_the_targets_wins() {
    let upstream = Host::of(echo());
    let server = in_front_of(&upstream, &[]);
    let host = |request: Request| {
        let reply = request.key("k1").to(server.at);
        (reply.status == 200)
            .then(|| reply.json()["headers"]["host"].clone())
            .ok_or(reply.status)
    };
    assert_eq!(
        host(get("http://other.example:81/")).unwrap(),
        "other.example:81"
    );
    assert_eq!(
        host(Request::bare("GET / HTTP/1.1").header("Host", "[::1]:80")).unwrap(),
        "[::1]:80"
    );
    assert_eq!(
        host(Request::bare("GET / HTTP/1.0")).unwrap(),
        upstream.at.to_string()
    );
    for request in [
        get("/").header("Host", "other.example"),
        get("http://user:secret@other.example/"),
        Request::bare("GET / HTTP/1.1"),
        Request::bare("GET / HTTP/1.1").header("Host", "user@api.example"),
        Request::bare("GET / HTTP/1.1").header("Host", "api.example/path"),
    ] {
        assert_eq!(host(request), Err(400));
    }
    let mut client = Http2::open(upstream.runtime.handle(), server.at);
    let seen = client.json(Http2::request("GET", "/").header("host", "other.example"));
    assert_eq!(seen["headers"]["host"], "api.example");
}

#[test]
fn grpc_keeps_its_authority() {
    let upstream = upstream(true, echo());
    let server = in_front_of(&upstream, &[]);
    let mut client = Http2::open(upstream.runtime.handle(), server.at);
    for _ in 0..2 {
        assert_eq!(
            client.json(grpc("/a.B/C"))["target"],
            "http://api.example/a.B/C"
        );
    }
}

#[test]
fn grpc_callers_that_stop_reading_hold_up_no_other() {
    let answer = async |request: Arrived| match request.uri().path() {
        "/large" => Body::from(axum::body::Bytes::from_static(&[0; 8 << 20])),
        _ => Body::from("{}"),
    };
    let upstream = upstream(true, Router::new().fallback(answer));
    let server = in_front_of(&upstream, &["--timeout", "10m"]);
    let mut stalled = Http2::open(upstream.runtime.handle(), server.at);
    let unread = Vec::from_iter((0..105).map(|_| stalled.ask(grpc("/large"))));
    let mut other = Http2::open(upstream.runtime.handle(), server.at);
    assert!(other.json(grpc("/small")).is_object());
    assert!(unread.iter().all(|answer| answer.status() == 200));
}

#[test]
fn both_protocols_take_heads_up_to_the_same_limits() {
    let reflect = async |mut headers: HeaderMap| (headers.remove("host"), headers).1;
    let upstream = upstream(false, Router::new().fallback(reflect));
    let server = in_front_of(&upstream, &[]);
    for (lines, length, status) in [
        (1, 60_000, 200),
        (240, 10, 200),
        (1, 66_000, 431),
        (260, 10, 431),
    ] {
        let headers = (0..lines).map(|line| (format!("x-{line}"), "v".repeat(length)));
        let old = headers
            .clone()
            .fold(get("/").key("k1"), |it, (name, value)| {
                it.header(&name, value)
            });
        let new = headers.fold(Http2::request("GET", "/"), |it, (name, value)| {
            it.header(name, value)
        });
        let (old, new) = (
            old.to(server.at),
            Http2::open(upstream.runtime.handle(), server.at).ask(new),
        );
        assert_eq!(
            [old.status, new.status().as_u16()],
            [status; 2],
            "{lines} of {length}"
        );
        let last = format!("x-{}", lines - 1);
        assert_eq!(
            [
                old.header(&last).is_some(),
                new.headers().contains_key(&last)
            ],
            [status == 200; 2]
        );
    }
}

#[test]
fn a_query_may_hold_braces_but_no_bare_quote() {
    let server = Server::start(&[]).with_key();
    let status = |target| get(target).key("k1").to(server.at).status;
    assert_eq!(
        [status("/?f={%22a%22:1}"), status(r#"/?f={"a":1}"#)],
        [200, 400]
    );
}

#[test]
fn a_client_that_half_closes_gets_its_answer() {
    let slow = async || tokio::time::sleep(Duration::from_millis(100)).await;
    let upstream = Host::of(Router::new().fallback(slow));
    let server = in_front_of(&upstream, &[]);
    let mut connection = Connection::open(server.at);
    connection.write(get("/").key("k1").bytes());
    connection.0.get_ref().shutdown(Shutdown::Write).unwrap();
    assert_eq!(connection.reply().unwrap().status, 200);
}

#[test]
fn a_connection_rests_without_buffers_and_loses_nothing() {
    let upstream = Host::of(echo());
    let server = in_front_of(&upstream, &[]);
    let mut connection = Connection::open(server.at);
    let bytes = ["/1", "/2", "/3"]
        .map(|path| get(path).key("k1").bytes())
        .concat();
    let (start, end) = bytes.split_at(bytes.len() - 20);
    connection.write(start);
    for path in ["/1", "/2"] {
        assert_eq!(connection.reply().unwrap().json()["target"], path);
    }
    wait_until("only the head is kept", || {
        server.metric("reserved_bytes") == 1024
    });
    connection.write(end);
    assert_eq!(connection.reply().unwrap().json()["target"], "/3");
}

#[test]
fn the_rest_of_an_unread_body_is_never_taken_for_a_request() {
    let server = Server::start(&[]).with_key();
    let hidden = get("/").key("k1").bytes();
    let mut connection = Connection::open(server.at);
    let refused = Request::new("PUT", "/").header("Content-Length", hidden.len());
    assert_eq!(connection.ask(&refused).status, 401);
    wait_until("it has no buffers", || server.metric("reserved_bytes") == 0);
    let _ = connection.0.get_mut().write_all(&hidden);
    assert!(connection.reply().is_err());
    assert_eq!(server.status_of("acme")["remaining"], 120);
}

#[test]
fn only_a_safe_request_is_sent_again_when_a_reused_connection_closes() {
    let arrived = Arc::new(AtomicUsize::new(0));
    let count = arrived.clone();
    let upstream = scripted(move |mut stream| {
        let count = count.clone();
        async move {
            count.fetch_add(1, Relaxed);
            stream.write_all(b"HTTP/1.1 204 \r\n\r\n").await.unwrap();
            if stream
                .read_line(&mut String::new())
                .await
                .is_ok_and(|read| read > 0)
            {
                count.fetch_add(1, Relaxed);
            }
        }
    });
    let server = in_front_of(&upstream, &[]);
    let mut connection = Connection::open(server.at);
    for (request, status, sent) in [
        (get("/"), 204, 2),
        (Request::new("DELETE", "/"), 502, 1),
        (get("/").body("x"), 502, 1),
    ] {
        // A pause of the test may leave the server with no connection to reuse.
        wait_until("a reused connection fails", || {
            connection.ask(&get("/").key("k1"));
            let before = arrived.load(Relaxed);
            let reply = connection.ask(&request.clone().key("k1"));
            (reply.status, arrived.load(Relaxed) - before) == (status, sent)
        });
    }
}

#[test]
fn an_early_answer_to_a_large_upload_reaches_the_client() {
    let upstream = scripted(async |mut stream| {
        let answer = b"HTTP/1.1 413 \r\nConnection: close\r\nContent-Length: 2\r\n\r\nno";
        stream.write_all(answer).await.unwrap();
    });
    let server = in_front_of(&upstream, &[]);
    for _ in 0..50 {
        let mut connection = Connection::open(server.at);
        connection.write(upload(20 << 20).bytes());
        let mut writer = connection.0.get_ref().try_clone().unwrap();
        let writer =
            thread::spawn(move || (0..320).try_for_each(|_| writer.write_all(&[0; 1 << 16])));
        let reply = connection.reply().unwrap();
        assert_eq!((reply.status, &*reply.text), (413, "no"));
        let _ = (
            connection.0.get_ref().shutdown(Shutdown::Both),
            writer.join(),
        );
    }
}
