//! Each trace in `tests/conformance` gives exactly its expected decisions.

use crate::{Folder, cases::traces};

#[test]
fn every_trace_gives_its_expected_decisions() {
    for case in ["", "limits", "kinds"].into_iter().flat_map(traces) {
        let folder = Folder::new()
            .with("t.jsonl", &case.trace)
            .with("p.toml", &case.policy);
        case.assert_decided(
            folder
                .run("replay t.jsonl --policy p.toml --decisions -")
                .output(),
        );
    }
}
