//! What a request costs the store.

use crate::{by_key, node, on_both, patient, relay::Relay, remaining, servers::Redis};
use ringlimit::{Caller, Layer, Limit, Plan, Policy, Request};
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

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_script_declares_every_key_that_the_node_knows() {
    let redis = Redis::single();
    let relay = Relay::to(&redis).await;
    let everybody = Limit::new("everybody", 1000, Duration::from_secs(60));
    let policy = Policy::builder().limit(everybody).build().unwrap();
    let store = patient(&relay.url).policy(policy).connect().await.unwrap();
    store.add_key("acme", "key").await.unwrap();
    let request = Request::new()
        .address(IpAddr::from([10, 0, 0, 1]))
        .action("cancel");
    let of_account = [
        "{account:acme}",
        "{account:acme}:action:cancel",
        "{account:acme}:window",
    ];
    for (caller, undeclared) in [
        (Caller::named("acme"), &["key:"][..]),
        (Caller::stored_key("key"), &of_account),
    ] {
        assert!(store.decide(&request, caller).await.unwrap().is_admitted());
        // The words of the command, each after its length: EVALSHA, a hash, a count and the keys.
        let sent = String::from_utf8_lossy(&relay.round_trips().pop().unwrap()).into_owned();
        let (_, call) = sent.rsplit_once("EVALSHA").unwrap();
        let mut words = call.split("\r\n").step_by(2).skip(2);
        let count = words.next().unwrap().parse().unwrap();
        let mut declared = Vec::from_iter(words.take(count));
        let others = [undeclared, &["changes", "settings"]].concat();
        let stored = redis.cli(&["KEYS", "*"]);
        let is_expected = |key: &&str| !others.iter().any(|name| key.contains(name));
        let mut expected = Vec::from_iter(stored.lines().filter(is_expected));
        declared.sort();
        expected.sort();
        assert_eq!(declared, expected);
    }
}

/// A limit for everybody, ten by the account, and 1,000 plans of which `pN` allows N + 1 in each.
fn many_plans() -> Policy {
    let names = Vec::from_iter((0..10).map(|number| format!("limit-{number}")));
    let everybody = Limit::new("everybody", 100_000, Duration::from_secs(3600));
    let limits = names
        .iter()
        .map(|name| Limit::new(name, 1, Duration::from_secs(3600)));
    let policy = limits.fold(Policy::builder().limit(everybody), |policy, limit| {
        policy.limit(limit.by(["account"]))
    });
    let plans = (0..1000).map(|number| {
        let plan = Plan::new(&format!("p{number}")).rpm(2000 + number);
        names
            .iter()
            .fold(plan, |plan, name| plan.limit(name, u64::from(number + 1)))
    });
    plans
        .fold(policy, |policy, plan| policy.plan(plan))
        .build()
        .unwrap()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_request_carries_no_more_of_many_plans_than_its_own() {
    let redis = Redis::single();
    let relay = Relay::to(&redis).await;
    let store = patient(&relay.url)
        .policy(many_plans())
        .connect()
        .await
        .unwrap();
    store.add_key("acme", "key").await.unwrap();
    store.set_plan("acme", Some("p700")).await.unwrap();
    for (caller, limit, trips) in [
        (Caller::stored_key("key"), 2700, 2),
        (Caller::stored_key("key"), 2700, 1),
        (Caller::named("acme").with_plan(Some("p900")), 2900, 1),
        (Caller::named("globex"), 120, 1),
    ] {
        relay.round_trips();
        let report = store.decide(&Request::new(), caller).await.unwrap();
        assert_eq!(
            (report.status(), report.decision().limit()),
            (200, Some(limit))
        );
        let sizes = Vec::from_iter(relay.round_trips().iter().map(Vec::len));
        assert!(
            sizes.len() == trips && sizes.iter().all(|&bytes| bytes < 2500),
            "{sizes:?}"
        );
    }
}

on_both!(one_of_many_plans_holds_from_the_next_request_and_charges_once);

async fn one_of_many_plans_holds_from_the_next_request_and_charges_once(redis: Redis) {
    let connect = async || {
        patient(&redis.url())
            .policy(many_plans())
            .connect()
            .await
            .unwrap()
    };
    let (admin, store) = (connect().await, connect().await);
    admin.add_key("acme", "key").await.unwrap();
    let request = Request::new().address(IpAddr::from([10, 0, 0, 1]));
    // Each plan's limit counts what the earlier ones admitted.
    for (plan, expected) in [
        (Some("p2"), 3),
        (Some("p6"), 4),
        (None, 0),
        (Some("p8"), 2),
        (Some("p3"), 0),
    ] {
        admin.set_plan("acme", plan).await.unwrap();
        let mut admitted = 0;
        for _ in 0..5 {
            let report = store.decide(&request, Caller::stored_key("key")).await;
            admitted += u32::from(report.unwrap().is_admitted());
        }
        assert_eq!(admitted, expected, "{plan:?}");
    }
    assert_eq!(store.status("acme").await.unwrap().usage().used(), 9);
    let anonymous = store.decide(&request, Caller::anonymous()).await.unwrap();
    assert_eq!(anonymous.decision().remaining(), Some(20_000 - 26));
    assert_eq!(anonymous.limits().next().unwrap().1.used(), 10);
}
