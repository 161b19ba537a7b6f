//! Overrides that end, which lie apart from an account's other terms.

use super::{Race, Saw, account::Host, at};
use crate::{Layer, Money};
use Saw::{Count, Denied, Done};
use std::time::{Duration, SystemTime};

type Step = fn(&Host) -> Saw;

fn set(host: &Host, limit: u32, end: Option<u64>) -> Saw {
    let end = end.map(|it| SystemTime::UNIX_EPOCH + Duration::from_secs(it));
    host.account.set_override_until(Some(limit), end).unwrap();
    Done
}

fn limit_at(host: &Host, second: u64) -> Saw {
    at(second);
    Count(host.account.status().usage().limit())
}

/// It has used 1, and its tier allows 9.
fn host() -> Host {
    let host = Host::new(9, 9);
    host.plain();
    host
}

fn with_override<const ENDS: bool>() -> Host {
    let host = host();
    set(&host, 1, ENDS.then_some(5));
    host
}

#[test]
fn an_account_never_lacks_an_override_while_that_is_replaced() {
    let changes: [Step; 2] = [|h| set(h, 0, None), |h| set(h, 0, Some(9))];
    for setup in [with_override::<true>, with_override::<false>] {
        for change in changes {
            Race {
                setup,
                threads: vec![vec![|h| limit_at(h, 0)], vec![change]],
                then: vec![|h| limit_at(h, 5)],
            }
            .assert_atomic(|seen| seen[0] <= Count(1) && seen[2] == Count(0));
        }
    }
}

#[test]
fn a_request_is_held_to_its_override_while_another_that_brought_it_stalls() {
    let bring: Step = |h| set(h, 1, Some(5));
    Race {
        setup: host,
        threads: vec![vec![bring], vec![bring, Host::plain]],
        then: vec![],
    }
    .assert_outcomes(&[[Done, Done, Denied(Layer::Account)]]);
}

#[test]
fn of_an_override_with_an_end_and_one_without_only_one_stays() {
    Race {
        setup: host,
        threads: vec![vec![|h| set(h, 2, None)], vec![|h| set(h, 3, Some(5))]],
        then: vec![|h| limit_at(h, 0), |h| limit_at(h, 5)],
    }
    .assert_outcomes(&[
        [Done, Done, Count(2), Count(2)],
        [Done, Done, Count(3), Count(9)],
    ]);
}

#[test]
fn dropping_an_override_that_has_ended_undoes_no_change() {
    Race {
        setup: with_override::<true>,
        threads: vec![vec![|h| limit_at(h, 5)], vec![|h| set(h, 2, Some(9))]],
        then: vec![|h| limit_at(h, 5)],
    }
    .assert_atomic(|seen| seen[2] == Count(2));
}

#[test]
fn a_decision_uses_a_spend_and_an_override_with_an_end_that_held_together() {
    let setup = || {
        let host = with_override::<true>();
        host.deliver();
        // With this the account keeps terms of its own, so no flag changes.
        (host.account.set_stored_limit("other", Some(1), None)).unwrap();
        host
    };
    let demote: Step = |host| {
        host.account.set_spend(Money::ZERO);
        host.account.set_override(None).map(|()| Done).unwrap()
    };
    // The old spend without the override would give 90.
    Race {
        setup,
        threads: vec![vec![|h| limit_at(h, 0)], vec![demote]],
        then: vec![],
    }
    .assert_outcomes(&[[Count(1), Done], [Count(9), Done]]);
}
