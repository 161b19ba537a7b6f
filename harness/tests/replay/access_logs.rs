use crate::{Folder, replay};
use flate2::{Compression, write::GzEncoder};
use std::io::Write;

const TIME: &str = "[04/Mar/2025:09:00:00 +0000]";

fn log(lines: &[&str]) -> String {
    lines
        .iter()
        .map(|line| line.replace("[T]", TIME) + "\n")
        .collect()
}

#[test]
fn a_client_and_a_time_make_a_request() {
    let mut lines = log(&[
        "\x00\x00203.0.113.7 - - [T] \"GET / HTTP/1.1\" 200 5",
        r#"203.0.113.7 - a 198.51.100.1 b c [T] "\x16\x03\x01" 400 0 "-" "-""#,
        r#"203.0.113.7 - - [04/Mar/2025 09:00:00] "GET /cut"#,
        r#"203.0.113.7 - ann [x] lee [T]"#,
        r#"::ffff:203.0.113.7 - - [T] "-" 408 -"#,
        r#"203.0.113.7:51234 - - [04/Mar/2025:10:00:30 +0100] "GET /" 200 5"#,
        r#"api.example.com:443 203.0.113.7 - - [04/Mar/2025:09:00:31 +0000] "GET /" 200 5"#,
        r#"Mar  4 09:00:32 web nginx: 203.0.113.7 - - [2025-03-04T09:00:32+00:00] "GET /" 200 5"#,
    ])
    .into_bytes();
    lines.extend(b"203.0.113.7 - - [04/Mar/2025:09:00:59 +0000] \"GET /\xff\0\" 400 0");
    let remaining = replay("a.log", lines, "--decisions -").remaining();
    assert_eq!(
        remaining,
        "19999 19998 19997 19996 19995 19994 19993 19992 19991"
    );
}

#[test]
fn each_line_has_its_own_offset() {
    let times = [
        "09:00:59 +0000",
        "09:00:58 -0001",
        "09:00:00 +0000",
        "09:00:00.5 +0000",
        "09:00:61 +0000",
    ];
    let lines = times.map(|time| format!("203.0.113.7 - - [04/Mar/2025:{time}]\n"));
    assert_eq!(
        replay("a.log", lines.concat(), "--decisions -").each("/line"),
        "3 4 1 2"
    );
}

#[test]
fn a_host_name_is_one_address() {
    let lines = log(&[
        "a.example - - [T]",
        "b.example - - [T]",
        "A.EXAMPLE ident ann [T]",
    ]);
    let folder = Folder::new()
        .with("a.log", lines)
        .with("p", "[ip]\nlimit = 1");
    assert_eq!(
        folder
            .run("replay a.log --policy p --decisions -")
            .each("/status"),
        "200 200 429"
    );
    assert!(
        folder
            .run("replay a.log --policy p")
            .output()
            .contains("a.example")
    );
}

#[test]
fn other_lines_are_skipped_and_the_first_are_named() {
    let mut lines = vec![
        "203.0.113.7 - - [T]",
        "",
        "- - - [T]",
        "203.0.113.7 - - [31/Feb/2025:09:00:00 +0000]",
    ];
    lines.extend(["noise"; 10]);
    let ran = replay("a.log", log(&lines), "--json");
    assert_eq!(
        (&ran.json()["requests"], &ran.json()["skipped"]),
        (&1.into(), &12.into())
    );
    ran.assert_warns("a.log: skipped 12 lines without a client and a time (line 3, line 4,");
}

#[test]
fn a_file_with_no_request_is_an_error_that_names_the_format_flag() {
    for content in ["", "t,ip\n0,203.0.113.7\n", "{\"t\": 0}\n"] {
        replay("a.log", content, "").assert_refused(&["a.log", "no request", "--format"]);
    }
    let old_mac = log(&["203.0.113.7 - - [T]"; 2]).replace('\n', "\r");
    replay("a.log", old_mac, "").assert_refused(&["CR alone"]);
}

#[test]
fn accounts_come_from_the_chosen_field() {
    let lines = log(&[
        r#"203.0.113.7 - ann [T] "GET /?id=a%20b HTTP/1.1" 200 5 "/?id=c""#,
        r#"203.0.113.8 - ann [T] "GET /?x=\"&ID=a+b HTTP/1.1" 200 5"#,
        r#"203.0.113.8 - - [T] "GET /?id= HTTP/1.1" 200 5 "/?id=c""#,
    ]);
    let by = |field| {
        replay(
            "a.log",
            &lines,
            &format!("--decisions - --account-from {field}"),
        )
    };
    assert_eq!(by("client").remaining(), "119 119 118");
    assert_eq!(by("user").remaining(), "119 118 19998");
    assert_eq!(by("query:id").remaining(), "119 118 19998");
    by("query:other").assert_warns("only the IP layer applies");
    by("cookie").assert_refused(&["query:NAME"]);
}

#[test]
fn the_action_is_the_decoded_query_parameter() {
    let lines = log(&[
        r#"203.0.113.7 - - [T] "GET /?action=%63ancel HTTP/1.1" 200 5"#,
        r#"203.0.113.7 - - [T] "GET /?a=1&Action=+CANCEL HTTP/1.1" 200 5"#,
        r#"203.0.113.7 - - [T] "GET /?transaction=cancel HTTP/1.1" 200 5 "/?action=cancel""#,
    ]);
    let folder = Folder::new()
        .with("a.log", lines)
        .with("p", "[actions]\ncancel = 0");
    let ran = folder.run("replay a.log --policy p --account-from client --decisions -");
    assert_eq!(ran.each("/status"), "429 429 200");
}

