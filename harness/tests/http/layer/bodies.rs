//! Which bodies are read, when, and how far.

use super::parameters::{FORM, JSON};
use crate::support::{Connection, Host, Request, known_keys, post, still_limiter};
use axum::{Router, body::Body};
use ringlimit::http::RateLimitLayer;
use std::{net::Shutdown, time::Duration};

fn layer(policy: &str) -> RateLimitLayer {
    known_keys(&still_limiter(policy).0).parameters(true)
}

/// A request whose body is still to come.
fn promising(content_type: &str, length: u64) -> Request {
    let request = Request::new("POST", "/").header("Content-Type", content_type);
    request.key("k1").header("Content-Length", length)
}

#[test]
fn a_searched_body_arrives_unchanged_up_to_one_mebibyte() {
    let host = Host::behind(layer(""));
    let body = "key=k1&a=%41+é".to_owned() + &"x".repeat((1 << 20) - 15);
    assert!(post("/", FORM, &body).to(host.at).json()["body"] == body);
    assert_eq!(promising(FORM, (1 << 20) + 1).to(host.at).status, 413);
    assert_eq!(promising(FORM, u64::MAX >> 1).to(host.at).status, 413);
}

#[test]
fn a_body_of_unknown_length_is_limited_too() {
    let host = Host::behind(layer("").max_body(6));
    let request = Request::new("POST", "/").header("Content-Type", FORM);
    assert_eq!(
        request.clone().chunks(&["key", "=k1"]).to(host.at).status,
        200
    );
    assert_eq!(request.chunks(&["key", "=k12"]).to(host.at).status, 413);
}

#[test]
fn the_address_is_refused_before_the_body_is_awaited() {
    let host = Host::behind(layer("[ip]\nlimit = 0"));
    assert_eq!(promising(JSON, 10).to(host.at).json()["denied_by"], "ip");
}

#[test]
fn a_slow_body_is_a_408() {
    let host = Host::behind(layer("").timeout(Duration::from_millis(50)));
    assert_eq!(promising(JSON, 10).to(host.at).status, 408);
}

#[test]
fn half_a_body_is_not_passed_on_even_in_shadow_mode() {
    let layer = layer("").shadow(true);
    let host = Host::behind(layer.clone());
    let mut connection = Connection::open(host.at);
    connection.write([promising(FORM, 10).bytes(), b"a=1".into()].concat());
    connection.0.get_ref().shutdown(Shutdown::Write).unwrap();
    assert_eq!(connection.reply().unwrap().status, 400);
    assert_eq!(layer.counters().invalid(), 1);
}

#[test]
fn other_bodies_stream_through_whatever_their_size() {
    let mirror = Router::new().fallback(async |body: Body| body);
    let host = Host::of(mirror.layer(layer("").max_body(1)));
    let mut connection = Connection::open(host.at);
    connection.write(promising("application/octet-stream", 10).bytes());
    connection.write("first");
    assert_eq!(connection.head().unwrap().limits(), "120 119 60 0 tier - -");
    assert_eq!(connection.take(5).unwrap(), "first");
    connection.write("later");
    assert_eq!(connection.take(5).unwrap(), "later");
}
