//! Which files open, and that the others are left as they are.

use crate::{Place, entry, money};
use ringlimit::{
    Limiter,
    sqlite::SqliteStore,
    store::{
        EntryKind::Delivery,
        StoreErrorKind::{Conflict, Unavailable},
    },
};
use std::{fs, time::Duration};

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
        ("PRAGMA user_version = 4", "version 4, from a newer"),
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

fn beside(place: &Place, suffix: &str) -> String {
    format!("{}{suffix}", place.path.display())
}

fn version(place: &Place) -> u32 {
    let shell = place.shell();
    shell
        .pragma_query_value(None, "user_version", |row| row.get(0))
        .unwrap()
}

/// A kill leaves the log cut at some byte, or the file with some of the log's pages.
#[test]
fn a_migration_that_is_killed_at_any_point_is_made_again() {
    let to_version_2 = include_str!("../../src/sqlite/version-2.sql").to_owned()
        + "UPDATE accounts SET plan = 'pro'; PRAGMA user_version = 2;";
    kill_migrations(1, "", None);
    kill_migrations(2, &to_version_2, Some("pro"));
}

fn kill_migrations(from: u32, prepare: &str, plan: Option<&str>) {
    let place = holding(VERSION_1);
    let prepare = format!("{prepare} PRAGMA journal_mode = WAL");
    place.shell().execute_batch(&prepare).unwrap();
    let store = place.open();
    let before = fs::read(&place.path).unwrap();
    let log = fs::read(beside(&place, "-wal")).unwrap();
    drop(store);
    let after = fs::read(&place.path).unwrap();

    let cut_logs = (0..log.len())
        .step_by(PAGE / 2)
        .map(|end| (before.clone(), &log[..end], from));
    let cut_files = (0..=after.len()).step_by(PAGE).map(|end| {
        let rest = before.get(end..).unwrap_or_default();
        ([&after[..end], rest].concat(), &log[..], 3)
    });
    for (file, log, left_at) in cut_logs.chain(cut_files) {
        let [looked_at, opened] = [(); 2].map(|()| {
            let place = holding(&file);
            fs::write(beside(&place, "-wal"), log).unwrap();
            place
        });
        assert_eq!(version(&looked_at), left_at);
        let store = opened.open();
        let spend = store.find_key("acme-key").unwrap().status().spend();
        assert_eq!(spend, money("12.00000001"));
        let ledger = store.ledger("acme", None, 9).unwrap();
        assert_eq!(ledger.items().last().unwrap().total(), spend);
        assert_eq!(version(&opened), 3);
        let terms = store.terms("globex").unwrap();
        assert_eq!(
            terms.rpm.map(|rpm| (rpm.value, rpm.until)),
            Some((5000, None))
        );
        assert_eq!((terms.plan.as_deref(), terms.billing_day), (plan, None));
        store.set_limit("globex", "daily", None, None).unwrap();
    }
}

#[test]
fn closing_leaves_one_whole_file_though_clones_live_on() {
    let place = Place::new();
    let store = place.open();
    let (clone, shell) = (store.clone(), place.shell());
    store.add_key("acme", "key").unwrap();
    shell.execute_batch("SELECT * FROM keys").unwrap();
    store.close().unwrap();
    assert!(
        holding(&fs::read(&place.path).unwrap())
            .open()
            .find_key("key")
            .is_some()
    );
    assert!(clone.find_key("key").is_some());
    assert_eq!(
        clone.add_key("acme", "late").unwrap_err().kind(),
        Unavailable
    );
    assert!(place.open().find_key("late").is_none());
}

#[test]
fn a_backup_is_restored_as_the_manual_says_also_after_a_crash() {
    let (place, backup, crashed) = (Place::new(), Place::new(), Place::new());
    let store = place.open();
    store.add_key("acme", "early").unwrap();
    let target = backup.path.to_str().unwrap();
    place.shell().execute("VACUUM INTO ?", [target]).unwrap();
    store.add_key("acme", "late").unwrap();
    for suffix in ["", "-wal", "-shm"] {
        fs::copy(beside(&place, suffix), beside(&crashed, suffix)).unwrap();
    }

    for suffix in ["-wal", "-shm"] {
        fs::remove_file(beside(&crashed, suffix)).unwrap();
    }
    fs::copy(&backup.path, &crashed.path).unwrap();
    let restored = crashed.open();
    assert!(restored.find_key("early").is_some() && restored.find_key("late").is_none());
}

#[test]
fn a_new_process_waits_for_the_old_one() {
    let place = Place::new();
    let old = place.open();
    let open = |wait| {
        SqliteStore::open_within(&place.path, wait, || {
            // The old process has let go by now, so what it saved can be read.
            assert!(old.accounts(None, 1).is_err());
            Ok::<_, ringlimit::store::StoreError>(Limiter::default())
        })
    };
    let refusal = open(Duration::from_millis(50)).unwrap_err();
    assert!(refusal.to_string().contains("already in use"));
    std::thread::scope(|scope| {
        let new = scope.spawn(|| open(Duration::from_secs(60)));
        std::thread::sleep(Duration::from_millis(100));
        old.add_key("acme", "last").unwrap();
        old.close().unwrap();
        assert!(new.join().unwrap().unwrap().find_key("last").is_some());
    });
}

#[cfg(unix)]
#[test]
fn no_other_user_can_read_the_files_unless_the_owner_chose_a_group() {
    use std::os::unix::fs::PermissionsExt;
    for (before, right) in [(None, 0o600), (Some(0o644), 0o600), (Some(0o640), 0o640)] {
        let place = Place::new();
        if let Some(mode) = before {
            fs::write(&place.path, VERSION_1).unwrap();
            fs::set_permissions(&place.path, fs::Permissions::from_mode(mode)).unwrap();
        }
        let store = place.open();
        store.add_key("newcomer", "a-new-key").unwrap();
        let modes = ["db", "db-wal", "db-shm", "db-lock"].map(|extension| {
            let file = place.path.with_extension(extension).metadata().unwrap();
            file.permissions().mode() & 0o777
        });
        assert_eq!(modes, [right, right, right, 0o600], "{before:?}");
    }
}
