//! The walk from `serve` to a first 429, as the manual prints it.

use crate::support::{Server, command};
use std::process::Command;
use tempfile::TempDir;

const PAGE: &str = include_str!("../../../../docs/server.md");

/// The first block in this language.
fn block(language: &str) -> &'static str {
    let (_, rest) = PAGE.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}

#[test]
fn the_walk_ends_in_the_429_that_is_printed() {
    if Command::new("curl").arg("--version").output().is_err() {
        return eprintln!("passed over: the walk needs curl");
    }
    // The test starts the server itself, on free ports.
    let (before, script) = block("sh").split_once("ringlimit serve &").unwrap();
    let token = before
        .trim()
        .strip_prefix("export RINGLIMIT_ADMIN_TOKEN=")
        .unwrap();
    let mut serve = command("serve");
    serve.env("RINGLIMIT_ADMIN_TOKEN", token);
    let server = Server::spawn(&mut serve, TempDir::new().unwrap().into());
    let script = (before.to_owned() + script)
        .replace("127.0.0.1:8080", &server.at.to_string())
        .replace("127.0.0.1:8081", &server.admin.to_string());
    let mut shell = Command::new("sh");
    let output = shell
        .args(["-ec", &script])
        .env("no_proxy", "*")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");

    // The waits depend on how long the walk took.
    let timeless = |line: &str| match line.split_once("60") {
        Some((start, _)) => start.to_owned(),
        None => line.to_owned(),
    };
    let printed = String::from_utf8(output.stdout).unwrap();
    for line in block("http").lines().map(timeless) {
        assert!(printed.contains(&line), "{line:?} is not in {printed}");
    }
}
