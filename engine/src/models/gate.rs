//! The first requests of a key, which must come to share one record.

use super::{Race, Saw, admitted, in_two_passes, search_in, table::*};
use Saw::{Count, Done, Full, Used};

#[test]
fn two_first_sights_of_one_key_share_a_window() {
    in_two_passes();
    let setups: [fn() -> Subject; 2] = [|| Subject::new(1, 1), || Subject::new(1, 1).with(&[B])];
    for setup in setups {
        Race {
            setup,
            threads: vec![vec![|s| s.charge(2, A)], vec![|s| s.charge(2, A)]],
            then: vec![Subject::all_used, Subject::evictions],
        }
        .assert_atomic(|seen| admitted(seen) == 1 && seen[2..] == [Count(100_000), Count(0)]);
    }
}

#[test]
fn first_sights_in_different_seconds_choose_different_records() {
    in_two_passes();
    Race {
        setup: || Subject::new(1, 1).with(&[B]),
        threads: vec![vec![|s| s.charge(1, A)], vec![|s| s.charge(2, A)]],
        then: vec![Subject::all_used],
    }
    .assert_atomic(|seen| admitted(seen) == 1 && seen[2] == Count(100_000));
}

#[test]
fn a_key_that_loses_its_gate_to_another_comes_again() {
    in_two_passes();
    Race {
        setup: || Subject::new(1, 1).with(&[B]),
        threads: vec![vec![|s| s.charge(2, A)], vec![|s| s.charge(2, C)]],
        then: vec![Subject::all_used, Subject::evictions],
    }
    .assert_outcomes(&[[left(0), left(0), Count(101_000), Count(0)]]);
}

#[test]
fn a_winner_that_stalls_is_found_after_another_key_has_passed_its_gate() {
    in_two_passes();
    Race {
        setup: || Subject::new(1, 1).with(&[B]),
        threads: vec![
            vec![|s| s.charge(2, A)],
            vec![|s| s.charge(2, C), |s| s.charge(2, A)],
        ],
        then: vec![Subject::all_used],
    }
    .assert_outcomes(&[
        [left(0), left(0), Full, Count(101_000)],
        [Full, left(0), left(0), Count(101_000)],
    ]);
}

#[test]
fn a_winner_resumes_after_its_record_has_gone_to_another_key() {
    in_two_passes();
    Race {
        setup: || Subject::new(1, 9).with(&[B]),
        threads: vec![
            vec![|s| s.charge(2, A)],
            vec![|s| s.charge(2, A), |s| s.clear(A), |s| s.charge(2, C)],
        ],
        then: vec![Subject::all_used],
    }
    .assert_always(|seen| [Count(1000), Count(101_000)].contains(&seen[4]));
}

/// The loser writes the key into a record whose old tag the other thread has read.
fn beside_a_loser(step: Step) -> Race<Subject, Saw> {
    search_in(&[(2, 0)]);
    Race {
        setup: || Subject::new(1, 1).with(&[B]),
        threads: vec![vec![|s| s.charge(1, A)], vec![|s| s.charge(1, A), step]],
        then: vec![],
    }
}

#[test]
fn a_look_is_not_misled_by_a_losers_record() {
    beside_a_loser(|s| s.used_in(0, 2, A)).assert_atomic(|seen| seen[2] == Used(1));
}

#[test]
fn a_clear_is_not_misled_by_a_losers_record() {
    let mut race = beside_a_loser(|s| {
        s.used_in(0, 2, B);
        s.clear(A)
    });
    race.then.push(|s| s.used(A));
    // The loser's charge stays only if it was admitted, after the clear.
    race.assert_always(|seen| seen[2] == Done && (seen[3] == Used(0) || admitted(seen) == 2));
}
