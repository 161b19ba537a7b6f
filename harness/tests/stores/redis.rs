//! `replay --redis` and `import --redis`, on a single server and on a cluster.

use crate::{Folder, cases::traces, sample, servers::Redis};
use std::fs;

fn every_trace_gives_its_expected_decisions(redis: Redis) {
    let import = Folder::with(&[("a.csv", "account,key,spend\nacme,k1,5000\n")]);
    import
        .run(&format!("import a.csv --redis {}", redis.url()))
        .unwrap();
    let contents = || {
        let mut keys: Vec<_> = redis
            .cli(&["KEYS", "*"])
            .lines()
            .map(String::from)
            .collect();
        keys.sort();
        let dump = |key: String| (redis.servers[0].cli(&["-c", "--no-raw", "DUMP", &key]), key);
        keys.into_iter().map(dump).collect::<Vec<_>>()
    };
    let before = contents();
    for case in ["", "limits", "kinds"].into_iter().flat_map(traces) {
        let name = &case.name;
        let folder = Folder::with(&[("t.jsonl", &case.trace), ("p.toml", &case.policy)]);
        let command = "replay t.jsonl --policy p.toml";
        let scripts = redis.calls("evalsha");
        let flags = format!("--json --decisions d.jsonl --redis {}", redis.url());
        let summary = folder.run(&format!("{command} {flags}"));
        let in_process = folder.run(&format!("{command} --json"));
        assert_eq!(summary, in_process, "{name}");
        case.assert_decided(&fs::read_to_string(folder.0.path().join("d.jsonl")).unwrap());
        assert!(redis.calls("evalsha") > scripts, "{name}");
    }
    assert_eq!(contents(), before);
}

#[test]
#[ignore = "needs redis-server"]
fn every_trace_conforms_on_a_single_server() {
    every_trace_gives_its_expected_decisions(Redis::single());
}

#[test]
#[ignore = "needs redis-server"]
fn every_trace_conforms_on_a_cluster() {
    every_trace_gives_its_expected_decisions(Redis::cluster());
}

#[test]
#[ignore = "needs redis-server"]
fn the_largest_repeat_takes_no_calls_once_it_is_refused() {
    let redis = Redis::single();
    let trace = r#"{"t": 0, "op": "policy", "toml": "[ip]\nlimit = 1000"}
{"t": 0, "op": "override", "account": "a", "rpm": 1000}
{"t": 3155760000, "ip": "10.0.0.1", "account": "a", "cost": 3, "repeat": 100000000}"#;
    let folder = Folder::with(&[("t.jsonl", trace)]);
    let summary = folder.run(&format!("replay t.jsonl --json --redis {}", redis.url()));
    let summary: serde_json::Value = serde_json::from_str(&summary.unwrap()).unwrap();
    assert_eq!(summary["admitted"], 333);
    assert_eq!(summary["denied"]["api_requests_per_minute"], 667);
    assert_eq!(summary["denied"]["ip"], 99_999_000);
    assert_eq!(redis.calls("time"), 0);
    // Those that pass the address and one more. A script's first call fails, and it is loaded.
    assert_eq!(
        redis.calls("evalsha"),
        1001 + 3,
        "and the one that joins the fleet"
    );
}

#[test]
#[ignore = "needs redis-server"]
fn an_import_names_the_line_of_a_key_that_is_taken() {
    let mut redis = Redis::single();
    let folder = Folder::with(&[
        ("a.csv", sample("csv")),
        ("b.csv", "account,key\nnew,k\nother,acme-test-77d1\n"),
    ]);
    let url = redis.url();
    let import = |file| folder.run(&format!("import {file} --redis {url}"));
    assert!(sample("console").ends_with(&import("a.csv").unwrap()));
    let message = import("b.csv").unwrap_err();
    assert!(message.contains("b.csv: line 3"), "{message}");
    assert_eq!(redis.cli(&["KEYS", "*new*"]), "");
    redis.stop();
    assert!(import("a.csv").unwrap_err().contains("Redis at 127.0.0.1"));
    assert!(!folder.0.path().join("ringlimit.db").exists());
}

#[test]
#[ignore = "needs redis-server"]
fn an_import_in_steps_goes_under_its_prefix_and_passes_a_strict_fleet() {
    let redis = Redis::single();
    redis.cli(&["SET", "eu:v1:settings", "strict = true, ipv6_prefix = 64"]);
    let folder = Folder::with(&[("a.csv", sample("csv"))]);
    let command = format!(
        "import a.csv --redis {} --redis-prefix eu --in-steps",
        redis.url()
    );
    assert!(sample("console").ends_with(&folder.run(&command).unwrap()));
    assert_eq!(
        redis.cli(&["HGET", "eu:v1:{account:globex}", "rpm"]),
        "5000"
    );
    assert_eq!(redis.cli(&["KEYS", "ringlimit*"]), "");
}
