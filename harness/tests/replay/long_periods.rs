//! Checks on limits whose period is longer than the traffic.

use crate::{Folder, Ran};
use serde_json::json;

/// 2 March 2025.
const START: u64 = 1_740_873_600;
const DAY: u64 = 86_400;

/// acme makes 600 requests a day, and globex 20.
fn traffic(from: u64, seconds: u64) -> String {
    let request = |account, t| format!("{}\n", json!({"t": from + t, "account": account}));
    let acme = (0..seconds).step_by(144).map(|t| request("acme", t));
    let globex = (0..seconds).step_by(4320).map(|t| request("globex", t));
    acme.chain(globex).collect()
}

fn quota(limit: u64, period: &str) -> String {
    format!("limits = [{{ name = 'quota', limit = {limit}, by = ['account'], {period} }}]\n")
}

fn change(traffic: &str, old: &str, new: &str, most: &str) -> Ran {
    let folder = Folder::new()
        .with("t.jsonl", traffic)
        .with("old", old)
        .with("new", new);
    folder.run(&format!(
        "replay t.jsonl --policy new --against old --max-newly-refused {most}"
    ))
}

const MONTHS: [&str; 3] = ["per = '30d'", "resets = 'month'", "resets = 'billing'"];

#[test]
fn a_cut_that_one_day_cannot_reach_fails_by_projection() {
    let day = traffic(START, DAY);
    for month in MONTHS {
        let ran = change(&day, &quota(20_000, month), &quota(2000, month), "0");
        ran.assert_failed(&[
            "failed by projection",
            "only 24 hours",
            "acme would need 18,0",
            "has 2,000",
        ]);
        assert!(
            !ran.stdout.contains("nobody fares") && !ran.stderr.contains("globex"),
            "{ran:?}"
        );
        change(&day, &quota(20_000, month), &quota(19_000, month), "0").output();
    }
    let bucket = |size| quota(size, &format!("per = '30d', burst = {size}"));
    change(&day, &bucket(20_000), &bucket(2000), "0").assert_failed(&["projection"]);
}

#[test]
fn any_change_that_tightens_a_long_limit_is_projected() {
    let (day, month) = (traffic(START, DAY), MONTHS[0]);
    let day = format!(
        "{}\n{day}",
        json!({"t": START, "op": "plan", "account": "acme", "plan": "pro"})
    );
    let pro = |value| quota(2000, month) + &format!("plans.pro.limits.quota = {value}");
    let changes = [
        (String::new(), quota(2000, month)),
        (quota(2000, "per = '1d'"), quota(2000, month)),
        (
            quota(2000, "per = '30d', shadow = true"),
            quota(2000, month),
        ),
        (pro(20_000), pro(10_000)),
    ];
    for (old, new) in changes {
        change(&day, &old, &new, "0").assert_failed(&["projection"]);
        // What is as tight as before, or looser, harms nobody.
        assert!(
            change(&day, &new, &new, "0")
                .output()
                .contains("nobody fares differently")
        );
        change(&day, &new, &old, "0").output();
    }
}

#[test]
fn a_projection_is_held_against_the_count_or_the_share() {
    // Of 18,600 requests in a month, about 2,000 would be refused.
    let run = |most| change(&traffic(START, DAY), "", &quota(16_000, MONTHS[0]), most).code;
    assert_eq!(
        ["1900", "2100", "10%", "12%"].map(run),
        [1, 0, 1, 0].map(Some)
    );
}

#[test]
fn a_calendars_period_is_covered_only_from_its_start_to_its_end() {
    let run = |from, days| {
        change(
            &traffic(from, days * DAY),
            "",
            &quota(500, "resets = 'day'"),
            "0",
        )
    };
    run(START + DAY / 2, 1).assert_failed(&["by projection"]);
    run(START + DAY / 2, 2).assert_failed(&["failed by 100"]);
}

#[test]
fn max_refused_projects_too_and_the_results_show_it() {
    let folder = Folder::new()
        .with("t.jsonl", traffic(START, DAY))
        .with("p", quota(2000, MONTHS[0]));
    let ran = folder.run("replay t.jsonl --policy p --max-refused 0 --report r");
    ran.assert_failed(&["--max-refused 0 failed by projection"]);
    assert!(ran.stdout.contains("acme would need") && folder.read("r").contains("Would need"));
    let first = &folder.run("replay t.jsonl --policy p --json").json()["projected"]["most"][0];
    assert_eq!(
        json!([first["client"], first["limit"], first["has"]]),
        json!(["acme", "quota", 2000])
    );
}

#[test]
fn a_cut_is_undecidable_on_a_few_minutes() {
    let (old, new) = (quota(20_000, MONTHS[0]), quota(2000, MONTHS[0]));
    change(&traffic(START, 600), &old, &new, "0")
        .assert_failed(&["failed as undecidable", "only 10 minutes"]);
}
