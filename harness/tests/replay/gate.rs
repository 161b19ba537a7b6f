//! The checks that fail a build, and the warnings of checks that could not.

use crate::{Folder, replay};
use serde_json::json;

/// 100 requests: 70 of acme, 20 of globex, and 10 with a wrong key.
const TRAFFIC: &str = r#"{"t": 0, "ip": "203.0.113.7", "account": "acme", "repeat": 70}
{"t": 1, "ip": "203.0.113.8", "account": "globex", "action": "cancel", "repeat": 20}
{"t": 2, "ip": "203.0.113.9", "key": "?", "repeat": 10}"#;

fn quota(limit: u32) -> String {
    format!("[[limits]]\nname = 'quota'\nlimit = {limit}\nper = '1m'\nby = ['account']\n")
}

#[test]
fn max_refused_counts_429s_to_the_request() {
    let folder = Folder::new().with("t.jsonl", TRAFFIC).with("p", quota(41));
    let run = |most| {
        folder.run(&format!(
            "replay t.jsonl --policy p --json --report r --max-refused {most}"
        ))
    };
    for most in ["29", "29%", "100%"] {
        assert_eq!(run(most).json()["denied"]["quota"], 29);
    }
    for most in ["28", "28.9%"] {
        let ran = run(most);
        ran.assert_failed(&[
            &format!("--max-refused {most} failed by 1: 29 of 100"),
            "account acme: 29 by the quota limit",
        ]);
        assert!(ran.stdout.contains("\"requests\":100") && folder.read("r").ends_with("</html>"));
    }
    for most in ["many", "101%", "1.5", "NaN%"] {
        run(most).assert_refused(&["--max-refused"]);
    }
    folder
        .run("simulate window-edge --max-refused 239")
        .assert_failed(&["failed by 1"]);
}

#[test]
fn max_skipped_counts_lines_and_refused_operations() {
    let log = format!(
        "::1 - - [04/Mar/2025:09:00:00 +0000]\n{}",
        "noise\n".repeat(99)
    );
    replay("a.log", &log, "--max-skipped 99%").assert_warns("which is 99.0% of the file");
    replay("a.log", &log, "--max-skipped 1%")
        .assert_failed(&["--max-skipped 1% failed by 98: 99 of 100"]);
    let trace = "{\"t\": 0}\n{\"t\": 0, \"op\": \"revoke\", \"key\": \"k\"}";
    replay("t.jsonl", trace, "--max-skipped 0").assert_failed(&["1 of 2"]);
}

#[test]
fn against_tells_who_fares_differently_and_by_which_limit() {
    let folder = (Folder::new().with("t.jsonl", TRAFFIC))
        .with("new", quota(60))
        .with("old", "[actions]\ncancel = 15");
    let run = |flags| {
        folder.run(&format!(
            "replay t.jsonl --policy new --against old {flags}"
        ))
    };
    let against = &run("--json --max-newly-refused 10%").json()["against"];
    assert_eq!(
        json!([against["newly_refused"], against["newly_admitted"]]),
        json!([10, 5])
    );
    assert_eq!(
        against["worse"]["most"],
        json!([{"account": "acme", "limit": "quota", "requests": 10}])
    );
    assert_eq!(
        against["better"]["most"],
        json!([{"account": "globex", "limit": "action", "requests": 5}])
    );

    let ran = run("--report r --max-newly-refused 9");
    ran.assert_failed(&[
        "--max-newly-refused 9 failed by 1",
        "account acme: 10 by the quota limit",
    ]);
    assert!(
        ran.stdout.contains("account acme  10  by quota")
            && ran.stdout.contains("account globex  5  by action"),
        "{ran:?}"
    );
    let page = folder.read("r");
    let (opening, _) = page.split_once("<h2").unwrap();
    assert!(
        ["newly refuses 10 requests", "acme", "quota", "globex"]
            .iter()
            .all(|part| opening.contains(part))
    );

    let same = folder.run("simulate flood --policy old --against old --max-newly-refused 0");
    assert!(same.output().contains("nobody fares differently"));
    folder
        .run("replay t.jsonl --max-newly-refused 0")
        .assert_refused(&["--against"]);
    run("--report old").assert_refused(&["cannot write old"]);
}

