//! `replay`, `simulate` and `check-policy`, run as a user runs them.

mod access_logs;
mod accounts;
#[path = "../conformance/cases.rs"]
mod cases;
mod commands;
mod conformance;
mod formats;
mod gate;
mod kinds;
mod limits;
mod log_times;
mod long_periods;
mod manual;
mod report;
mod scenarios;
mod sizing;
mod spelling;
mod tables;
mod traces;
mod without_tiers;

use serde_json::Value;
use std::{
    fs,
    io::Write,
    path::PathBuf,
    process::{Command, Output, Stdio},
};
use tempfile::TempDir;

/// A scratch folder in which the command runs.
struct Folder(TempDir);

#[derive(Debug)]
struct Ran {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Folder {
    fn new() -> Folder {
        Folder(TempDir::new().unwrap())
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Folder {
        fs::write(self.path(name), content).unwrap();
        self
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn run(&self, words: &str) -> Ran {
        self.run_with(&Vec::from_iter(words.split_whitespace()), "")
    }

    fn run_with(&self, arguments: &[&str], input: &str) -> Ran {
        let mut child = Command::new(env!("CARGO_BIN_EXE_ringlimit"))
            .args(arguments)
            .current_dir(self.0.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        child
            .stdin
            .take()
            .unwrap()
            .write_all(input.as_bytes())
            .unwrap();
        child.wait_with_output().unwrap().into()
    }

    /// Runs a script that can call `ringlimit`.
    fn shell(&self, script: &str) -> Ran {
        let mut shell = Command::new("sh");
        shell
            .arg("-ec")
            .arg(format!("ringlimit() {{ \"$0\" \"$@\"; }}\n{script}"));
        shell
            .arg(env!("CARGO_BIN_EXE_ringlimit"))
            .current_dir(self.0.path());
        shell.output().unwrap().into()
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        Ran {
            code: output.status.code(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

/// Replays one file with these flags.
fn replay(name: &str, content: impl AsRef<[u8]>, flags: &str) -> Ran {
    Folder::new()
        .with(name, content)
        .run(&format!("replay {name} {flags}"))
}

impl Ran {
    #[track_caller]
    fn output(&self) -> &str {
        assert_eq!(self.code, Some(0), "{self:?}");
        &self.stdout
    }

    #[track_caller]
    fn json(&self) -> Value {
        serde_json::from_str(self.output()).unwrap()
    }

    /// One field of each decision line, by its JSON pointer, between spaces. `-` where absent.
    #[track_caller]
    fn each(&self, pointer: &str) -> String {
        let field = |line| {
            let decision: Value = serde_json::from_str(line).unwrap();
            let found = decision.pointer(pointer).map(Value::to_string);
            found.map_or("-".into(), |value| value.replace('"', ""))
        };
        self.output()
            .lines()
            .map(field)
            .collect::<Vec<_>>()
            .join(" ")
    }

    #[track_caller]
    fn remaining(&self) -> String {
        self.each("/headers/X-RateLimit-Remaining")
    }

    #[track_caller]
    fn assert_warns(&self, warning: &str) {
        assert!(
            self.code == Some(0) && self.stderr.contains(warning),
            "no {warning:?} in {self:?}"
        );
    }

    /// A check failed after the usual output, with a message that has all these parts.
    #[track_caller]
    fn assert_failed(&self, parts: &[&str]) {
        assert!(self.code == Some(1) && !self.stdout.is_empty(), "{self:?}");
        for part in parts {
            assert!(self.stderr.contains(part), "no {part:?} in {self:?}");
        }
    }

    /// It ended as bad input does, with a message that has all these parts.
    #[track_caller]
    fn assert_refused(&self, parts: &[&str]) {
        assert_eq!((self.code, &*self.stdout), (Some(2), ""), "{self:?}");
        for part in parts {
            assert!(self.stderr.contains(part), "no {part:?} in {self:?}");
        }
    }
}
