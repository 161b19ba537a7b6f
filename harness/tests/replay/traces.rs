use crate::{Folder, cases::traces, replay};
use ringlimit_harness::{generate::SmallTrace, replay::input::trace::parse_line};

fn at(times: &[&str]) -> String {
    times
        .iter()
        .map(|t| format!("{{\"t\": {t}, \"account\": \"a\"}}\n"))
        .collect()
}

#[test]
fn times_are_exact_to_the_nanosecond_from_any_origin() {
    let times = [
        "1700000060",
        "1700000059.999999999",
        "1.700000000000000002e9",
        "17000000000000000010E-10",
        "1700000059.9999999999999999999",
    ];
    let ran = replay("t.jsonl", at(&times), "--decisions -");
    assert_eq!(ran.each("/line"), "4 3 2 5 1");
    assert_eq!(ran.remaining(), "119 118 117 116 117");

    let far = at(&["9000000000000000000.9", "9000000000000000060"]);
    assert_eq!(
        replay("t.jsonl", far, "--decisions -").remaining(),
        "119 119"
    );
    let tiny = at(&["1e-400", "-0.0", "0e999"]);
    assert_eq!(
        replay("t.jsonl", tiny, "--decisions -").each("/line"),
        "1 2 3"
    );
}

#[test]
fn a_trace_spans_up_to_100_years() {
    let ran = replay(
        "t.jsonl",
        at(&["5", "3155759945", "3155760005"]),
        "--decisions - --report r",
    );
    assert_eq!(ran.remaining(), "119 119 119");
    replay("t.jsonl", at(&["5", "4000000000"]), "")
        .assert_refused(&["t.jsonl: line 2", "100 years"]);
}

#[test]
fn the_largest_repeats_and_costs_are_counted_exactly() {
    let trace = r#"
        {"t": 0, "ip": "203.0.113.7", "account": "a", "repeat": 100000000}
        {"t": 0, "account": "b", "action": "cancel", "repeat": 1e8}
        {"t": 0, "key": "unknown", "repeat": 100000000}
        {"t": 0, "repeat": 100000000}
        {"t": 0, "account": "c", "cost": 9223372036854775808, "repeat": 100000000}"#;
    let expected = serde_json::json!({
        "requests": 500_000_000,
        "admitted": 100_000_150,
        "unauthorized": 100_000_000,
        "denied": {"ip": 99_980_000, "api_requests_per_minute": 100_019_880, "action": 99_999_970},
        "skipped": 0,
        "clients": 1,
        "accounts": 3,
        "most_refused": [
            {"account": "c", "limit": "api_requests_per_minute", "requests": 100_000_000},
            {"account": "b", "limit": "action", "requests": 99_999_970},
            {"client": "203.0.113.7", "limit": "ip", "requests": 99_980_000},
            {"account": "a", "limit": "api_requests_per_minute", "requests": 19_880},
        ],
    });
    let mut summary = replay("t.jsonl", trace, "--json --report r.html").json();
    let sizing = summary.as_object_mut().unwrap().remove("sizing").unwrap();
    assert_eq!(summary, expected);
    assert_eq!(sizing[0]["needed"]["100"], 100_000_000);
    assert_eq!(sizing[1]["needed"]["100"], u64::MAX);
}

