//! Accounts' own limits, overrides that end, and billing days.

use crate::{on_both, patient, servers::Redis};
use ringlimit::{
    Caller, Limit, OwnLimit, Plan, Policy, Request, Resets,
    redis::{Counting, OnOutage, RedisStore, RedisStoreBuilder},
    store::{AccountTerms, StoreErrorKind, Timed},
};
use std::time::{Duration, SystemTime};

on_both!(terms_are_kept_and_end_by_redis_clock);

fn builder(redis: &Redis) -> RedisStoreBuilder {
    let policy = Policy::builder()
        .limit(Limit::calendar("quota", 5000, Resets::Billing).by(["account"]))
        .limit(
            Limit::new("smooth", 1000, Duration::from_secs(1))
                .burst(2000)
                .by(["account"]),
        )
        .plan(Plan::new("pro").rpm(600).limit("smooth", 3000))
        .plan(Plan::new("free").rpm(60));
    patient(&redis.url()).policy(policy.build().unwrap())
}

/// The requests a minute, the quota and the bucket's size.
async fn limits(store: &RedisStore, caller: Caller) -> [u64; 3] {
    let report = store.decide(&Request::new(), caller).await.unwrap();
    let named = Vec::from_iter(report.limits().map(|(_, usage)| usage.limit()));
    [report.decision().limit().unwrap(), named[0], named[1]]
}

async fn terms_are_kept_and_end_by_redis_clock(redis: Redis) {
    let admin = builder(&redis).connect().await.unwrap();
    let local = builder(&redis).counting(Counting::LocalFirst);
    let local = local.connect().await.unwrap();
    assert_eq!(admin.terms("acme").await.unwrap(), AccountTerms::default());
    admin.add_key("acme", "key").await.unwrap();
    admin.set_billing_day("acme", Some(31)).await.unwrap();
    admin
        .set_limit("acme", "smooth", Some(500), None)
        .await
        .unwrap();
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap();
    let end = SystemTime::UNIX_EPOCH + Duration::from_secs(now.as_secs() + 5);
    let (value, until) = (9_000_000_000_000, Some(end));
    admin
        .set_limit("acme", "quota", Some(value), until)
        .await
        .unwrap();
    admin
        .set_override_until("acme", Some(9000), until)
        .await
        .unwrap();
    let terms = local.terms("acme").await.unwrap();
    assert_eq!(terms.limits["quota"], Timed { value, until });
    assert_eq!(terms.rpm, Some(Timed { value: 9000, until }));
    assert_eq!(terms.billing_day, Some(31));

    // The requests that the end falls into may see either.
    while let before = SystemTime::now()
        && before < end + Duration::from_millis(300)
    {
        for store in [&admin, &local] {
            let found = limits(store, Caller::stored_key("key")).await;
            if SystemTime::now() < end {
                assert_eq!(found, [9000, value, 1000]);
            } else if before > end + Duration::from_millis(200) {
                assert_eq!(found, [120, 5000, 1000]);
            }
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    assert_eq!(
        limits(&local, Caller::stored_key("key")).await,
        [120, 5000, 1000]
    );
    assert!(local.counters().decided_locally() > 0);
    let terms = admin.terms("acme").await.unwrap();
    assert_eq!((terms.rpm, terms.limits.len()), (None, 1));

    let refused = admin.set_limit("acme", "absent", Some(1), None).await;
    assert_eq!(refused.unwrap_err().kind(), StoreErrorKind::Conflict);
    let refused = admin.set_billing_day("acme", Some(32)).await;
    assert_eq!(refused.unwrap_err().kind(), StoreErrorKind::Invalid);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn what_is_stored_can_come_before_what_is_brought_also_in_an_outage() {
    let mut redis = Redis::single();
    let builder = builder(&redis).on_outage(OnOutage::Local);
    let stored_first = builder.clone().stored_first(true);
    let local = stored_first.clone().counting(Counting::LocalFirst);
    let mut stores = Vec::new();
    for builder in [builder, stored_first, local] {
        stores.push(builder.connect().await.unwrap());
    }
    stores[0].set_override("acme", Some(700)).await.unwrap();
    stores[0].set_plan("acme", Some("pro")).await.unwrap();
    stores[0]
        .set_limit("acme", "quota", Some(800), None)
        .await
        .unwrap();
    let brought = |name| {
        let caller = Caller::named(name).with_override(Some(300));
        (caller.with_plan(Some("free"))).with_limits([OwnLimit::new("quota", 400)])
    };
    let (as_brought, as_stored) = ([300, 400, 2000], [700, 800, 6000]);
    for round in 0..3 {
        if round == 2 {
            redis.stop();
        }
        for (store, expected) in stores.iter().zip([as_brought, as_stored, as_stored]) {
            assert_eq!(limits(store, brought("acme")).await, expected);
            assert_eq!(limits(store, brought("unwritten")).await, as_brought);
        }
    }
    assert_eq!(stores[1].local_decisions(), 2);
}
