//! Text that servers and editors write in another way than it looks.

use crate::{Folder, replay};
use serde_json::json;

const TIME: &str = "[04/Mar/2025:09:00:00 +0000]";

#[test]
fn a_virtual_host_that_is_an_address_is_not_the_client() {
    let client = |head: &str| {
        let folder = Folder::new().with("p", "ip = { limit = 0, ipv6_prefix = 128 }");
        let log = format!("{head} {TIME} \"GET /\" 200 5\n192.0.2.9 - - {TIME}\n");
        let summary = folder
            .with("a.log", log)
            .run("replay a.log --policy p --json")
            .json();
        let clients = summary["most_refused"].as_array().unwrap().iter();
        let mut others = clients
            .map(|it| it["client"].as_str().unwrap())
            .filter(|&it| it != "192.0.2.9");
        others.next().unwrap_or("skipped").to_owned()
    };
    for server in [
        "198.51.100.1:80",
        "2001:db8::1:80",
        "[2001:db8::1]:443",
        "1:2:3:4:5:6:7:8:9000",
        "b.example:80",
    ] {
        for second in ["a.example.net", "203.0.113.1", "2001:db8::7"] {
            for user in ["-", "ann"] {
                assert_eq!(
                    client(&format!("{server} {second} - {user}")),
                    second,
                    "{server}"
                );
            }
        }
    }
    assert_eq!(client("203.0.113.1:51234 a.example.net - -"), "203.0.113.1");
    assert_eq!(client("2001:db8::1:7 203.0.113.1 - -"), "skipped");
}

#[test]
fn haproxys_escapes_are_decoded() {
    let line = |query| {
        format!(
            "::1:80 [04/Mar/2025:09:00:00.120] a b/c 0/0/1/4/5 200 1 - - -- 1/1 0/0 \"GET /?{query} HTTP/1.1\"\n"
        )
    };
    let queries = [
        "q=#22a#22&acct=globex",
        "acct=globex#23top",
        "acct=jos#C3#A9",
        "acct=jos%C3%A9",
    ];
    let flags = "--format haproxy --account-from query:acct --decisions -";
    assert_eq!(
        replay("a.log", queries.map(line).concat(), flags).remaining(),
        "119 118 119 118"
    );
}

#[test]
fn columns_may_be_padded_with_spaces() {
    let cases = [
        (
            "$msec $elapsed $remote_addr $result $request_method $request_uri $remote_user $more",
            "1741078800.123      5 ::1 TCP_MISS/200 GET http://a.example/ ann -\n\
          1741078801.123 123456 ::1 TCP_MISS/200 GET http://a.example/ ann -",
        ),
        (
            "$msec  $request_time $remote_addr $remote_user",
            "1.000    900 ::1   ann\n2.000 123456 ::1 ann",
        ),
        (
            "$remote_addr $msec $status $remote_user",
            "::1 1.0   200 ann\n::1       2.0 200   ann",
        ),
        (
            "$msec [$status] |$remote_addr| $remote_user",
            "1.0 [  5] |::1   | ann\n2.0 [ 25] | ::1| ann",
        ),
        // Two spaces around an empty value are no padding.
        (
            "$msec $remote_addr $note $remote_user",
            "1.0 ::1  ann\n2.0 ::1 a ann",
        ),
    ];
    for (layout, log) in cases {
        let flags = [
            "replay",
            "a.log",
            "--account-from",
            "user",
            "--decisions",
            "-",
            "--log-format",
            layout,
        ];
        let ran = Folder::new().with("a.log", log).run_with(&flags, "");
        assert_eq!(
            (&*ran.remaining(), &*ran.each("/line")),
            ("119 118", "1 2"),
            "{layout}"
        );
    }
}

