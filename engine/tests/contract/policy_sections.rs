//! Limits, plans, attributes and routes in a policy file, good and bad.

use crate::{rig::limit, values::assert_invalid};
use ringlimit::{Plan, Policy, Route};

const FULL: &str = r#"[[limits]]
name = "daily"
limit = 1_000_000_000
per = "31d"
by = ["account"]
counts = "tokens"
headers = true

[[limits]]
name = "login"
limit = 5
per = "15m"
by = ["user", "address"]
actions = [" Login"]
required = true
max_keys = 1000

[plans.pro]
rpm = 600
limits = { daily = 0 }

[attributes]
user = "param:username"
tenant = "header:X-Tenant"

[[routes]]
methods = ["delete"]
path = "/orders/{id}/*"
action = "cancel"
cost = 2
amounts = { tokens = 4000 }
public = true
"#;

fn full() -> Policy {
    let daily = limit("daily", 1_000_000_000, 31 * 86_400).by(["account"]);
    let login = limit("login", 5, 900).by(["user", "address"]);
    let route = Route::new("/orders/{id}/*").methods(["DELETE"]);
    let route = route.action("cancel").cost(2).amount("tokens", 4000);
    Policy::builder()
        .limit(daily.counts("tokens").headers(true))
        .limit(login.actions(["login"]).required(true).max_keys(1000))
        .plan(Plan::new("pro").rpm(600).limit("daily", 0))
        .attribute("user", "param:username")
        .attribute("tenant", "header:X-Tenant")
        .route(route.public(true))
        .build()
        .unwrap()
}

#[test]
fn a_file_sets_every_value_and_reads_back_the_same() {
    let on_windows = format!("\u{feff}{}", FULL.replace('\n', "\r\n"));
    for text in [FULL, &on_windows, &full().to_toml()] {
        assert_eq!(Policy::from_toml(text), Ok(full()));
    }
}

#[test]
fn a_fault_is_named_with_its_line_its_field_and_what_is_right() {
    let faults = [
        (2, r#"name = "Daily""#, "name", "a-z"),
        (2, r#"name = """#, "name", "1 to 64"),
        (2, r#"name = "ip""#, "name", "other than"),
        (10, r#"name = "daily""#, "name", "its own"),
        (3, "limit = 1000000001", "limit", "0 to 1000000000"),
        (3, "limit = -1", "limit", "0 to 1000000000"),
        (3, r#"limit = "100k""#, "limit", "whole number"),
        (3, "limit = 1e6", "limit", "whole number"),
        (4, r#"per = "32d""#, "per", "31 days"),
        (4, r#"per = "90s""#, "per", "whole minutes"),
        (4, r#"per = "0s""#, "per", "\"10s\""),
        (4, r#"per = "1M""#, "per", "\"30d\""),
        (4, r#"per = "1.5h""#, "per", "whole minutes"),
        (4, r#"per = "day""#, "per", "\"30d\""),
        (4, "per = 60", "per", "\"10s\""),
        (4, "per = 1d", "per", "quote"),
        (4, r#"period = "1d""#, "period", "`per`"),
        (5, r#"by = "account""#, "by", "a list"),
        (5, r#"by = ["account", "account"]"#, "by", "only once"),
        (5, r#"by = ["header:X-User"]"#, "by", "letters"),
        (6, r#"counts = """#, "counts", "letters"),
        (7, r#"headers = "yes""#, "headers", "boolean"),
        (14, "actions = []", "actions", "leave it out"),
        (14, r#"actions = [" "]"#, "actions", "name"),
        (16, "max_keys = 0", "max_keys", "from 1"),
        (18, "[plans.Pro]", "name", "a-z"),
        (19, "rpm = 10000001", "rpm", "0 to 10000000"),
        (20, "limits = { dayly = 1 }", "limits", "\"daily\""),
        (20, "limits = { login = 1 }", "limits", "\"account\""),
        (20, "limits = { daily = -1 }", "limits", "0 to 1000000000"),
        (20, "daily = 1", "daily", "`limits`"),
        (23, r#"user = "username""#, "user", "param:username"),
        (23, r#"user = "header:X User""#, "user", "header:X-Tenant"),
        (23, r#"account = "param:a""#, "account", "choose another"),
        (27, "methods = []", "methods", "leave it out"),
        (27, r#"methods = ["GET, POST"]"#, "methods", "\"GET\", "),
        (28, r#"path = "orders""#, "path", "slash"),
        (28, r#"path = "/orders/:id""#, "path", "{name}"),
        (28, r#"path = "/*/items""#, "path", "last segment"),
        (28, r#"path = "/v{id}""#, "path", "begin a segment"),
        (28, r#"path = "/{id}/{id}""#, "path", "only once"),
        (28, r#"path = "/a?b=c""#, "path", "what follows"),
        (29, r#"action = """#, "action", "name"),
        (30, "cost = 0", "cost", "from 1"),
        (31, "amounts = { tokens = 0 }", "amounts", "from 1"),
        (31, "amounts = { tokens = 0.5 }", "tokens", "whole number"),
        (32, "public = 1", "public", "boolean"),
    ];
    for (line, fault, field, right) in faults {
        let mut lines: Vec<_> = FULL.lines().collect();
        lines[line - 1] = fault;
        let message = assert_invalid(Policy::from_toml(&lines.join("\n")), right);
        let is_placed = message.starts_with(&format!("line {line}: "));
        assert!(is_placed && message.contains(field), "{fault}: {message}");
    }
    for (text, message) in [
        ("\n[limits]\nname = 'a'", "line 2: limits: "),
        ("\n[[limits]]\nname = 'a'", "line 2: missing field `limit`"),
        ("[[limits]]\nname='a'\nlimit=1\nper='1s'", "by = []"),
        ("\n[[routes]]\ncost = 1", "line 2: missing field `path`"),
        ("\n[[plans]]\nname = 'pro'", "[plans.NAME]"),
    ] {
        assert_invalid(Policy::from_toml(text), message);
    }
}

#[test]
fn each_section_takes_as_many_as_is_stated_and_no_more() {
    for (most, entry) in [
        (128, "[[limits]]\nname='l#'\nlimit=1\nper='1d'\nby=['u']\n"),
        (1000, "[plans.p#]\n"),
        (128, "attributes.a# = 'header:X-#'\n"),
        (10_000, "[[routes]]\npath='/r#/{id}'\n"),
    ] {
        let entries = |count| (0..count).map(|at: u32| entry.replace('#', &at.to_string()));
        let read = |count| Policy::from_toml(&String::from_iter(entries(count)));
        assert!(read(most).is_ok(), "{entry}");
        assert_invalid(read(most + 1), &format!("at most {most} "));
    }
}
