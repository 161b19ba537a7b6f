//! Floods over HTTP/2, where one connection carries many requests, on loopback.

use super::floods::{GENEROUS, LARGE_CROWD, assert_serves, crowd};
use crate::support::{Host, Http2, Server, wait_until};
use axum::{Router, routing::get};
use std::{thread, time::Duration};

const DATA: u8 = 0;
const HEADERS: u8 = 1;
const SETTINGS: u8 = 4;
const CONTINUATION: u8 = 9;
const END_STREAM: u8 = 1;
const END_HEADERS: u8 = 4;

fn frame(kind: u8, flags: u8, stream: u32, payload: &[u8]) -> Vec<u8> {
    let length = (payload.len() as u32).to_be_bytes();
    [&length[1..], &[kind, flags], &stream.to_be_bytes(), payload].concat()
}

/// Header lines of up to 126 bytes each, uncompressed.
fn lines(lines: &[(&str, &str)]) -> Vec<u8> {
    let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
    let line = |(name, value): &(&str, &str)| [vec![0], text(name), text(value)].concat();
    lines.iter().flat_map(line).collect()
}

fn head(method: &str, path: &str) -> Vec<u8> {
    lines(&[
        (":method", method),
        (":scheme", "http"),
        (":authority", "api.example"),
        (":path", path),
        ("content-type", "application/json"),
    ])
}

/// A client that leaves no room for any answer's body, and sends this on so many streams.
fn client(streams: u32, send: impl Fn(u32) -> Vec<u8>) -> Vec<u8> {
    let no_window = frame(SETTINGS, 0, 0, &[0, 4, 0, 0, 0, 0]);
    let mut bytes = [b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", &no_window[..]].concat();
    bytes.extend((0..streams).flat_map(|at| send(2 * at + 1)));
    bytes
}

/// Each kind of flood, from a share of its clients, against a server that may grow by `most` MB.
fn check_floods(flags: &[&str], one_in: usize, most: usize) {
    let ask = |method, path| {
        client(200, |stream| {
            frame(
                HEADERS,
                END_HEADERS | END_STREAM,
                stream,
                &head(method, path),
            )
        })
    };
    let posts = client(100, |stream| {
        let head = frame(HEADERS, END_HEADERS, stream, &head("POST", "/"));
        [head, frame(DATA, 0, stream, &[b' '; 100])].concat()
    });
    let long_head = client(1, |stream| {
        let more = frame(CONTINUATION, 0, stream, &lines(&[("x-line", "1"); 600]));
        [frame(HEADERS, 0, stream, &head("GET", "/")), more.repeat(3)].concat()
    });
    let pages = Router::new().route("/docs", get(async || vec![b' '; 60_000]));
    let upstream = Host::of(pages.fallback(async || "{}"));
    let url = upstream.url();
    let flags = [flags, &["--upstream", &url, "--public", "/docs"]].concat();
    for (name, clients, bytes) in [
        ("unread refusals", 300, ask("GET", "/")),
        ("refusals without a body", 500, ask("HEAD", "/")),
        ("unread pages", 300, ask("GET", "/docs")),
        ("unfinished posts", 2000, posts),
        ("unfinished heads", 2000, long_head),
    ] {
        let server = Server::with_policy(GENEROUS, &flags).with_key();
        assert_serves(&server);
        let before = server.peak_memory();
        // All of it is there at once, however fast either side is.
        server.signal("STOP");
        let crowd = crowd(server.at, clients / one_in, &bytes);
        server.signal("CONT");
        assert_serves(&server);
        let mut paying = Http2::open(upstream.runtime.handle(), server.at);
        assert_eq!(
            paying.ask(Http2::request("GET", "/")).status(),
            200,
            "{name}"
        );
        let mut peak = 0;
        wait_until("it has stopped growing", || {
            thread::sleep(Duration::from_millis(300));
            std::mem::replace(&mut peak, server.peak_memory()) == peak
        });
        eprintln!("{} {name}: {before} MB, then {peak} MB", crowd.len());
        assert!(peak - before <= most, "{name}: from {before} to {peak} MB");
    }
}

#[test]
fn floods_stay_within_max_memory() {
    check_floods(&["--max-memory", "16"], 10, 18);
}

#[test]
#[ignore = "needs 10,000 open files"]
fn floods_of_thousands_stay_within_the_default() {
    let _alone = LARGE_CROWD.lock();
    check_floods(&[], 1, 200);
}
