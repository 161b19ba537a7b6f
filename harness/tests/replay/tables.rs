//! Tables and JSON logs.

use crate::replay;

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let clean = "t,account,cost\n0.5,ä,2\n1059.25,ä,3\n1060,ä,\n";
    let utf16 = |text: &str| {
        text.encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>()
    };
    let saved: [Vec<u8>; 11] = [
        clean.into(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        clean.replace('\n', "\r").into(),
        utf16(&format!("\u{feff}{}", clean.replace(',', "\t"))),
        format!("sep=;\n{}", clean.replace(',', ";").replace('.', ",")).into(),
        format!("Time,March\n\n,,\n{clean},,\n\n{}", "t,account,cost").into(),
        clean.replace(',', " , ").into(),
        clean
            .replace("1059.25", "\"1,059.25\"")
            .replace(",2", ",2.0")
            .into(),
        "Cost,Note,ACCOUNT,Time\n2,\"a,\nb\",\"ä\",0.5\n3,,ä,1059.25\n,,ä,1060".into(),
        "t,account,cost,\n0.5,ä,2,\n1059.25, \"ä\",3\n1060,ä\n".into(),
        "t,key,account,cost\n0.5,k,ä,2\n1059.25,,ä,3\n1060,k,ä,-\n".into(),
    ];
    for table in saved {
        let remaining = replay("t.csv", &table, "--decisions -").remaining();
        assert_eq!(
            remaining,
            "118 117 116",
            "{}",
            String::from_utf8_lossy(&table)
        );
    }
}

#[test]
fn spellings_of_one_moment_tie() {
    let times = [
        "2025-03-04T09:00:00.500000001Z",
        "1741078800.5",
        "2025-03-04T09:00:00.5Z",
        "2025-03-04 09:00:00.5000000",
        "2025-03-04T14:30:00.5+05:30",
        "2025-03-04 04:00:00.5-05",
        "2025-03-04 10:00:00.5 +0100",
        "2025-03-04 09:00:00.5 UTC",
        "2025/3/4 9:00:00.5",
        "20250304T090000.5Z",
        "04/Mar/2025:09:00:00.5 +0000",
        "04.03.2025 09:00:00.5",
        "4 Mar 2025 09:00:00.5",
        "2025-03-04T09:00:00.499999999",
    ];
    let ran = replay(
        "t.csv",
        format!("timestamp\n{}", times.join("\n")),
        "--decisions -",
    );
    assert_eq!(ran.each("/line"), "15 3 4 5 6 7 8 9 10 11 12 13 14 2");
    ran.assert_warns("all rows are the one account");
    assert!(ran.remaining().ends_with("107 106"));
}

#[test]
fn lines_are_those_of_the_file() {
    let table = "Title\r\n\r\nt,ip,note\r\n\r\n0,::1,\"a\r\nb\"\r\n\r\n\r\n1,,\r\n2,::1,";
    let ran = replay("t.csv", table, "--decisions -");
    assert_eq!(ran.each("/line"), "5 9 10");
    assert_eq!(ran.remaining(), "19999 - 19998");
}

#[test]
fn a_row_that_cannot_be_read_is_named_with_its_cause() {
    let cases: [(&[u8], &str); 11] = [
        (b"soon,,,", "neither seconds nor an ISO 8601"),
        (b"01/02/2025 10:00:00,,,", "order of day and month"),
        (b"01/02/25 10:00:00,,,", "ISO 8601"),
        (b"2025-03-04,,,", "date and time"),
        (b"-1,,,", "negative"),
        (b",::1,,", "time is missing"),
        (b"1,999.1.1.1,,", "not an address"),
        (b"1,,a,0", "cost is"),
        (b"1,,a,1,000", "5 cells"),
        (b"1,,\"a,1\n2,,b,1", "never closed"),
        (b"1,,M\xfcller,1", "not UTF-8"),
    ];
    for (row, cause) in cases {
        let table = [b"t,ip,account,cost\n0,,,\n", row].concat();
        replay("t.csv", table, "").assert_refused(&["t.csv: line 3", cause]);
    }
    replay("t.tsv", "t\tcost\n1\t1,000", "").assert_refused(&["line 2", "thousands or decimals"]);
    replay("t.csv", "t;cost\n1;1.000", "").assert_refused(&["line 2", "thousands or decimals"]);
}

#[test]
fn columns_can_be_chosen() {
    let table = "time,timestamp,key\n900,0,a\n0,1,a\n";
    let run = |flags| replay("t.csv", table, &format!("--decisions - {flags}"));
    run("").assert_refused(&["line 1", "--field t=COLUMN"]);
    run("--field t=timestamp").assert_warns("--accounts");
    assert_eq!(
        run("--field t=Timestamp --field account=key").remaining(),
        "119 118"
    );
    run("--field t=time --field ip=peer").assert_refused(&["no column \"peer\""]);
    run("--field when=time").assert_refused(&["NAME=COLUMN"]);
    replay("t.csv", "when\n1", "").assert_refused(&["--field t=COLUMN", "--format"]);
    replay("t.csv", "t,ip\n", "").assert_refused(&["no request"]);
}

