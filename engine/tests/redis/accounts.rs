//! Stored accounts, keys, the ledger and the import.

use crate::{entry, money, node, on_both, remaining, servers::Redis};
use ringlimit::{
    Caller, Money, Request,
    store::{
        EntryKind::{Delivery, Refund, Total},
        Import, KeyId,
        StoreErrorKind::{Conflict, Invalid, NotFound, Unavailable},
    },
};

on_both!(
    a_revoked_key_stays_revoked,
    of_two_accounts_that_race_for_a_key_the_winner_can_use_it,
    money_is_exact_and_an_entry_counts_once,
    an_import_with_a_conflict_loads_nothing,
    a_repeated_import_keeps_later_deliveries_and_revocations,
);

async fn money_is_exact_and_an_entry_counts_once(redis: Redis) {
    let store = node(&redis).await;
    let record = async |id, kind, amount| {
        let status = store.record("acme", &entry(id, kind, amount)).await;
        status.map(|it| it.spend()).map_err(|error| error.kind())
    };
    assert_eq!(record("r", Refund, "0.00000001").await, Err(Conflict));
    assert_eq!(store.status("acme").await.unwrap_err().kind(), NotFound);
    let almost = "92233720368.54775806";
    assert_eq!(record("a", Delivery, almost).await, Ok(money(almost)));
    assert_eq!(record("a", Delivery, almost).await, Ok(money(almost)));
    assert_eq!(record("a", Total, almost).await, Err(Conflict));
    assert_eq!(record("a", Delivery, "1").await, Err(Conflict));
    assert_eq!(
        record("b", Refund, "92233720368.54775807").await,
        Err(Conflict)
    );
    assert_eq!(record("b", Delivery, "0.00000002").await, Err(Conflict));
    assert_eq!(record("b", Delivery, "0.00000001").await, Ok(Money::MAX));
    assert_eq!(record("c", Refund, almost).await, Ok(money("0.00000001")));
    assert_eq!(
        store.add_key("a\n", "key").await.unwrap_err().kind(),
        Invalid
    );
    let id = store.add_key("acme", "secret").await.unwrap();
    assert_eq!(store.add_key("acme", "secret").await, Ok(id));
    assert_eq!(
        store.add_key("b", "secret").await.unwrap_err().kind(),
        Conflict
    );
    assert_eq!(store.status("b").await.unwrap_err().kind(), NotFound);
    assert!(!redis.cli(&["KEYS", "*"]).contains("secret"));
    store.revoke_key(id).await.unwrap();
    assert_eq!(store.revoke_key(id).await.unwrap_err().kind(), NotFound);
}

async fn an_import_with_a_conflict_loads_nothing(redis: Redis) {
    let store = node(&redis).await;
    store.add_key("first", "taken").await.unwrap();
    let before = redis.cli(&["KEYS", "*"]);
    let mut import = Import::new();
    for row in 0..600 {
        let name = row.to_string();
        import
            .add(&name, Some(&name), Some(money("9")), None)
            .unwrap();
    }
    let sound = import.clone();
    import.add("b", Some("taken"), None, None).unwrap();
    let error = store.import(&import).await.unwrap_err();
    assert_eq!((error.kind(), error.row()), (Conflict, Some(600)));
    assert_eq!(redis.cli(&["KEYS", "*"]), before);
    assert_eq!(store.import(&sound).await.unwrap().keys(), 600);
    for row in 0..600 {
        assert_eq!(remaining(&store, &row.to_string()).await, Some(119));
    }
}

