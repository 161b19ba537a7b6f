//! Windows that are saved come back in the next limiter.

use crate::rig::{Rig, answer, ip, limit};
use proptest::{collection::vec, prelude::*, sample::select};
use ringlimit::{
    Limiter, LimiterBuilder, ManualClock, Policy, PolicyBuilder, Request, SavedWindows,
};
use std::time::Duration;

const DAY: u64 = 86_400;
const CLIENTS: [&str; 4] = [
    "203.0.113.7",
    "2001:db8::1",
    "2001:db8:0:1::1",
    "ffff:ffff::1",
];

fn every_kind() -> PolicyBuilder {
    // Format 1 was saved by a release that ignored case in the host's attributes too.
    let login = limit("login", 9, 900).by(["user", "address"]);
    let login = login.ignore_case(true);
    let policy = Policy::builder().ip_limit(9).actions([("cancel", 3)]);
    policy
        .limit(limit("daily", 30, DAY).by(["account"]).headers(true))
        .limit(limit("burst", 4, 2).by(["address"]).headers(true))
        .limit(login.headers(true))
        .limit(
            limit("all", 1_000_000_000, 31 * DAY)
                .by([""; 0])
                .counts("bytes")
                .headers(true),
        )
}

fn saved(limiter: &Limiter) -> SavedWindows {
    SavedWindows::from_bytes(limiter.save_windows()).unwrap()
}

fn start(
    policy: PolicyBuilder,
    clock: &ManualClock,
    saved: impl Into<Option<SavedWindows>>,
) -> Rig {
    let builder = Limiter::builder().policy(policy.build().unwrap());
    let builder = saved
        .into()
        .into_iter()
        .fold(builder, LimiterBuilder::restore);
    let limiter = builder.clock(clock.clone()).build().unwrap();
    Rig {
        acme: limiter.account("acme"),
        clock: clock.clone(),
        limiter,
    }
}

fn restart(rig: &Rig, policy: PolicyBuilder) -> Rig {
    start(policy, &rig.clock, saved(&rig.limiter))
}

fn ask(rig: &Rig, client: &str, cancels: bool, bytes: u64) -> String {
    let (user, amounts) = ([("user", "alice")], [("bytes", bytes)]);
    let request = Request::new().address(ip(client)).attributes(&user);
    answer(
        &rig.decide(
            request
                .action(cancels.then_some("cancel"))
                .amounts(&amounts),
        ),
    )
}

fn used(rig: &Rig, client: &str) -> u64 {
    rig.limiter.address_usage(ip(client)).unwrap().used()
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn restarts_change_no_answer(
        strict: bool,
        prefix in select(&[48, 64, 128][..]),
        origin in select(&[0, 1_700_000_123][..]),
        steps in vec(
            (
                select(&[0, 0, 0, 0, 100, 700, 1900, 30_000, 400_000, 40_000_000, 900_000_000][..]),
                select(&CLIENTS[..]),
                select(&[1, 70, 70_000, 300_000_000][..]),
                0..16,
            ),
            1..80,
        ),
    ) {
        let policy = || every_kind().strict(strict).ipv6_prefix(prefix);
        let mut now = Duration::from_secs(origin);
        let [steady, mut restarted] = [ManualClock::new(), ManualClock::new()].map(|clock| {
            clock.set(now);
            start(policy(), &clock, None)
        });
        for (millis, client, bytes, event) in steps {
            let windows = saved(&restarted.limiter);
            now += Duration::from_millis(millis);
            steady.clock.set(now);
            restarted.clock.set(now);
            match event {
                0..4 => restarted = start(policy(), &restarted.clock, windows),
                4 => _ = [&steady, &restarted].map(|rig| rig.acme.clear().unwrap()),
                _ => {}
            }
            let [expected, got] = [&steady, &restarted].map(|rig| ask(rig, client, event % 2 == 0, bytes));
            prop_assert_eq!(expected, got);
        }
    }
}

#[test]
fn a_clock_that_starts_over_counts_as_no_time_lost() {
    let old = Rig::new(every_kind());
    assert!(old.at(1000.0).request().is_admitted());
    let new = start(
        every_kind(),
        &ManualClock::new(),
        saved(&old.at(1010.0).limiter),
    );
    let daily = || new.acme.limit_usage("daily").unwrap();
    assert_eq!((daily().used(), daily().reset()), (1, 85_390));
    new.at(85_390.0);
    assert_eq!(daily().used(), 0);
}

