//! Places in flight, whatever becomes of the request or of its node.

use crate::{eventually, on_both, patient, relay::Relay, servers::Redis};
use ringlimit::{
    Caller, Limit, Policy, Report, Request,
    redis::{Counting, OnOutage, RedisStore, RedisStoreBuilder},
};
use std::{
    io::{BufRead, BufReader, Read},
    process::{Command, Stdio},
    time::{Duration, Instant},
};
use tokio::time::{sleep, timeout};

on_both!(nodes_that_race_never_hold_more_than_the_limit);

const SECOND: Duration = Duration::from_secs(1);
/// Makes this test program a node, on the Redis that it names.
const NODE_OF: &str = "RINGLIMIT_TEST_NODE_OF";

fn builder(url: &str, limit: u64) -> RedisStoreBuilder {
    let policy = Policy::builder()
        .tiers([])
        .limit(Limit::in_flight("streams", limit).by(["account"]))
        .limit(Limit::in_flight("all", 1000));
    patient(url).policy(policy.build().unwrap())
}

async fn enter(store: &RedisStore, account: &str) -> Report {
    let decided = store.decide(&Request::new(), Caller::named(account)).await;
    decided.unwrap()
}

async fn held(store: &RedisStore, account: &str) -> u64 {
    let report = enter(store, account).await;
    report.limits().next().unwrap().1.used() - u64::from(report.is_admitted())
}

fn places_in(redis: &Redis) -> usize {
    let keys = redis.cli(&["KEYS", "*:limit:*"]);
    let count = |key| redis.servers[0].cli(&["-c", "ZCARD", key]).parse::<usize>();
    keys.lines().map(|key| count(key).unwrap()).sum()
}

/// It fails well before a lease could have run out.
async fn until_all_are_free(redis: &Redis) {
    let started = Instant::now();
    while places_in(redis) > 0 {
        assert!(started.elapsed() < 12 * SECOND, "a place was not freed");
        sleep(SECOND / 20).await;
    }
}

async fn nodes_that_race_never_hold_more_than_the_limit(redis: Redis) {
    let mut nodes = Vec::new();
    for counting in [Counting::Exact, Counting::LocalFirst] {
        let node = builder(&redis.url(), 100).counting(counting);
        nodes.push(node.connect().await.unwrap());
    }
    for _ in 0..3 {
        let requests = nodes.iter().cycle().take(150).map(|it| enter(it, "acme"));
        let reports = futures_util::future::join_all(requests).await;
        assert_eq!(reports.iter().filter(|it| it.is_admitted()).count(), 100);
        assert_eq!(places_in(&redis), 200);
        drop(reports);
        for node in &nodes {
            node.flush().await.unwrap();
        }
        assert_eq!(places_in(&redis), 0);
    }
    // A place that a node has just let go of never counts against its next request.
    for _ in 0..50 {
        assert_eq!(held(&nodes[1], "acme").await, 0);
    }
    // The last of a store is its places.
    let last = enter(&nodes[0], "acme").await;
    drop((nodes, last));
    until_all_are_free(&redis).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn a_request_that_is_cancelled_or_loses_its_reply_frees_its_place() {
    let redis = Redis::single();
    let relay = Relay::to(&redis).await;
    let store = builder(&relay.url, 5).connect().await.unwrap();
    store.add_key("acme", "key").await.unwrap();
    let request = Request::new();
    let ask = || store.decide(&request, Caller::stored_key("key"));
    assert!(ask().await.unwrap().is_admitted());
    store.flush().await.unwrap();

    let given = redis.calls("zadd");
    redis.freeze();
    assert!(timeout(SECOND, ask()).await.is_err());
    redis.thaw();
    store.flush().await.unwrap();
    assert_eq!((redis.calls("zadd") - given, places_in(&redis)), (2, 0));

    let store = builder(&relay.url, 5).connect().await.unwrap();
    relay.lose_next_reply();
    assert!(store.decide(&request, Caller::named("acme")).await.is_err());
    assert_eq!(redis.calls("zadd") - given, 4);
    until_all_are_free(&redis).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn an_outage_begins_with_the_places_that_the_node_holds() {
    let mut redis = Redis::single();
    let store = builder(&redis.url(), 2).on_outage(OnOutage::Local);
    let store = store.connect().await.unwrap();
    let [first, _second] = [enter(&store, "acme").await, enter(&store, "acme").await];
    redis.stop();
    assert_eq!(enter(&store, "acme").await.denied_by(), Some("streams"));
    drop(first);
    assert_eq!(held(&store, "acme").await, 1);

    // Redis comes back empty, and is told of the place that is still held.
    redis.start();
    eventually(async || store.ping().await).await;
    let started = Instant::now();
    while places_in(&redis) < 2 {
        assert!(started.elapsed() < 60 * SECOND);
        sleep(SECOND / 10).await;
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn a_killed_node_loses_its_places_and_a_living_one_keeps_them() {
    if let Ok(url) = std::env::var(NODE_OF) {
        let store = builder(&url, 3).connect().await.unwrap();
        let _places = [enter(&store, "acme").await, enter(&store, "acme").await];
        println!("holding");
        // The end of its input ends it, should the test fail first.
        return drop(std::io::stdin().read(&mut [0]));
    }
    let redis = Redis::single();
    let connect = async || builder(&redis.url(), 3).connect().await.unwrap();
    let (living, observer) = (connect().await, connect().await);
    let long_request = enter(&living, "acme").await;
    let mut node = Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--nocapture", "a_killed_node_loses_its_places"])
        .env(NODE_OF, redis.url())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(node.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().ends_with("holding")));
    node.kill().unwrap();
    node.wait().unwrap();
    assert_eq!(held(&observer, "acme").await, 3);

    // The living node's place is the oldest, so without renewal it would lapse first.
    let killed = Instant::now();
    while held(&observer, "acme").await > 1 {
        assert!(killed.elapsed() < 30 * SECOND);
        sleep(SECOND / 2).await;
    }
    sleep(SECOND).await;
    assert_eq!(held(&observer, "acme").await, 1);
    drop(long_request);
    until_all_are_free(&redis).await;
}
