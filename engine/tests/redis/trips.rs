//! What a request costs the store.

use crate::{by_key, node, patient, relay::Relay, remaining, servers::Redis};
use ringlimit::{Caller, Layer, Limit, Policy, Request};
use std::{net::IpAddr, time::Duration};

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_request_takes_one_round_trip_on_a_single_server() {
    let redis = Redis::single();
    let relay = Relay::to(&redis).await;
    let everybody = Limit::new("everybody", 1000, Duration::from_secs(1));
    let policy = Policy::builder().limit(everybody).build().unwrap();
    let store = patient(&relay.url).policy(policy).connect().await.unwrap();
    store.add_key("acme", "key").await.unwrap();
    // Loads the script.
    remaining(&store, "other").await;
    relay.round_trips();
    let request = Request::new()
        .address(IpAddr::from([10, 0, 0, 1]))
        .action("cancel");
    for (key, left) in [("key", Some(119)), ("key", Some(118)), ("guess", None)] {
        let report = store
            .decide(&request, Caller::stored_key(key))
            .await
            .unwrap();
        assert_eq!(report.decision().remaining(), left);
        assert_eq!(relay.round_trips().len(), 1);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_request_takes_two_round_trips_on_a_cluster() {
    let redis = Redis::cluster();
    let store = node(&redis).await;
    store.add_key("acme", "key").await.unwrap();
    // Each script reads one window, so a further GET is the lookup of the key.
    let mut before = redis.calls("get");
    let mut reads = || {
        let earlier = std::mem::replace(&mut before, redis.calls("get"));
        before - earlier
    };
    for lookups in [1, 0] {
        assert!(by_key(&store, "key").await.unwrap().unwrap().is_admitted());
        assert_eq!(reads(), 2 + lookups);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_refused_address_costs_the_store_a_call_a_second() {
    let redis = Redis::cluster();
    let policy = Policy::builder().ip_limit(0).build().unwrap();
    let store = patient(&redis.url())
        .policy(policy)
        .connect()
        .await
        .unwrap();
    store.add_key("acme", "key").await.unwrap();
    let (before, started) = (redis.calls("get"), std::time::Instant::now());
    for key in ["key", "guess"].repeat(1000) {
        let decision = by_key(&store, key).await.unwrap().unwrap();
        assert_eq!(decision.denied_by(), Some(Layer::Ip));
    }
    // One call, and a second where one is sent as a second ends.
    let allowed = 2 * (started.elapsed().as_secs() + 2);
    assert!(redis.calls("get") - before <= allowed);
    store.set_policy(Policy::default()).unwrap();
    assert_eq!(remaining(&store, "key").await, Some(119));
}