#[test]
fn names_that_differ_only_in_what_nobody_sees_are_named() {
    for (odd, cause) in [
        ("Acme\u{a0}Ltd", "a no-break space (U+00A0)"),
        ("Acme\u{2009}Ltd", "an unusual space (U+2009)"),
        ("Acme L\u{200b}td", "an invisible character (U+200B)"),
        ("Ａcme Ltd", "a variant of a plain letter (U+FF21)"),
    ] {
        let folder = (Folder::new().with("both.csv", format!("t,account\n0,Acme Ltd\n0,{odd}")))
            .with("odd.csv", format!("t,account\n0,{odd}"))
            .with("one.csv", "account\nAcme Ltd")
            .with("two.csv", format!("account\nAcme Ltd\n{odd}"));
        folder
            .run("replay odd.csv --accounts two.csv")
            .assert_refused(&["two.csv: line 3", cause, "line 2"]);
        folder.run("replay both.csv").assert_warns(cause);
        folder
            .run("replay odd.csv --accounts one.csv")
            .assert_warns(cause);
        assert_eq!(folder.run("replay odd.csv").stderr, "");
    }
}

#[test]
fn such_a_letter_is_named_where_it_breaks_a_policy() {
    let check = |policy: &str| Folder::new().with("p", policy).run("check-policy p");
    for line in [
        "limit =\u{a0}5",
        "limit\u{a0}= 5",
        "\u{a0}limit = 5",
        "limit = 5\u{202f}",
    ] {
        check(&format!("[ip]\n{line}")).assert_refused(&["p: line 2", "a no-break space"]);
    }
    check("[ip]\nli\u{200b}mit = 5").assert_refused(&["line 2", "U+200B"]);
    check("[ip]\nlimt = 5 # a\u{a0}note").assert_refused(&["line 2", "limt"]);
    let swap = r#"{"t": 0, "op": "policy", "toml": "strict =\u00a0false"}"#;
    replay("t.jsonl", swap, "").assert_refused(&["a no-break space"]);
}

#[test]
#[cfg(feature = "server")]
fn replay_and_import_take_the_same_names_and_keys() {
    let rows = [
        ("a\u{1}b,k".to_owned(), 2),
        ("a\tb,k".into(), 2),
        ("a\u{7f},k".into(), 2),
        ("a\u{85}b,k".into(), 2),
        ("a,k\u{1b}".into(), 2),
        (format!("{},k", "a".repeat(1025)), 2),
        (format!("a,{}", "k".repeat(4097)), 2),
        (format!("{},{}", "a".repeat(1024), "k".repeat(4096)), 0),
    ];
    for (row, status) in rows {
        let folder = Folder::new()
            .with("a.csv", format!("account,key\n{row}"))
            .with("t.jsonl", "{\"t\": 0}");
        for command in ["import a.csv", "replay t.jsonl --accounts a.csv"] {
            let ran = folder.run(command);
            assert_eq!(ran.code, Some(status), "{command}: {ran:?}");
            assert!(
                status == 0 || ran.stderr.contains("a.csv: line 2"),
                "{ran:?}"
            );
        }
    }
}

#[test]
fn other_slips_in_a_name_draw_a_warning() {
    for (first, second, cause) in [
        (
            "José",
            "Jose\u{301}",
            "an accent apart from its letter (U+0301)",
        ),
        ("O'Neil", "O’Neil", "a curly quote (U+2019)"),
        ("acme", "acme ", "a space at one end"),
        ("acme", "acme.", "a point at its end"),
        ("acme", "globex\0", "a control character"),
    ] {
        let trace = [first, second].map(|it| format!("{}\n", json!({"t": 0, "account": it})));
        replay("t.jsonl", trace.concat(), "").assert_warns(cause);
    }
}

#[test]
fn a_policy_that_was_pasted_or_never_written_is_named_so() {
    let run = |policy| {
        Folder::new()
            .with("p", policy)
            .run("simulate window-edge --policy p")
    };
    run("[ip]\nexempt = [“::1”]").assert_refused(&["line 2", "a curly quote"]);
    run("```toml\n[ip]\n```").assert_refused(&["line 1", "Markdown fence"]);
    run("").assert_warns("p: it is empty");
}
