//! Reloading and stopping.

use super::admin::entry;
use crate::support::{Connection, Host, Server, command, get, wait_until};
use axum::Router;
use std::{
    fs,
    io::Write,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::Command,
    sync::Arc,
    thread,
};
use tempfile::TempDir;
use tokio::sync::Notify;

#[test]
fn sighup_swaps_the_policy_unless_it_is_bad() {
    let server = Server::start(&[]).with_key();
    let reload = |policy: &str, series: &str, count: u64| {
        fs::write(server.file("policy.toml"), policy).unwrap();
        server.signal("HUP");
        wait_until("the policy is read", || server.metric(series) == count);
        let reply = get("/").key("k1").to(server.at);
        reply
            .limits()
            .split(' ')
            .take(2)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let seven = "[[tiers]]\nmin_spend = \"0\"\nrpm = 7";
    assert_eq!(reload(seven, "policy_reloads_total", 1), "7 6");
    assert_eq!(
        reload("\nlimt = 1", "policy_reload_failures_total", 1),
        "7 5"
    );
    assert_eq!(
        reload("strict = true", "policy_reload_failures_total", 2),
        "7 4"
    );
    assert_eq!(reload("", "policy_reload_failures_total", 3), "7 3");
    assert_eq!(
        reload("# limits\n", "policy_reload_failures_total", 4),
        "7 2"
    );
    assert_eq!(
        reload("strict = false", "policy_reloads_total", 2),
        "120 114"
    );
    server.wait_for_warning("policy.toml: line 2");
}

#[test]
fn a_reload_names_each_limit_whose_usage_stops_counting() {
    let policy = |limits: &[(&str, u32, &str)]| {
        let limit = |(name, limit, per): &(_, _, _)| {
            format!(
                "[[limits]]\nname = '{name}'\nlimit = {limit}\nper = '{per}'\nby = ['account']\n"
            )
        };
        String::from_iter(limits.iter().map(limit))
    };
    let before = [
        ("kept", 5, "1d"),
        ("changed", 5, "31d"),
        ("dropped", 5, "1d"),
    ];
    let server = Server::with_policy(&policy(&before), &[]);
    server.reload(&policy(&[("kept", 9, "1d"), ("changed", 5, "30d")]));
    server.wait_for_warning(r#"the limit "changed" has another"#);
    server.wait_for_warning(r#"the limit "dropped" is no longer"#);
    assert!(!server.log().contains("kept"));
}

#[test]
fn sigterm_lets_a_running_request_finish() {
    let (arrived, released) = (Arc::new(Notify::new()), Arc::new(Notify::new()));
    let gates = (arrived.clone(), released.clone());
    let upstream = Host::of(Router::new().fallback(async move || {
        gates.0.notify_one();
        gates.1.notified().await;
        "done"
    }));
    let mut server = Server::start(&["--upstream", &upstream.url()]).with_key();
    let (mut idle, mut busy) = (Connection::open(server.at), Connection::open(server.at));
    busy.write(get("/").key("k1").bytes());
    upstream.runtime.block_on(arrived.notified());

    server.signal("TERM");
    assert!(idle.is_closed());
    released.notify_one();
    assert_eq!(busy.reply().unwrap().text, "done");
    assert_eq!(server.child.wait().unwrap().code(), Some(0));
    assert!(!server.log().contains("cut off"));
}

#[test]
fn after_a_clean_stop_the_file_alone_is_a_backup() {
    let deliver = |server: &Server, id| {
        server.manage("POST", "/accounts/acme/ledger", &entry(id, "delivery", "5"))
    };
    let mut server = Server::start(&[]);
    deliver(&server, "1");
    server.stop();
    assert!(!server.file("ringlimit.db-wal").exists());
    fs::copy(server.file("ringlimit.db"), server.file("backup.db")).unwrap();

    let mut server = Server::spawn(&mut command("serve"), server.home.clone());
    assert_eq!(
        deliver(&server, "2").json()["lifetime_spend"],
        "10.00000000"
    );
    server.stop();
    fs::copy(server.file("backup.db"), server.file("ringlimit.db")).unwrap();
    let server = Server::spawn(&mut command("serve"), server.home.clone());
    assert_eq!(server.status_of("acme")["lifetime_spend"], "5.00000000");
}

#[test]
fn a_new_process_waits_for_the_old_one() {
    let mut old = Server::start(&[]).with_key();
    let home = old.home.clone();
    let mut same_port = Command::new(env!("CARGO_BIN_EXE_ringlimit"));
    same_port.args(["serve", "--admin", "0", "--listen", &old.at.to_string()]);
    let new = thread::spawn(move || Server::spawn(&mut same_port, home));
    let mut hasty = command("serve");
    let hasty = hasty
        .args(["--timeout", "300ms"])
        .current_dir(old.home.path());
    assert_eq!(hasty.output().unwrap().status.code(), Some(2));
    assert!(!new.is_finished());
    old.stop();
    let new = new.join().unwrap();
    assert_eq!(get("/").key("k1").to(new.at).status, 200);
}

#[test]
fn a_full_standard_error_holds_up_nothing() {
    let (_unread, mut full) = UnixStream::pair().unwrap();
    full.set_nonblocking(true).unwrap();
    while full.write(b"x").is_ok() {}
    full.set_nonblocking(false).unwrap();
    let mut serve = command("serve");
    serve.arg("--shadow").stderr(OwnedFd::from(full));
    let mut server = Server::spawn_with_its_stderr(&mut serve, TempDir::new().unwrap().into());
    for _ in 0..4 {
        assert_eq!(get("/").key("guess").to(server.at).status, 200);
    }
    assert_eq!(get("/healthz").to(server.admin).status, 200);
    server.stop();
}