#[test]
fn a_malformed_line_is_named_with_its_cause() {
    let cases = [
        (r#"{"t": 0"#, "not valid JSON"),
        (r#"{"t": 0} {"t": 1}"#, "not valid JSON"),
        (r#"[0]"#, "not a JSON object"),
        (r#"{"ip": "203.0.113.7"}"#, "t is missing"),
        (r#"{"t": -0.5}"#, "negative"),
        (r#"{"t": -1e-30}"#, "negative"),
        (r#"{"t": 1e400}"#, "out of range"),
        (r#"{"t": "5"}"#, "t must be a number"),
        (r#"{"t": 0, "t": 1}"#, "t is given twice"),
        (r#"{"t": 0, "acount": "a"}"#, "unknown field \"acount\""),
        (r#"{"t": 0, "amount": "1"}"#, "unknown field \"amount\""),
        (r#"{"t": 0, "key": "k", "account": "a"}"#, "never both"),
        (r#"{"t": 0, "account": 7}"#, "account must be a string"),
        (r#"{"t": 0, "ip": "203.0.113"}"#, "not an address"),
        (r#"{"t": 0, "cost": 0}"#, "cost is"),
        (r#"{"t": 0, "cost": 1.5}"#, "cost is"),
        (r#"{"t": 0, "cost": 9223372036854775809}"#, "cost is"),
        (r#"{"t": 0, "repeat": 100000001}"#, "repeat is"),
        (r#"{"t": 0, "op": "pay"}"#, "op is \"pay\""),
        (r#"{"t": 0, "op": "key", "key": "k"}"#, "account is missing"),
        (
            r#"{"t": 0, "op": "revoke", "key": "k", "repeat": 2}"#,
            "unknown field",
        ),
        (
            r#"{"t": 0, "op": "spend", "account": "a", "amount": "-1"}"#,
            "negative",
        ),
        (
            r#"{"t": 0, "op": "refund", "account": "a", "amount": "0.000000001"}"#,
            "8 decimals",
        ),
        (
            r#"{"t": 0, "op": "override", "account": "a"}"#,
            "rpm is missing",
        ),
        (
            r#"{"t": 0, "op": "override", "account": "a", "rpm": -1}"#,
            "rpm is",
        ),
        (
            r#"{"t": 0, "op": "override", "account": "a", "rpm": 10000001}"#,
            "rpm is",
        ),
        (r#"{"t": 0, "duration": -1}"#, "in duration"),
        (r#"{"t": 0, "duration": "1"}"#, "duration must be a number"),
        (
            r#"{"t": 0, "op": "override", "account": "a", "limit": "b"}"#,
            "value is missing",
        ),
        (
            r#"{"t": 0, "op": "override", "account": "a", "value": 1}"#,
            "limit is missing",
        ),
        (
            r#"{"t": 0, "op": "override", "account": "a", "limit": "b", "value": 1, "rpm": 1}"#,
            "unknown field \"rpm\"",
        ),
        (
            r#"{"t": 0, "op": "override", "account": "a", "limit": "b", "value": 1e14}"#,
            "value is",
        ),
        (
            r#"{"t": 0, "op": "override", "account": "a", "rpm": 1, "until": -1}"#,
            "in until",
        ),
        (
            r#"{"t": 0, "op": "billing_day", "account": "a", "day": 32}"#,
            "day is",
        ),
        (
            r#"{"t": 0, "op": "billing_day", "account": "a", "day": 0}"#,
            "day is",
        ),
        (
            r#"{"t": 0, "op": "policy", "toml": "strict = 1"}"#,
            "expected a boolean",
        ),
    ];
    for (line, cause) in cases {
        let ran = replay(
            "t.jsonl",
            format!("{{\"t\": 0}}\r\n\r\n{line}\r\n"),
            "--decisions -",
        );
        ran.assert_refused(&["t.jsonl: line 3", cause]);
    }
}

#[test]
fn oversized_input_is_refused() {
    let long = format!("{{\"t\": 0, \"action\": \"{}\"}}", "a".repeat(5 << 20));
    replay("t.jsonl", long, "").assert_refused(&["line 1", "4 MiB"]);
    let deep = format!("{{\"t\": 0, \"ip\": {}}}", "[".repeat(500_000));
    replay("t.jsonl", deep, "").assert_refused(&["line 1"]);
}

#[test]
fn a_refused_operation_is_skipped_with_a_warning() {
    let trace = r#"{"t": 0, "op": "refund", "account": "a", "amount": "1"}
        {"t": 0, "op": "revoke", "key": "sk-live-0123456789abcdef"}
        {"t": 0, "op": "policy", "toml": "strict = true"}
        {"t": 1, "account": "a"}"#;
    let ran = replay("t.jsonl", trace, "--json");
    assert_eq!(
        (&ran.json()["skipped"], &ran.json()["admitted"]),
        (&3.into(), &1.into())
    );
    ran.assert_warns("t.jsonl: line 1: skipped: a refund");
    ran.assert_warns("line 2: skipped: the key ****cdef is unknown");
    ran.assert_warns("line 3: skipped: strict");
}

#[test]
fn an_idle_account_keeps_its_spend_override_and_keys() {
    let trace = r#"{"t": 0, "account": "paid"}
        {"t": 0, "account": "custom"}
        {"t": 0, "account": "plain"}
        {"t": 1, "op": "spend", "account": "paid", "amount": "10"}
        {"t": 1, "op": "override", "account": "custom", "rpm": 7}
        {"t": 1, "op": "key", "key": "k", "account": "plain"}
        {"t": 50, "key": "k"}
        {"t": 70, "key": "k"}
        {"t": 500, "account": "paid"}
        {"t": 500, "account": "custom"}
        {"t": 500, "key": "k"}
        {"t": 500, "account": "plain"}"#;
    // Idle accounts are dropped only beside so many others.
    let other = |number| format!("\n{{\"t\": 60, \"account\": \"other-{number}\"}}");
    let trace = trace.to_owned() + &String::from_iter((0..50_100).map(other));
    let remaining = replay("t.jsonl", trace, "--decisions -").remaining();
    let others = "119 ".repeat(50_100);
    assert!(remaining == format!("119 119 119 118 {others}118 299 6 119 118"));
}

#[test]
fn files_merge_by_time_and_then_in_their_order() {
    let folder = Folder::new()
        .with("a.jsonl", at(&["2", "1"]))
        .with("b.csv", "t,account\n1,a\n0,a\n");
    let ran = folder.run("replay a.jsonl b.csv --decisions -");
    assert_eq!(ran.each("/file"), "b.csv a.jsonl b.csv a.jsonl");
    assert_eq!(ran.each("/line"), "3 2 2 1");
    assert_eq!(ran.remaining(), "119 118 117 116");
}

#[test]
fn records_run_in_time_order_however_far_they_are_from_it() {
    for stride in [3, 1500] {
        let times = Vec::from_iter((0..3000).map(|line| (line ^ stride) / 2));
        let text = String::from_iter(times.iter().map(|t| format!("{{\"t\": {t}}}\n")));
        let mut lines = Vec::from_iter(1..=times.len());
        lines.sort_by_key(|line| times[line - 1]);
        let lines = Vec::from_iter(lines.iter().map(usize::to_string));
        let ran = replay("t.jsonl", text, "--decisions -");
        assert_eq!(ran.each("/line"), lines.join(" "));
    }
}

#[test]
fn a_record_reads_back_as_it_prints() {
    let written = String::from_iter(traces("kinds").into_iter().map(|case| case.trace));
    let written = written
        .lines()
        .map(|line| parse_line(line.as_bytes()).unwrap());
    for record in written.chain((0..20).flat_map(|seed| SmallTrace::default().generate(seed).1)) {
        assert_eq!(parse_line(record.to_string().as_bytes()).unwrap(), record);
    }
}

#[test]
fn records_that_are_sorted_in_a_temporary_file_keep_their_order_and_their_parts() {
    // Long ids make several runs of few lines, with some longer than what is read at once.
    let times = Vec::from_iter((0..1200).map(|line| 500 + line * 7919 % 300));
    let line = |(at, t): (usize, &usize)| {
        let id = "x".repeat(if at % 100 == 0 { 40_000 } else { 5000 });
        format!(
            "{{\"t\": {t}, \"account\": \"a\", \"id\": \"{id}\", \"cost\": {}}}\n",
            1 + at % 2 * 300
        )
    };
    let folder = Folder::new().with(
        "t.jsonl",
        String::from_iter(times.iter().enumerate().map(line)),
    );
    let folder = folder.with("p", "tiers = [{ min_spend = 0, rpm = 250 }]");
    let mut lines = Vec::from_iter(1..=times.len());
    lines.sort_by_key(|line| times[line - 1]);
    let expected = |field: fn(&usize) -> usize| {
        Vec::from_iter(lines.iter().map(|it| field(it).to_string())).join(" ")
    };
    // With no folder to write in, they stay in memory.
    for setting in ["", "export TMPDIR=/nowhere;"] {
        let ran = folder.shell(&format!(
            "{setting} ringlimit replay t.jsonl --policy p --decisions -"
        ));
        assert_eq!(ran.each("/line"), expected(|&line| line));
        assert_eq!(ran.each("/status"), expected(|line| [429, 200][line % 2]));
    }
}
