//! Named limits, plans and settling. The harness runs the conformance traces through Redis too.

use crate::{node, on_both, patient, servers::Redis};
use ringlimit::{
    Caller, Limit, Plan, Policy, Report, Request, Source,
    redis::RedisStore,
    store::{
        Import,
        StoreErrorKind::{Invalid, NotFound},
    },
};
use std::time::Duration;

on_both!(
    a_stored_plan_holds_on_every_node,
    racing_nodes_charge_all_windows_or_none,
    windows_are_settled_read_and_cleared,
);

const DAY: Duration = Duration::from_secs(86_400);

async fn under(redis: &Redis, limits: impl IntoIterator<Item = Limit>) -> RedisStore {
    let daily = Limit::new("daily", 1000, DAY)
        .by(["account"])
        .counts("tokens");
    let policy = Policy::builder()
        .limit(daily)
        .plan(Plan::new("pro").rpm(600).limit("daily", 9000));
    let policy = limits
        .into_iter()
        .fold(policy, |policy, limit| policy.limit(limit));
    patient(&redis.url())
        .policy(policy.build().unwrap())
        .connect()
        .await
        .unwrap()
}

async fn reserve(store: &RedisStore, tokens: u64) -> Report {
    let amounts = [("tokens", tokens)];
    let request = Request::new().action("cancel").amounts(&amounts);
    store
        .decide(&request, Caller::stored_key("key"))
        .await
        .unwrap()
}

async fn a_stored_plan_holds_on_every_node(redis: Redis) {
    let (admin, other) = (under(&redis, []).await, under(&redis, []).await);
    admin.add_key("acme", "key").await.unwrap();
    assert_eq!(
        admin
            .set_plan("acme", Some("gold"))
            .await
            .unwrap_err()
            .kind(),
        Invalid
    );
    assert_eq!(reserve(&other, 2000).await.denied_by(), Some("daily"));

    let status = admin.set_plan("acme", Some("pro")).await.unwrap();
    assert_eq!(
        (status.source().unwrap(), status.usage().limit()),
        (Source::Plan, 600)
    );
    let decision = reserve(&other, 2000).await.decision();
    assert_eq!(
        (decision.remaining(), decision.plan()),
        (Some(599), Some("pro"))
    );
    let without_plans = node(&redis).await.status("acme").await.unwrap();
    assert_eq!(
        (without_plans.plan(), without_plans.usage().remaining()),
        (None, 119)
    );

    admin.set_plan("acme", None).await.unwrap();
    assert_eq!(reserve(&other, 1).await.denied_by(), Some("daily"));
    let mut import = Import::new();
    import.add("acme", None, None, None).unwrap();
    import.set_plan("acme", "pro").unwrap();
    redis.servers[0].cli(&["-c", "DEL", "ringlimit:format"]);
    node(&redis).await.import(&import).await.unwrap();
    assert!(reserve(&other, 1).await.is_admitted());
}

async fn racing_nodes_charge_all_windows_or_none(redis: Redis) {
    let limits = || {
        [
            Limit::new("everybody", 50, DAY),
            Limit::new("user", 1000, DAY).by(["user"]),
        ]
    };
    let nodes = [under(&redis, limits()).await, under(&redis, limits()).await];
    nodes[0].add_key("acme", "key").await.unwrap();
    let request = async |store: RedisStore| {
        let request = Request::new().attributes(&[("user", "{al}ice")]);
        store.decide(&request, Caller::named("acme")).await.unwrap()
    };
    let mut requests = tokio::task::JoinSet::new();
    for store in nodes.iter().cycle().take(100) {
        requests.spawn(request(store.clone()));
    }
    assert_eq!(
        requests
            .join_all()
            .await
            .iter()
            .filter(|it| it.is_admitted())
            .count(),
        50
    );
    let last = request(nodes[0].clone()).await;
    assert_eq!(
        Vec::from_iter(last.limits().map(|(_, usage)| usage.used())),
        [50, 50]
    );
    assert_eq!(nodes[1].status("acme").await.unwrap().usage().used(), 50);
    for key in redis.cli(&["KEYS", "*:limit:*"]).lines() {
        let ttl: u64 = redis.servers[0].cli(&["-c", "TTL", key]).parse().unwrap();
        assert!((86_000..86_500).contains(&ttl), "{key}");
    }
}

async fn windows_are_settled_read_and_cleared(redis: Redis) {
    let store = under(&redis, []).await;
    assert_eq!(
        store.clear_windows("acme").await.unwrap_err().kind(),
        NotFound
    );
    store.add_key("acme", "key").await.unwrap();
    let used = async || {
        Vec::from_iter(
            store
                .windows("acme")
                .await
                .unwrap()
                .iter()
                .map(|it| it.usage().used()),
        )
    };
    let reservation = reserve(&store, 900).await.take_reservation().unwrap();
    assert!(reservation.settle(&[("tokens", 50)]).await);
    assert_eq!(used().await, [1, 50]);

    // From a thread with no runtime, and not awaited.
    let reservation = reserve(&store, 900).await.take_reservation().unwrap();
    std::thread::spawn(|| drop(reservation.settle(&[("tokens", 2000)])))
        .join()
        .unwrap();
    store.flush().await.unwrap();
    assert_eq!(used().await, [2, 2050]);

    store.clear_windows("acme").await.unwrap();
    assert_eq!(used().await, [0, 0]);
    assert_eq!(
        reserve(&store, 1000).await.decision().remaining(),
        Some(119)
    );
}
