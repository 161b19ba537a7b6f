//! The traces of this folder, for the tests in process and on Redis.

use std::{fs, path::Path};

pub struct Case {
    pub name: String,
    pub trace: String,
    pub policy: String,
    expected: String,
}

/// Those of the three layers for `""`, of named limits for `"limits"`, and of the other kinds of
/// limit for `"kinds"`.
pub fn traces(part: &str) -> Vec<Case> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/conformance")
        .join(part);
    let names = fs::read_dir(&folder)
        .unwrap()
        .map(|file| file.unwrap().file_name());
    let case = |name: &str| {
        let read = |suffix| fs::read_to_string(folder.join(format!("{name}.{suffix}")));
        Case {
            name: format!("{part}/{name}"),
            trace: read("trace.jsonl").unwrap(),
            policy: read("policy.toml").unwrap_or_default(),
            expected: read("expected.jsonl").unwrap(),
        }
    };
    let cases: Vec<_> = names
        .filter_map(|name| name.to_str()?.strip_suffix(".trace.jsonl").map(case))
        .collect();
    assert!(
        cases.len() >= if part.is_empty() { 19 } else { 13 },
        "some traces are missing"
    );
    cases
}

impl Case {
    #[track_caller]
    pub fn assert_decided(&self, decisions: &str) {
        for (decided, expected) in decisions.lines().zip(self.expected.lines()) {
            assert_eq!(decided, expected, "in {}", self.name);
        }
        assert_eq!(decisions.len(), self.expected.len(), "in {}", self.name);
    }
}
