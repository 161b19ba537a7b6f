//! Plans, and an account's windows.

use crate::Place;
use ringlimit::{
    Limit, Limiter, Plan, Policy, Source,
    sqlite::SqliteStore,
    store::{
        Import,
        StoreErrorKind::{Conflict, Invalid, NotFound},
    },
};
use std::time::Duration;

fn policy() -> Policy {
    let daily = Limit::new("daily", 10, Duration::from_secs(86_400)).by(["account"]);
    let pro = Plan::new("pro").rpm(600).limit("daily", 99);
    Policy::builder().limit(daily).plan(pro).build().unwrap()
}

fn open(place: &Place) -> SqliteStore {
    SqliteStore::open(&place.path, &Limiter::new(policy())).unwrap()
}

#[test]
fn a_plan_outlasts_a_restart_and_a_policy_that_lacks_it() {
    let place = Place::new();
    let status = open(&place).set_plan("acme", Some("pro")).unwrap();
    assert_eq!(
        (status.source().unwrap(), status.usage().limit()),
        (Source::Plan, 600)
    );

    let store = place.open();
    assert_eq!(store.set_override("acme", None).unwrap().plan(), None);
    assert_eq!(
        store.set_plan("new", Some("pro")).unwrap_err().kind(),
        Invalid
    );
    assert_eq!(store.status("new").unwrap_err().kind(), NotFound);
    store.limiter().set_policy(policy()).unwrap();
    assert_eq!(store.status("acme").unwrap().plan(), Some("pro"));

    store.set_plan("acme", None).unwrap();
    drop(store);
    assert_eq!(open(&place).status("acme").unwrap().plan(), None);
}

#[test]
fn an_import_sets_the_plans_that_it_names_and_leaves_the_others() {
    let place = Place::new();
    open(&place).set_plan("globex", Some("pro")).unwrap();
    let mut import = Import::new();
    for name in ["acme", "globex"] {
        import.add(name, None, None, None).unwrap();
    }
    import.set_plan("acme", "pro").unwrap();
    for (account, plan, kind) in [
        ("acme", "free", Conflict),
        ("globex", "a b", Invalid),
        ("new", "pro", NotFound),
    ] {
        assert_eq!(import.set_plan(account, plan).unwrap_err().kind(), kind);
    }
    place.open().import(&import).unwrap();
    let store = open(&place);
    for name in ["acme", "globex"] {
        assert_eq!(store.status(name).unwrap().plan(), Some("pro"));
    }
}

#[test]
fn windows_are_read_and_cleared() {
    let place = Place::new();
    let store = open(&place);
    store.add_key("acme", "key").unwrap();
    store.set_plan("acme", Some("pro")).unwrap();
    let decision = store
        .limiter()
        .check(None, Some("cancel"), || store.find_key("key"));
    assert!(decision.is_admitted());
    let remaining = || {
        Vec::from_iter(
            store
                .windows("acme")
                .unwrap()
                .iter()
                .map(|it| it.usage().remaining()),
        )
    };
    assert_eq!(remaining(), [29, 98]);
    store.clear_windows("acme").unwrap();
    assert_eq!(remaining(), [30, 99]);
    assert_eq!(store.clear_windows("new").unwrap_err().kind(), NotFound);
}
