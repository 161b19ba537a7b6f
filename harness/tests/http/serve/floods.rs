//! Many clients at once, on loopback: memory stays bounded, and a good client is still served.

use super::{
    admin::entry,
    identity::Keys,
    proxy::{endless, in_front_of},
};
use crate::support::{
    Connection, Host, Http2, Request, Server, TOKEN, echo, get, post, wait_until,
};
use axum::{
    Router,
    body::{Body, Bytes},
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use std::{
    io::Write,
    net::SocketAddr,
    process::Command,
    sync::{Arc, Mutex},
    time::Duration,
};
use tempfile::TempDir;
use tokio::sync::Barrier;

pub const GENEROUS: &str = "[ip]\nlimit = 1000000\n[[tiers]]\nmin_spend = 0\nrpm = 1000000";

/// Two crowds of ten thousand would need too many files.
pub static LARGE_CROWD: Mutex<()> = Mutex::new(());

/// Each sends these bytes, or as many as the server takes, and stays open.
pub fn crowd(server: SocketAddr, clients: usize, bytes: &[u8]) -> Vec<Connection> {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    )
    .unwrap();
    let send = |_| {
        let mut connection = Connection::open(server);
        let stream = connection.0.get_mut();
        stream
            .set_write_timeout(Some(Duration::from_millis(5)))
            .unwrap();
        let _ = stream.write_all(bytes);
        stream.set_write_timeout(None).unwrap();
        connection
    };
    (0..clients).map(send).collect()
}

fn unfinished_post(bytes: usize) -> Vec<u8> {
    let mut request = post("/", "application/json", " ".repeat(bytes)).bytes();
    request.pop();
    request
}

fn unfinished_head(bytes: usize) -> Vec<u8> {
    format!("GET / HTTP/1.1\r\nX-Long: {}", "a".repeat(bytes)).into()
}

