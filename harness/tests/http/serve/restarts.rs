//! Windows outlast a restart.

use super::{
    admin::entry,
    identity::Keys,
    limits::{POLICY, login},
};
use crate::redis::{node, servers::Redis};
use crate::support::{Connection, Request, Server, get, post, wait_until};
use std::{fs, thread, time::Duration};

const WINDOWS: &str = "ringlimit.db.windows";

/// Charges the daily quota, and tells what is left of it.
fn spend(server: &Server) -> String {
    let reply = get("/").key("k1").to(server.at);
    reply.header("X-RateLimit-Remaining-daily").unwrap().into()
}

#[test]
fn a_clean_stop_gives_nobody_a_fresh_quota() {
    let mut old = Server::with_policy(POLICY, &[]).with_key();
    let cancel = Request::new("DELETE", "/orders/7").key("k1");
    for request in [&cancel, &cancel, &login("alice"), &login("alice")] {
        assert_eq!(request.to(old.at).status, 200);
    }
    old.stop();

    let new = old.successor(&[]);
    let status = new.status_of("acme");
    assert_eq!(status["remaining"], 118);
    assert_eq!(status["windows"][0]["name"], "cancel");
    assert_eq!(status["windows"][0]["used"], 2);
    assert_eq!(new.metric("tracked_addresses"), 1);
    let requests = [cancel.clone(), cancel, login("alice"), login("bob")];
    assert_eq!(
        requests.map(|it| it.to(new.at).status),
        [200, 429, 429, 200]
    );
    assert!(!new.log().contains("warning"), "{}", new.log());
}

#[test]
fn accounts_of_a_key_service_keep_their_windows_too() {
    let keys = Keys::start(&[("k1", 200, r#"{"account": "acme"}"#)]);
    let flags = ["--auth-url", &keys.url()];
    let mut old = Server::with_policy(POLICY, &flags);
    assert_eq!(spend(&old), "2");
    old.stop();
    assert_eq!(spend(&old.successor(&flags)), "1");
}

#[test]
fn what_expires_while_no_server_runs_is_gone() {
    let policy = format!("{POLICY}[[limits]]\nname = 'burst'\nlimit = 1\nper = '1s'\nby = []");
    let mut old = Server::with_policy(&policy, &[]).with_key();
    assert_eq!(spend(&old), "2");
    old.stop();
    thread::sleep(Duration::from_millis(1300));
    assert_eq!(spend(&old.successor(&[])), "1");
}

#[test]
fn a_waiting_process_gets_the_charges_that_the_old_one_made_while_it_drained() {
    // The flag has the server wait for the body.
    let mut old = Server::with_policy(POLICY, &["--parameters"]).with_key();
    let mut client = Connection::open(old.at);
    let upload = post("/", "application/json", "{}").key("k1");
    let upload = upload.header("Expect", "100-continue").bytes();
    let (head, body) = upload.split_at(upload.len() - 2);
    client.write(head);
    assert_eq!(client.head().unwrap().status, 100);
    old.signal("TERM");
    old.wait_for_warning("stopping");
    let new = thread::scope(|scope| {
        let new = scope.spawn(|| old.successor(&[]));
        thread::sleep(Duration::from_millis(200));
        client.write(body);
        assert_eq!(client.reply().unwrap().status, 200);
        new.join().unwrap()
    });
    assert!(old.child.wait().unwrap().success());
    assert_eq!(spend(&new), "1");
}

#[test]
fn a_crash_loses_only_the_charges_since_the_last_save() {
    let mut old = Server::with_policy(POLICY, &[]).with_key();
    assert_eq!(spend(&old), "2");
    // On a very busy machine, the first save may have come before the charge.
    let _ = fs::remove_file(old.file(WINDOWS));
    wait_until("it has saved", || old.file(WINDOWS).exists());
    old.child.kill().unwrap();
    assert_eq!(spend(&old.successor(&[])), "1");
}

#[test]
fn a_file_that_cannot_be_read_costs_only_the_windows() {
    let mut server = Server::with_policy(POLICY, &[]).with_key();
    server.manage(
        "POST",
        "/accounts/acme/ledger",
        &entry("1", "delivery", "5"),
    );
    let damages: [fn(&mut Vec<u8>); 4] = [
        Vec::clear,
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| *bytes.iter_mut().nth_back(9).unwrap() ^= 1,
        |bytes| *bytes = b"something else".into(),
    ];
    for damage in damages {
        assert_eq!(spend(&server), "2");
        server.stop();
        let mut bytes = fs::read(server.file(WINDOWS)).unwrap();
        damage(&mut bytes);
        fs::write(server.file(WINDOWS), &bytes).unwrap();
        server = server.successor(&[]);
        assert!(server.log().contains(WINDOWS), "{}", server.log());
        assert_eq!(
            fs::read(server.file("ringlimit.db.windows-unread")).unwrap(),
            bytes
        );
        assert_eq!(server.status_of("acme")["lifetime_spend"], "5.00000000");
    }
}

#[test]
fn a_save_that_fails_is_reported_and_the_database_is_still_closed() {
    let mut server = Server::with_policy(POLICY, &[]).with_key();
    fs::create_dir(server.file(WINDOWS)).unwrap();
    wait_until("a save has failed", || {
        server.metric("window_save_failures_total") > 0
    });
    assert_eq!(spend(&server), "2");
    server.stop();
    assert!(server.log().contains("cannot save the windows"));
    assert!(!server.file("ringlimit.db-wal").exists());
    assert!(!server.file("ringlimit.db.windows-new").exists());
}

/// `restart` stops a server, and starts another on the same store with this policy.
fn check_a_mistake_in_the_policy(first: Server, restart: impl Fn(Server, &str) -> Server) {
    let first = first.with_key();
    assert_eq!(spend(&first), "2");
    let mistaken = restart(first, &POLICY.replace("1d", "2d"));
    mistaken.wait_for_warning(r#"the limit "daily" has another"#);
    assert!(!mistaken.log().contains("tokens"));
    assert_eq!(spend(&restart(mistaken, POLICY)), "1");
}

#[test]
fn a_start_names_a_limit_whose_usage_stops_counting_until_the_change_is_undone() {
    check_a_mistake_in_the_policy(Server::with_policy(POLICY, &[]), |mut old, policy| {
        old.stop();
        fs::write(old.file("policy.toml"), policy).unwrap();
        old.successor(&[])
    });
}

#[test]
#[ignore = "needs redis-server"]
fn a_start_on_redis_names_such_a_limit_too() {
    let redis = Redis::single();
    check_a_mistake_in_the_policy(node(&redis, POLICY, &[]), |_, policy| {
        node(&redis, policy, &[])
    });
}

#[test]
fn a_crash_brings_back_no_window_that_support_has_cleared() {
    let mut old = Server::with_policy(POLICY, &[]).with_key();
    assert_eq!(spend(&old), "2");
    old.stop();
    let mut old = old.successor(&[]);
    assert_eq!(
        old.manage("DELETE", "/accounts/acme/windows", "").status,
        204
    );
    old.child.kill().unwrap();
    assert_eq!(spend(&old.successor(&[])), "2");
}
