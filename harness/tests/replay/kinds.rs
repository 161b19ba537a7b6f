//! Buckets, calendars, places in flight, shadows, own limits, blocked addresses and styles of header.

use crate::{Folder, Ran};
use serde_json::{Value, json};

const EACH_KIND: &str = r#"
tiers = []
ip.blocked = ["192.0.2.0/24"]
limits = [
    { name = "smooth", limit = 2, per = "500ms", burst = 50, by = ["account"] },
    { name = "monthly", limit = 5000, resets = "month", time_zone = "Europe/Berlin", by = ["account"] },
    { name = "streams", limit = 4, in_flight = true, by = ["account"] },
    { name = "trial", limit = 3, per = "10s", by = ["address"], shadow = true },
]
"#;

fn run(policy: &str, records: &[Value], flags: &str) -> Ran {
    let trace = String::from_iter(records.iter().map(|record| format!("{record}\n")));
    let folder = Folder::new()
        .with("p", policy)
        .with("old", "")
        .with("t.jsonl", trace);
    folder.run(&format!("replay t.jsonl --policy p {flags}"))
}

fn words(ran: &Ran) -> String {
    Vec::from_iter(ran.output().split_whitespace()).join(" ")
}

#[test]
fn each_kind_is_in_the_summary_and_the_json() {
    let records = [json!({"t": 0, "ip": "::1", "account": "a", "duration": 1, "repeat": 6})];
    let shown = words(&run(EACH_KIND, &records, ""));
    for row in [
        "smooth 2 per 500 ms, burst 50 6 0 burst 5",
        "monthly 5,000 per month in Europe/Berlin 6 0 5",
        "streams 4 at once 6 2 6 a (2)",
        "Would refuse most trial 3 per 10 seconds 6 1 4 a (1)",
    ] {
        assert!(shown.contains(row), "no {row:?} in {shown}");
    }
    let summary = run(EACH_KIND, &records, "--json").json();
    let field = |name| Value::from_iter((0..4).map(|at| summary["limits"][at][name].clone()));
    assert_eq!(
        field("kind"),
        json!(["bucket", "calendar", "in_flight", "rolling"])
    );
    assert_eq!(field("period_seconds"), json!([0.5, 2_592_000, null, 10]));
    assert_eq!(summary["would_deny"], json!({"trial": 1}));
    assert_eq!(summary["denied"]["trial"], 0);
}

#[test]
fn a_shadow_counts_every_repeat_where_nothing_else_counts() {
    let policy = "limits = [{ name = 'trial', limit = 3, per = '1m', by = [], shadow = true }]";
    let summary = run(
        policy,
        &[json!({"t": 0, "repeat": 10})],
        "--json --max-refused 0",
    )
    .json();
    assert_eq!(
        json!([summary["admitted"], summary["would_deny"]["trial"]]),
        json!([10, 7])
    );
}

#[test]
fn a_blocked_address_gets_403_and_is_charged_nothing() {
    let records = [
        json!({"t": 0, "ip": "192.0.2.7", "account": "a", "repeat": 100_000_000}),
        json!({"t": 0, "ip": "::1", "account": "a"}),
    ];
    let ran = run(EACH_KIND, &records, "--decisions -");
    assert_eq!(
        (&*ran.each("/status"), &*ran.remaining()),
        ("403 200", "- 3")
    );
    let summary = run(EACH_KIND, &records, "--json --max-refused 0").json();
    let counts = ["blocked", "unauthorized", "clients"].map(|name| &summary[name]);
    assert_eq!(json!(counts), json!([100_000_000, 0, 1]));
    let ran = run(EACH_KIND, &records, "--against old --max-newly-refused 0");
    ran.assert_failed(&["account a: 120 from a blocked address"]);
    assert!(ran.stdout.contains("Blocked address"));
}

