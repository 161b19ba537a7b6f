//! The commands of the page on support, on two nodes on Redis with a key service.

use crate::{
    redis::servers::Redis,
    serve::{identity::Keys, report::records},
    support::{Server, TOKEN, command, get, wait_until},
};
use std::{fs, path::Path, process::Command, sync::Arc, thread::sleep, time::Duration};
use tempfile::TempDir;

const PAGE: &str = include_str!("../../../../../docs/support.md");

/// The page's blocks, each with its language.
fn blocks() -> impl Iterator<Item = (&'static str, &'static str)> {
    let fenced = PAGE.split("```").skip(1).step_by(2);
    fenced.map(|block| block.split_once('\n').unwrap())
}

/// Waits depend on the time of day.
fn without_waits(text: &str) -> String {
    let is_wait =
        |part: &&str| part.starts_with("\"retry_after\"") || part.starts_with("\"reset\"");
    Vec::from_iter(text.split(',').filter(|part| !is_wait(part))).join(",")
}

#[test]
#[ignore = "needs redis-server, curl and jq"]
fn the_manuals_jobs_are_done_on_a_redis_fleet_without_a_restart() {
    // The daily quota must not reset meanwhile.
    let to_midnight = 86_400 - jiff::Timestamp::now().as_second() as u64 % 86_400;
    if to_midnight < 60 {
        sleep(Duration::from_secs(to_midnight));
    }
    let mut blocks = blocks();
    let mut next = |language| {
        let (found, block) = blocks.next().unwrap();
        assert_eq!(found, language, "{block}");
        block
    };
    let (prelude, home) = (next("sh"), Arc::new(TempDir::new().unwrap()));
    fs::write(home.path().join("policy.toml"), next("toml")).unwrap();
    let (redis, keys) = (
        Redis::single(),
        Keys::start(&[("k1", 200, r#"{"account": "acme"}"#)]),
    );
    let nodes = [1, 2].map(|number| {
        let flags = format!(
            "--policy policy.toml --watch-policy --log node-{number}.jsonl --redis {} \
             --redis-deadline 30s --auth-url {} --trusted-proxy 127.0.0.1",
            redis.url(),
            keys.url()
        );
        Server::spawn(command("serve").args(flags.split(' ')), home.clone())
    });
    let run = |script: &str| {
        let folder = Path::new(env!("CARGO_BIN_EXE_ringlimit")).parent().unwrap();
        let path = format!("{}:{}", folder.display(), std::env::var("PATH").unwrap());
        let script =
            format!("{prelude}{script}").replace("127.0.0.1:8081", &nodes[0].admin.to_string());
        let mut shell = Command::new("sh");
        shell.args(["-ec", &script]).current_dir(home.path());
        shell.envs([
            ("PATH", &*path),
            ("no_proxy", "*"),
            ("RINGLIMIT_ADMIN_TOKEN", TOKEN),
        ]);
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    };
    let ask = |node: usize, client| {
        let request = get("/").key("k1").header("X-Request-Id", "7f3a");
        request
            .header("X-Forwarded-For", client)
            .to(nodes[node].at)
            .status
    };
    let loaded = |count| {
        let has_loaded = |node: &Server| node.metric("policy_reloads_total") == count;
        wait_until("both nodes have the policy", || {
            nodes.iter().all(has_loaded)
        });
    };
    let (customer, abuser) = ("192.0.2.1", "203.0.113.7");

    assert_eq!(
        [0, 1, 0, 1].map(|node| ask(node, customer)),
        [200, 200, 200, 429]
    );
    let refusal = &records(&nodes[1], "node-2.jsonl", 1)[0];
    let time = jiff::Timestamp::from_second(refusal["t"].as_f64().unwrap() as i64).unwrap();
    let printed = run(&next("sh").replace("14:02", &time.strftime("%H:%M").to_string()));
    assert_eq!(without_waits(&printed), without_waits(next("json")));

    run(next("sh"));
    assert_eq!([0, 1].map(|node| ask(node, customer)), [200, 200]);
    let until = nodes[1].status_of("acme")["written"]["limits"]["daily"]["until"].clone();
    let until: jiff::Timestamp = until.as_str().unwrap().parse().unwrap();
    assert_eq!((until.as_second() - time.as_second()) / 3600, 7 * 24);

    assert_eq!(ask(1, abuser), 200);
    run(next("sh"));
    loaded(1);
    assert_eq!([0, 1].map(|node| ask(node, abuser)), [403, 403]);
    assert_eq!(run(next("sh")), next("json"));

    run(next("sh"));
    loaded(2);
    assert_eq!([0, 1, 0].map(|node| ask(node, customer)), [200; 3]);
    records(&nodes[0], "node-1.jsonl", 2);
    assert_eq!(run(next("sh")), next("text"));
    assert_eq!(blocks.next(), None);
}
