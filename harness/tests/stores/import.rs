//! `ringlimit import --db`.

use crate::{Folder, sample};
use ringlimit::{Limiter, sqlite::SqliteStore};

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
