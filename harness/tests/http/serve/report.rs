//! Seeing what happened: the log, the clients refused most, and warnings.

use super::{
    identity::Keys,
    limits::{self, POLICY, chat, login, settling},
};
use crate::support::{Connection, Request, Server, command, get, post, wait_until};
use serde_json::{Value, json};
use std::{
    fs,
    io::{BufRead, BufReader},
    process::Stdio,
    time::SystemTime,
};
use tempfile::TempDir;

const API: [&str; 4] = ["--decide", "api", "--trusted-proxy", "127.0.0.1"];
const LOG_ALL: [&str; 3] = ["--log", "log.jsonl", "--log-all"];

/// Waits for so many lines in a file of the server's.
pub fn records(server: &Server, file: &str, count: usize) -> Vec<Value> {
    let text = || fs::read_to_string(server.file(file)).unwrap_or_default();
    wait_until("the log is written", || {
        text().matches('\n').count() >= count
    });
    Vec::from_iter(
        text()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap()),
    )
}

/// The status, and this header, of each request in a replay of the server's log.
pub fn replayed(server: &Server, header: &str) -> Vec<Value> {
    let mut replay = command("replay");
    replay.args(["log.jsonl", "--policy", "policy.toml", "--decisions", "-"]);
    let output = replay.current_dir(server.home.path()).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    let answer = |line: &str| {
        let line: Value = serde_json::from_str(line).unwrap();
        json!([line["status"], line["headers"][header]])
    };
    let decisions = String::from_utf8(output.stdout).unwrap();
    decisions.lines().map(answer).collect()
}

#[test]
fn the_log_has_each_request_and_settlement() {
    let upstream = settling();
    let server = limits::start(&upstream, &[&LOG_ALL[..], &["--parameters"]].concat());
    let start = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    for request in [
        chat(2000),
        chat(0).header("X-Request-Id", "r-1"),
        login("a\\\"b"),
        get("/x?key=guess&action=add"),
    ] {
        request.to(server.at);
    }
    let mut lines = records(&server, "log.jsonl", 5);
    for line in &mut lines {
        let t = line.as_object_mut().unwrap().remove("t").unwrap();
        assert!((start - 1.0..start + 600.0).contains(&t.as_f64().unwrap()));
    }
    let wait = lines[2]["result"]["retry_after"].as_u64().unwrap();
    let (ip, id) = ("127.0.0.1", lines[0]["id"].as_str().unwrap());
    let right = [
        json!({"ip": ip, "account": "acme", "method": "GET", "path": "/chat/new",
               "amounts": {"tokens": 4000}, "id": id, "result": {"status": 200}}),
        json!({"op": "settle", "id": id, "amounts": {"tokens": 2000}}),
        json!({"ip": ip, "account": "acme", "method": "GET", "path": "/chat/new",
               "amounts": {"tokens": 4000}, "result": {"status": 429, "denied_by": "tokens",
               "limit": 5000, "used": 2000, "retry_after": wait, "request_id": "r-1"}}),
        json!({"ip": ip, "method": "POST", "path": "/login", "action": "login",
               "attributes": {"user": "a\"b"}, "result": {"status": 200}}),
        json!({"ip": ip, "key": "?", "method": "GET", "path": "/x", "action": "add",
               "result": {"status": 401}}),
    ];
    assert_eq!(lines, right);
}