#[test]
fn milliseconds_draw_a_warning_and_have_a_flag() {
    let table = "t,account\n1741078800000,a\n1741078859999,a\n1741078860000,a\n";
    replay("t.csv", table, "").assert_warns("--time-unit");
    assert_eq!(
        replay("t.csv", table, "--time-unit ms --decisions -").remaining(),
        "119 118 118"
    );
}

#[test]
fn a_spreadsheets_day_numbers_draw_a_warning() {
    let table = "t,account\n45720.375,a\n45720.37523,a\n";
    replay("t.csv", table, "").assert_warns("day numbers");
    assert_eq!(replay("t.csv", table, "--time-unit s").stderr, "");
    assert!(
        !replay("t.csv", format!("{table}7,a"), "")
            .stderr
            .contains("day numbers")
    );
    replay("t.csv", format!("{table}2025-03-04T09:00:20Z,a"), "").assert_warns("a mix of dates");
}

#[test]
fn a_json_log_has_dotted_paths_for_columns() {
    let log = r#"
        {"TS": 1741078859.999999999, "user": {"id": 7}, "cost": "2", "more": [{}]}
        {"ts": "2025-03-04T09:00:00Z", "user.id": "7", "cost": null}
        {"ts": 1741078860, "user": {"id": ["7"]}}
        {"ts": 1741078861, "user": null}"#;
    let run = |flags| {
        replay(
            "a.log",
            log,
            &format!("--format json --decisions - {flags}"),
        )
    };
    assert_eq!(
        run("--field t=ts --field account=user.id").remaining(),
        "119 117 117 -"
    );
    assert_eq!(run("--field t=ts").remaining(), "119 117 117 116");
    run("").assert_refused(&["a.log: line 2", "--field t=COLUMN"]);
    run("--field t=ts --field account=user").assert_refused(&["line 2", "account must be"]);
    run("--field t=ts --field ip=user.ip").assert_refused(&["no column \"user.ip\""]);
    replay("a.jsonl", log, "").assert_refused(&["line 2", "unknown field", "--format"]);
}

#[test]
fn a_byte_that_is_not_utf8_costs_a_json_log_no_request() {
    let log = b"{\"t\": 0, \"ip\": \"::1\", \"agent\": \"a\xff\"}\n{\"t\": 1, \"ip\": \"::1\"}";
    assert_eq!(
        replay("a.log", log, "--format json --decisions -").remaining(),
        "19999 19998"
    );
}

#[test]
fn milliseconds_from_zero_draw_a_hint_wherever_times_are_numbers() {
    let lines =
        |line: fn(u64) -> String, step: u64| String::from_iter((0..600).map(|n| line(n * step)));
    let json = |t| format!("{{\"t\": {t}, \"ip\": \"::1\"}}\n");
    let cases = [
        ("a.log", "", json as fn(u64) -> String, "--format json"),
        ("a.csv", "t,ip\n", |t| format!("{t},::1\n"), ""),
        (
            "a.log",
            "",
            |t| format!("{t}|::1\n"),
            "--log-format $at|$remote_addr --field t=at",
        ),
    ];
    for (name, header, line, flags) in cases {
        let run = |step, more| {
            replay(
                name,
                header.to_owned() + &lines(line, step),
                &format!("{flags} {more}"),
            )
        };
        // An hour, and a minute.
        run(6000, "").assert_warns("--time-unit ms");
        run(100, "").assert_warns("--time-unit ms");
        for ran in [
            run(6000, "--time-unit ms"),
            run(6000, "--time-unit s"),
            run(2, ""),
        ] {
            assert!(!ran.stderr.contains("--time-unit"), "{ran:?}");
        }
    }
}

#[test]
fn times_in_one_minute_keep_their_own_fraction_and_offset() {
    let times = [
        "2025-03-04T09:00:01.5Z",
        "2025-03-04T09:00:01.25Z",
        "2025-03-04T09:00:02+00:01",
        "\"2025-03-04T09:00:01,75Z\"",
        "2025-03-04T09:00:01.000000001Z",
        "1741078801.3",
        "2025-03-04T09:00:60Z",
        "2025-03-04T09:00Z",
    ];
    let ran = replay("t.csv", format!("t\n{}", times.join("\n")), "--decisions -");
    assert_eq!(ran.each("/line"), "4 9 6 3 7 2 5 8");
    for wrong in [
        "2025-03-04T09:00:1Z",
        "2025-03-04T09:00:01.Z",
        "2025-02-30T09:00:01Z",
    ] {
        replay("t.csv", format!("t\n{}\n{wrong}", times[0]), "").assert_refused(&["line 3", wrong]);
    }
}
