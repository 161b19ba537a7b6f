//! Three processes that count locally first, on real Redis servers.

use crate::{
    redis::{node, servers::Redis},
    support::{Server, get, race},
};

const LIMIT: usize = 1000;
const SHARE: usize = LIMIT / 20;

/// The window is an hour long, so that nothing leaves it however slow the machine is.
const POLICY: &str = r#"
tiers = [{ min_spend = 0, rpm = 100000 }]
limits = [{ name = "hourly", limit = 1000, per = "1h", by = ["account"] }]
"#;

fn start(redis: &Redis) -> [Server; 3] {
    [(); 3].map(|()| node(redis, POLICY, &["--counting", "local-first"]).with_key())
}

/// Sends `each` requests on each of two connections to each node, and gives how many are admitted.
fn send(nodes: &[Server], each: usize) -> usize {
    let lanes = nodes
        .iter()
        .flat_map(|node| [(); 2].map(|()| (node.at, get("/").key("k1"))));
    let (admitted, refused) = race(&Vec::from_iter(lanes), each);
    assert_eq!(admitted + refused, 2 * each * nodes.len());
    admitted
}

/// Stops the nodes cleanly, and reads the window in Redis.
fn counted(redis: &Redis, nodes: &mut [Server]) -> usize {
    for node in nodes {
        assert!(node.metric("local_steps_total") > 0);
        node.stop();
    }
    let status = node(redis, POLICY, &[]).status_of("acme");
    let mut windows = status["windows"].as_array().unwrap().iter();
    let hourly = windows.find(|window| window["name"] == "hourly").unwrap();
    hourly["used"].as_u64().unwrap() as usize
}

#[test]
#[ignore = "needs redis-server"]
fn a_client_at_its_limit_is_never_refused_on_redis_and_each_charge_counts_once() {
    for redis in [Redis::single(), Redis::cluster()] {
        let mut nodes = start(&redis);
        let mut admitted = send(&nodes, 50);
        // Batches are held up, and the traffic moves on.
        redis.cli(&["CLIENT", "PAUSE", "1500"]);
        for node in nodes.chunks(1) {
            admitted += send(node, 100);
        }
        admitted += send(&nodes[..2], 25);
        assert_eq!((admitted, counted(&redis, &mut nodes)), (LIMIT, LIMIT));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_flood_that_moves_between_nodes_on_redis_stays_within_the_bound() {
    for redis in [Redis::single(), Redis::cluster()] {
        let mut nodes = start(&redis);
        // Two nodes last saw the window nearly empty when the third fills it.
        let admitted = send(&nodes, 5) + send(&nodes[..1], 550) + send(&nodes, 100);
        assert!(
            (LIMIT..=LIMIT + 3 * SHARE).contains(&admitted),
            "{admitted}"
        );
        assert_eq!(counted(&redis, &mut nodes), admitted);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_node_on_redis_that_is_killed_loses_at_most_its_share() {
    let redis = Redis::single();
    let mut nodes = start(&redis);
    let early = send(&nodes, 100);
    nodes[2].signal("KILL");
    let admitted = early + send(&nodes[..2], 200);
    assert!(
        (LIMIT..=LIMIT + 3 * SHARE).contains(&admitted),
        "{admitted}"
    );
    let counted = counted(&redis, &mut nodes[..2]);
    assert!(
        (admitted - SHARE..=admitted).contains(&counted),
        "{counted} of {admitted}"
    );
}
