//! `ringlimit load`, against servers of the test's own.

use crate::support::{Host, Server, command, still_limiter, wait_until};
use axum::{Router, extract::Request, http::StatusCode};
use ringlimit::{Caller, Layer, http::RateLimitLayer};
use serde_json::{Value, json};
use std::{
    collections::HashSet,
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

fn load(server: SocketAddr, flags: &str) -> Value {
    let mut load = command("load");
    load.arg(format!("http://{server}/")).arg("--json");
    let output = load.args(flags.split(' ')).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

type Keys = Arc<Mutex<Vec<String>>>;

/// Notes each idempotency key. It removes no duplicates, so none can hide.
fn note(keys: &Keys, head: &http::request::Parts) {
    assert_eq!(head.uri.query(), Some("action=add"));
    let key = head.headers["idempotency-key"].to_str().unwrap();
    keys.lock().unwrap().push(key.into());
}

fn shop(orders: &Keys) -> Router {
    let orders = orders.clone();
    Router::new().fallback(async move |request: Request| note(&orders, &request.into_parts().0))
}

#[track_caller]
fn assert_each_once(orders: &Keys, count: usize) {
    let orders = orders.lock().unwrap();
    assert_eq!(
        (orders.len(), HashSet::<&String>::from_iter(&*orders).len()),
        (count, count)
    );
}

/// `serve` is in the path, but the refusals come from a layer whose clock the test can move.
#[test]
fn orders_sent_through_429s_and_503s_are_each_placed_once() {
    let (limiter, clock) = still_limiter("");
    let acme = limiter.account("acme");
    let filled = limiter.admit_ip(None).unwrap().charge(&acme, None, 110);
    assert!(filled.is_admitted());
    clock.set(Duration::from_secs(59));
    let (tries, orders) = (Keys::default(), Keys::default());
    let (tried, was_down) = (tries.clone(), AtomicBool::new(false));
    let layer = RateLimitLayer::new(limiter, move |call| {
        note(&tried, call.head());
        match was_down.swap(true, Relaxed) {
            true => acme.clone().into(),
            false => Caller::unavailable(),
        }
    });
    let upstream = Host::of(shop(&orders).layer(layer.clone()));
    let server = Server::start(&["--upstream", &upstream.url()]).with_key();
    server.manage("PUT", "/accounts/acme/override", r#"{"rpm": 10000}"#);

    let report = thread::scope(|scope| {
        scope.spawn(|| {
            wait_until("one is refused", || {
                layer.counters().denied(Layer::Account) > 0
            });
            clock.set(Duration::from_secs(60));
        });
        load(
            server.at,
            "--key k1 --action add --requests 40 --rate 1000 --retries 60",
        )
    });
    assert_each_once(&orders, 40);
    let tries = tries.lock().unwrap();
    assert_eq!(HashSet::<&String>::from_iter(&*tries).len(), 40);
    let refused = layer.counters().denied(Layer::Account);
    assert_eq!(
        report["statuses"],
        json!({"200": 40, "429": refused, "503": 1})
    );
    assert_eq!(report["retries"], refused + 1);
    assert!(report["latency_ms"]["max"].as_f64().unwrap() >= 1000.0);
}

#[test]
#[ignore = "long: waits out a real minute"]
fn orders_wait_out_the_429s_of_serve_itself() {
    let orders = Keys::default();
    let upstream = Host::of(shop(&orders));
    let server = Server::start(&["--upstream", &upstream.url()]).with_key();
    let report = load(
        server.at,
        "--key k1 --action add --requests 200 --rate 1000",
    );
    assert_each_once(&orders, 200);
    assert!(report["denied"]["api_requests_per_minute"].as_u64() > Some(0));
}

#[test]
fn without_waiting_it_reports_refusals_by_layer() {
    let server = Server::with_policy("[ip]\nlimit = 40", &[]).with_key();
    let report = load(
        server.at,
        "--key k1 --data action=cancel --requests 50 --rate 5000 --no-wait",
    );
    assert_eq!(report["statuses"], json!({"200": 30, "429": 20}));
    assert_eq!(
        report["denied"],
        json!({"ip": 10, "api_requests_per_minute": 0, "action": 10})
    );
}

#[test]
fn a_wait_past_the_duration_ends_the_run_and_an_endless_one_is_not_retried() {
    let server = Server::with_policy("[actions]\nonce = 1\nnever = 0", &[]).with_key();
    let run = |action| {
        let flags = "--key k1 --requests 5 --rate 1000 --concurrency 1 --duration 30s";
        let report = load(server.at, &format!("{flags} --action {action}"));
        json!([report["requests"], report["retries"], report["unsent"]])
    };
    assert_eq!(run("once"), json!([2, 0, 3]));
    assert_eq!(run("never"), json!([5, 0, 0]));
}

#[test]
fn it_keeps_its_pace_and_times_each_request_from_when_it_was_due() {
    let quick = Host::of(Router::new());
    let paced = load(quick.at, "--requests 4 --rate 10");
    assert!(paced["seconds"].as_f64().unwrap() >= 0.3);
    let slow = Host::of(Router::new().fallback(|| tokio::time::sleep(Duration::from_millis(50))));
    let queued = load(slow.at, "--requests 6 --rate 1000 --concurrency 1");
    assert!(queued["latency_ms"]["max"].as_f64().unwrap() >= 290.0);
}

#[test]
fn a_server_that_never_answers_is_an_error_that_shows_no_key() {
    let host = Host::hanging_up();
    let url = host.url() + "/?key=secret";
    let output = command("load")
        .args([&url, "--requests", "1"])
        .output()
        .unwrap();
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2));
    assert!(
        message.contains("no answer") && !message.contains("secret"),
        "{message}"
    );
}

/// The exit status and standard error of a run that must print its report.
fn gate(server: SocketAddr, flags: &str) -> (Option<i32>, String) {
    let mut load = command("load");
    load.arg(format!("http://{server}/")).arg("--json");
    let output = load.args(flags.split(' ')).output().unwrap();
    serde_json::from_slice::<Value>(&output.stdout).unwrap();
    (
        output.status.code(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn only_a_2xx_is_a_success() {
    let statuses = Arc::new(Mutex::new([200, 204, 302, 500].into_iter().cycle()));
    let next = move || async move {
        StatusCode::from_u16(statuses.lock().unwrap().next().unwrap()).unwrap()
    };
    let host = Host::of(Router::new().fallback(next));
    let run = |share| {
        gate(
            host.at,
            &format!("--requests 8 --rate 1000 --min-success {share}"),
        )
    };
    assert_eq!(run("50%"), (Some(0), String::new()));
    let failure = "error: --min-success 50.1% failed by 1: 4 of 8 requests (50.0%) got a 2xx\n";
    assert_eq!(run("50.1%"), (Some(1), failure.into()));

    let broken = Host::of(Router::new().fallback(async || StatusCode::INTERNAL_SERVER_ERROR));
    let warning = "warning: only 0 of 3 requests (0%) got a 2xx\n";
    assert_eq!(
        gate(broken.at, "--requests 3 --rate 1000"),
        (Some(0), warning.into())
    );
}

#[test]
fn the_gates_count_requests_that_were_slow_unsent_or_unanswered() {
    let slow = Host::of(Router::new().fallback(|| tokio::time::sleep(Duration::from_millis(20))));
    let dead = Host::hanging_up();
    let cases = [
        (slow.at, "--requests 3 --max-p99 1h", ""),
        (
            slow.at,
            "--requests 3 --max-p99 10ms",
            "--max-p99 10ms failed by",
        ),
        (
            slow.at,
            "--requests 5000 --duration 10ms --max-p99 1h",
            "not sent or not answered",
        ),
        (
            slow.at,
            "--requests 5000 --duration 10ms --min-success 1%",
            "of 5,000 requests",
        ),
        (dead.at, "--requests 2 --min-success 1%", "0 of 2 requests"),
    ];
    for (server, flags, failure) in cases {
        let (status, message) = gate(server, &format!("--rate 1000 {flags}"));
        assert_eq!(
            status,
            Some(i32::from(!failure.is_empty())),
            "{flags}: {message}"
        );
        assert!(message.contains(failure), "{flags}: {message}");
    }
}

#[test]
fn refusals_by_a_named_limit_are_reported_under_its_name() {
    let refuse = async || {
        (
            StatusCode::TOO_MANY_REQUESTS,
            [("x-ratelimit-deniedby", "daily")],
        )
    };
    let host = Host::of(Router::new().fallback(refuse));
    assert_eq!(
        load(host.at, "--requests 2 --rate 1000")["denied"]["daily"],
        2
    );
}