async fn a_repeated_import_keeps_later_deliveries_and_revocations(redis: Redis) {
    let store = node(&redis).await;
    let of_spend = |spend| {
        let mut import = Import::new();
        import
            .add("a", Some("k1"), Some(money(spend)), Some(9))
            .unwrap();
        import.add("a", Some("k2"), None, None).unwrap();
        import
    };
    assert_eq!(store.import(&of_spend("10")).await.unwrap().keys(), 2);
    store.record("a", &entry("e", Delivery, "1")).await.unwrap();
    store.revoke_key(KeyId::of("k1")).await.unwrap();
    let again = store.import(&of_spend("10")).await.unwrap();
    assert_eq!((again.keys(), again.revoked_keys()), (1, 1));
    assert_eq!(remaining(&store, "k1").await, None);
    assert_eq!(remaining(&store, "k2").await, Some(8));
    assert_eq!(store.status("a").await.unwrap().spend(), money("11"));
    store.import(&of_spend("20")).await.unwrap();
    assert_eq!(store.status("a").await.unwrap().spend(), money("20"));
    let ledger = ["-c", "HLEN", "ringlimit:v1:{account:a}:ledger"];
    assert_eq!(redis.servers[0].cli(&ledger), "3");
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_import_that_a_cluster_cut_short_is_completed_by_repeating_it() {
    let redis = Redis::cluster();
    let store = node(&redis).await;
    let mut import = Import::new();
    for name in (0..50).map(|row| row.to_string()) {
        import
            .add(&name, Some(&name), Some(money("10")), None)
            .unwrap();
    }
    redis.servers[1].cli(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(store.import(&import).await.unwrap_err().kind(), Unavailable);
    redis.servers[1].cli(&["CONFIG", "SET", "maxmemory", "0"]);
    store.import(&import).await.unwrap();
    for row in 0..50 {
        assert_eq!(remaining(&store, &row.to_string()).await, Some(299));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn data_of_format_1_is_read() {
    let redis = Redis::single();
    let (id, account) = (KeyId::of("key").to_string(), "ringlimit:v1:{account:acme}");
    redis.cli(&["SET", &format!("ringlimit:v1:key:{id}"), "+acme"]);
    redis.cli(&["HSET", account, "spend", "1250000000", "rpm", "50", &id, ""]);
    let line = "delivery 1250000000 1250000000 1 1790000000";
    redis.cli(&["HSET", &format!("{account}:ledger"), "id:evt-1", line]);
    let window =
        "redis.call('SET', KEYS[1], struct.pack('<I4dI4I4', 7, 0, redis.call('TIME')[1], 7))";
    redis.cli(&["EVAL", window, "1", &format!("{account}:window")]);
    let store = node(&redis).await;
    assert_eq!(remaining(&store, "key").await, Some(42));
    let again = store
        .record("acme", &entry("evt-1", Delivery, "12.5"))
        .await;
    assert_eq!(again.unwrap().spend(), money("12.5"));
}

async fn a_revoked_key_stays_revoked(redis: Redis) {
    let store = node(&redis).await;
    let id = store.add_key("acme", "key").await.unwrap();
    store.revoke_key(id).await.unwrap();
    for account in ["acme", "globex"] {
        assert_eq!(
            store.add_key(account, "key").await.unwrap_err().kind(),
            Conflict
        );
        assert_eq!(remaining(&store, "key").await, None);
    }
}

async fn of_two_accounts_that_race_for_a_key_the_winner_can_use_it(redis: Redis) {
    let (one, other) = (node(&redis).await, node(&redis).await);
    for key in (0..100).map(|number| number.to_string()) {
        let winner = match tokio::join!(one.add_key("a", &key), other.add_key("b", &key)) {
            (Ok(_), Err(error)) if error.kind() == Conflict => "a",
            (Err(error), Ok(_)) if error.kind() == Conflict => "b",
            both => panic!("{both:?}"),
        };
        let report = one.decide(&Request::new(), Caller::stored_key(&key)).await;
        assert_eq!(report.unwrap().account(), Some(winner));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn an_import_in_steps_sends_no_large_script() {
    let redis = Redis::single();
    let relay = crate::relay::Relay::to(&redis).await;
    let store = crate::patient(&relay.url).connect().await.unwrap();
    let mut import = Import::new();
    for name in (0..3000).map(|row| row.to_string()) {
        import
            .add(&name, Some(&name), Some(money("10")), None)
            .unwrap();
    }
    assert_eq!(store.import_in_steps(&import).await.unwrap().keys(), 3000);
    assert!(relay.round_trips().iter().all(|sent| sent.len() < 150_000));
    for name in ["0", "1500", "2999"] {
        assert_eq!(remaining(&store, name).await, Some(299));
    }
}
