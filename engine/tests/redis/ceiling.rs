//! Floods of new addresses and attributes, against a Redis that has little room.

use crate::{entry, on_both, patient, servers::Redis};
use futures_util::{StreamExt, stream};
use ringlimit::{
    Caller, Limit, Policy, Report, Request, Resets,
    redis::{Counting, RedisStore, RedisStoreBuilder},
    store::EntryKind,
};
use std::{net::Ipv4Addr, ops::Range, time::Duration};

on_both!(
    a_flood_leaves_accounts_revocations_and_the_ledger_working,
    so_does_a_flood_under_the_manuals_acl_and_local_first,
    a_redis_without_maxmemory_has_the_configured_ceiling,
    windows_hold_across_the_ceiling_and_are_settled,
);

const DAY: Duration = Duration::from_secs(86_400);
const LOGINS: usize = 5;

/// An address has a window of the IP layer, and one of each limit.
fn builder(url: &str, max_keys: usize) -> RedisStoreBuilder {
    let by_address = |name, limit| {
        Limit::new(name, limit, DAY)
            .by(["address"])
            .max_keys(max_keys)
    };
    let policy = Policy::builder()
        .limit(by_address("login", LOGINS as u64))
        .limit(by_address("tokens", 100_000).counts("tokens"));
    // Long names let a short flood fill the server.
    let prefix = format!("ringlimit:{}", "x".repeat(118));
    patient(url).prefix(&prefix).policy(policy.build().unwrap())
}

async fn call(store: &RedisStore, address: u32, caller: Caller) -> Report {
    let address = std::net::IpAddr::from(Ipv4Addr::from_bits((11 << 24) + address));
    let request = Request::new().address(address).amounts(&[("tokens", 100)]);
    store.decide(&request, caller).await.unwrap()
}

/// How many keyless requests from these addresses are admitted, 64 at a time.
async fn admitted(store: &RedisStore, addresses: impl IntoIterator<Item = u32>) -> usize {
    let calls = stream::iter(addresses).map(|address| call(store, address, Caller::anonymous()));
    let reports = calls.buffer_unordered(64);
    (reports
        .filter(|it| std::future::ready(it.is_admitted()))
        .count())
    .await
}

async fn flood(store: &RedisStore, addresses: Range<u32>) {
    assert_eq!(admitted(store, addresses.clone()).await, addresses.len());
}

/// Gives the first master this many bytes more than it uses.
fn leave_free(redis: &Redis, bytes: u64) {
    let server = &redis.servers[0];
    let info = server.cli(&["INFO", "memory"]);
    let used = info.lines().find_map(|it| it.strip_prefix("used_memory:"));
    let most = used.unwrap().trim().parse::<u64>().unwrap() + bytes;
    server.cli(&["CONFIG", "SET", "maxmemory", &most.to_string()]);
}

async fn survives_a_flood(redis: &Redis, store: RedisStore, free: u64) {
    store.add_key("acme", "paying").await.unwrap();
    let leaked = store.add_key("acme", "leaked").await.unwrap();
    assert_eq!(admitted(&store, [1; 20]).await, LOGINS);
    flood(&store, 100..400).await;
    assert_eq!(store.overflowed_requests(), 0);

    // Unchecked, an address takes over 800 bytes, and this is more than is free.
    leave_free(redis, free);
    let addresses = free as u32 / 800 * redis.servers.len() as u32;
    flood(&store, 1000..1000 + addresses).await;
    assert!(store.overflowed_requests() > 0);

    assert!(
        call(&store, 2, Caller::stored_key("paying"))
            .await
            .is_admitted()
    );
    store.revoke_key(leaked).await.unwrap();
    assert_eq!(
        call(&store, 3, Caller::stored_key("leaked")).await.status(),
        401
    );
    for account in ["acme", "globex", "initech", "umbrella"] {
        let delivery = entry("evt-1", EntryKind::Delivery, "12.5");
        store.record(account, &delivery).await.unwrap();
    }
    store.ping().await.unwrap();
    assert_eq!(admitted(&store, [1]).await, 0);
    assert_eq!(admitted(&store, [4; 20]).await, LOGINS);
}

async fn a_flood_leaves_accounts_revocations_and_the_ledger_working(redis: Redis) {
    let store = builder(&redis.url(), 1_000_000).connect().await.unwrap();
    survives_a_flood(&redis, store, 1_500_000).await;
}

async fn so_does_a_flood_under_the_manuals_acl_and_local_first(redis: Redis) {
    let manual = include_str!("../../../docs/fleet.md");
    let (_, row) = manual.split_once("| ACL | `").unwrap();
    let rules = row.split_once('`').unwrap().0.replace('\\', "");
    let user = ["ACL", "SETUSER", "api", "on", ">secret"].into_iter();
    redis.cli(&Vec::from_iter(user.chain(rules.split(' '))));
    let builder = builder(&redis.url().replace("//", "//api:secret@"), 1_000_000);
    let store = builder.counting(Counting::LocalFirst).connect().await;
    survives_a_flood(&redis, store.unwrap(), 2_400_000).await;
}

