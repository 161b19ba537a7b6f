//! Which files open, and that the others are left as they are.

use crate::{Place, entry, money};
use ringlimit::store::{EntryKind::Delivery, StoreErrorKind::Conflict};
use std::fs;

/// A file of schema version 1. It is never made anew.
const VERSION_1: &[u8] = include_bytes!("version-1.db");
const PAGE: usize = 4096;

fn holding(bytes: &[u8]) -> Place {
    let place = Place::new();
    fs::write(&place.path, bytes).unwrap();
    place
}

fn assert_refused(place: &Place, cause: &str) {
    let before = fs::read(&place.path).unwrap();
    let message = place.try_open().unwrap_err().to_string();
    assert!(message.contains(cause), "{message}");
    assert!(message.contains("ringlimit.db"), "{message}");
    assert!(fs::read(&place.path).unwrap() == before, "{message}");
}

#[test]
fn a_stored_copy_of_version_1_opens() {
    let place = holding(VERSION_1);
    let store = place.open();
    let acme = store.find_key("acme-key").unwrap();
    assert_eq!(acme.name(), "acme");
    assert_eq!(acme.status().spend(), money("12.00000001"));
    assert!(store.find_key("revoked-key").is_none());
    assert_eq!(store.status("globex").unwrap().usage().limit(), 5000);
    let again = store.record("acme", &entry("evt-1", Delivery, "12.5"));
    assert_eq!(again.unwrap().spend(), money("12.00000001"));
    let other = store.record("acme", &entry("evt-1", Delivery, "1"));
    assert_eq!(other.unwrap_err().kind(), Conflict);
}

#[test]
fn a_newer_foreign_or_inconsistent_database_is_refused() {
    for (change, cause) in [
        ("PRAGMA user_version = 2", "version 2, from a newer"),
        ("PRAGMA application_id = 0", "not a ringlimit database"),
        ("DROP TABLE ledger", "damaged"),
        ("DROP TABLE keys", "damaged"),
        ("UPDATE accounts SET rpm = 10000001", "damaged"),
        (
            "UPDATE keys SET sha256 = x'00' WHERE NOT revoked",
            "damaged",
        ),
    ] {
        let place = holding(VERSION_1);
        place.shell().execute_batch(change).unwrap();
        assert_refused(&place, cause);
    }
}

#[test]
fn a_damaged_file_is_refused() {
    assert_refused(&holding(b"account,key\nacme,secret\n"), "damaged");
    assert_refused(&holding(b"\n"), "damaged");
    assert_refused(&holding(&VERSION_1[..VERSION_1.len() - PAGE]), "damaged");
    for page in 0..VERSION_1.len() / PAGE {
        let mut bytes = VERSION_1.to_vec();
        bytes[page * PAGE..][..PAGE].fill(0xa5);
        assert_refused(&holding(&bytes), "damaged");
    }
}

#[test]
fn a_served_file_is_refused_under_any_name_but_can_be_backed_up() {
    let (place, backup) = (Place::new(), Place::new());
    let store = place.open();
    store.add_key("acme", "key").unwrap();
    assert_refused(&place, "already in use");
    #[cfg(unix)]
    {
        let link = Place::new();
        std::os::unix::fs::symlink(&place.path, &link.path).unwrap();
        assert_refused(&link, "already in use");
    }
    let target = backup.path.to_str().unwrap();
    place.shell().execute("VACUUM INTO ?", [target]).unwrap();
    assert!(backup.open().find_key("key").is_some());
    drop(store);
    assert!(place.open().find_key("key").is_some());
}
