//! Files that cannot grow, or that were left half written.

use super::report::replayed;
use crate::support::{Server, command, get, wait_until};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::Value;
use std::fs;

const LOG: [&str; 2] = ["--log", "log.jsonl"];
const LINE: &str = r#"{"t":1.5,"ip":"192.0.2.1","key":"?","path":"/é","result":{"status":401}}"#;

fn limit_file_size(server: &Server, bytes: Option<u64>) {
    let maximum = getrlimit(Resource::Fsize).maximum;
    let current = bytes.or(maximum);
    let process = Some(Pid::from_child(&server.child));
    prlimit(process, Resource::Fsize, Rlimit { current, maximum }).unwrap();
}

#[test]
fn a_log_that_cannot_grow_keeps_whole_lines_and_the_server_goes_on() {
    let server = Server::start(&LOG).with_key();
    let log = || fs::read_to_string(server.file("log.jsonl")).unwrap();
    let dropped = || server.metric(r#"dropped_lines_total{output="log"}"#) as usize;
    // At the first limit a write is cut short, and at the second it raises SIGXFSZ.
    for (bytes, sent) in [(Some(1000), 20), (Some(500), 40), (None, 60)] {
        limit_file_size(&server, bytes);
        for _ in 0..20 {
            assert_eq!(get("/orders").to(server.at).status, 401);
        }
        wait_until("each line is written or counted", || {
            log().matches('\n').count() + dropped() == sent
        });
        let is_whole = |line| serde_json::from_str::<Value>(line).is_ok();
        assert!(log().lines().all(is_whole), "{}", log());
        assert_eq!(get("/").key("k1").to(server.at).status, 200);
    }
    assert!((21..40).contains(&dropped()));
    server.wait_for_warning("cannot write the log");
}

#[test]
fn the_next_line_does_not_join_a_torn_one() {
    let mut first = Server::start(&[]);
    first.stop();
    fs::write(first.file("log.jsonl"), &LINE[..20]).unwrap();
    let mut second = first.successor(&LOG);
    assert_eq!(get("/").to(second.at).status, 401);
    second.stop();
    assert_eq!(replayed(&second, "").len(), 1);
}

#[test]
fn replay_skips_a_line_of_the_log_wherever_it_was_torn() {
    let home = tempfile::tempdir().unwrap();
    let replay = |log: &[u8]| {
        fs::write(home.path().join("log.jsonl"), log).unwrap();
        let mut replay = command("replay");
        let output = replay.arg("log.jsonl").current_dir(&home).output().unwrap();
        (
            output.status.success(),
            String::from_utf8(output.stderr).unwrap(),
        )
    };
    let (line, mut log) = (LINE.as_bytes(), Vec::new());
    for end in 1..line.len() {
        log.extend([&line[..end], b"\n", &line[..end], line, b"\n", line, b"\n"].concat());
    }
    let (has_worked, warnings) = replay(&log);
    let skipped = format!("skipped {} lines", 2 * (line.len() - 1));
    assert!(has_worked && warnings.contains(&skipped), "{warnings}");

    for wrong in [format!("{LINE}\n{{t: 2}}"), "{\"t\":1}\n{\"t\":".into()] {
        let (has_worked, error) = replay(wrong.as_bytes());
        assert!(!has_worked && error.contains("line 2"), "{error}");
    }
}

#[test]
fn it_does_not_start_on_an_empty_policy_and_loses_nothing() {
    let policy = r#"limits = [{ name = "daily", limit = 1, per = "1d", by = ["account"] }]"#;
    let mut first = Server::with_policy(policy, &[]).with_key();
    assert_eq!(get("/").key("k1").to(first.at).status, 200);
    first.stop();
    for empty in ["", "# Our limits\n\n"] {
        fs::write(first.file("policy.toml"), empty).unwrap();
        let mut serve = command("serve");
        let serve = serve.args(["--policy", "policy.toml"]);
        let output = serve.current_dir(first.home.path()).output().unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert!(error.contains("policy.toml: it is empty"), "{error}");
    }
    fs::write(first.file("policy.toml"), policy).unwrap();
    let second = first.successor(&[]);
    assert_eq!(get("/").key("k1").to(second.at).status, 429);
}
