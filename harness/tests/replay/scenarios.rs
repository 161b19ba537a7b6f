//! `simulate`, and the generator behind it.

use crate::Folder;
use ringlimit_harness::generate::{Scenario, Workload, addresses};
use std::collections::HashSet;

/// Admitted, unauthorized, and refused by address, account and action.
fn outcomes(arguments: &str) -> [u64; 5] {
    let summary = Folder::new()
        .run(&format!("simulate {arguments} --json"))
        .json();
    [
        "/admitted",
        "/unauthorized",
        "/denied/ip",
        "/denied/api_requests_per_minute",
        "/denied/action",
    ]
    .map(|pointer| summary.pointer(pointer).unwrap().as_u64().unwrap())
}

#[test]
fn each_scenario_meets_the_layers_that_it_is_about() {
    let scenarios = [
        ("", [true, true, true, true]),
        ("flood", [false, true, false, false]),
        ("key-guessing", [true, true, false, false]),
        ("many-keys", [false, false, true, false]),
        ("cancel-storm", [false, false, false, true]),
        ("tier-changes", [false, false, true, false]),
    ];
    for (scenario, expected) in scenarios {
        let [_, refusals @ ..] = outcomes(scenario);
        assert_eq!(refusals.map(|count| count > 0), expected, "{scenario}");
    }
    assert_eq!(
        outcomes("window-edge --seed 5"),
        [14 * 120, 0, 0, 2 * 120, 0]
    );
}

#[test]
fn a_saved_trace_replays_to_the_same_decisions() {
    let folder = Folder::new().with("p", "strict = true\n[ip]\nlimit = 700");
    let simulated =
        folder.run("simulate tier-changes --seed 3 --policy p --trace t.jsonl --decisions -");
    let replayed = folder.run("replay t.jsonl --policy p --decisions -");
    assert!(simulated.output().contains("\"ip\""));
    assert!(simulated.output() == replayed.output());
}

#[test]
fn a_seed_fixes_the_traffic() {
    assert_eq!(Scenario::Flood.generate(1), Scenario::Flood.generate(1));
    assert_ne!(Scenario::Flood.generate(1), Scenario::Flood.generate(2));
}

#[test]
fn a_workload_has_its_shape() {
    let workload = Workload {
        addresses: 100,
        accounts: 7,
        limited_share: 0.25,
    };
    let calls: Vec<_> = workload.calls(9).take(4000).collect();
    let seen: HashSet<_> = calls.iter().map(|call| call.ip).collect();
    assert_eq!(
        (seen.len(), seen),
        (100, HashSet::from_iter(addresses(100, 9)))
    );
    assert_eq!(calls.iter().map(|call| call.account).max(), Some(6));
    assert!((900..1100).contains(&calls.iter().filter(|call| call.action.is_some()).count()));
}

#[test]
#[ignore = "long: a million addresses"]
fn rotating_addresses_each_have_a_window() {
    let folder = Folder::new().with("p", "[ip]\nlimit = 90");
    let ran = folder.run("simulate rotating-addresses --policy p");
    assert!(
        ran.output()
            .starts_with("1,000,090 requests from 1,000,001 clients"),
        "{ran:?}"
    );
    assert!(ran.output().contains("No limit refused anything") && ran.stderr.is_empty());
}

#[test]
#[ignore = "long: more addresses than the engine's default ceiling"]
fn a_replay_makes_room_for_every_address() {
    let rows = addresses(1_500_000, 1)
        .into_iter()
        .map(|ip| format!("0,{ip}\n"));
    let table = format!("t,ip\n{}", rows.collect::<String>());
    let folder = Folder::new()
        .with("t.csv", table)
        .with("p", "[ip]\nlimit = 1");
    assert_eq!(
        folder.run("replay t.csv --policy p --json").json()["admitted"],
        1_500_000
    );
}
