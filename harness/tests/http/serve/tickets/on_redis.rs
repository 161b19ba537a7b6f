//! Tickets in a fleet, on real Redis servers.

use super::*;
use crate::redis::{node, servers::Redis};

#[test]
#[ignore = "needs redis-server"]
fn a_ticket_settles_once_on_any_node() {
    let api = upstream();
    for (redis, counting) in [
        (Redis::single(), "exact"),
        (Redis::single(), "local-first"),
        (Redis::cluster(), "exact"),
    ] {
        let pair = |policy, prefix, flags: &[&str]| {
            let flags = [flags, &["--counting", counting, "--redis-prefix", prefix]].concat();
            [(); 2].map(|()| node(&redis, policy, &flags).with_key())
        };
        let [first, second] = pair(STREAMS, "places", &API);
        check_places(&first, &second);
        let [first, second] = pair(TOKENS, "tokens", &API);
        check_settling(&first, &second);
        let [first, second] = pair(PROXIED, "proxy", &["--upstream", &api.url()]);
        check_proxy(&first, &second);
        assert_eq!(first.metric("open_tickets"), 0);
    }
}

#[test]
#[ignore = "needs redis-server"]
fn a_ticket_outlasts_its_node_and_settles_every_kind() {
    const KINDS: &str = r#"
    routes = [{ path = "/chat", amounts = { tokens = 400 } }]
    limits = [
        { name = "rolling", limit = 1000, per = "1h", by = ["account"], counts = "tokens" },
        { name = "bucket", limit = 1, per = "1d", burst = 1000, by = ["account"], counts = "tokens" },
        { name = "calendar", limit = 1000, resets = "year", by = ["account"], counts = "tokens" },
        { name = "streams", limit = 1, in_flight = true, max_hold = "1h", by = ["account"] },
    ]"#;
    let redis = Redis::single();
    let flags = [&API[..], &["--log", "log.jsonl", "--log-all"]].concat();
    let first = node(&redis, KINDS, &flags).with_key();
    let ticket = reserve(&first);
    let id = records(&first, "log.jsonl", 1)[0]["id"].take();
    drop(first);

    let second = node(&redis, KINDS, &flags);
    let usage = || ["rolling", "bucket", "calendar", "streams"].map(|name| used(&second, name));
    assert_eq!(usage(), [400, 400, 400, 1]);
    assert_eq!(settle(second.admin, &ticket, 50), 204);
    assert_eq!(usage(), [50, 50, 50, 0]);
    assert_eq!(records(&second, "log.jsonl", 1)[0]["id"], id);
    for book in redis.cli(&["KEYS", "*:tickets:*"]).lines() {
        let kept: u32 = redis.cli(&["TTL", book]).trim().parse().unwrap();
        assert!((3600..=4200).contains(&kept));
    }
}

#[test]
#[ignore = "needs redis-server"]
fn tickets_recover_from_an_outage_and_from_lost_data() {
    let redis = Redis::single();
    let url = redis.url();
    let flags = [&API[..], &["--redis", &url, "--redis-deadline", "2s"]].concat();
    let [first, second] = [(); 2].map(|()| Server::with_policy(TOKENS, &flags).with_key());
    let ticket = reserve(&first);
    redis.freeze();
    assert_eq!(settle(second.at, &ticket, 50), 503);
    assert_eq!(decide(&first, json!({"account": "b"}))["status"], 503);
    redis.thaw();
    wait_until("it is settled", || settle(second.at, &ticket, 50) == 204);
    assert_eq!(used(&second, "tokens"), 50);

    redis.cli(&["FLUSHALL"]);
    assert_eq!(settle(second.at, &ticket, 5000), 404);
    let small = json!({"account": "acme", "amounts": {"tokens": 1}});
    wait_until("new tickets can be settled", || {
        settle(second.at, &decide(&first, small.clone())["ticket"], 0) == 204
    });
}

#[test]
#[ignore = "needs redis-server"]
fn what_another_node_gives_back_does_not_overtake_a_charge_made_locally_first() {
    let (redis, roomy) = (Redis::single(), TOKENS.replace("1000", "1000000"));
    let roomy = format!("tiers = []{roomy}");
    let flags = [&API[..], &["--counting", "local-first"]].concat();
    let first = node(&redis, &roomy, &flags).with_key();
    let second = node(&redis, &roomy, &API);
    for _ in 0..3 {
        assert_eq!(settle(second.at, &reserve(&first), 7), 204);
    }
    assert!(first.metric("local_steps_total") > 0);
    assert_eq!(used(&second, "tokens"), 21);
}

#[test]
#[ignore = "needs redis-server"]
fn a_node_that_decides_alone_in_an_outage_settles_its_own_tickets() {
    let mut redis = Redis::single();
    let flags = [&API[..], &["--on-outage", "local"]].concat();
    let server = node(&redis, TOKENS, &flags);
    redis.stop();
    let ask = || decide(&server, json!({"account": "acme", "path": "/chat"}));
    let [first, _, third] = [ask(), ask(), ask()];
    assert_eq!(third["status"], 429);
    assert_eq!(
        [0, 0].map(|it| settle(server.at, &first["ticket"], it)),
        [204, 409]
    );
    assert_eq!(ask()["status"], 200);
}