async fn a_redis_without_maxmemory_has_the_configured_ceiling(redis: Redis) {
    let builder = builder(&redis.url(), 300).max_addresses(300);
    let store = builder.connect().await.unwrap();
    flood(&store, 100..400).await;
    assert_eq!(store.overflowed_requests(), 0);
    flood(&store, 400..1400).await;
    // The node's own table is full by now too, and keeps a key that is at its limit.
    assert_eq!(admitted(&store, [1; 20]).await, LOGINS);
    flood(&store, 1400..3400).await;
    assert_eq!(admitted(&store, [1]).await, 0);
    let sizes = redis.cli(&["DBSIZE"]);
    let keys: u32 = sizes.lines().map(|it| it.parse::<u32>().unwrap()).sum();
    assert!((900..3000).contains(&keys), "{keys}");
}

async fn windows_hold_across_the_ceiling_and_are_settled(redis: Redis) {
    let store = builder(&redis.url(), 1_000_000).connect().await.unwrap();
    let tokens = |report: &Report| {
        let usage = report.limits().find(|(name, _)| *name == "tokens");
        usage.unwrap().1.used()
    };
    assert_eq!(admitted(&store, [1; 2]).await, 2);

    // Over seven eighths are in use, so that not even a window that Redis has may grow.
    redis.servers[0].cli(&["SETRANGE", "{b}others", "30000000", "0"]);
    leave_free(&redis, 2_000_000);
    flood(&store, 1000..1600).await;
    let overflowed = store.overflowed_requests();
    let mut report = call(&store, 1, Caller::anonymous()).await;
    assert!(store.overflowed_requests() > overflowed);
    assert_eq!(tokens(&report), 300);
    let reservation = report.take_reservation().unwrap();
    reservation.settle(&[("tokens", 30)]).await;
    assert_eq!(admitted(&store, [2; 20]).await, LOGINS);

    // With room again, what the node has kept still counts.
    redis.cli(&["CONFIG", "SET", "maxmemory", "0"]);
    flood(&store, 2000..2600).await;
    let overflowed = store.overflowed_requests();
    assert_eq!(tokens(&call(&store, 1, Caller::anonymous()).await), 330);
    assert_eq!(admitted(&store, [1, 1, 1, 2]).await, 1);
    assert_eq!(store.overflowed_requests(), overflowed);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_cache_that_others_keep_full_still_shares_windows() {
    let redis = Redis::with(&["--maxmemory-policy", "allkeys-lru"]);
    let fill = "for key = 1, 20000 do redis.call('SETRANGE', key, 500, '0') end";
    redis.cli(&["EVAL", fill, "0"]);
    leave_free(&redis, 0);
    let store = builder(&redis.url(), 1_000_000).connect().await.unwrap();
    flood(&store, 0..600).await;
    assert_eq!(store.overflowed_requests(), 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn a_node_keeps_buckets_and_calendar_quotas_for_which_there_is_no_room() {
    let redis = Redis::single();
    for limit in [
        Limit::new("tokens", 500, 366 * DAY).burst(500),
        Limit::calendar("tokens", 500, Resets::Year),
    ] {
        redis.cli(&["FLUSHALL"]);
        let policy = Policy::builder().limit(limit.by(["address"]).counts("tokens").max_keys(64));
        let store = patient(&redis.url()).policy(policy.build().unwrap());
        let store = store.max_addresses(256).connect().await.unwrap();
        flood(&store, 100..1500).await;
        let keys = redis.cli(&["DBSIZE"]);
        assert!(store.overflowed_requests() > 0);

        let mut first = call(&store, 1, Caller::anonymous()).await;
        assert_eq!(admitted(&store, [1; 20]).await, 4);
        assert!(
            first
                .take_reservation()
                .unwrap()
                .settle(&[("tokens", 0)])
                .await
        );
        let nearly_all = Request::new().amounts(&[("tokens", 99)]);
        let nearly_all = nearly_all.address(std::net::IpAddr::from([11, 0, 0, 1]));
        assert!(
            store
                .decide(&nearly_all, Caller::anonymous())
                .await
                .unwrap()
                .is_admitted()
        );
        let refused = call(&store, 1, Caller::anonymous()).await;
        let usage = refused.decision().usage().unwrap();
        assert!((499..=500).contains(&usage.used()) && refused.decision().retry_after() > Some(0));
        let mut second = call(&store, 2, Caller::anonymous()).await;
        assert!(
            second
                .take_reservation()
                .unwrap()
                .settle(&[("tokens", 300)])
                .await
        );
        assert_eq!(admitted(&store, [2; 20]).await, 2);
        assert_eq!(redis.cli(&["DBSIZE"]), keys);
    }
}
