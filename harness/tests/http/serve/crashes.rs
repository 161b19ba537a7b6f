//! What is acknowledged is kept, and what fails changes nothing.

use super::admin::entry;
use crate::support::{Connection, Request, Server, TOKEN, command, get, wait_until};
use std::{
    net::SocketAddr,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

const WRITERS: usize = 4;

/// Delivery number `number` of one dollar, to the writer's own account.
fn delivery(writer: usize, number: usize) -> Request {
    let request = Request::new("POST", &format!("/accounts/w{writer}/ledger"));
    (request.key(TOKEN)).body(entry(&number.to_string(), "delivery", "1"))
}

/// Writes from `first` on until the server is gone. Returns the number that got no answer.
fn write_until_killed(mut to: Connection, writer: usize, first: usize, all: &AtomicUsize) -> usize {
    let mut number = first;
    while let Ok(reply) = to.try_ask(&delivery(writer, number)) {
        assert_eq!(reply.status, 200, "{reply:?}");
        all.fetch_add(1, Relaxed);
        number += 1;
    }
    number
}

fn total_after(request: &Request, admin: SocketAddr) -> String {
    let status = request.to(admin).json();
    status["lifetime_spend"].as_str().unwrap().to_owned()
}

#[test]
fn fifty_kills_amid_writes_lose_no_entry_and_double_none() {
    let mut server = Server::start(&[]).with_key();
    let mut next = [1; WRITERS];
    for kill in 0..50 {
        let acknowledged = &AtomicUsize::new(0);
        let unanswered = thread::scope(|scope| {
            let writers: [_; WRITERS] = std::array::from_fn(|writer| {
                let (to, first) = (Connection::open(server.admin), next[writer]);
                scope.spawn(move || write_until_killed(to, writer, first, acknowledged))
            });
            wait_until("writes are under way", || {
                acknowledged.load(Relaxed) > kill % 7
            });
            server.child.kill().unwrap();
            writers.map(|writer| writer.join().unwrap())
        });
        server.child.wait().unwrap();
        server = Server::spawn(&mut command("serve"), server.home.clone());
        for (writer, number) in unanswered.into_iter().enumerate() {
            // Only the open entry is sent again, so a lost one would leave the total short.
            let total = format!("{number}.00000000");
            assert_eq!(total_after(&delivery(writer, number), server.admin), total);
            let acknowledged = delivery(writer, (number - 1).max(1));
            assert_eq!(total_after(&acknowledged, server.admin), total);
            next[writer] = number + 1;
        }
    }
    assert_eq!(get("/").key("k1").to(server.at).status, 200);
}

#[test]
fn a_failed_write_is_a_503_that_changes_nothing() {
    let server = Server::start(&[]).with_key();
    let other_program = rusqlite::Connection::open(server.file("ringlimit.db")).unwrap();
    other_program.execute_batch("BEGIN IMMEDIATE").unwrap();
    let deliver = || {
        server.manage(
            "POST",
            "/accounts/acme/ledger",
            &entry("1", "delivery", "50"),
        )
    };
    let failed = deliver();
    assert_eq!(
        (failed.status, failed.header("Retry-After")),
        (503, Some("1"))
    );
    let decided = get("/").key("k1").to(server.at);
    assert_eq!(decided.header("X-RateLimit-Limit"), Some("120"));
    assert_eq!(server.status_of("acme")["lifetime_spend"], "0.00000000");

    other_program.execute_batch("ROLLBACK").unwrap();
    assert_eq!(deliver().json()["lifetime_spend"], "50.00000000");
}

#[test]
fn a_file_that_is_already_served_is_refused() {
    let server = Server::start(&[]).with_key();
    let second = command("serve")
        .args(["--timeout", "1s", "--db"])
        .arg(server.file("ringlimit.db"))
        .output();
    let second = second.unwrap();
    assert_eq!(second.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&second.stderr).contains("ringlimit.db"));
    assert_eq!(get("/").key("k1").to(server.at).status, 200);
}
