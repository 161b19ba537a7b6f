//! Servers that say nothing, or are gone.

use crate::{
    by_key, by_name, entry, eventually, node, on_both, patient, remaining, servers::Redis,
};
use ringlimit::{
    Caller,
    redis::{OnOutage, RedisStore},
    store::{EntryKind::Delivery, KeyId, StoreErrorKind::Unavailable},
};
use std::time::{Duration, Instant};

on_both!(
    a_silent_store_is_unavailable_until_it_returns,
    a_node_decides_alone_for_keys_that_it_has_met,
);

async fn a_silent_store_is_unavailable_until_it_returns(redis: Redis) {
    node(&redis).await.add_key("acme", "key").await.unwrap();
    let store = RedisStore::builder(&redis.url()).connect().await.unwrap();
    eventually(async || by_key(&store, "key").await).await;
    redis.freeze();
    let started = Instant::now();
    for _ in 0..200 {
        assert_eq!(by_key(&store, "key").await.unwrap_err().kind(), Unavailable);
    }
    // Had each of them waited for its deadline, this would have taken 50 s.
    assert!(started.elapsed() < Duration::from_secs(25));
    assert!(store.ping().await.is_err());
    redis.thaw();
    let decision = eventually(async || by_key(&store, "key").await).await;
    assert!(decision.unwrap().is_admitted());
    eventually(async || store.ping().await).await;
}

async fn a_node_decides_alone_for_keys_that_it_has_met(mut redis: Redis) {
    let store = patient(&redis.url()).on_outage(OnOutage::Local);
    let (store, admin) = (store.connect().await.unwrap(), node(&redis).await);
    for key in ["met", "unmet", "revoked"] {
        admin.add_key("acme", key).await.unwrap();
    }
    admin
        .record("acme", &entry("e", Delivery, "10"))
        .await
        .unwrap();
    assert_eq!(remaining(&store, "met").await, Some(299));
    assert_eq!(remaining(&store, "revoked").await, Some(298));
    admin.revoke_key(KeyId::of("revoked")).await.unwrap();
    assert_eq!(remaining(&store, "revoked").await, None);
    assert_eq!(store.local_decisions(), 0);
    redis.cli(&["SAVE"]);
    redis.stop();

    // The node goes on from what it had admitted itself, at the account's tier.
    for left in (0..298).rev() {
        assert_eq!(remaining(&store, "met").await, Some(left));
    }
    assert_eq!(by_key(&store, "met").await.unwrap().unwrap().status(), 429);
    for key in ["unmet", "revoked"] {
        assert_eq!(by_key(&store, key).await.unwrap_err().kind(), Unavailable);
    }
    let named = Caller::named("globex").with_override(Some(5));
    assert_eq!(
        by_name(&store, named, None).await.unwrap().remaining(),
        Some(4)
    );
    let write = store.set_override("acme", None).await;
    assert_eq!(write.unwrap_err().kind(), Unavailable);

    redis.start();
    let decided_alone = store.local_decisions();
    assert_eq!(remaining(&store, "unmet").await, Some(297));
    assert_eq!(store.local_decisions(), decided_alone);
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn one_silent_master_leaves_the_others_working() {
    let redis = Redis::cluster();
    let store = crate::impatient_node(&redis).await;
    redis.servers[0].signal("STOP");
    let mut decided = 0;
    for name in (0..30).map(|number| number.to_string()) {
        decided += u32::from(by_name(&store, Caller::named(&name), None).await.is_ok());
    }
    assert!((10..30).contains(&decided), "{decided}");
}
