//! Nodes that count locally first. `src/redis/local/tests` puts them through a bad network.

use crate::{entry, node, on_both, patient, relay::Relay, remaining, servers::Redis};
use ringlimit::{
    Caller, Limit, Money, Policy, Report, Request, Resets,
    redis::{Counting, OnOutage, RedisStore, RedisStoreBuilder},
    store::{EntryKind::Delivery, KeyId, StoreError},
};
use std::time::Duration;
use tokio::time::sleep;

on_both!(
    one_node_admits_exactly_the_limit_and_mostly_by_itself,
    a_charge_reaches_redis_unasked_and_when_the_node_stops,
    a_change_holds_at_once_on_its_node_and_within_a_second_on_others,
    a_local_reservation_is_settled,
    buckets_calendars_and_shadows_are_counted_locally_and_settled,
    a_refused_flood_is_answered_from_memory_until_the_limit_rises,
);

const SECOND: Duration = Duration::from_secs(1);

fn policy() -> Policy {
    let tokens = Limit::new("tokens", 100_000, 3600 * SECOND)
        .by(["account"])
        .counts("tokens");
    let tiers = [(Money::default(), 1000), (crate::money("10"), 2000)];
    Policy::builder()
        .tiers(tiers)
        .limit(tokens)
        .build()
        .unwrap()
}

fn local_first(url: &str) -> RedisStoreBuilder {
    patient(url).policy(policy()).counting(Counting::LocalFirst)
}

async fn decide(store: &RedisStore, request: Request<'_>) -> Result<Report, StoreError> {
    store.decide(&request, Caller::stored_key("key")).await
}

/// Makes requests until the node has admitted one from memory, and gives that one with their number.
async fn until_local(store: &RedisStore, request: Request<'_>) -> (Report, u64) {
    for made in 1..200 {
        let before = store.counters().decided_locally();
        let report = decide(store, request).await.unwrap();
        if store.counters().decided_locally() > before {
            return (report, made);
        }
        sleep(Duration::from_millis(20)).await;
    }
    panic!("{:?}", store.counters());
}

async fn used(redis: &Redis) -> u64 {
    node(redis)
        .await
        .status("acme")
        .await
        .unwrap()
        .usage()
        .used()
}

fn asked(store: &RedisStore, reason: &str) -> u64 {
    store
        .counters()
        .asked()
        .find(|it| it.0 == reason)
        .unwrap()
        .1
}

async fn one_node_admits_exactly_the_limit_and_mostly_by_itself(redis: Redis) {
    let store = local_first(&redis.url()).connect().await.unwrap();
    store.add_key("acme", "key").await.unwrap();
    for made in 1..=31 {
        let report = decide(&store, Request::new().action("cancel"))
            .await
            .unwrap();
        assert_eq!(report.is_admitted(), made <= 30);
    }
    assert_eq!(store.counters().decided_locally(), 0);
    assert!(asked(&store, "small_limit") > 0);
    for left in (0..970).rev() {
        let decision = decide(&store, Request::new()).await.unwrap().decision();
        assert!(
            decision.is_admitted() && decision.remaining() <= Some(left),
            "{left}: {decision:?}"
        );
    }
    assert_eq!(decide(&store, Request::new()).await.unwrap().status(), 429);
    assert!(
        store.counters().decided_locally() > 400 && asked(&store, "near_limit") > 0,
        "{:?}",
        store.counters()
    );
    assert_eq!(used(&redis).await, 1000);
}

async fn a_charge_reaches_redis_unasked_and_when_the_node_stops(redis: Redis) {
    let store = local_first(&redis.url()).connect().await.unwrap();
    store.add_key("acme", "key").await.unwrap();
    let wait_for = async |made| {
        for _ in 0..600 {
            if used(&redis).await == made {
                return;
            }
            sleep(SECOND / 10).await;
        }
        panic!("Redis never had {made} charges");
    };
    let mut made = until_local(&store, Request::new()).await.1;
    wait_for(made).await;

    made += until_local(&store, Request::new()).await.1;
    store.flush().await.unwrap();
    assert_eq!(
        (used(&redis).await, store.counters().oldest_unsent()),
        (made, Duration::ZERO)
    );

    made += until_local(&store, Request::new()).await.1;
    drop(store);
    wait_for(made).await;
}