#[test]
fn a_replay_of_the_log_knows_what_the_key_service_said() {
    let keys = Keys::start(&[
        ("k1", 200, r#"{"account": "acme", "plan": "pro"}"#),
        ("k2", 200, r#"{"account": "globex", "rpm": 1}"#),
        ("k3", 200, r#"{"account": "initech", "spend": "30"}"#),
    ]);
    let flags = ["--auth-cache", "0", "--auth-url", &keys.url()];
    let server = Server::with_policy(POLICY, &[&LOG_ALL[..], &flags].concat());
    let ask = |key| {
        let reply = get("/").key(key).to(server.at);
        json!([reply.status, reply.header("X-RateLimit-Limit")])
    };
    let mut answers = ["k1", "k1", "k1", "k1", "k2", "k2"].map(ask).to_vec();
    answers.extend(["k3"; 2].map(ask));
    keys.set("k1", 200, r#"{"account": "acme"}"#);
    keys.set("k2", 200, r#"{"account": "globex"}"#);
    answers.extend(["k1", "k2"].map(ask));
    assert_eq!(answers[8..], [json!([429, "3"]), json!([200, "120"])]);
    records(&server, "log.jsonl", 2 * answers.len());
    assert_eq!(replayed(&server, "X-RateLimit-Limit"), answers);
}

#[test]
fn a_replay_of_the_log_knows_that_what_support_wrote_came_first() {
    let given = r#"{"account": "acme", "limits": {"daily": {"value": 50, "until": "2100-01-01"}}}"#;
    let keys = Keys::start(&[("k1", 200, given)]);
    let flags = ["--auth-cache", "0", "--auth-url", &keys.url()];
    let server = Server::with_policy(POLICY, &[&LOG_ALL[..], &flags].concat());
    let mut answers = Vec::new();
    for written in [None, Some("7"), None, Some("null")] {
        if let Some(value) = written {
            server.manage(
                "PUT",
                "/accounts/acme/limits/daily",
                &format!(r#"{{"value": {value}}}"#),
            );
        }
        let reply = get("/").key("k1").to(server.at);
        answers.push(json!([
            reply.status,
            reply.header("X-RateLimit-Limit-daily")
        ]));
    }
    assert_eq!(
        answers,
        ["50", "7", "7", "50"].map(|limit| json!([200, limit]))
    );
    wait_until("the log is written", || {
        let lines = records(&server, "log.jsonl", 1);
        lines
            .iter()
            .filter(|line| line["result"].is_object())
            .count()
            == 4
    });
    assert_eq!(replayed(&server, "X-RateLimit-Limit-daily"), answers);
}

#[test]
fn each_kind_of_limit_is_logged_and_counted_and_replays_as_it_was_decided() {
    let policy = r#"limits = [
        { name = "smooth", limit = 1, per = "1h", burst = 1, by = [], actions = ["smooth"] },
        { name = "yearly", limit = 1, resets = "year", by = [], actions = ["yearly"] },
        { name = "streams", limit = 1, in_flight = true, max_hold = "1h", by = [], actions = ["streams"] },
        { name = "trial", limit = 1, per = "1h", by = [], actions = ["trial"], shadow = true },
    ]"#;
    let server = Server::with_policy(policy, &[&LOG_ALL[..], &API].concat());
    let send = |path, body: Value| post(path, "application/json", body.to_string()).to(server.at);
    let mut statuses = Vec::new();
    for limit in ["smooth", "yearly", "streams", "trial"] {
        let ask = || send("/decide", json!({"account": "acme", "action": limit})).json();
        let (first, second) = (ask(), ask());
        send("/settle", json!({"ticket": first["ticket"]}));
        let third = ask();
        send("/settle", json!({"ticket": third["ticket"]}));
        statuses.extend([first, second, third].map(|it| it["status"].clone()));
    }
    let right = [200, 429, 429, 200, 429, 429, 200, 429, 200, 200, 200, 200];
    assert_eq!(statuses, right);

    let lines = records(&server, "log.jsonl", right.len());
    let results = || lines.iter().map(|line| &line["result"]);
    for (limit, denied) in [("smooth", 2), ("yearly", 2), ("streams", 1)] {
        let series = format!(r#"requests_total{{outcome="denied",layer="{limit}"}}"#);
        let logged = results().filter(|it| it["denied_by"] == limit && it["used"] == 1);
        assert_eq!(
            [server.metric(&series), logged.count() as u64],
            [denied; 2],
            "{limit}"
        );
    }
    assert_eq!(server.metric(r#"would_deny_total{limit="trial"}"#), 2);
    assert_eq!(
        results()
            .filter(|it| it["would_deny"] == json!(["trial"]))
            .count(),
        2
    );

    // A replay answers in the order of time, and the log has a stream at its end.
    assert_eq!(replayed(&server, "none"), right.map(|it| json!([it, null])));
}

#[test]
fn in_shadow_mode_the_log_has_what_would_have_been_refused() {
    let flags = ["--shadow", "--log", "log.jsonl"];
    let server = Server::with_policy("[ip]\nlimit = 1", &flags).with_key();
    for _ in 0..2 {
        assert_eq!(get("/").key("k1").to(server.at).status, 200);
    }
    let line = &records(&server, "log.jsonl", 1)[0];
    let result = ["status", "denied_by", "limit", "used"].map(|name| &line["result"][name]);
    assert_eq!(json!(result), json!([429, "ip", 1, 1]));
    assert_eq!(line["account"], "acme");
}

#[test]
fn no_key_reaches_the_log_wherever_it_stands() {
    let policy = "[ip]\nlimit = 3\n[attributes]\ntoken = 'header:Authorization'\nown = 'param:key'";
    let server = Server::with_policy(policy, &LOG_ALL).with_key();
    for request in [
        get("/").key("k1").header("X-Request-Id", "k1"),
        get("/?key=k1"),
        get("/bot-a-secret-key/me?action=a-secret-key").key("a-secret-key"),
        get("/bot-a-secret-key/me?key=a-secret-key"),
    ] {
        request.to(server.at);
    }
    let lines = records(&server, "log.jsonl", 4);
    assert!(lines[0]["attributes"]["token"].is_string());
    let text = Value::from(lines).to_string();
    assert!(!text.contains("k1") && !text.contains("secret"), "{text}");
}

#[test]
fn hashed_values_replay_alike_whether_or_not_their_case_counts() {
    for (ignore_case, right) in [(true, [200, 429, 429]), (false, [200, 200, 429])] {
        let policy = format!(
            "attributes = {{ team = 'header:Team' }}\n\
             limits = [{{ name = 'team', limit = 1, per = '1h', by = ['team'], ignore_case = {ignore_case} }}]"
        );
        let server = Server::with_policy(&policy, &LOG_ALL).with_key();
        let ask = |team: &str| get("/").key("k1").header("Team", team.repeat(100));
        let statuses = ["aBc9", "AbC9", "aBc9"].map(|team| ask(team).to(server.at).status);
        assert_eq!(statuses, right);
        assert!(
            !Value::from(records(&server, "log.jsonl", 3))
                .to_string()
                .contains("aBc9")
        );
        assert_eq!(replayed(&server, "none"), right.map(|it| json!([it, null])));
    }
}

#[test]
fn a_log_on_standard_output_is_all_that_stands_there() {
    let home = TempDir::new().unwrap();
    let mut serve = command("serve");
    serve.args(["--log", "-"]).current_dir(&home);
    let mut child = (serve.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()).unwrap();
    let (stdout, stderr) = (child.stdout.take().unwrap(), child.stderr.take().unwrap());
    let mut notes = BufReader::new(stderr).lines().map(Result::unwrap);
    let [at, admin] = [(); 2].map(|()| {
        notes
            .next()
            .unwrap()
            .split_once("//")
            .unwrap()
            .1
            .parse()
            .unwrap()
    });
    let server = Server {
        at,
        admin,
        child,
        home: home.into(),
    };

    // Nobody reads yet.
    let (mut client, long) = (Connection::open(at), get(&"/long".repeat(10_000)));
    for _ in 0..100 {
        assert_eq!(client.ask(&long).status, 401);
    }
    assert!(server.metric(r#"dropped_lines_total{output="log"}"#) > 0);
    let first = BufReader::new(stdout).lines().next().unwrap().unwrap();
    assert_eq!(serde_json::from_str::<Value>(&first).unwrap()["key"], "?");
}

#[test]
#[cfg(unix)]
fn sighup_opens_the_log_again_and_a_stop_writes_what_is_left() {
    let mut server = Server::start(&LOG_ALL);
    get("/old").to(server.at);
    records(&server, "log.jsonl", 1);
    fs::rename(server.file("log.jsonl"), server.file("old.jsonl")).unwrap();
    server.reload("strict = false");
    get("/new").to(server.at);
    server.stop();
    for (file, path) in [("old.jsonl", "/old"), ("log.jsonl", "/new")] {
        let lines = records(&server, file, 1);
        assert_eq!((lines.len(), &lines[0]["path"]), (1, &path.into()));
    }
}

#[test]
fn the_clients_refused_most_are_listed_with_their_limits() {
    let server = Server::with_policy(POLICY, &["--trusted-proxy", "127.0.0.1"]).with_key();
    let from = |address, request: Request, times| {
        let request = request.header("X-Forwarded-For", address);
        (0..times).for_each(|_| drop(request.to(server.at)));
    };
    from("192.0.2.1", get("/").key("k1"), 4);
    from("192.0.2.2", get("/").key("k1"), 1);
    from("192.0.2.2", login("alice"), 4);
    from("192.0.2.3", get("/").key("guess"), 1);
    let right = json!({
        "minutes": 5,
        "accounts": [{"account": "acme", "refused": 2, "denied_by": {"daily": 2}}],
        "addresses": [
            {"address": "192.0.2.2", "refused": 3, "denied_by": {"daily": 1, "login": 2}},
            {"address": "192.0.2.1", "refused": 1, "denied_by": {"daily": 1}},
        ],
    });
    assert_eq!(server.manage("GET", "/refusals", "").json(), right);
    assert_eq!(get("/refusals").to(server.admin).status, 401);
}

#[test]
fn metrics_tell_the_time_of_decisions_and_the_requests_of_each_plan() {
    let policy = "[ip]\nblocked = ['192.0.2.0/24']\n[plans.free]\nrpm = 1\n[plans.pro]\nrpm = 9";
    let server = Server::with_policy(policy, &["--trusted-proxy", "127.0.0.1"]).with_key();
    let ask = |client| (get("/").key("k1").header("X-Forwarded-For", client)).to(server.at);
    assert_eq!(ask("192.0.3.1").status, 200);
    server.manage("PUT", "/accounts/acme/plan", r#"{"plan": "free"}"#);
    assert_eq!(
        ["192.0.3.1", "192.0.2.1"].map(|it| ask(it).status),
        [429, 403]
    );
    for (series, count) in [
        (r#"plan_requests_total{plan="",outcome="admitted"}"#, 1),
        (r#"plan_requests_total{plan="free",outcome="admitted"}"#, 0),
        (r#"plan_requests_total{plan="free",outcome="denied"}"#, 1),
        (r#"plan_requests_total{plan="pro",outcome="denied"}"#, 0),
        (r#"requests_total{outcome="blocked"}"#, 1),
        (r#"decision_seconds_bucket{le="+Inf"}"#, 3),
        ("decision_seconds_count", 3),
    ] {
        assert_eq!(server.metric(series), count, "{series}");
    }
}

#[test]
fn a_proxy_that_is_not_trusted_draws_one_warning() {
    let server = Server::start(&[]);
    for _ in 0..5 {
        (get("/").header("X-Forwarded-For", "192.0.2.1")).to(server.at);
    }
    server.wait_for_warning("127.0.0.1 sent x-forwarded-for");
    assert_eq!(server.log().lines().count(), 1);
}

#[test]
fn a_full_address_table_draws_a_warning() {
    let server = Server::start(&["--max-addresses", "1", "--trusted-proxy", "127.0.0.1"]);
    let mut client = Connection::open(server.at);
    for number in 0..5000_u32 {
        let address = std::net::Ipv4Addr::from_bits(10 << 24 | number);
        client.ask(&get("/").header("X-Forwarded-For", address));
    }
    server.wait_for_warning("raise --max-addresses");
    assert!(server.metric("overflowed_requests_total") > 0);
}