#[test]
fn on_the_system_clock_the_time_between_is_the_wall_clocks() {
    let builder = || {
        Limiter::builder().policy(
            every_kind()
                .limit(limit("second", 1, 1).by(["account"]))
                .build()
                .unwrap(),
        )
    };
    let old = builder().build().unwrap();
    assert!(
        old.check(None, None, || Some(old.account("acme")))
            .is_admitted()
    );
    let windows = [saved(&old), saved(&old)];
    std::thread::sleep(Duration::from_millis(1200));
    for (builder, windows) in [builder(), builder().ticking_clock()]
        .into_iter()
        .zip(windows)
    {
        let acme = builder.restore(windows).build().unwrap().account("acme");
        let used = |name| acme.limit_usage(name).unwrap().used();
        assert_eq!((used("second"), used("daily")), (0, 1));
    }
}

#[test]
fn another_policy_keeps_what_a_swap_would() {
    let old = Rig::new(every_kind());
    // An action that was dropped and came back counts in a time of its own.
    old.swap(every_kind().actions([("other", 1)]));
    old.swap(every_kind());
    for client in &CLIENTS[..2] {
        assert!(ask(&old, client, true, 1).starts_with("200"));
    }
    let policy = Policy::builder().strict(true).ipv6_prefix(128);
    let policy = policy.actions([("export", 5), ("CANCEL", 5)]);
    let new = restart(
        &old,
        policy.clone().limit(limit("daily", 1, DAY).by(["account"])),
    );
    assert_eq!(new.acme.limit_usage("daily").unwrap().used(), 2);
    let actions = ["cancel", "export"].map(|name| new.acme.action_usage(name).unwrap().used());
    assert_eq!(actions, [2, 0]);
    assert_eq!([CLIENTS[0], "2001:db8::"].map(|it| used(&new, it)), [1, 0]);

    let new = restart(
        &old,
        policy.limit(limit("daily", 1, 2 * DAY).by(["account"])),
    );
    assert_eq!(new.acme.limit_usage("daily").unwrap().used(), 0);
}

#[test]
fn an_account_waits_for_the_host_to_make_it_through_any_number_of_restarts() {
    let mut rig = Rig::default();
    for name in ["globex", "initech"] {
        let account = rig.limiter.account(name);
        assert!(
            rig.limiter
                .check(None, None, || Some(account))
                .is_admitted()
        );
    }
    for _ in 0..2 {
        rig = restart(&rig, Policy::builder());
        assert!(rig.limiter.find_account("globex").is_none());
    }
    let used = |name| rig.limiter.account(name).status().usage().used();
    assert_eq!(used("globex"), 1);
    assert!(rig.limiter.remove_account("globex") && !rig.limiter.remove_account("initech"));
    assert_eq!([used("globex"), used("initech")], [0, 0]);
}

#[test]
fn bytes_that_are_not_whole_are_refused() {
    let rig = Rig::new(every_kind());
    ask(&rig, CLIENTS[0], true, 1);
    let bytes = rig.limiter.save_windows();
    let error = |bytes: &[u8]| {
        SavedWindows::from_bytes(bytes.into())
            .unwrap_err()
            .to_string()
    };
    for at in 0..bytes.len() {
        let mut changed = bytes.clone();
        changed[at] ^= 4;
        let expected = match at {
            ..18 => "not ringlimit's",
            18 => "too old",
            _ => "damaged",
        };
        assert!(error(&changed).contains(expected), "byte {at}");
        assert!(at < 18 || error(&bytes[..at]).contains("cut short"));
    }
}

/// The file holds one request of each client at 1,000 s, the first two of them cancels.
#[test]
fn format_1_is_read() {
    let bytes = include_bytes!("saved-windows-1.bin").to_vec();
    let (steady, clock) = (Rig::new(every_kind()), ManualClock::new());
    for (at, client) in CLIENTS.iter().enumerate() {
        ask(steady.at(1000.0), client, at < 2, 70_000);
    }
    clock.set(Duration::from_secs(1001));
    let restored = start(
        every_kind(),
        &clock,
        SavedWindows::from_bytes(bytes).unwrap(),
    );
    for client in CLIENTS {
        assert_eq!(
            ask(&restored, client, true, 1),
            ask(steady.at(1001.0), client, true, 1)
        );
    }
}