#[test]
fn an_account_is_named_where_its_address_is_newly_refused() {
    let folder = Folder::new()
        .with("t.jsonl", TRAFFIC)
        .with("new", "[ip]\nlimit = 69")
        .with("old", "");
    let ran = folder.run("replay t.jsonl --policy new --against old --max-newly-refused 0");
    ran.assert_failed(&["account acme: 1 by the IP limit; client 203.0.113.7: 1 by the IP limit"]);
}

#[test]
fn the_json_summary_counts_callers_with_or_without_a_report() {
    let folder = Folder::new()
        .with("t.jsonl", TRAFFIC)
        .with("p", "[ip]\nlimit = 50\n[actions]\ncancel = 15");
    let summary = folder.run("replay t.jsonl --policy p --json").json();
    assert_eq!(
        json!([summary["clients"], summary["accounts"]]),
        json!([3, 2])
    );
    let most = json!([
        {"client": "203.0.113.7", "limit": "ip", "requests": 20},
        {"account": "globex", "limit": "action", "requests": 5},
    ]);
    assert_eq!(summary["most_refused"], most);
    assert_eq!(
        folder
            .run("replay t.jsonl --policy p --json --report r")
            .json(),
        summary
    );
}

#[test]
fn each_part_of_a_policy_that_met_no_request_draws_a_warning() {
    let policy = quota(5)
        + "counts = 'tokens'\n[actions]\ncancel = 1\nexport = 1\n[[routes]]\nmethods = ['POST']\npath = '/login'\naction = 'login'";
    let folder = Folder::new()
        .with("t.jsonl", TRAFFIC)
        .with("p", policy)
        .with("a.csv", "account,plan\ninitech,pro");
    let ran = folder.run("replay t.jsonl --policy p --accounts a.csv");
    for part in [
        "the limit \"quota\"",
        "the action \"export\"",
        "the route \"POST /login\"",
        "the accounts file",
    ] {
        ran.assert_warns(&format!("{part} met no request"));
    }
    ran.assert_warns("a plan that the policy lacks");
    let met = r#"{"t": 0, "account": "initech", "method": "post", "path": "/login", "amounts": {"tokens": 1}}
        {"t": 0, "account": "a", "action": "cancel"}
        {"t": 0, "account": "a", "action": " Export"}"#;
    let folder = folder
        .with("t.jsonl", met)
        .with("a.csv", "account\ninitech");
    assert_eq!(
        folder
            .run("replay t.jsonl --policy p --accounts a.csv")
            .stderr,
        ""
    );
}

#[test]
fn a_check_refuses_a_log_of_refusals_and_an_empty_one() {
    let line =
        |result| format!("{{\"t\":0,\"ip\":\"::1\",\"account\":\"a\",\"result\":{result}}}\n");
    let refusals = [
        line(r#"{"status":429,"denied_by":"ip"}"#),
        line(r#"{"status":401}"#),
        line(r#"{"status":200,"would_deny":["trial"]}"#),
    ]
    .concat();
    let folder = (Folder::new().with("p", "").with("empty.jsonl", ""))
        .with("few.jsonl", &refusals)
        .with("many.jsonl", refusals.repeat(10))
        .with("all.jsonl", refusals + &line(r#"{"status":200}"#));
    for check in ["--max-refused 0", "--against p --max-newly-refused 0"] {
        let run = |files: &str| folder.run(&format!("replay {files} {check}"));
        for files in [
            "few.jsonl",
            "empty.jsonl",
            "few.jsonl empty.jsonl",
            "all.jsonl many.jsonl",
        ] {
            run(files).assert_refused(&["--log-all"]);
        }
        run("all.jsonl").output();
        run("all.jsonl few.jsonl").output();
    }
    folder.run("replay few.jsonl").assert_warns("--log-all");
}
