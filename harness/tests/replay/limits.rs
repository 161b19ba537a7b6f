//! Named limits, plans, routes and settling, in every format and in the results.

use crate::{Folder, replay};
use serde_json::json;

const POLICY: &str = r#"
[[limits]]
name = "login"
limit = 2
per = "15m"
by = ["user"]
actions = ["login"]

[[limits]]
name = "tokens"
limit = 100
per = "1h"
by = ["account"]
counts = "tokens"

[plans.pro]
rpm = 600
limits = { tokens = 1000 }

[attributes]
user = "param:username"

[[routes]]
methods = ["POST"]
path = "/login"
action = "login"
public = true
"#;

fn with_policy(name: &str, content: &str) -> Folder {
    Folder::new().with("p", POLICY).with(name, content)
}

#[test]
fn every_format_gives_methods_paths_and_attributes() {
    let requests = [
        ("POST", "ann"),
        ("POST", "ANN"),
        ("GET", "ann"),
        ("POST", "bob"),
        ("POST", "ann"),
    ];
    let formats = [
        (
            "t.jsonl",
            "",
            "",
            r#"{"t": 0, "method": "M", "path": "/login?a", "attributes": {"user": "U"}}"#,
        ),
        ("t.csv", "", "t,ip,Method,Path,User\n", "0,::1,M,/login,U"),
        (
            "t.csv",
            "--field path=url --field user=name --field method=verb",
            "t,ip,verb,url,name\n",
            "0,::1,M,https://a.example/login?a,U",
        ),
        (
            "t.log",
            "--format json --field user=who.name",
            "",
            r#"{"t": 0, "ip": "::1", "method": "M", "path": "/login", "who": {"name": "U"}}"#,
        ),
        (
            "t.log",
            "",
            "",
            r#"::1 - - [04/Mar/2025:09:00:00 +0000] "M /login?a=b;username[]=U HTTP/1.1""#,
        ),
        (
            "t.log",
            "--field user=remote_user",
            "",
            r#"::1 - U [04/Mar/2025:09:00:00 +0000] "M /login""#,
        ),
    ];
    for (name, flags, header, line) in formats {
        let lines = requests.map(|(method, user)| {
            line.replace("Mar", "mar")
                .replace('U', user)
                .replace('M', method)
                .replace("mar", "Mar")
                + "\n"
        });
        let ran = with_policy(name, &(header.to_owned() + &lines.concat()))
            .run(&format!("replay {name} --policy p --decisions - {flags}"));
        assert_eq!(
            ran.each("/headers/X-RateLimit-DeniedBy"),
            "- - - - login",
            "{line}"
        );
    }
}

#[test]
fn a_table_gives_amounts_and_the_accounts_file_plans() {
    let folder = with_policy(
        "t.csv",
        "t,account,used\n0,acme,101\n0,globex,101\n0,globex,0\n0,globex,\n",
    );
    let folder = folder.with("a.csv", "account,plan\nacme, Pro\nglobex,NULL\n");
    let ran =
        folder.run("replay t.csv --policy p --accounts a.csv --field tokens=used --decisions -");
    assert_eq!(ran.each("/status"), "200 429 200 200");
    assert_eq!(ran.each("/headers/X-RateLimit-Plan"), "pro - - -");
    folder
        .run("replay t.csv --policy p --field token=used")
        .assert_refused(&["--field \"token\""]);
}

#[test]
fn the_log_of_serve_is_a_trace() {
    let log = r#"{"t":1741078800.25,"ip":"::1","account":"acme","method":"POST","path":"/chat","amounts":{"tokens":90},"id":"1","result":{"status":200}}
        {"t":1741078801,"op":"settle","id":"1","amounts":{"tokens":10}}
        {"t":1741078802,"ip":"::1","key":"?","method":"GET","path":"/","result":{"status":401}}
        {"t":1741078803,"ip":"::1","account":"acme","amounts":{"tokens":90},"result":{"status":429,"denied_by":"tokens"}}
        {"t":1741078804,"op":"settle","id":"1","amounts":{"tokens":0}}"#;
    let ran = with_policy("t.jsonl", log).run("replay t.jsonl --policy p --decisions -");
    assert_eq!(ran.each("/status"), "200 401 200");
    ran.assert_warns("line 5: skipped: no admitted request with the id \"1\"");
    assert!(!ran.stderr.contains("no key is known"));
}

#[test]
fn ticks_are_counted_from_zero_however_late_the_trace_begins() {
    // The limit's tick is a minute, so what is charged 59 s into one counts for 3,541 s.
    for start in [0u64, 1_741_078_800, 6_000_000_000_000] {
        let request = |t| {
            format!(
                "{{\"t\": {}, \"account\": \"a\", \"amounts\": {{\"tokens\": 100}}}}\n",
                start + t
            )
        };
        let ran = with_policy("t.jsonl", &[59, 3599, 3600].map(request).concat())
            .run("replay t.jsonl --policy p --decisions -");
        assert_eq!(ran.each("/headers/Retry-After"), "- 1 -", "from {start}");
    }
}

#[test]
fn a_period_of_a_second_holds_for_ten_years() {
    let policy = "[[limits]]\nname = 'burst'\nlimit = 1\nper = '1s'\nby = []";
    let run = |times: &[&str]| {
        let trace = String::from_iter(times.iter().map(|t| format!("{{\"t\": {t}}}\n")));
        Folder::new()
            .with("p", policy)
            .with("t.jsonl", trace)
            .run("replay t.jsonl --policy p --decisions -")
    };
    let times = [
        "1741078800",
        "2056654798.55",
        "2056654799.49",
        "2056654799.5",
    ];
    assert_eq!(run(&times).each("/status"), "200 200 429 200");
    run(&["0", "400000000"]).assert_refused(&["10 years", "burst"]);
}

