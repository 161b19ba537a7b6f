//! The report, and the profile that it shows.

use crate::Folder;
use ringlimit::{MAX_LIMIT, Money, Policy};
use ringlimit_harness::{
    generate::{Scenario, SmallTrace},
    record::{Event, Op, Record},
    replay::{self, Clock, Counts, Local, Wanted, profile::Profile, timeline::Timeline},
};

fn profile(policy: &Policy, records: Vec<Record>) -> (Counts, Profile) {
    let timeline = Timeline::of_records("t", records).unwrap().sort().unwrap();
    let clock = Clock::new(&timeline, std::slice::from_ref(policy)).unwrap();
    let backend = Local::start(policy, clock, &timeline).unwrap();
    let wanted = Wanted {
        profile: true,
        ..Wanted::default()
    };
    let replayed = replay::run(timeline, policy, backend, clock, wanted).unwrap();
    (replayed.counts, replayed.profile.unwrap())
}

/// The counts where `change` has been made to the first policy and to every later one.
fn counts_under(policy: &Policy, records: &[Record], change: impl Fn(&Policy) -> Policy) -> Counts {
    let mut records = records.to_vec();
    for record in &mut records {
        if let Event::Op(Op::Policy(policy)) = &mut record.event {
            **policy = change(policy);
        }
    }
    profile(&change(policy), records).0
}

fn with_ip_limit(policy: &Policy, limit: u32) -> Policy {
    let old = format!("\nlimit = {}\n", policy.ip_limit());
    Policy::from_toml(
        &policy
            .to_toml()
            .replace(&old, &format!("\nlimit = {limit}\n")),
    )
    .unwrap()
}

fn with_one_tier(policy: &Policy, limit: u32) -> Policy {
    let exempt = "192.0.2.0"
        .parse()
        .ok()
        .filter(|&address| policy.client(address).is_none());
    Policy::builder()
        .strict(policy.is_strict())
        .ip_limit(policy.ip_limit())
        .exempt(exempt.map(|address| address.to_string().parse().unwrap()))
        .tiers([(Money::ZERO, limit)])
        .actions(policy.actions())
        .build()
        .unwrap()
}

#[test]
fn the_lowest_limits_refuse_nobody_and_one_less_does() {
    let mut checked = 0;
    for seed in 0..60 {
        let shape = SmallTrace {
            max_limit: 20,
            events: 60,
            ..SmallTrace::default()
        };
        let (policy, mut records) = shape.generate(seed);
        // Of a cost that no limit admits, a few seeds are enough.
        records.retain(|record| match &record.event {
            Event::Request(request) => request.cost < 100 || seed % 10 == 0,
            Event::Op(_) => true,
        });
        let (_, profile) = profile(&policy, records.clone());
        records.retain(|record| !matches!(record.event, Event::Op(Op::Override { .. })));
        let by_ip = |limit| {
            counts_under(&policy, &records, |p| with_ip_limit(p, limit))
                .denied
                .by("ip")
        };
        let by_account = |limit| {
            counts_under(&policy, &records, |p| with_one_tier(p, limit))
                .denied
                .by("api_requests_per_minute")
        };
        let layers: [(_, &dyn Fn(u32) -> u64); 2] =
            [(profile.clients, &by_ip), (profile.accounts, &by_account)];
        for (population, refused_at) in layers {
            match u32::try_from(population.lowest_limit.unwrap_or(0)) {
                Ok(lowest) => {
                    assert_eq!(refused_at(lowest), 0, "seed {seed}");
                    assert!(lowest == 0 || refused_at(lowest - 1) > 0, "seed {seed}");
                    checked += 1;
                }
                Err(_) => assert!(refused_at(MAX_LIMIT) > 0, "seed {seed}"),
            }
        }
    }
    assert!(checked > 110);
}

#[test]
fn the_lowest_account_limit_does_not_outwait_an_action() {
    // Under a limit of 79 the last request would wait for the 50, longer than for the action.
    let trace = r#"{"t": 0, "account": "a", "action": "cancel"}
        {"t": 30, "account": "a", "repeat": 50}
        {"t": 31, "account": "a", "action": "cancel", "cost": 30}"#;
    let summary = crate::replay("t.jsonl", trace, "");
    assert!(summary.output().ends_with("account 80\n"), "{summary:?}");
}

#[test]
fn the_parts_add_up_to_the_totals() {
    for seed in 0..30 {
        let (policy, records) = SmallTrace::default().generate(seed);
        let (counts, profile) = profile(&policy, records);
        let mut over_time = Counts::new([&policy]);
        profile
            .series
            .buckets
            .into_iter()
            .for_each(|bucket| over_time += &bucket);
        assert_eq!(over_time, counts);
        let refused = [profile.clients, profile.accounts].map(|all| {
            all.most_refused
                .iter()
                .map(|(_, one)| one.refused)
                .sum::<u64>()
        });
        assert_eq!(
            refused,
            [
                counts.denied.by("ip"),
                counts.denied.by("api_requests_per_minute") + counts.denied.by("action")
            ]
        );
        assert_eq!(
            profile.tiers.iter().map(|tier| tier.refused).sum::<u64>(),
            refused[1]
        );
    }
}

#[test]
fn accounts_stand_against_their_own_limits_and_tiers() {
    let (_, profile) = profile(&Policy::default(), Scenario::MixedDay.generate(1));
    let busiest = profile.accounts.busiest.iter().take(4);
    let busiest: Vec<_> = busiest
        .map(|(name, one)| (&**name, one.peak, one.limit))
        .collect();
    let expected = [
        ("partner", 1500, 5000),
        ("night-batch", 900, 600),
        ("trader", 660, 2400),
        ("newcomer", 280, 120),
    ];
    assert_eq!(busiest, expected);
    let by_tier: Vec<_> = profile.tiers.iter().map(|tier| tier.accounts).collect();
    assert_eq!(by_tier, [16, 9, 4, 3, 3, 3, 1, 1]);
}

#[test]
fn the_page_stands_alone_and_keeps_names_as_text() {
    let trace = r#"{"t": 0, "ip": "::1", "account": "</text><script>\"&", "repeat": 130}"#;
    let folder = Folder::new().with("a&b.jsonl", trace);
    folder.run("replay a&b.jsonl --report r.html").output();
    let page = folder.read("r.html");
    for part in [
        "<svg",
        "&lt;/text&gt;&lt;script&gt;",
        "a&amp;b",
        "id=\"lowest-ip-limit\">130<",
    ] {
        assert!(page.contains(part), "{part}");
    }
    for part in ["<script", "://", "src=", "href=", "url("] {
        assert!(!page.contains(part), "{part}");
    }
}

#[test]
fn the_page_stays_small_and_needs_no_traffic() {
    let line = |n: u64| {
        let (t, account) = (n * n * n * 20, format!("{n}{}", "<".repeat(3000)));
        format!(
            "{{\"t\": {t}, \"ip\": \"2001:db8:{n}::\", \"account\": \"{account}\", \"repeat\": 200}}\n"
        )
    };
    for trace in [String::new(), (0..500).map(line).collect()] {
        let folder = Folder::new().with("t.jsonl", trace);
        folder.run("replay t.jsonl --report r.html").output();
        assert!((1000..300_000).contains(&folder.read("r.html").len()));
    }
}
