//! A cluster whose slots change hands.

use crate::{
    by_name, node,
    servers::{Redis, wait_until},
};
use ringlimit::{Caller, redis::RedisStore};

const WINDOW: &str = "ringlimit:v1:{account:acme}:window";

async fn remaining(store: &RedisStore) -> Option<u64> {
    let decision = by_name(store, Caller::named("acme"), None).await;
    decision.unwrap().remaining()
}

fn holder(redis: &Redis) -> usize {
    let holds = |server: &crate::servers::Server| server.cli(&["EXISTS", WINDOW]) == "1";
    redis.servers.iter().position(holds).unwrap()
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn the_request_after_a_failover_is_decided_as_usual() {
    let mut redis = Redis::cluster();
    let store = node(&redis).await;
    assert_eq!(remaining(&store).await, Some(119));
    let master = holder(&redis);
    redis.add_replica(master);
    redis.servers.remove(master);
    let replica = redis.servers.last().unwrap();
    assert_eq!(replica.cli(&["CLUSTER", "FAILOVER", "TAKEOVER"]), "OK");
    let port = replica.port.to_string();
    wait_until("every node knows the new master", || {
        let nodes = redis.cli(&["CLUSTER", "NODES"]);
        let is_master =
            |line: &&str| line.contains(&format!(":{port}@")) && line.contains("master");
        nodes.lines().filter(is_master).count() == 3
    });
    assert_eq!(remaining(&store).await, Some(118));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn requests_follow_a_slot_that_moves() {
    let redis = Redis::cluster();
    let store = node(&redis).await;
    store.set_override("acme", Some(50)).await.unwrap();
    assert_eq!(remaining(&store).await, Some(49));
    let at = holder(&redis);
    let (from, to) = (&redis.servers[at], &redis.servers[(at + 1) % 3]);
    let slot = from.cli(&["CLUSTER", "KEYSLOT", WINDOW]);
    let [from_id, to_id] = [from, to].map(|server| server.cli(&["CLUSTER", "MYID"]));
    to.cli(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &from_id]);
    from.cli(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &to_id]);
    assert_eq!(remaining(&store).await, Some(48));
    // The account's first action has no window yet, on either node.
    let first_action = by_name(&store, Caller::named("acme"), Some("cancel")).await;
    assert_eq!(first_action.unwrap().remaining(), Some(47));
    for key in from.cli(&["CLUSTER", "GETKEYSINSLOT", &slot, "9"]).lines() {
        let port = to.port.to_string();
        assert_eq!(
            from.cli(&["MIGRATE", "127.0.0.1", &port, key, "0", "30000"]),
            "OK"
        );
    }
    assert_eq!(remaining(&store).await, Some(46));
    for server in [to, from] {
        server.cli(&["CLUSTER", "SETSLOT", &slot, "NODE", &to_id]);
    }
    assert_eq!(remaining(&store).await, Some(45));
}
