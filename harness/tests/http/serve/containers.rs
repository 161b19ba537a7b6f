//! Probes, draining, a policy that is replaced, and a start without Redis.

mod recipes;

use crate::{
    redis::{node, servers::Redis},
    support::{Connection, Server, get, wait_until},
};
use ringlimit::store::KeyId;
use std::{fs, os::unix::fs::symlink, thread::sleep, time::Duration};

fn with_rpm(rpm: u32) -> String {
    format!("tiers = [{{ min_spend = 0, rpm = {rpm} }}]")
}

fn probes(server: &Server) -> [u16; 2] {
    ["/livez", "/healthz"].map(|path| get(path).to(server.admin).status)
}

#[test]
fn a_draining_node_is_alive_and_not_ready_and_ends_each_connection_with_an_answer() {
    let mut server = Server::start(&["--drain", "1h"]).with_key();
    let (mut client, request) = (Connection::open(server.at), get("/").key("k1"));
    assert_eq!(client.ask(&request).header("Connection"), None);
    assert_eq!(probes(&server), [200, 200]);

    server.signal("TERM");
    wait_until("it is draining", || probes(&server) == [200, 503]);
    let last = client.ask(&request);
    assert_eq!(
        (last.status, last.header("Connection")),
        (200, Some("close"))
    );
    assert!(client.is_closed());
    assert_eq!(request.to(server.at).status, 200);
    // A second signal ends the wait.
    server.stop();
}

#[test]
fn a_watched_policy_is_loaded_when_it_is_replaced_and_not_when_it_is_written_in_place() {
    let server = Server::with_policy(&with_rpm(100), &["--watch-policy"]).with_key();
    let (file, draft) = (server.file("policy.toml"), server.file("draft"));
    let expect = |rpm: u32| {
        let series = format!("policy_info{{sha256=\"{}\"}} 1", KeyId::of(with_rpm(rpm)));
        wait_until(&series, || {
            get("/metrics").to(server.admin).text.contains(&series)
        });
        assert_eq!(server.status_of("acme")["requests_per_minute"], rpm);
    };
    fs::write(&file, with_rpm(101)).unwrap();
    sleep(Duration::from_millis(1500));
    expect(100);

    fs::write(&draft, with_rpm(102)).unwrap();
    fs::rename(&draft, &file).unwrap();
    expect(102);

    // As Kubernetes mounts a ConfigMap: the file is a link through a link to a folder.
    for rpm in [103, 104] {
        let folder = server.file(&format!("..{rpm}"));
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("policy.toml"), with_rpm(rpm)).unwrap();
        symlink(&folder, &draft).unwrap();
        fs::rename(&draft, server.file("..data")).unwrap();
        if !file.is_symlink() {
            symlink("..data/policy.toml", &draft).unwrap();
            fs::rename(&draft, &file).unwrap();
        }
        expect(rpm);
    }

    fs::write(&draft, "limt = 1").unwrap();
    fs::rename(&draft, &file).unwrap();
    wait_until("it is refused", || server.metric("policy_stale") == 1);
    expect(104);
    assert_eq!(server.metric("policy_reloads_total"), 3);
}

#[test]
#[ignore = "needs redis-server"]
fn a_node_starts_while_redis_is_down_and_joins_when_it_is_up() {
    let mut redis = Redis::single();
    redis.stop();
    let named = ["--account-header", "X-User", "--trusted-proxy", "127.0.0.1"];
    let [refusing, local] = ["refuse", "local"].map(|mode| {
        node(
            &redis,
            "strict = false",
            &[&named[..], &["--on-outage", mode]].concat(),
        )
    });
    let ask = |node: &Server| get("/").header("X-User", "acme").to(node.at).status;
    assert_eq!((probes(&refusing), ask(&refusing)), ([200, 503], 503));
    assert_eq!((probes(&local), ask(&local)), ([200, 200], 200));
    assert_eq!(local.metric("redis_up"), 0);

    redis.start();
    for node in [&refusing, &local] {
        wait_until("it has joined", || node.metric("redis_up") == 1);
        assert_eq!((probes(node), ask(node)), ([200, 200], 200));
        node.wait_for_warning("appendonly");
    }
    let counted = get("/").header("X-User", "acme").to(refusing.at);
    assert_eq!(counted.header("X-RateLimit-Remaining"), Some("117"));
}
