//! Where letter case counts in an attribute.

use crate::rig::{Rig, limit};
use ringlimit::{Limit, Policy, PolicyBuilder, Request, Route};

fn by_token(ignore_case: Option<bool>) -> PolicyBuilder {
    let limit = limit("token", 9, 60).by(["token"]);
    Policy::builder().limit(ignore_case.into_iter().fold(limit, Limit::ignore_case))
}

fn used(rig: &Rig, token: &str) -> u64 {
    let report = rig.anonymous(Request::new().attributes(&[("token", token)]));
    report.limits().next().unwrap().1.used()
}

#[test]
fn case_counts_in_what_the_host_gives_and_not_in_what_a_client_spells() {
    let from_host: fn(PolicyBuilder) -> PolicyBuilder = |policy| policy;
    let from_path = |policy: PolicyBuilder| policy.route(Route::new("/t/{token}"));
    let from_header = |policy: PolicyBuilder| policy.attribute("token", "header:X-T");
    for (source, by_default) in [(from_host, 1), (from_path, 2), (from_header, 2)] {
        for (ignore_case, second) in [(None, by_default), (Some(true), 2), (Some(false), 1)] {
            let rig = Rig::new(source(by_token(ignore_case)));
            let long = ["aB".repeat(100), "Ab".repeat(100)];
            for pair in [["aBc9", "AbC9"], [&*long[0], &*long[1]]] {
                assert_eq!(
                    pair.map(|it| used(&rig, it)),
                    [1, second],
                    "{ignore_case:?}"
                );
            }
        }
    }
}

#[test]
fn a_swap_that_changes_the_treatment_of_case_has_other_windows() {
    let rig = Rig::new(by_token(Some(true)));
    assert_eq!(used(&rig, "abc"), 1);
    rig.swap(by_token(None));
    assert_eq!(used(&rig, "abc"), 1);
    rig.swap(by_token(Some(false)));
    assert_eq!(used(&rig, "abc"), 2);
}

#[test]
#[cfg(feature = "toml")]
fn a_file_keeps_ignore_case() {
    for ignore_case in [None, Some(true), Some(false)] {
        let policy = by_token(ignore_case).build().unwrap();
        assert_eq!(
            policy.to_toml().contains("ignore_case"),
            ignore_case.is_some()
        );
        assert_eq!(Policy::from_toml(&policy.to_toml()).unwrap(), policy);
    }
}