#[track_caller]
pub fn assert_serves(server: &Server) {
    let request = post("/", "application/json", r#"{"action": "add"}"#).key("k1");
    assert_eq!(request.to(server.at).status, 200);
    assert_eq!(get("/healthz").to(server.admin).status, 200);
}

/// Each kind of flood, against a server that may grow by `most` MB.
fn check_floods(flags: &[&str], clients: usize, most: usize) {
    let upstream = Host::of(echo());
    let url = upstream.url();
    for (name, clients, bytes) in [
        ("large posts", clients / 10, unfinished_post(1 << 20)),
        ("small posts", clients, unfinished_post(4000)),
        (
            "heads above the limit",
            clients / 10,
            unfinished_head(400_000),
        ),
        ("large heads", clients, unfinished_head(60_000)),
        ("small heads", clients, unfinished_head(100)),
        ("unread answers", clients / 30, get("/").bytes().repeat(200)),
        (
            "idle HTTP/2",
            clients,
            b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0".into(),
        ),
    ] {
        let server =
            Server::with_policy(GENEROUS, &[flags, &["--upstream", &url]].concat()).with_key();
        assert_serves(&server);
        let before = server.peak_memory();
        let _crowd = crowd(server.at, clients, &bytes);
        assert_serves(&server);
        let peak = server.peak_memory();
        eprintln!("{clients} {name}: {before} MB, then {peak} MB");
        assert!(peak - before <= most, "{name}: from {before} to {peak} MB");
    }
}

#[test]
fn floods_stay_within_max_memory() {
    check_floods(&["--max-memory", "16", "--max-body", "1048576"], 500, 18);
}

#[test]
#[ignore = "needs 20,000 open files"]
fn floods_of_ten_thousand_stay_within_the_default() {
    let _alone = LARGE_CROWD.lock();
    check_floods(&[], 10_000, 200);
}

#[test]
#[ignore = "needs 20,000 open files"]
fn ten_thousand_connections_are_all_served() {
    let _alone = LARGE_CROWD.lock();
    let upstream = Host::of(echo());
    let server = Server::with_policy(
        GENEROUS,
        &["--upstream", &upstream.url(), "--timeout", "5m"],
    )
    .with_key();
    let request = get("/").key("k1").bytes();
    let (start, end) = request.split_at(20);
    let mut crowd = crowd(server.at, 10_000, start);
    for rest in [end, &request] {
        for batch in crowd.chunks_mut(1000) {
            batch.iter_mut().for_each(|client| client.write(rest));
            assert!(
                batch
                    .iter_mut()
                    .all(|client| client.reply().unwrap().status == 200)
            );
        }
    }
    assert_eq!(server.metric("connections"), 10_000);
    eprintln!("10,000 served: {} MB", server.peak_memory());
    assert!(server.peak_memory() < 256);
}

#[test]
fn unfinished_posts_on_one_http2_connection_are_bounded() {
    let host = Host::of(echo());
    let server = Server::start(&["--max-memory", "16"]).with_key();
    let before = server.peak_memory();
    let mut client = Http2::open(host.runtime.handle(), server.at);
    let posts = Vec::from_iter((0..200).map(|_| {
        let (mut sender, body) = http_body_util::Channel::<Bytes>::new(1);
        sender
            .try_send(http_body::Frame::data(Bytes::from_static(
                &[b' '; 1_000_000],
            )))
            .unwrap();
        let request =
            http::Request::post("http://api.example/").header("content-type", "application/json");
        (client.start(request, Body::new(body)), sender)
    }));
    wait_until("most are refused", || {
        posts.iter().filter(|(post, _)| post.is_finished()).count() > 180
    });
    assert_serves(&server);
    assert!(server.peak_memory() - before <= 18);
}

#[test]
fn clients_that_do_not_read_make_room() {
    let (upstream, _) = endless();
    let server = in_front_of(&upstream, &["--max-memory", "4", "--timeout", "10m"]);
    let before = server.peak_memory();
    let _crowd = crowd(server.at, 80, &get("/").key("k1").bytes());
    wait_until("some are closed", || server.metric("shed_total") > 0);
    assert_eq!(
        get("/?action=account_status")
            .key("k1")
            .to(server.at)
            .status,
        200
    );
    assert!(server.peak_memory() - before <= 10);
}

#[test]
fn requests_that_wait_for_the_key_service_make_room() {
    let keys = Keys::start(&[("k1", 200, r#"{"account": "acme"}"#)]);
    let flags = [
        "--max-memory",
        "4",
        "--timeout",
        "10m",
        "--auth-url",
        &keys.url(),
    ];
    let server = Server::start(&flags);
    assert_serves(&server);
    let _crowd = crowd(server.at, 100, &get("/").key("silent").bytes());
    server.wait_for_warning("too many requests wait for the key service");
    assert_serves(&server);
}

#[test]
fn the_longest_idle_connection_makes_room_for_a_new_one() {
    let server = Server::start(&["--max-connections", "2", "--timeout", "10m"]).with_key();
    let mut idle = [1, 2].map(|count| {
        let connection = Connection::open(server.at);
        wait_until("it is taken in", || server.metric("connections") == count);
        connection
    });
    assert_eq!(get("/").key("k1").to(server.at).status, 200);
    assert!(idle[0].is_closed());
    assert_eq!(idle[1].ask(&get("/").key("k1")).status, 200);
    server.wait_for_warning("--max-connections is reached");
}

#[test]
fn past_the_last_busy_connection_a_client_gets_a_503() {
    let upstream = Host::of(Router::new().fallback(std::future::pending::<()>));
    let server = in_front_of(&upstream, &["--max-connections", "1", "--timeout", "10m"]);
    let _busy = crowd(server.at, 1, &get("/").key("k1").bytes());
    wait_until("it is passed on", || {
        server.status_of("acme")["remaining"] == 119
    });
    let reply = get("/").key("k1").to(server.at);
    assert_eq!(
        (reply.status, &reply.json()["error"]),
        (503, &"overloaded".into())
    );
}

#[test]
fn a_low_soft_limit_on_files_is_raised() {
    const CLIENTS: usize = 200;
    let all = Arc::new(Barrier::new(CLIENTS));
    let upstream = Host::of(Router::new().fallback(async move || _ = all.wait().await));
    let mut shell = Command::new("sh");
    let script =
        r#"ulimit -Sn 128; exec "$0" serve --listen 0 --admin 0 --public / --upstream "$1""#;
    shell.args([
        "-c",
        script,
        env!("CARGO_BIN_EXE_ringlimit"),
        &upstream.url(),
    ]);
    let server = Server::spawn(&mut shell, TempDir::new().unwrap().into());
    for mut client in crowd(server.at, CLIENTS, &get("/").bytes()) {
        assert_eq!(client.reply().unwrap().status, 200);
    }
}

#[test]
fn decisions_do_not_wait_behind_ledger_posts() {
    const POSTS: usize = 1500;
    let server = Server::with_policy(GENEROUS, &[]).with_key();
    let mut writers = crowd(server.admin, POSTS, b"");
    server.signal("STOP");
    for (number, writer) in writers.iter_mut().enumerate() {
        let request = Request::new("POST", "/accounts/acme/ledger").key(TOKEN);
        writer.write(
            request
                .body(entry(&number.to_string(), "delivery", "1"))
                .bytes(),
        );
    }
    let mut client = Connection::open(server.at);
    client.write(get("/?action=account_status").key("k1").bytes());
    server.signal("CONT");
    let seen = client.reply().unwrap().json();
    let recorded: f64 = seen["lifetime_spend"].as_str().unwrap().parse().unwrap();
    assert!(
        recorded < POSTS as f64 / 3.0,
        "it waited for {recorded} entries"
    );
    assert!(
        writers
            .iter_mut()
            .all(|writer| writer.reply().unwrap().status == 200)
    );
}
