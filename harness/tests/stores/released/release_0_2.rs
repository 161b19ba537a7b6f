//! Release 0.2.0: also plans, named limits, saved windows and the request log.

use super::{assert_replays, files_of, open_redis, open_sqlite, read};
use crate::{Folder, servers::Redis};
use ringlimit::{
    AccountStatus, Caller, Limiter, ManualClock, Policy, Report, Request, SavedWindows,
    store::RecordedEntry,
};
use serde_json::Value;
use siphasher::sip::SipHasher13;
use std::{
    fs,
    net::IpAddr,
    time::{Duration, SystemTime},
};

const RELEASE: &str = "0.2.0";

/// Name, plan and limit. The policy lacks the plan `retired`, which `umbrella` is on.
const PLANS: [(&str, Option<&str>, u32); 4] = [
    ("acme", None, 1200),
    ("hooli", Some("pro"), 700),
    ("initech", Some("pro"), 0),
    ("umbrella", None, 120),
];

fn policy(folder: &Folder) -> Policy {
    Policy::from_toml(&read(folder, "policy.toml")).unwrap()
}

/// The same, with the plan that was stored though the policy lacked it.
fn policy_with_retired(folder: &Folder) -> Policy {
    Policy::from_toml(&(read(folder, "policy.toml") + "\n[plans.retired]\nrpm = 77")).unwrap()
}

fn terms(status: AccountStatus) -> (Option<&'static str>, u32) {
    (status.plan(), status.usage().limit() as u32)
}

fn assert_acmes_ledger(entries: &[RecordedEntry]) {
    let line = |it: &RecordedEntry| {
        format!(
            "{:?} {:?} {} {}",
            it.id(),
            it.kind(),
            it.amount(),
            it.total()
        )
    };
    let mut lines = Vec::from_iter(entries.iter().map(line));
    lines.sort();
    assert_eq!(
        lines,
        [
            "None Total 1250.50000000 1250.50000000",
            r#"Some("evt 2") Refund 300.00000000 963.00000001"#,
            r#"Some("evt-1") Delivery 12.50000001 1263.00000001"#,
        ]
    );
}

/// Reads every stored window through the reports of requests. `decide` takes a key, or none.
async fn assert_windows(
    clock: &ManualClock,
    decide: impl AsyncFn(&Request<'_>, Option<&str>) -> Report,
) {
    let from = |address: &str| Request::new().address(address.parse::<IpAddr>().unwrap());
    let used = async |request: Request<'_>, key| {
        let report = decide(&request, key).await;
        let limits = report
            .limits()
            .map(|(name, usage)| format!("{name}={}", usage.used()));
        (report.status(), Vec::from_iter(limits).join(" "))
    };
    let refused = |used: &str| (429, used.to_owned());
    let admitted = |used: &str| (200, used.to_owned());
    let (acme, hooli) = (Some("acme-live"), Some("hooli-live"));

    // A settled excess has filled `all-tokens`, so a chat is refused and changes no named limit.
    let chat = from("203.0.113.7").path("/chat/alpha");
    assert_eq!(
        used(chat, acme).await,
        refused(
            "daily=9 burst=9 address=8 model=4 everybody=15 tokens=450 model-tokens=50 all-tokens=70450"
        )
    );
    assert_eq!(
        used(from("127.0.0.1").path("/chat/beta"), acme).await,
        refused(
            "daily=9 burst=9 address=5 model=2 everybody=15 tokens=450 model-tokens=400 all-tokens=70450"
        )
    );
    assert_eq!(
        used(from("2001:db8:0:3::1").path("/chat/alpha"), hooli).await,
        refused(
            "daily=2 burst=2 address=2 model=4 everybody=15 tokens=70000 model-tokens=70000 all-tokens=70450"
        )
    );
    let login = from("203.0.113.7").path("/login");
    let als_login = login.attributes(&[("user", "al")]);
    assert_eq!(
        used(als_login, None).await,
        refused("address=8 login=3 everybody=15")
    );
    assert_eq!(
        used(login, None).await,
        admitted("address=9 login=2 everybody=16")
    );

    // The action has five requests, and the account has four more for its chats.
    let cancel = async |cost| {
        decide(&Request::new().action("cancel").cost(cost), acme)
            .await
            .decision()
    };
    clock.advance(Duration::from_secs(7));
    assert_eq!(cancel(20).await.remaining(), Some(1200 - 9 - 20));
    clock.advance(Duration::from_secs(7));
    let refusal = cancel(6).await;
    assert_eq!((refusal.limit(), refusal.remaining()), (Some(30), Some(5)));

    // The IP layer had 2 of this client's 500, and the chat above.
    let mut passed = 0;
    while passed <= 500 && decide(&from("2001:db8::1"), Some("unknown")).await.status() == 401 {
        passed += 1;
    }
    assert_eq!(passed, 500 - 3);

    // Each charge leaves when its own period ends.
    clock.advance(Duration::from_secs(16 * 60));
    assert_eq!(
        used(chat, acme).await,
        admitted(
            "daily=31 burst=2 address=11 model=2 everybody=38 tokens=850 model-tokens=450 all-tokens=400"
        )
    );
}

#[test]
fn the_sqlite_file_opens_with_its_plans_and_the_writes_in_its_log() {
    let folder = files_of(RELEASE);
    // The second time it opens as this release left it.
    for _ in 0..2 {
        let limiter = Limiter::new(policy(&folder));
        let store = open_sqlite(&folder, &limiter);
        assert_acmes_ledger(store.ledger("acme", None, 10).unwrap().items());
        for (name, plan, limit) in PLANS {
            assert_eq!(terms(store.status(name).unwrap()), (plan, limit), "{name}");
        }
        limiter.set_policy(policy_with_retired(&folder)).unwrap();
        assert_eq!(
            terms(store.status("umbrella").unwrap()),
            (Some("retired"), 77)
        );
    }
}

