//! `import`, `replay --redis` and the data of earlier releases, as a user meets them.
#![cfg(all(feature = "server", unix))]

#[path = "../conformance/cases.rs"]
mod cases;
mod import;
mod redis;
mod released;
#[path = "../../../engine/tests/redis/servers.rs"]
mod servers;

use std::{fs, process::Command};

/// A scratch folder in which the command runs.
struct Folder(tempfile::TempDir);

impl Folder {
    fn with(files: &[(&str, &str)]) -> Folder {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in files {
            fs::write(folder.path().join(name), content).unwrap();
        }
        Folder(folder)
    }

    /// Standard output on success, and standard error on bad input.
    fn run(&self, words: &str) -> Result<String, String> {
        let mut command = Command::new(env!("CARGO_BIN_EXE_ringlimit"));
        let output = command.args(words.split(' ')).current_dir(&self.0).output();
        let output = output.unwrap();
        match output.status.code() {
            Some(0) => Ok(String::from_utf8(output.stdout).unwrap()),
            Some(2) => Err(String::from_utf8(output.stderr).unwrap()),
            _ => panic!("{output:?}"),
        }
    }
}

/// The first block of this language on the manual's page.
fn sample(language: &str) -> &'static str {
    let page = include_str!("../../../docs/stores.md");
    let (_, rest) = page.split_once(&format!("```{language}\n")).unwrap();
    rest.split_once("```").unwrap().0
}
