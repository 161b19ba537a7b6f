//! The Redis store, on real servers. Run these with `cargo test --all-features -- --ignored redis`.
#![cfg(all(feature = "redis", unix))]

mod relay;
mod servers;

/// Puts `redis` into the path of every test.
#[path = "."]
mod redis {
    mod accounts;
    mod ceiling;
    mod clock;
    mod connecting;
    mod contract;
    mod failures;
    mod health;
    #[cfg(feature = "wait")]
    mod keyed;
    mod kinds;
    mod limits;
    mod lists;
    mod local_first;
    mod outages;
    mod places;
    mod swaps;
    mod terms;
    mod topology;
    mod trips;
}

use ringlimit::{
    Caller, Decision, Money, Request,
    redis::{RedisStore, RedisStoreBuilder},
    store::{EntryKind, LedgerEntry, StoreError},
};
use std::{net::IpAddr, time::Duration};

/// Makes two tests of `async fn name(redis: Redis)`: on a single server, and on a cluster.
#[macro_export]
macro_rules! on_both {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            use $crate::servers::Redis;

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs redis-server"]
            async fn single() {
                super::$name(Redis::single()).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            #[ignore = "needs redis-server"]
            async fn cluster() {
                super::$name(Redis::cluster()).await;
            }
        }
    )+};
}

/// A store whose deadline a busy machine does not reach.
fn patient(url: &str) -> RedisStoreBuilder {
    RedisStore::builder(url).deadline(Duration::from_secs(30))
}

async fn node(redis: &servers::Redis) -> RedisStore {
    patient(&redis.url()).connect().await.unwrap()
}

/// For tests that wait for the deadline.
async fn impatient_node(redis: &servers::Redis) -> RedisStore {
    let builder = RedisStore::builder(&redis.url()).deadline(Duration::from_secs(1));
    builder.connect().await.unwrap()
}

/// A whole request from one address. `None` is a 401.
async fn by_key(store: &RedisStore, key: &str) -> Result<Option<Decision>, StoreError> {
    let request = Request::new().address(IpAddr::from([203, 0, 113, 7]));
    let decision = store
        .decide(&request, Caller::stored_key(key))
        .await?
        .decision();
    Ok(Some(decision).filter(|decision| decision.status() != 401))
}

async fn remaining(store: &RedisStore, key: &str) -> Option<u64> {
    by_key(store, key).await.unwrap()?.remaining()
}

/// A request with no address, for an account that the host has found.
async fn by_name(
    store: &RedisStore,
    account: Caller,
    action: Option<&str>,
) -> Result<Decision, StoreError> {
    let request = Request::new().action(action);
    Ok(store.decide(&request, account).await?.decision())
}

fn money(text: &str) -> Money {
    text.parse().unwrap()
}

fn entry(id: &str, kind: EntryKind, amount: &str) -> LedgerEntry {
    LedgerEntry::new(id, kind, money(amount)).unwrap()
}

/// Repeats a call until it succeeds, and fails the test after a minute or so.
async fn eventually<T>(call: impl AsyncFn() -> Result<T, StoreError>) -> T {
    let started = std::time::Instant::now();
    loop {
        match call().await {
            Ok(answer) => return answer,
            Err(error) => assert!(started.elapsed().as_secs() < 60, "{error}"),
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}

/// Fails to compile if a call could not be spawned.
#[allow(dead_code)]
fn every_call_is_send(store: RedisStore, import: ringlimit::store::Import) -> impl Send {
    async move {
        let _ = patient("").connect().await;
        let _ = (by_key(&store, "").await, store.find_key("").await);
        let _ = store.revoke_key(store.add_key("", "").await.unwrap()).await;
        let _ = store.record("", &entry("", EntryKind::Total, "")).await;
        let _ = (
            store.set_override("", None).await,
            store.import(&import).await,
        );
        let _ = (store.ping().await, store.warnings().await);
        let _ = store.delete_all().await;
    }
}
