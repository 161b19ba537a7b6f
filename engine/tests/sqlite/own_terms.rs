//! Own limits, ends and billing days.

use crate::Place;
use ringlimit::{
    Limit, Limiter, ManualClock, Policy, Request, Resets,
    sqlite::SqliteStore,
    store::{
        AccountTerms, Import,
        StoreErrorKind::{Conflict, Invalid, NotFound},
        Timed,
    },
};
use std::time::{Duration, SystemTime};

const DAY: u64 = 86_400;

fn day(number: u64) -> Option<SystemTime> {
    Some(SystemTime::UNIX_EPOCH + Duration::from_secs(number * DAY))
}

/// Its clock stands at the start of this day of January 1970, counted from 0.
fn open(place: &Place, today: u64) -> SqliteStore {
    let monthly = Limit::calendar("monthly", 10, Resets::Billing).by(["account"]);
    let everyone = Limit::new("everyone", 1000, Duration::from_secs(60));
    let policy = Policy::builder().limit(monthly).limit(everyone);
    let clock = ManualClock::new();
    clock.advance(Duration::from_secs(today * DAY));
    let limiter = Limiter::builder().policy(policy.build().unwrap());
    SqliteStore::open(&place.path, &limiter.clock(clock).build().unwrap()).unwrap()
}

/// The requests a minute, the monthly limit, and the days until that resets.
fn limits(store: &SqliteStore) -> [u64; 3] {
    let monthly = store.windows("acme").unwrap()[1].usage();
    let rpm = store.status("acme").unwrap().usage().limit();
    [rpm, monthly.limit(), monthly.reset() / DAY]
}

#[test]
fn written_and_imported_terms_outlast_a_restart_until_they_end() {
    let (written, imported) = (Place::new(), Place::new());
    let store = open(&written, 0);
    store.set_override_until("acme", Some(7), day(3)).unwrap();
    (store.set_limit("acme", "monthly", Some(5_000_000_000), day(5))).unwrap();
    store.set_billing_day("acme", Some(15)).unwrap();
    assert_eq!(limits(&store), [7, 5_000_000_000, 14]);
    drop(store);

    let mut import = Import::new();
    import.add("acme", None, None, Some(7)).unwrap();
    import.set_override_end("acme", day(3).unwrap()).unwrap();
    (import.set_limit("acme", "monthly", 5_000_000_000, day(5))).unwrap();
    import.set_limit("acme", "later", 1, None).unwrap();
    import.set_billing_day("acme", 15).unwrap();
    imported.open().import(&import).unwrap();

    for place in [written, imported] {
        assert_eq!(limits(&open(&place, 2)), [7, 5_000_000_000, 12]);
        assert_eq!(limits(&open(&place, 3)), [120, 5_000_000_000, 11]);
        assert_eq!(limits(&open(&place, 5)), [120, 10, 9]);

        let store = open(&place, 0);
        store.set_override("acme", Some(8)).unwrap();
        store.set_limit("acme", "monthly", None, None).unwrap();
        store.set_billing_day("acme", None).unwrap();
        assert_eq!(limits(&store), [8, 10, 31]);
        drop(store);
        assert_eq!(limits(&open(&place, 4)), [8, 10, 27]);
    }
}

#[test]
fn a_term_that_is_refused_creates_no_account() {
    let place = Place::new();
    let store = open(&place, 0);
    for (name, value, kind) in [
        ("weekly", 1, Conflict),
        ("everyone", 1, Conflict),
        ("Monthly!", 1, Invalid),
        ("monthly", u64::MAX, Invalid),
    ] {
        let refusal = store.set_limit("acme", name, Some(value), None);
        assert_eq!(refusal.unwrap_err().kind(), kind, "{name}");
    }
    for day in [0, 32] {
        let refusal = store.set_billing_day("acme", Some(day));
        assert_eq!(refusal.unwrap_err().kind(), Invalid);
    }
    assert_eq!(store.status("acme").unwrap_err().kind(), NotFound);
}

#[test]
fn stored_terms_come_before_given_ones_which_are_remembered() {
    let place = Place::new();
    let store = open(&place, 0);
    let mut given = AccountTerms::default();
    given.spend = "12.5".parse().ok();
    given.plan = Some("pro".into());
    given.billing_day = Some(20);
    given.rpm = Some(Timed {
        value: 600,
        until: day(9),
    });
    (given.limits).insert(
        "monthly".into(),
        Timed {
            value: 50,
            until: None,
        },
    );

    store.set_limit("acme", "monthly", Some(3), None).unwrap();
    let stored_first = store.stored_first().unwrap();
    let after_a_request = |given| {
        let caller = || stored_first.caller("acme", given);
        assert!(
            store
                .limiter()
                .decide(&Request::new(), caller)
                .is_admitted()
        );
        limits(&store)
    };
    assert_eq!(after_a_request(&given), [600, 3, 19]);
    store.set_override("acme", Some(5)).unwrap();
    store.set_limit("acme", "monthly", None, None).unwrap();
    assert_eq!(after_a_request(&given), [5, 50, 19]);

    store
        .set_given(&[("globex".into(), given.clone())])
        .unwrap();
    drop(store);
    let store = open(&place, 0);
    assert_eq!(store.given("globex").unwrap(), given);
    assert_eq!(store.accounts(None, 9).unwrap().items(), ["acme"]);
}