#[test]
fn behind_a_trusted_proxy_the_client_is_the_first_untrusted_hop_from_the_right() {
    let line =
        |peer, hops| format!(r#"{peer} - - [T] "GET /" 200 5 "-" "a \"b\" \\" "{hops}" "x""#);
    let lines = log(&[
        &line("10.0.0.1", "203.0.113.7"),
        &line("10.0.0.1", "198.51.100.1, 203.0.113.7:4711, 10.0.0.2"),
        &line("198.51.100.9", "203.0.113.7"),
        &line("10.0.0.1", "-"),
        &line("10.0.0.1", "203.0.113.7, unknown"),
    ]);
    let ran = replay("a.log", &lines, "--trusted-proxy 10.0.0.0/8 --decisions -");
    assert_eq!(ran.remaining(), "19999 19998 19999 19999 19998");
    assert_eq!(ran.stderr, "");
    replay("a.log", &lines, "").assert_warns("10.0.0.1 makes 80.0% of the logged traffic");
}

#[test]
fn keys_are_masked_even_where_they_stand_for_accounts() {
    let line = r#"203.0.113.7 - - [T] "GET /?api_key=sk-live-0123456789abcdef" 200 5"#;
    let folder = Folder::new().with("a.log", log(&[line; 121]));
    let ran = folder.run("replay a.log --account-from query:api_key --report r.html");
    for shown in [ran.output(), &folder.read("r.html")] {
        assert!(
            shown.contains("****cdef") && !shown.contains("sk-live"),
            "{shown}"
        );
    }
}

#[test]
fn packed_files_and_standard_input_are_read() {
    let pack = |text: &str| {
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        packer.write_all(text.as_bytes()).unwrap();
        packer.finish().unwrap()
    };
    let line = log(&["203.0.113.7 - - [T]"]);
    let two_members = pack(&line).repeat(2);
    let folder = Folder::new()
        .with("a.log.2.gz", &two_members)
        .with("b.CSV.GZ", pack("t,ip\n2025-03-04 09:00:01,203.0.113.7"))
        .with("cut.gz", &two_members[..two_members.len() - 12]);
    let ran = folder.run_with(
        &["replay", "a.log.2.gz", "b.CSV.GZ", "-", "--decisions", "-"],
        &line,
    );
    assert_eq!(ran.remaining(), "19999 19998 19997 19996");
    folder.run("replay cut.gz").assert_refused(&["cut.gz"]);
}

#[test]
fn escaped_user_names_meet_the_accounts_file() {
    let users = [
        r"jos\xC3\xA9",
        r"jos\xc3\xa9",
        r"CORP\x5Cbob",
        r"CORP\\bob",
        r"CORP\bob",
    ];
    let lines = users.map(|user| format!("::1 - {user} {TIME}\n"));
    let folder = Folder::new()
        .with("a.log", lines.concat())
        .with("a.csv", "account,rpm\njosé,10\nCORP\\bob,20");
    let ran = folder.run("replay a.log --account-from user --accounts a.csv --decisions -");
    assert_eq!(ran.remaining(), "9 8 19 18 17");
    folder
        .run("replay a.log --accounts a.csv")
        .assert_warns("the accounts file met no request");
}

#[test]
fn an_empty_file_and_a_run_of_nuls_draw_a_warning_and_the_rest_is_read() {
    let line = log(&["::1 - - [T]"]);
    let folder = Folder::new().with("a.log", "\0".repeat(5 << 20) + &line + "\0\0" + &line);
    let ran = folder
        .with("empty.log", "")
        .with("empty.gz", "")
        .run("replay a.log empty.log empty.gz --json");
    assert_eq!(ran.json()["requests"], 2);
    for warning in [
        "5,242,882 NUL bytes",
        "empty.log: it holds no request",
        "empty.gz: it holds no",
    ] {
        ran.assert_warns(warning);
    }
}

#[test]
fn parameters_and_forwarded_lists_are_read_as_serve_reads_them() {
    let queries = [
        "action[]=cancel",
        "x=1;action=cancel",
        "action=&action=cancel",
        "action=cancel&action=add",
        "action[x]=cancel",
    ];
    let lines = queries.map(|query| format!("::1 - - {TIME} \"GET /?{query} HTTP/1.1\"\n"));
    let folder = Folder::new()
        .with("a.log", lines.concat())
        .with("p", "[actions]\ncancel = 0");
    let ran = folder.run("replay a.log --policy p --account-from client --decisions -");
    assert_eq!(ran.each("/status"), "429 429 429 429 200");
    ran.assert_warns("1 line with two values");

    // An empty item names nobody, so the trusted hop that wrote it is charged.
    let lists = ["203.0.113.7,, 10.0.0.2", "10.0.0.2", "203.0.113.7, ", "-"];
    let lines =
        lists.map(|list| format!("10.0.0.1 - - {TIME} \"-\" 200 5 \"-\" \"-\" \"{list}\"\n"));
    let ran = replay(
        "a.log",
        lines.concat(),
        "--trusted-proxy 10.0.0.0/8 --decisions -",
    );
    assert_eq!(ran.remaining(), "19999 19998 19999 19998");
}
