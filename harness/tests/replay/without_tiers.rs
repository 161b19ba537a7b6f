//! A policy under which only a plan or an override limits an account's requests a minute.

use crate::Folder;

const POLICY: &str = r#"
tiers = []
limits = [{ name = "rpm", limit = 1000, per = "1m", by = ["account"] }]
plans.slow.rpm = 10
"#;

const TRACE: &str = r#"{"t": 0, "op": "plan", "account": "small", "plan": "slow"}
{"t": 0, "account": "large", "repeat": 1200}
{"t": 0, "account": "small", "repeat": 30}"#;

fn folder() -> Folder {
    Folder::new().with("p", POLICY).with("t.jsonl", TRACE)
}

#[test]
fn the_summary_and_the_report_show_an_account_with_no_limit() {
    let folder = folder();
    let ran = folder.run("replay t.jsonl --policy p --report r.html");
    let row = |start: &str| {
        let mut lines = ran.output().lines();
        let line = lines.find(|line| line.trim_start().starts_with(start));
        Vec::from_iter(line.unwrap().split_whitespace()).join(" ")
    };
    assert!(
        row("large").starts_with("large 1,200 200 1,200 no limit"),
        "{ran:?}"
    );
    assert!(row("small").starts_with("small 30 20 30 10"), "{ran:?}");
    // Each of these is found with its limit out of the way.
    assert!(row("rpm").contains(" 1,230 200 1,200 "), "{ran:?}");
    assert!(row("Lowest").ends_with("account 1,000"), "{ran:?}");
    let page = folder.read("r.html");
    assert!(page.contains("No plan") && page.contains("has no tiers"));
    assert!(!page.contains("4,294,967,295"));
}

#[test]
fn a_policy_that_leaves_it_open_is_refused() {
    let folder = folder().with("p", POLICY.replace("tiers = []", ""));
    (folder.run("replay t.jsonl --policy p")).assert_refused(&["tiers = []", "[[tiers]]"]);
}