/// The saved windows, dated an hour ahead. To a limiter, no time has then passed since the save.
fn just_saved(folder: &Folder) -> SavedWindows {
    /// In format 1, where the seconds of the wall clock are.
    const WALL_SECONDS: std::ops::Range<usize> = 48..56;
    let mut bytes = fs::read(folder.0.path().join("accounts.db.windows")).unwrap();
    SavedWindows::from_bytes(bytes.clone()).unwrap();
    let ahead = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 3600;
    bytes[WALL_SECONDS].copy_from_slice(&ahead.to_le_bytes());
    let (content, checksum) = bytes.split_last_chunk_mut().unwrap();
    *checksum = SipHasher13::new().hash(content).to_le_bytes();
    SavedWindows::from_bytes(bytes).unwrap()
}

#[tokio::test]
async fn the_saved_windows_come_back() {
    let (folder, clock) = (files_of(RELEASE), ManualClock::new());
    let limiter = Limiter::builder()
        .policy(policy(&folder))
        .clock(clock.clone());
    let limiter = limiter.restore(just_saved(&folder)).build().unwrap();
    let store = open_sqlite(&folder, &limiter);
    assert_windows(&clock, async |request, key| {
        limiter.decide(request, || {
            key.map_or(Caller::anonymous(), |key| store.find_key(key).into())
        })
    })
    .await;
}

/// That release ignored case in every attribute. For one that the host gives, a limit must now say
/// so to keep its usage. `decide` has the stored windows.
async fn assert_ignore_case_keeps_usage(
    folder: &Folder,
    decide: impl AsyncFn(Policy, &Request<'_>) -> Report,
) {
    let from_host = read(folder, "policy.toml").replace("user = \"param:user\"", "");
    let upgraded = from_host.replace("name = \"login\"", "name = \"login\"\nignore_case = true");
    let request = Request::new().address(IpAddr::from([203, 0, 113, 7]));
    let request = request.path("/login").attributes(&[("user", "AL")]);
    for (policy, right) in [(upgraded, (429, 3)), (from_host, (200, 1))] {
        let report = decide(Policy::from_toml(&policy).unwrap(), &request).await;
        let (_, login) = report.limits().find(|(name, _)| *name == "login").unwrap();
        assert_eq!((report.status(), login.used()), right);
    }
}

#[tokio::test]
async fn ignore_case_keeps_the_saved_usage_of_a_hosts_attribute() {
    let folder = files_of(RELEASE);
    assert_ignore_case_keeps_usage(&folder, async |policy, request| {
        let limiter = Limiter::builder()
            .policy(policy)
            .restore(just_saved(&folder));
        limiter.build().unwrap().decide(request, Caller::anonymous)
    })
    .await;
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn ignore_case_keeps_the_usage_in_redis_of_a_hosts_attribute() {
    let (folder, redis) = (files_of(RELEASE), Redis::single());
    let written = Duration::from_millis(read(&folder, "redis-time.txt").trim().parse().unwrap());
    let (store, _) = open_redis(&redis, &folder, policy(&folder), written).await;
    assert_ignore_case_keeps_usage(&folder, async |policy, request| {
        store.set_policy(policy).unwrap();
        store.decide(request, Caller::anonymous()).await.unwrap()
    })
    .await;
}

async fn the_redis_data_opens(redis: Redis) {
    let folder = files_of(RELEASE);
    let written = Duration::from_millis(read(&folder, "redis-time.txt").trim().parse().unwrap());
    let (store, clock) = open_redis(&redis, &folder, policy(&folder), written).await;
    assert_acmes_ledger(store.ledger("acme", None, 10).await.unwrap().items());
    for (name, plan, limit) in PLANS {
        assert_eq!(
            terms(store.status(name).await.unwrap()),
            (plan, limit),
            "{name}"
        );
    }
    store.set_policy(policy_with_retired(&folder)).unwrap();
    assert_eq!(
        terms(store.status("umbrella").await.unwrap()),
        (Some("retired"), 77)
    );
    assert_windows(&clock, async |request, key| {
        let caller = key.map_or(Caller::anonymous(), Caller::stored_key);
        store.decide(request, caller).await.unwrap()
    })
    .await;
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
fn the_trace_replays_to_the_same_decisions() {
    assert_replays(&files_of(RELEASE), "trace.jsonl.gz", "decisions.jsonl.gz");
}

#[test]
fn the_request_log_replays_to_what_the_server_answered() {
    let folder = files_of(RELEASE);
    assert_replays(
        &folder,
        "log.jsonl --accounts accounts.csv",
        "log-decisions.jsonl",
    );
    let statuses = |file, pointer| {
        let status = |line: &str| {
            serde_json::from_str::<Value>(line)
                .unwrap()
                .pointer(pointer)?
                .as_u64()
        };
        let text = read(&folder, file);
        Vec::from_iter(text.lines().filter_map(status))
    };
    let answered = statuses("log.jsonl", "/result/status");
    assert_eq!(answered.len(), 16);
    assert_eq!(statuses("log-decisions.jsonl", "/status"), answered);
}

#[test]
fn the_policy_reads_as_it_was_written() {
    let folder = files_of(RELEASE);
    assert_eq!(
        folder.run("check-policy policy.toml"),
        Ok(read(&folder, "policy.toml"))
    );
}
