//! The programs in `examples`.

#[path = "../../examples/keyed_actix/app.rs"]
mod actix_app;
#[path = "../../examples/keyed_axum/app.rs"]
mod axum_app;
#[path = "../../examples/paced_client/client.rs"]
mod client;
#[path = "../../examples/paced_stream/stream.rs"]
mod stream;

use crate::{limiter, pacing::Task, servers::Server};
use axum::{Router, http::StatusCode, response::IntoResponse};
use ringlimit::Clock;
use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

fn limits_by_address_and_by_user(server: Server) {
    let status = |method, path, user| {
        server
            .ask(method, path, &[("x-user", user)])
            .status()
            .as_u16()
    };
    let logins = ["a", "b", "c", "d", "e", "f"].map(|user| status("POST", "/login", user));
    assert_eq!(logins, [200, 200, 200, 200, 200, 429]);
    for user in ["alice", "bob", ""] {
        let exports = [user; 4].map(|user| status("GET", "/export", user));
        assert_eq!(exports, [200, 200, 200, 429], "{user:?}");
    }
}

#[test]
fn axum_limits_one_route_by_address_and_another_by_user() {
    limits_by_address_and_by_user(Server::axum(axum_app::app()));
}

#[test]
fn actix_limits_one_route_by_address_and_another_by_user() {
    limits_by_address_and_by_user(Server::actix(actix_app::server));
}

#[test]
fn a_client_keeps_to_four_calls_a_second_and_honours_a_429() {
    let arrivals = Arc::new(Mutex::new(Vec::new()));
    let noted = arrivals.clone();
    let server = Server::axum(Router::new().fallback(async move || {
        let mut arrivals = noted.lock().unwrap();
        arrivals.push(Instant::now());
        match arrivals.len() {
            3 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "2")]).into_response(),
            _ => "done".into_response(),
        }
    }));
    let (client, started) = (client::Client::new().unwrap(), Instant::now());
    for _ in 0..5 {
        assert_eq!(client.get(&server.url("/")).unwrap(), "done");
    }
    // A busy machine only makes calls later.
    let arrivals = arrivals.lock().unwrap();
    let after = |start: Instant, calls: &[Instant]| {
        Vec::from_iter(calls.iter().map(|&it| (it - start).as_millis()))
    };
    let times = [
        after(started, &arrivals[..3]),
        after(arrivals[2], &arrivals[3..]),
    ]
    .concat();
    assert_eq!(times.len(), 6);
    let earliest = [0, 249, 499, 1999, 2249, 2499];
    assert!(
        times
            .iter()
            .zip(earliest)
            .all(|(&time, earliest)| time >= earliest),
        "{times:?}"
    );
}

#[test]
fn a_stream_is_held_to_ten_gibibytes_a_second() {
    let (limiter, clock) = limiter(&[stream::BANDWIDTH]);
    let mebibyte = vec![0; 1 << 20];
    // The burst, and two seconds' worth.
    let chunks = std::iter::repeat_n(&mebibyte[..], 256 + (20 << 10));
    let mut sending = Task::start(stream::send(chunks, tokio::io::sink(), &limiter));
    while !sending.is_done() {
        assert!(clock.now().as_millis() < 2001);
        clock.advance(Duration::from_millis(1));
    }
    sending.output.unwrap().unwrap();
    assert!(clock.now().as_millis() >= 2000);
}

#[test]
#[cfg(feature = "toml")]
fn the_manual_s_policy_for_limit_req_admits_21_at_once_and_then_10_a_second() {
    use ringlimit::{Caller, Limiter, ManualClock, Policy, Request};

    let page = include_str!("../../../docs/gateways.md");
    let (_, section) = page.split_once("Moving from `limit_req`").unwrap();
    let text = section
        .split("```")
        .nth(1)
        .unwrap()
        .trim_start_matches("toml");
    let (policy, clock) = (Policy::from_toml(text).unwrap(), ManualClock::new());
    let limiter = Limiter::builder()
        .policy(policy)
        .clock(clock.clone())
        .build()
        .unwrap();
    let request = Request::new()
        .address(std::net::IpAddr::from([192, 0, 2, 1]))
        .method("GET")
        .path("/orders");
    let admitted = [0, 99, 1, 1000, 60_000].map(|millis| {
        clock.advance(Duration::from_millis(millis));
        let is_admitted = |_: &u32| {
            limiter
                .decide(&request, Caller::unknown)
                .decision()
                .is_admitted()
        };
        (0..100).filter(is_admitted).count()
    });
    assert_eq!(admitted, [21, 0, 1, 10, 21]);
}
