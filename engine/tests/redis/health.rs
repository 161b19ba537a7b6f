//! Servers that answer and yet cannot decide, and nodes that do not fit the fleet.

use crate::{
    by_name, eventually, node, patient,
    relay::Relay,
    servers::{Redis, free_port, wait_until},
};
use ringlimit::{
    Caller, Policy,
    redis::{RedisStore, RedisStoreBuilder},
    store::StoreErrorKind::Conflict,
};
use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

async fn listened_to(builder: RedisStoreBuilder) -> (RedisStore, Arc<Mutex<Vec<String>>>) {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = heard.clone();
    let builder = builder.on_warning(move |text| log.lock().unwrap().push(text.to_owned()));
    (builder.connect().await.unwrap(), heard)
}

async fn remaining(store: &RedisStore, account: &str) -> Option<u64> {
    by_name(store, Caller::named(account), None)
        .await
        .ok()?
        .remaining()
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn health_follows_whether_redis_can_decide_and_a_warning_names_the_cause() {
    let redis = Redis::single();
    let cli = |command: &str| assert_eq!(redis.cli(&Vec::from_iter(command.split(' '))), "OK");
    let follow_nobody = format!("REPLICAOF 127.0.0.1 {}", free_port());
    for (fault, cause, repair) in [
        (
            "CONFIG SET maxmemory 1",
            "maxmemory",
            "CONFIG SET maxmemory 0",
        ),
        (&follow_nobody, "read only", "REPLICAOF NO ONE"),
        (
            "CONFIG SET min-replicas-to-write 1",
            "replicas",
            "CONFIG SET min-replicas-to-write 0",
        ),
        (
            "ACL SETUSER default -@scripting",
            "evalsha",
            "ACL SETUSER default +@all",
        ),
    ] {
        let (store, heard) = listened_to(patient(&redis.url())).await;
        cli(fault);
        for _ in 0..100 {
            assert_eq!(remaining(&store, "acme").await, None, "{fault}");
        }
        let error = store.ping().await.unwrap_err().to_string();
        let heard = heard.lock().unwrap().clone();
        assert!((1..10).contains(&heard.len()), "{heard:?}");
        assert!(
            error.contains(cause) && heard[0].contains(cause),
            "{error} {heard:?}"
        );
        cli(repair);
        store.ping().await.unwrap();
        assert!(remaining(&store, "acme").await.is_some());
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn a_node_follows_a_failover_behind_one_address() {
    // The old master answers READONLY in the first case, and MASTERDOWN in the second.
    for serves_stale_data in ["yes", "no"] {
        let settings = [
            "--repl-diskless-sync-delay",
            "0",
            "--replica-serve-stale-data",
            serves_stale_data,
        ];
        let [old, new] = [(); 2].map(|()| Redis::with(&settings));
        let relay = Relay::to(&old).await;
        let store = patient(&relay.url).connect().await.unwrap();
        assert_eq!(remaining(&store, "acme").await, Some(119));
        new.cli(&["REPLICAOF", "127.0.0.1", &old.servers[0].port.to_string()]);
        wait_until("the replica has caught up", || {
            new.cli(&["INFO"]).contains("master_link_status:up")
        });
        new.cli(&["REPLICAOF", "NO", "ONE"]);
        old.cli(&["REPLICAOF", "127.0.0.1", &free_port().to_string()]);
        relay.lead_to(&new);
        assert_eq!(remaining(&store, "acme").await, Some(118));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_master_that_is_down_does_not_take_out_the_node() {
    let mut redis = Redis::cluster();
    let builder = RedisStore::builder(&redis.url()).deadline(Duration::from_secs(2));
    let (store, heard) = listened_to(builder).await;
    let warns = async || store.warnings().await.concat().contains("full-coverage");
    assert!(warns().await);
    redis.cli(&["CONFIG", "SET", "cluster-require-full-coverage", "no"]);
    assert!(!warns().await);

    redis.servers[2].stop();
    eventually(async || store.ping().await).await;
    let port = redis.servers[2].port.to_string();
    assert!(heard.lock().unwrap().concat().contains(&port));
    redis.stop();
    assert!(store.ping().await.is_err());
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_node_that_counts_differently_from_the_fleet_does_not_start() {
    let redis = Redis::single();
    let _running = node(&redis).await;
    for (policy, named) in [
        (Policy::builder().strict(true), "strict = true"),
        (Policy::builder().ipv6_prefix(56), "ipv6_prefix = 56"),
    ] {
        let builder = patient(&redis.url()).policy(policy.build().unwrap());
        let error = builder.clone().connect().await.unwrap_err();
        assert_eq!(error.kind(), Conflict);
        assert!(error.to_string().contains(named), "{error}");
        builder.clone().prefix(&named[..4]).connect().await.unwrap();
        builder.for_administration().connect().await.unwrap();
    }
    node(&redis).await;
}
