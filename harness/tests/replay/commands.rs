//! `check-policy`, and what the commands do with their files.

use crate::{Folder, replay};
use ringlimit::Policy;

#[test]
fn check_policy_fills_in_the_built_in_values() {
    let ran = Folder::new()
        .with("p.toml", "\u{feff}[ip]\r\nlimit = 7\r\n")
        .run("check-policy p.toml");
    assert!(ran.output().contains("cancel = 30") && ran.output().contains("rpm = 2400"));
    assert_eq!(
        Policy::from_toml(ran.output()),
        Policy::builder().ip_limit(7).build()
    );
}

#[test]
fn a_bad_policy_is_named_with_its_line_and_cause() {
    let cases = [
        ("[ip]\nlimt = 5", "limt"),
        ("[ip]\nlimit = -1", "-1"),
        ("[ip]\nexempt = [\"10.0.0.0/33\"]", "10.0.0.0/33"),
        ("[[tiers]]\nmin_spend = 5\nrpm = 1", "must be 0"),
        ("strict = true\ntiers = [5]", "invalid type"),
    ];
    for (policy, cause) in cases {
        let folder = Folder::new().with("p.toml", policy).with("t.jsonl", "");
        for command in [
            "check-policy",
            "simulate --policy",
            "replay t.jsonl --policy",
        ] {
            folder
                .run(&format!("{command} p.toml"))
                .assert_refused(&["p.toml: line 2", cause]);
        }
    }
    Folder::new()
        .run("check-policy none.toml")
        .assert_refused(&["none.toml"]);
}

#[test]
fn no_output_replaces_an_input_or_another_output() {
    let folder = Folder::new()
        .with("t.jsonl", "{\"t\": 0}")
        .with("p", "")
        .with("old", "kept");
    let flags = [
        "--report ./t.jsonl",
        "--policy p --decisions p",
        "--decisions r --report ./r",
        "--report no/r",
    ];
    for flags in flags {
        folder
            .run(&format!("replay t.jsonl {flags}"))
            .assert_refused(&["cannot write"]);
    }
    folder
        .run("replay t.jsonl none.log --decisions old")
        .assert_refused(&["none.log"]);
    assert_eq!(
        (&*folder.read("t.jsonl"), &*folder.read("old")),
        ("{\"t\": 0}", "kept")
    );
}

#[test]
fn decisions_in_a_file_leave_the_summary_on_standard_output() {
    let folder = Folder::new().with("t.jsonl", "{\"t\": 0, \"repeat\": 3}");
    assert_eq!(
        folder.run("replay t.jsonl --json --decisions d").json()["admitted"],
        3
    );
    assert_eq!(
        folder.read("d"),
        "{\"line\": 1, \"admitted\": 3, \"status\": 200, \"headers\": {}}\n"
    );
}

#[test]
fn names_cannot_steer_the_terminal() {
    let summary = replay(
        "t.jsonl",
        r#"{"t": 0, "account": "\u001b[2J\n\u202e", "repeat": 121}"#,
        "",
    );
    assert!(
        summary.output().contains(r"\u{1b}[2J\n\u{202e}"),
        "{summary:?}"
    );
    let error = replay("t.jsonl", r#"{"t": 0, "\u001b[2J": 1}"#, "");
    error.assert_refused(&[r"\u{1b}[2J"]);
}

#[test]
fn a_flag_that_applies_to_no_file_draws_a_warning() {
    replay("t.csv", "t,ip\n0,::1", "--account-from client")
        .assert_warns("--account-from applies to none");
}

#[test]
fn a_reader_that_leaves_early_costs_neither_the_report_nor_the_check() {
    let folder = Folder::new().with("t.jsonl", "{\"t\": 0, \"account\": \"a\"}\n".repeat(5000));
    let ran = folder.shell("{ ringlimit replay t.jsonl --report r --decisions - --max-refused 0 || echo $? > status; } | head -n 1");
    assert_eq!(
        (ran.output().lines().count(), &*folder.read("status")),
        (1, "1\n")
    );
    assert!(folder.read("r").contains("4,880 requests"));
}

#[test]
fn an_input_past_the_stated_size_is_refused() {
    let trace = "{\"t\": 0}\n".repeat(3);
    assert_eq!(
        replay("t.jsonl", &trace, "--max-records 3 --json").json()["requests"],
        3
    );
    replay("t.jsonl", &trace, "--max-records 2").assert_refused(&[
        "line 3",
        "more than 2 records",
        "--max-records",
    ]);
}

#[test]
#[cfg(target_os = "linux")]
fn many_lines_fit_under_a_memory_cap_that_many_clients_outgrow() {
    let under_a_cap = |rows: &str| {
        let table = format!("{{ echo t,account,action; {rows}; }}");
        let replay = "ringlimit replay - --format table --json";
        Folder::new().shell(&format!("ulimit -d 40000; {table} | {replay}"))
    };
    // 80 MB of actions, which differ from line to line.
    assert_eq!(
        under_a_cap("seq -f 0,a,%02000.0f 40000").json()["requests"],
        40_000
    );
    under_a_cap("seq -f 0,%0100.0f 5000000").assert_refused(&["memory", "replay a shorter time"]);
}
