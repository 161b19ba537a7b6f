//! Each trace in `tests/conformance` gives exactly its expected decisions.

use crate::Folder;
use std::{fs, path::Path};

#[test]
fn every_trace_gives_its_expected_decisions() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/conformance");
    let mut traces = 0;
    for file in fs::read_dir(&folder).unwrap() {
        let name = file.unwrap().file_name().into_string().unwrap();
        let Some(name) = name.strip_suffix(".trace.jsonl") else {
            continue;
        };
        let read = |suffix| fs::read_to_string(folder.join(format!("{name}.{suffix}")));
        let ran = Folder::new()
            .with("t.jsonl", read("trace.jsonl").unwrap())
            .with("p.toml", read("policy.toml").unwrap_or_default())
            .run("replay t.jsonl --policy p.toml --decisions -");
        let expected = read("expected.jsonl").unwrap();
        for (decided, expected) in ran.output().lines().zip(expected.lines()) {
            assert_eq!(decided, expected, "in {name}");
        }
        assert_eq!(
            ran.output().lines().count(),
            expected.lines().count(),
            "in {name}"
        );
        traces += 1;
    }
    assert!(traces >= 19, "only {traces} traces were found");
}