async fn a_change_holds_at_once_on_its_node_and_within_a_second_on_others(redis: Redis) {
    let connect = async || local_first(&redis.url()).connect().await.unwrap();
    let (admin, other) = (connect().await, connect().await);
    for key in ["key", "spare"] {
        admin.add_key("acme", key).await.unwrap();
    }
    let limit = async |store| {
        // A sound key of the account must not bring a revoked one back.
        remaining(store, "spare").await;
        decide(store, Request::new())
            .await
            .unwrap()
            .decision()
            .limit()
    };
    for (change, expected) in [Some(2000), Some(700), None].into_iter().enumerate() {
        for store in [&admin, &other] {
            let _ = until_local(store, Request::new()).await;
        }
        match change {
            0 => drop(
                admin
                    .record("acme", &entry("e", Delivery, "10"))
                    .await
                    .unwrap(),
            ),
            1 => drop(admin.set_override("acme", Some(700)).await.unwrap()),
            _ => admin.revoke_key(KeyId::of("key")).await.unwrap(),
        }
        assert_eq!(limit(&admin).await, expected);
        sleep(SECOND).await;
        assert_eq!(limit(&other).await, expected);
    }
}

async fn a_local_reservation_is_settled(redis: Redis) {
    let store = local_first(&redis.url()).connect().await.unwrap();
    let exact = patient(&redis.url())
        .policy(policy())
        .connect()
        .await
        .unwrap();
    store.add_key("acme", "key").await.unwrap();
    let mut total = 0;
    // Less, before and after the charge has left; more, within the node's share and beyond it.
    for (is_sent, amount) in [(false, 1), (true, 2), (false, 150), (false, 20_000)] {
        let (mut report, made) =
            until_local(&store, Request::new().amounts(&[("tokens", 100)])).await;
        if is_sent {
            store.flush().await.unwrap();
        }
        assert!(
            report
                .take_reservation()
                .unwrap()
                .settle(&[("tokens", amount)])
                .await
        );
        if !is_sent {
            store.flush().await.unwrap();
        }
        total += 100 * (made - 1) + amount;
        assert_eq!(
            exact.windows("acme").await.unwrap()[1].usage().used(),
            total
        );
    }
}

async fn buckets_calendars_and_shadows_are_counted_locally_and_settled(redis: Redis) {
    // Nothing is refilled while the test runs.
    let limits = [
        Limit::new("bucket", 20_000, 366 * 86_400 * SECOND).burst(100_000),
        Limit::calendar("quota", 100_000, Resets::Year),
        Limit::calendar("trial", 1000, Resets::Year).shadow(true),
    ];
    let of_tokens = |limit: Limit| limit.by(["account"]).counts("tokens");
    let policy = limits
        .into_iter()
        .fold(Policy::builder().tiers([]), |it, limit| {
            it.limit(of_tokens(limit))
        });
    let builder = local_first(&redis.url()).policy(policy.build().unwrap());
    let store = builder.connect().await.unwrap();
    store.add_key("acme", "key").await.unwrap();
    let (request, mut total, mut noted) = (Request::new().amounts(&[("tokens", 100)]), 0, 0);
    for tokens in [0, 100, 30, 250, 3000].into_iter().cycle().take(100) {
        let mut report = decide(&store, request).await.unwrap();
        noted += report.would_deny().len();
        let reservation = report.take_reservation().unwrap();
        assert!(reservation.settle(&[("tokens", tokens)]).await);
        total += tokens;
    }
    store.flush().await.unwrap();
    let windows = store.windows("acme").await.unwrap();
    let used = Vec::from_iter(windows[1..].iter().map(|it| it.usage().used()));
    // A bucket rounds up what it has begun to refill.
    assert!((total..=total + 1).contains(&used[0]), "{used:?}");
    assert_eq!((&used[1..], noted), (&[total, 3380][..], 95));
    assert!(
        store.counters().decided_locally() > 50,
        "{:?}",
        store.counters()
    );

    let mut admitted = 0;
    while decide(&store, request).await.unwrap().is_admitted() {
        admitted += 100;
    }
    assert!((99_900..=100_000).contains(&(total + admitted)));
}

