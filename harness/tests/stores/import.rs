//! `ringlimit import --db`.

use crate::{Folder, sample};
use ringlimit::{Limiter, sqlite::SqliteStore, store::Timed};
use std::time::{Duration, SystemTime};

fn open(folder: &Folder) -> SqliteStore {
    SqliteStore::open(folder.0.path().join("ringlimit.db"), &Limiter::default()).unwrap()
}

#[test]
fn the_manuals_import_loads_keys_spend_overrides_and_plans() {
    let folder = Folder::with(&[("accounts.csv", sample("csv"))]);
    let (command, printed) = sample("console").split_once('\n').unwrap();
    for _ in 0..2 {
        let ran = folder.run(command.strip_prefix("$ ringlimit ").unwrap());
        assert_eq!(ran.as_deref(), Ok(printed));
    }
    let store = open(&folder);
    let acme = store.find_key("acme-test-77d1").unwrap().status();
    assert_eq!(acme.spend().to_string(), "1250.50000000");
    assert_eq!(
        store.find_key("acme-live-4f9a").unwrap().plan(),
        Some("pro")
    );
    assert_eq!(store.status("globex").unwrap().usage().limit(), 5000);
}

#[test]
fn a_bad_row_is_named_and_nothing_is_loaded() {
    let folder = Folder::with(&[
        ("first.csv", "account,key\nacme,secret-key\n"),
        ("amount.csv", "account,spend\nnew,1\nother,-1\n"),
        ("taken.csv", "account,key\nnew,k\n\nother,secret-key\n"),
        ("long.csv", &format!("account\nnew\n{}\n", "x".repeat(1025))),
    ]);
    folder.run("import first.csv").unwrap();
    for (file, line) in [("amount.csv", 3), ("taken.csv", 4), ("long.csv", 3)] {
        let message = folder.run(&format!("import {file}")).unwrap_err();
        assert!(
            message.contains(&format!("{file}: line {line}")),
            "{message}"
        );
        assert!(!message.contains("secret-key"), "{message}");
    }
    let store = open(&folder);
    assert!(store.status("new").is_err());
    let message = folder.run("import first.csv").unwrap_err();
    assert!(message.contains("already in use"), "{message}");
}

#[test]
fn own_limits_ends_and_billing_days_are_read_as_people_write_them() {
    let files = [
        "account,rpm,rpm_until,billing_day,limit:daily,until:daily\n\
         acme,600,2100-02-01T00:00:00Z,15,5000000000,2100-02-01T00:00:00Z\nacme,,,15,,\n",
        "Account;RPM;RPM until;Billing Day;Limit: Daily;Until: Daily\n\
         acme;600;01.02.2100;15,0;5.000.000.000;2100-02-01\n",
        "account\trpm\trpm-until\tbillingDay\tlimit:daily\tuntil:daily\n\
         acme\t600\t4105123200\t15\t5E+09\t2100-02-01 01:00:00+01:00\n",
    ];
    let until = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(4_105_123_200));
    for file in files {
        let folder = Folder::with(&[("accounts.csv", file)]);
        folder.run("import accounts.csv").unwrap();
        let terms = open(&folder).terms("acme").unwrap();
        assert_eq!(terms.rpm, Some(Timed { value: 600, until }), "{file}");
        let value = 5_000_000_000;
        assert_eq!(terms.limits["daily"], Timed { value, until }, "{file}");
        assert_eq!(terms.billing_day, Some(15), "{file}");
    }
}

#[test]
fn a_doubtful_term_stops_the_import_and_is_named() {
    for (file, cause) in [
        (
            "account,until:daily\na,2100-01-01",
            "needs a column limit:daily",
        ),
        ("account,limit:a b\na,1", "names no limit"),
        ("account,limit:d,LIMIT:D\na,1,1", "twice"),
        (
            "account,rpm,rpm_until\na,,2100-01-01",
            "an end, but no value",
        ),
        ("account,rpm,rpm_until\na,1,02/01/2100", "day and month"),
        ("account,rpm,rpm_until\na,1,46419", "day number"),
        ("account,rpm,rpm_until\na,1,20270201", "hyphens"),
        ("account,rpm,rpm_until\na,1,4105123200000", "smaller unit"),
        ("account,billing_day\na,32", "from 1 to 31"),
        ("account,limit:d\na,1\na,2", "differs from line 2"),
    ] {
        let folder = Folder::with(&[("accounts.csv", file)]);
        let message = folder.run("import accounts.csv").unwrap_err();
        assert!(message.contains(cause), "{message}");
    }
}
