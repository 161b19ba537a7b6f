//! A store that counts by the host's clock.

use crate::{node, on_both, patient, remaining, servers::Redis};
use ringlimit::{
    Caller, Decision, ManualClock, Policy, Request,
    redis::{Counting, OnOutage, RedisStore},
    store::StoreErrorKind::Invalid,
};
use std::{net::IpAddr, time::Duration};

on_both!(deleting_all_leaves_other_prefixes_alone);

async fn with_clock(redis: &Redis, policy: Policy) -> (RedisStore, ManualClock) {
    let clock = ManualClock::new();
    let store = patient(&redis.url())
        .policy(policy)
        .prefix("test")
        .clock(clock.clone());
    (store.connect().await.unwrap(), clock)
}

/// How many of one address's requests are admitted, and the decision on the last.
async fn check_ip(store: &RedisStore, requests: usize) -> (usize, Decision) {
    let request = Request::new().address(IpAddr::from([10, 0, 0, 1]));
    let mut decisions = Vec::new();
    for _ in 0..requests {
        let report = store.decide(&request, Caller::anonymous()).await;
        decisions.push(report.unwrap().decision());
    }
    let admitted = decisions.iter().filter(|it| it.is_admitted()).count();
    (admitted, decisions[requests - 1])
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_clock_that_is_set_back_gives_no_free_quota_and_no_long_block() {
    let redis = Redis::single();
    let policy = Policy::builder().ip_limit(5).build().unwrap();
    let (store, clock) = with_clock(&redis, policy).await;
    for (second, admitted, wait) in [
        (5000, 5, 60),
        (4999, 0, 60),
        (1400, 0, 60),
        (1459, 0, 1),
        (1460, 5, 60),
    ] {
        clock.set(Duration::from_secs(second));
        let (count, last) = check_ip(&store, 9).await;
        assert_eq!((count, last.retry_after()), (admitted, Some(wait)));
    }
    // A window under such a clock must outlast a slow run.
    let ttl = redis.cli(&["TTL", &redis.cli(&["KEYS", "*:ip:*"])]);
    assert!(ttl.parse::<i32>().unwrap() > 86_400);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_step_back_that_stays_after_the_last_charge_holds_it_that_much_longer() {
    let redis = Redis::single();
    let policy = Policy::builder().ip_limit(1).build().unwrap();
    let (store, clock) = with_clock(&redis, policy).await;
    for (second, wait) in [(0, None), (50, Some(10)), (10, Some(50)), (60, None)] {
        clock.set(Duration::from_secs(second));
        let answer = check_ip(&store, 1).await;
        assert_eq!(answer.1.retry_after(), wait);
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_outage_is_decided_by_the_same_clock() {
    let (mut redis, clock) = (Redis::single(), ManualClock::new());
    let policy = Policy::builder().ip_limit(5).build().unwrap();
    let store = patient(&redis.url()).policy(policy).clock(clock.clone());
    let store = store.on_outage(OnOutage::Local).connect().await.unwrap();
    assert_eq!(check_ip(&store, 3).await.0, 3);
    redis.stop();
    assert_eq!(check_ip(&store, 9).await.0, 2);
    clock.advance(Duration::from_secs(60));
    assert_eq!(check_ip(&store, 9).await.0, 5);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn local_first_counting_and_a_time_that_cannot_be_stored_are_refused() {
    let (redis, clock) = (Redis::single(), ManualClock::new());
    let builder = patient(&redis.url()).clock(clock.clone());
    let local_first = builder
        .clone()
        .counting(Counting::LocalFirst)
        .connect()
        .await;
    assert_eq!(local_first.unwrap_err().kind(), Invalid);

    let store = builder.connect().await.unwrap();
    clock.set(Duration::from_secs(u32::MAX.into()));
    assert_eq!(check_ip(&store, 2).await.1.remaining(), Some(19_998));
    clock.advance(Duration::from_secs(1));
    let late = store.decide(&Request::new(), Caller::named("acme")).await;
    assert_eq!(late.unwrap_err().kind(), Invalid);
}

async fn deleting_all_leaves_other_prefixes_alone(redis: Redis) {
    let (other, (store, _)) = (
        node(&redis).await,
        with_clock(&redis, Policy::default()).await,
    );
    for store in [&other, &store] {
        store.add_key("acme", "key").await.unwrap();
        assert_eq!(remaining(store, "key").await, Some(119));
    }
    store.delete_all().await.unwrap();
    assert_eq!(redis.cli(&["KEYS", "test*"]), "");
    assert_eq!(remaining(&other, "key").await, Some(118));
}
