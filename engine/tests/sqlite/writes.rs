//! What each write does, now and after a restart.

use crate::{Place, entry, money};
use ringlimit::{
    Money,
    store::{
        EntryKind::{Delivery, Refund, Total},
        Import, KeyId,
        StoreErrorKind::{Conflict, Invalid, NotFound, Unavailable},
        generate_key,
    },
};

#[test]
fn writes_hold_from_the_next_request_and_after_a_restart() {
    let place = Place::new();
    let (store, limiter) = place.try_open().unwrap();
    let key = generate_key().unwrap();
    store.add_key("acme", &key).unwrap();
    let limit = || limiter.check(None, None, || store.find_key(&key)).limit();
    assert_eq!(limit(), Some(120));
    store.record("acme", &entry("a", Delivery, "50")).unwrap();
    assert_eq!(limit(), Some(600));
    let refund = entry("b", Refund, "0.00000001");
    store.record("acme", &refund).unwrap();
    assert_eq!(limit(), Some(300));
    store.set_override("acme", Some(7)).unwrap();
    assert_eq!(limit(), Some(7));
    let revoked = store.add_key("acme", "old").unwrap();
    store.revoke_key(revoked).unwrap();
    assert!(store.find_key("old").is_none());
    drop(store);

    let store = place.open();
    let status = store.find_key(&key).unwrap().status();
    assert_eq!(status.spend(), money("49.99999999"));
    assert_eq!((status.usage().limit(), status.usage().used()), (7, 0));
    assert!(store.find_key("old").is_none());
    assert_eq!(store.revoke_key(revoked).unwrap_err().kind(), NotFound);
    for account in ["acme", "globex"] {
        assert_eq!(store.add_key(account, "old").unwrap_err().kind(), Conflict);
        assert!(store.find_key("old").is_none());
    }
    drop(store);
    let bytes = std::fs::read(&place.path).unwrap();
    assert!(!bytes.windows(key.len()).any(|part| part == key.as_bytes()));
}

#[test]
fn an_entry_counts_once_however_many_threads_repeat_it() {
    let place = Place::new();
    let store = place.open();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                for id in 0..10 {
                    let entry = entry(&id.to_string(), Delivery, "0.1");
                    store.record("acme", &entry).unwrap();
                }
            });
        }
    });
    assert_eq!(store.status("acme").unwrap().spend(), money("1"));
    let other = store.record("other", &entry("0", Total, "3")).unwrap();
    assert_eq!(other.spend(), money("3"));
    assert!(place.shell().execute("DELETE FROM ledger", []).is_err());
}

#[test]
fn a_refused_write_changes_nothing() {
    let place = Place::new();
    let store = place.open();
    store.record("acme", &entry("a", Delivery, "5")).unwrap();
    store.add_key("acme", "key").unwrap();
    for refused in [
        entry("a", Delivery, "6"),
        entry("a", Total, "5"),
        entry("b", Refund, "5.00000001"),
        entry("b", Delivery, &Money::MAX.to_string()),
    ] {
        assert_eq!(store.record("acme", &refused).unwrap_err().kind(), Conflict);
    }
    let refund = store.record("new", &entry("a", Refund, "1"));
    assert_eq!(refund.unwrap_err().kind(), Conflict);
    assert_eq!(store.add_key("new", "key").unwrap_err().kind(), Conflict);
    for bad in ["", "a\nb", &"x".repeat(4097)] {
        assert_eq!(store.add_key(bad, "k").unwrap_err().kind(), Invalid);
        assert_eq!(store.add_key("new", bad).unwrap_err().kind(), Invalid);
    }
    let too_high = store.set_override("new", Some(u32::MAX));
    assert_eq!(too_high.unwrap_err().kind(), Invalid);
    drop(store);

    let store = place.open();
    assert_eq!(store.status("new").unwrap_err().kind(), NotFound);
    let status = store.record("acme", &entry("b", Refund, "5")).unwrap();
    assert_eq!(status.spend(), Money::ZERO);
}

#[test]
fn a_failed_write_changes_nothing_and_can_be_repeated() {
    let place = Place::new();
    let store = place.open();
    store.add_key("acme", "key").unwrap();
    let shell = place.shell();
    // The entry is appended, and then the total cannot be written.
    let fail = "CREATE TRIGGER full BEFORE UPDATE ON accounts BEGIN SELECT RAISE(FAIL, ''); END";
    shell.execute_batch(fail).unwrap();
    let delivery = entry("a", Delivery, "10");
    let error = store.record("acme", &delivery).unwrap_err();
    assert_eq!(error.kind(), Unavailable);
    assert_eq!(store.status("acme").unwrap().spend(), Money::ZERO);
    shell.execute_batch("DROP TRIGGER full").unwrap();
    let status = store.record("acme", &delivery).unwrap();
    assert_eq!(status.spend(), money("10"));
}

#[test]
fn a_key_id_is_its_sha256() {
    let id = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    assert_eq!(KeyId::of("abc").to_string(), id);
    assert_eq!(id.parse(), Ok(KeyId::of("abc")));
    assert_eq!("abc".parse::<KeyId>().unwrap_err().kind(), NotFound);
}

#[test]
fn an_import_is_all_or_nothing() {
    let place = Place::new();
    let store = place.open();
    store.add_key("first", "taken").unwrap();
    let mut import = Import::new();
    import.add("a", Some("k"), Some(money("9")), None).unwrap();
    import.add("b", Some("taken"), None, None).unwrap();
    let error = store.import(&import).unwrap_err();
    assert_eq!((error.kind(), error.row()), (Conflict, Some(1)));
    assert!(store.find_key("k").is_none());
    drop(store);
    assert_eq!(place.open().status("a").unwrap_err().kind(), NotFound);
}

#[test]
fn rows_that_contradict_each_other_are_refused() {
    let mut import = Import::new();
    let (one, two) = (Some(money("1")), Some(money("2")));
    import.add("a", Some("k"), one, Some(5)).unwrap();
    import.add("a", Some("k"), one, None).unwrap();
    assert!(import.add("a", None, two, None).is_err());
    assert!(import.add("a", None, None, Some(6)).is_err());
    assert!(import.add("b", Some("k"), None, None).is_err());
}

#[test]
fn a_repeated_import_keeps_later_deliveries_and_revocations() {
    let place = Place::new();
    let store = place.open();
    let of_spend = |spend| {
        let mut import = Import::new();
        let spend = Some(money(spend));
        import.add("a", Some("k1"), spend, Some(9)).unwrap();
        import.add("a", Some("k2"), None, None).unwrap();
        import
    };
    assert_eq!(store.import(&of_spend("10")).unwrap().keys(), 2);
    store.record("a", &entry("e", Delivery, "1")).unwrap();
    store.revoke_key(KeyId::of("k1")).unwrap();
    let again = store.import(&of_spend("10")).unwrap();
    assert_eq!((again.keys(), again.revoked_keys()), (1, 1));
    assert!(store.find_key("k1").is_none());
    let status = store.find_key("k2").unwrap().status();
    assert_eq!((status.spend(), status.usage().limit()), (money("11"), 9));
    store.import(&of_spend("20")).unwrap();
    assert_eq!(store.status("a").unwrap().spend(), money("20"));
}
