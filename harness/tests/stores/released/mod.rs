//! What each release wrote opens whole. The `write.sh` beside its files tells what is in them.
//! Every release stored the accounts, keys and entries that this module checks.

mod release_0_1;
mod release_0_2;

use crate::{Folder, servers::Redis};
use ringlimit::{
    AccountStatus, Limiter, ManualClock, Money, Policy,
    redis::RedisStore,
    sqlite::SqliteStore,
    store::{EntryKind, Import, LedgerEntry, StoreErrorKind::Conflict},
};
use std::{fs, io::Read, path::Path, time::Duration};

/// Name, spend, tier and limit.
const ACCOUNTS: [(&str, &str, u32, u32); 4] = [
    ("acme", "963.00000001", 4, 1200),
    ("globex", "0.00000000", 0, 5000),
    ("initech", "92233720368.54775807", 6, 0),
    ("{Zoë} & co", "10.00000000", 1, 300),
];

const KEYS: [(&str, Option<&str>); 5] = [
    ("acme-live", Some("acme")),
    ("acme-added", Some("acme")),
    ("acme-leaked", None),
    ("globex-live", Some("globex")),
    ("zoe-live", Some("{Zoë} & co")),
];

/// A scratch copy of what a release wrote.
fn files_of(release: &str) -> Folder {
    let folder = Folder::with(&[]);
    let files =
        Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/stores/release-{release}"));
    for file in fs::read_dir(files).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.0.path().join(file.file_name())).unwrap();
    }
    folder
}

fn money(text: &str) -> Money {
    text.parse().unwrap()
}

fn standing(status: AccountStatus) -> (Money, u32, u32) {
    (status.spend(), status.tier(), status.usage().limit() as u32)
}

/// The checks that hold for both stores. The last argument is `.await` for Redis.
macro_rules! assert_whole {
    ($store:ident $($wait:tt)*) => {
        // What was written before is remembered, so none of these changes anything.
        let refund = |amount| LedgerEntry::new("evt 2", EntryKind::Refund, money(amount)).unwrap();
        $store.record("acme", &refund("300"))$($wait)*.unwrap();
        let other = $store.record("acme", &refund("1"))$($wait)*;
        assert_eq!(other.unwrap_err().kind(), Conflict);
        let mut import = Import::new();
        import.add("acme", Some("acme-leaked"), Some(money("1250.50")), None).unwrap();
        assert_eq!($store.import(&import)$($wait)*.unwrap().revoked_keys(), 1);

        for (name, spend, tier, limit) in ACCOUNTS {
            let status = $store.status(name)$($wait)*.unwrap();
            assert_eq!(standing(status), (money(spend), tier, limit), "{name}");
        }
    };
}

fn read(folder: &Folder, file: &str) -> String {
    let bytes = fs::read(folder.0.path().join(file)).unwrap();
    if !file.ends_with(".gz") {
        return String::from_utf8(bytes).unwrap();
    }
    let mut text = String::new();
    flate2::read::GzDecoder::new(&*bytes)
        .read_to_string(&mut text)
        .unwrap();
    text
}

fn open_sqlite(folder: &Folder, limiter: &Limiter) -> SqliteStore {
    let store = SqliteStore::open(folder.0.path().join("accounts.db"), limiter).unwrap();
    assert_whole!(store);
    for (key, owner) in KEYS {
        assert_eq!(store.find_key(key).as_ref().map(|it| it.name()), owner);
    }
    store
}

/// Loads the data, and opens it with a clock that reads `time`.
async fn open_redis(
    redis: &Redis,
    folder: &Folder,
    policy: Policy,
    time: Duration,
) -> (RedisStore, ManualClock) {
    redis.servers[0].run_commands(&folder.0.path().join("redis.txt"));
    let clock = ManualClock::new();
    clock.set(time);
    let builder = RedisStore::builder(&redis.url())
        .policy(policy)
        .clock(clock.clone());
    let store = builder
        .deadline(Duration::from_secs(30))
        .connect()
        .await
        .unwrap();
    assert_whole!(store.await);
    for (key, owner) in KEYS {
        assert_eq!(store.find_key(key).await.unwrap().as_deref(), owner);
    }
    (store, clock)
}

/// `input` are the files and flags of a replay, and `decided` has the release's own decisions.
fn assert_replays(folder: &Folder, input: &str, decided: &str) {
    let expected = read(folder, decided);
    let decisions = folder.run(&format!(
        "replay {input} --policy policy.toml --decisions -"
    ));
    let decisions = decisions.unwrap();
    assert_eq!(decisions.lines().count(), expected.lines().count());
    for (got, expected) in decisions.lines().zip(expected.lines()) {
        assert_eq!(got, expected);
    }
}
