//! Ways in which limiters on Redis have failed their users. Outages have a file of their own.

use crate::{by_name, entry, node, on_both, patient, relay::Relay, remaining, servers::Redis};
use ringlimit::{
    Caller, Request,
    store::{EntryKind::Delivery, StoreErrorKind::Unavailable},
};
use std::{net::IpAddr, time::Duration};

on_both!(
    any_account_name_keeps_its_keys_in_one_slot_and_to_itself,
    the_request_after_a_lost_script_or_a_restart_is_decided_as_usual,
    every_window_key_expires,
);

async fn any_account_name_keeps_its_keys_in_one_slot_and_to_itself(redis: Redis) {
    let store = node(&redis).await;
    let odd = [
        "}",
        "{",
        "{}",
        "}{",
        "{a}{b}",
        "a",
        "a}",
        "a}:window",
        "a}:ledger",
        "ü *",
        "A",
    ];
    for name in odd {
        store.add_key(name, name).await.unwrap();
        store
            .record(name, &entry("e", Delivery, "10"))
            .await
            .unwrap();
        let decision = by_name(&store, Caller::named(name), Some("cancel")).await;
        assert_eq!(decision.unwrap().remaining(), Some(299), "{name}");
        assert_eq!(remaining(&store, name).await, Some(298), "{name}");
    }
    let nameless = by_name(&store, Caller::named(""), Some("cancel")).await;
    assert_eq!(nameless.unwrap().remaining(), Some(119));
    assert!(!redis.cli(&["INFO", "errorstats"]).contains("MOVED"));
}

async fn the_request_after_a_lost_script_or_a_restart_is_decided_as_usual(mut redis: Redis) {
    let store = node(&redis).await;
    store.add_key("acme", "key").await.unwrap();
    assert_eq!(remaining(&store, "key").await, Some(119));
    redis.cli(&["SCRIPT", "FLUSH"]);
    assert_eq!(remaining(&store, "key").await, Some(118));
    redis.cli(&["SAVE"]);
    redis.stop();
    redis.start();
    assert_eq!(remaining(&store, "key").await, Some(117));
}

async fn every_window_key_expires(redis: Redis) {
    let store = node(&redis).await;
    let request = Request::new()
        .address(IpAddr::from([10, 0, 0, 1]))
        .action("cancel");
    assert!(
        store
            .decide(&request, Caller::named("acme"))
            .await
            .unwrap()
            .is_admitted()
    );
    let keys = redis.cli(&["KEYS", "*"]);
    assert_eq!(
        keys.lines().count(),
        4,
        "three windows, and the fleet's settings"
    );
    for key in keys.lines() {
        let ttl = redis.servers[0].cli(&["-c", "TTL", key]);
        assert!((1..=64).contains(&ttl.parse::<i32>().unwrap()), "{key}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_nodes_clock_has_no_say() {
    let redis = Redis::single();
    let relay = Relay::to(&redis).await;
    let store = patient(&relay.url).connect().await.unwrap();
    store.add_key("acme", "key").await.unwrap();
    remaining(&store, "key").await;
    relay.round_trips();
    remaining(&store, "key").await;
    let (earlier, readings) = (relay.round_trips(), redis.calls("time"));
    tokio::time::sleep(Duration::from_millis(1100)).await;
    let later = crate::by_key(&store, "key").await.unwrap().unwrap();
    assert_eq!(relay.round_trips(), earlier, "the node sends no time");
    assert_eq!(redis.calls("time") - readings, 1);
    assert!(later.reset() < Some(60), "and yet time has passed");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_lost_reply_charges_once() {
    let redis = Redis::single();
    let relay = Relay::to(&redis).await;
    let store = patient(&relay.url).connect().await.unwrap();
    let request = async || by_name(&store, Caller::named("acme"), None).await;
    assert_eq!(request().await.unwrap().remaining(), Some(119));
    relay.lose_next_reply();
    assert_eq!(request().await.unwrap_err().kind(), Unavailable);
    assert_eq!(request().await.unwrap().remaining(), Some(117));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_reply_that_is_late_in_a_cluster_charges_once() {
    let redis = Redis::cluster();
    let store = crate::impatient_node(&redis).await;
    let request = async || by_name(&store, Caller::named("acme"), None).await;
    let before = crate::eventually(request).await.remaining().unwrap();
    redis.freeze();
    assert_eq!(request().await.unwrap_err().kind(), Unavailable);
    redis.thaw();
    let after = by_name(&node(&redis).await, Caller::named("acme"), None).await;
    assert!((1..=2).contains(&(before - after.unwrap().remaining().unwrap())));
}
