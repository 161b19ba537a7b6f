//! What release 0.1.0 wrote opens whole. `release-0.1.0/write.sh` tells what is in each file.

use crate::{Folder, servers::Redis};
use ringlimit::{
    AccountStatus, Limiter, Money,
    redis::RedisStore,
    sqlite::SqliteStore,
    store::{EntryKind, Import, LedgerEntry, StoreErrorKind::Conflict},
};
use std::{fs, io::Read, path::Path};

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

/// A scratch copy of the files.
fn released() -> Folder {
    let folder = Folder::with(&[]);
    let files = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stores/release-0.1.0");
    for file in fs::read_dir(files).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), folder.0.path().join(file.file_name())).unwrap();
    }
    folder
}

fn money(text: &str) -> Money {
    text.parse().unwrap()
}

fn standing(status: AccountStatus) -> (Money, u32, u32) {
    (status.spend(), status.tier(), status.usage().limit())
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

#[test]
fn the_sqlite_file_opens_with_the_writes_in_its_log() {
    let folder = released();
    // The second time it opens as this release left it.
    for _ in 0..2 {
        let path = folder.0.path().join("accounts.db");
        let store = SqliteStore::open(path, &Limiter::default()).unwrap();
        assert_whole!(store);
        for (key, owner) in KEYS {
            assert_eq!(store.find_key(key).as_ref().map(|it| it.name()), owner);
        }
    }
}

/// Moves a window's seconds so that its newest is now.
const BRING_UP_TO_DATE: &str = "
local window = redis.call('GET', KEYS[1])
local by = redis.call('TIME')[1] - struct.unpack('<I4', window, #window - 7)
for at = 13, #window, 8 do
  redis.call('SETRANGE', KEYS[1], at - 1, struct.pack('<I4', struct.unpack('<I4', window, at) + by))
end";

async fn the_redis_data_opens(redis: Redis) {
    let server = &redis.servers[0];
    server.run_commands(&released().0.path().join("redis.txt"));
    let acme = "ringlimit:v1:{account:acme}";
    let (window, action) = (format!("{acme}:window"), format!("{acme}:action:cancel"));
    for key in ["ringlimit:v1:ip:127.0.0.1", &window, &action] {
        assert_eq!(server.cli(&["-c", "EVAL", BRING_UP_TO_DATE, "1", key]), "");
    }
    let builder = RedisStore::builder(&redis.url()).deadline(std::time::Duration::from_secs(30));
    let store = builder.connect().await.unwrap();
    assert_whole!(store.await);
    for (key, owner) in KEYS {
        assert_eq!(store.find_key(key).await.unwrap().as_deref(), owner);
    }

    // Each of the three windows holds five requests.
    let admit = async || {
        let admitted = store.admit_ip(Some([127, 0, 0, 1].into()), None).await;
        admitted.unwrap().unwrap()
    };
    assert_eq!(admit().await.anonymous().remaining(), Some(19_994));
    for (cost, status, remaining) in [(26, 429, 25), (25, 200, 1170)] {
        let charged = admit().await.charge_key("acme-live", Some("cancel"), cost);
        let decision = charged.await.unwrap().unwrap().decision();
        assert_eq!(decision.status(), status);
        assert_eq!(decision.remaining(), Some(remaining));
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_redis_data_opens_on_a_single_server() {
    the_redis_data_opens(Redis::single()).await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn the_redis_data_opens_on_a_cluster() {
    the_redis_data_opens(Redis::cluster()).await;
}

#[test]
fn the_policy_reads_as_it_was_written() {
    let folder = released();
    let written = fs::read_to_string(folder.0.path().join("policy.toml")).unwrap();
    assert_eq!(folder.run("check-policy policy.toml"), Ok(written));
}

#[test]
fn the_trace_replays_to_the_same_decisions() {
    let folder = released();
    let packed = fs::File::open(folder.0.path().join("decisions.jsonl.gz")).unwrap();
    let mut expected = String::new();
    let mut unpacked = flate2::read::GzDecoder::new(packed);
    unpacked.read_to_string(&mut expected).unwrap();
    let decisions = folder.run("replay trace.jsonl.gz --policy policy.toml --decisions -");
    let decisions = decisions.unwrap();
    assert_eq!(decisions.lines().count(), expected.lines().count());
    for (got, expected) in decisions.lines().zip(expected.lines()) {
        assert_eq!(got, expected);
    }
}