#[test]
fn a_malformed_record_is_named_with_its_cause() {
    let cases = [
        (r#""id": "a", "repeat": 2"#, "beside repeat"),
        (r#""amounts": {"tokens": 0}"#, "tokens is"),
        (r#""amounts": {"a": 1, "a": 2}"#, "given twice"),
        (r#""attributes": {"user": 7}"#, "user must be a string"),
        (r#""attributes": ["a"]"#, "must be an object"),
        (r#""op": "settle", "id": "a""#, "amounts is missing"),
        (r#""op": "plan", "account": "a""#, "plan is missing"),
    ];
    for (fields, cause) in cases {
        replay("t.jsonl", format!("{{\"t\": 0, {fields}}}"), "").assert_refused(&["line 1", cause]);
    }
}

#[test]
fn each_limit_is_in_the_summary_and_the_report_and_names_stay_text() {
    let trace = r#"{"t": 0, "ip": "203.0.113.7", "action": "login", "attributes": {"user": "<b>\u001b"}, "repeat": 5}
        {"t": 0, "account": "<i>\u001b", "amounts": {"tokens": 60}, "repeat": 2}"#;
    let folder = with_policy("t.jsonl", trace).with("old", "");
    let summary = folder.run("replay t.jsonl --policy p --json").json();
    let login = json!({
        "name": "login", "kind": "rolling", "limit": 2, "period_seconds": 900, "requests": 5, "refused": 3, "lowest_limit": 5,
        "most_refused": [{"client": "203.0.113.7", "limit": "login", "requests": 3}],
    });
    assert_eq!(
        (&summary["limits"][0], &summary["denied"]["tokens"]),
        (&login, &json!(1))
    );

    let ran = folder.run("replay t.jsonl --policy p --against old --report r");
    let words = Vec::from_iter(ran.output().split_whitespace()).join(" ");
    assert!(words.contains(r"login 2 per 15 minutes 5 3 5 203.0.113.7 (3) tokens 100 per hour 2 1 120 <i>\u{1b} (1)"), "{words}");
    let page = folder.read("r");
    assert!(
        page.contains("id=\"lowest-limit-tokens\">120<")
            && page.contains("&lt;b&gt;")
            && page.contains("&lt;i&gt;")
    );
    assert!(!page.contains("<i>") && !page.contains('\u{1b}') && !ran.stdout.contains('\u{1b}'));
}

#[test]
fn an_ambiguous_path_is_counted_as_itself() {
    let trace = r#"{"t": 0, "path": "/a%2Fb", "key": "?", "repeat": 2}
{"t": 0, "path": "/a%2Fb", "account": "acme"}
{"t": 0, "path": "/a/b", "account": "acme"}"#;
    let folder = (Folder::new().with("t.jsonl", trace))
        .with("p", "routes = [{ path = '/a/b' }, { path = '/{one}' }]")
        .with("old", "");
    let run = |flags: &str| folder.run(&format!("replay t.jsonl --policy {flags}"));
    assert_eq!(run("p --decisions -").each("/status"), "400 400 200");
    let summary = run("p --json").json();
    let counts = ["requests", "admitted", "unauthorized", "ambiguous_path"].map(|it| &summary[it]);
    assert_eq!(json!(counts), json!([4, 1, 0, 3]));
    assert_eq!(run("old --json").json().get("ambiguous_path"), None);
    let compared = run("p --against old").stdout;
    for part in ["Ambiguous path", "(1 by ambiguous path)"] {
        assert!(compared.contains(part), "{compared}");
    }
}

#[test]
fn a_limit_past_its_ceiling_draws_a_warning_with_what_was_forgotten() {
    let policy = "limits = [{ name = 'user', limit = 2, per = '1h', by = ['user'], max_keys = 1 }]";
    let line = |user| {
        format!(
            "{}\n",
            json!({"t": 0, "attributes": {"user": format!("{user}")}})
        )
    };
    let folder =
        (Folder::new().with("p", policy)).with("t.jsonl", String::from_iter((0..100).map(line)));
    let ran = folder.run("replay t.jsonl --policy p --json");
    ran.assert_warns("more keys than its max_keys, so 83 windows had to be forgotten early");
    assert_eq!(ran.json()["admitted"], 100);
}

#[test]
fn the_lowest_limit_counts_usage_that_comes_back_after_a_swap() {
    let policy = "limits = [{ name = 'all', limit = 9, per = '1h', by = [] }]";
    let request = json!({"t": 0, "ip": "::1", "cost": 4});
    let swap = |toml| json!({"t": 0, "op": "policy", "toml": toml});
    let trace = format!(
        "{request}\n{}\n{request}\n{}\n{request}",
        swap(""),
        swap(policy)
    );
    let folder = Folder::new().with("p", policy).with("t.jsonl", trace);
    let summary = folder.run("replay t.jsonl --policy p").stdout;
    let row = summary.lines().find(|line| line.contains("9 per")).unwrap();
    assert!(
        row.split_whitespace().rev().take(3).eq(["8", "0", "2"]),
        "{summary}"
    );
}
