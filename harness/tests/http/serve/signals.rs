//! Reloading and stopping.

use crate::support::{Connection, Host, Server, get, wait_until};
use axum::Router;
use std::{fs, sync::Arc};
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
    assert_eq!(reload("", "policy_reloads_total", 2), "120 116");
    assert!(
        server.log().contains("policy.toml: line 2"),
        "{}",
        server.log()
    );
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