#[test]
fn a_decision_line_has_the_policys_styles_of_header() {
    let policy = "header_styles = ['ietf', 'sdk']\nip.limit = 1";
    let records = [json!({"t": 0.25, "ip": "::1", "repeat": 2})];
    let headers = json!({
        "RateLimit-Policy": "\"ip\";q=1;w=60",
        "RateLimit": "\"ip\";r=0;t=60",
        "retry-after-ms": "59750",
        "Retry-After": "60",
    });
    assert_eq!(
        run(policy, &records, "--decisions -").json()["headers"],
        headers
    );
}

#[test]
fn an_end_is_on_the_scale_of_t_from_any_origin() {
    let policy =
        "limits = [{ name = 'daily', limit = 9, per = '1d', by = ['account'], headers = true }]";
    for start in [0, 1_741_078_800u64, 6_000_000_000_000] {
        let request = |t| json!({"t": start + t, "account": "a"});
        let records = [
            json!({"t": start, "op": "override", "account": "a", "rpm": 7, "until": start + 10}),
            json!({"t": start, "op": "override", "account": "a", "limit": "daily", "value": 5, "until": start + 20}),
            json!({"t": start, "op": "override", "account": "b", "rpm": 1, "until": 9e18}),
            json!({"t": start, "op": "override", "account": "a", "limit": "absent", "value": null}),
            request(9),
            request(10),
            request(20),
            json!({"t": start + 20, "account": "b"}),
        ];
        let ran = run(policy, &records, "--decisions -");
        assert_eq!(ran.each("/headers/X-RateLimit-Limit"), "7 120 120 1");
        assert_eq!(ran.each("/headers/X-RateLimit-Limit-daily"), "5 5 9 9");
        ran.assert_warns("line 4: skipped");
    }
}

#[test]
fn a_bucket_reads_t_to_the_nanosecond() {
    let policy = "limits = [{ name = 'pace', limit = 1, per = '1ms', burst = 1, by = [] }]";
    let times = [
        "1741078800.000000001",
        "1741078800.001",
        "1741078800.001000001",
    ];
    let trace = times.map(|t| format!("{{\"t\": {t}}}\n")).concat();
    let ran = (Folder::new().with("p", policy).with("t.jsonl", trace))
        .run("replay t.jsonl --policy p --decisions -");
    assert_eq!(ran.each("/status"), "200 429 200");
}

#[test]
fn a_calendar_refuses_times_that_are_no_dates() {
    run(EACH_KIND, &[json!({"t": 1_741_078_800_000u64})], "").assert_refused(&["in seconds"]);
}

#[test]
fn an_idle_account_is_dropped_only_with_nothing_to_lose() {
    let policy = "limits = [{ name = 'trial', limit = 1, resets = 'year', by = ['account'], shadow = true }]";
    let request = |t: u64, account: &str| json!({"t": t, "account": account});
    // The year 1972 has 366 days, and idle accounts are dropped only beside so many others.
    let (start, end) = (730 * 86_400, 1096 * 86_400 - 1);
    let others = (0..50_100).map(|number| request(start, &format!("other-{number}")));
    let records = Vec::from_iter(
        [request(start, "a")]
            .into_iter()
            .chain(others)
            .chain([request(end, "a")]),
    );
    assert_eq!(
        run(policy, &records, "--json").json()["would_deny"]["trial"],
        1
    );
}

#[test]
fn simulate_and_check_policy_take_each_kind() {
    let folder = Folder::new().with("p", EACH_KIND);
    let simulated = folder.run("simulate cancel-storm --policy p --trace t.jsonl --json");
    assert!(
        ["smooth", "streams"]
            .iter()
            .all(|name| simulated.json()["denied"][name] != 0)
    );
    assert_eq!(
        simulated.json(),
        folder.run("replay t.jsonl --policy p --json").json()
    );
    let printed = folder.run("check-policy p").stdout;
    for part in [
        "burst = 50",
        "Europe/Berlin",
        "in_flight = true",
        "shadow = true",
        "192.0.2.0/24",
    ] {
        assert!(printed.contains(part), "no {part:?} in {printed}");
    }
}