async fn a_refused_flood_is_answered_from_memory_until_the_limit_rises(redis: Redis) {
    let store = local_first(&redis.url()).connect().await.unwrap();
    store.add_key("acme", "key").await.unwrap();
    store.set_override("acme", Some(5)).await.unwrap();
    let (request, started) = (
        Request::new().amounts(&[("tokens", 7)]),
        std::time::Instant::now(),
    );
    // Each count is itself a call of INFO on each server.
    let infos = || redis.calls("info") / redis.servers.len() as u64;
    let (mut reports, infos_before) = (Vec::new(), infos());
    while reports.len() < 500 || started.elapsed() < 3 * SECOND {
        reports.push(decide(&store, request).await.unwrap());
        sleep(SECOND / 1000).await;
    }
    let looks = infos() - infos_before - 1;
    assert!(looks <= 1 + started.elapsed().as_secs() / 5, "{looks}");
    assert_eq!(reports.iter().filter(|it| it.is_admitted()).count(), 5);
    for report in &reports[5..] {
        assert_eq!(report.denied_by(), Some("api_requests_per_minute"));
        assert_eq!(report.limits().next().unwrap().1.used(), 35);
    }
    let asked: u64 = store.counters().asked().map(|it| it.1).sum();
    assert!(
        asked <= 6 + 2 * (started.elapsed().as_secs() + 1),
        "{asked}"
    );

    let admin = node(&redis).await;
    admin.clear_windows("acme").await.unwrap();
    sleep(SECOND).await;
    for made in 0..7 {
        assert_eq!(
            decide(&store, request).await.unwrap().is_admitted(),
            made < 5
        );
    }
    store.set_override("acme", Some(6)).await.unwrap();
    assert!(decide(&store, request).await.unwrap().is_admitted());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn a_batch_whose_reply_is_lost_counts_once() {
    let redis = Redis::single();
    let relay = Relay::to(&redis).await;
    let store = local_first(&relay.url).connect().await.unwrap();
    store.add_key("acme", "key").await.unwrap();
    let mut made = 0;
    for _ in 0..5 {
        made += until_local(&store, Request::new()).await.1;
        relay.lose_next_reply();
        store.flush().await.unwrap();
        // In case the batch had left already.
        crate::eventually(async || store.ping().await).await;
    }
    assert_eq!(used(&redis).await, made);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn a_node_that_has_not_heard_for_a_second_follows_the_outage_mode() {
    let redis = Redis::single();
    let builder = local_first(&redis.url()).deadline(2 * SECOND);
    let refusing = builder.clone().connect().await.unwrap();
    let alone = builder.on_outage(OnOutage::Local).connect().await.unwrap();
    alone.add_key("acme", "key").await.unwrap();
    let made = until_local(&refusing, Request::new()).await.1
        + until_local(&alone, Request::new()).await.1;
    redis.freeze();
    sleep(SECOND).await;
    let (refused, admitted) = tokio::join!(
        decide(&refusing, Request::new()),
        decide(&alone, Request::new())
    );
    assert!(refused.is_err() && admitted.unwrap().is_admitted());
    assert!(asked(&refusing, "not_heard") > 0 && alone.local_decisions() == 1);

    redis.thaw();
    for store in [&refusing, &alone] {
        crate::eventually(async || store.flush().await).await;
    }
    // Each of the two requests may have reached Redis after all.
    assert!((made..=made + 2).contains(&used(&redis).await));
    let _ = until_local(&refusing, Request::new()).await;
}
