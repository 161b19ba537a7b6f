//! A table's index: buckets that overflow, and growth from room for 2 records to 4 and then 8.
//!
//! The third key opens the second size and enters the first record there. The fourth enters the
//! second record, and the fifth makes that size current.

use super::{Race, Saw, admitted, in_two_passes, search_in, table::*};
use crate::table::Sizing;
use Saw::{Count, Done, Used};

const FIRST: Saw = left(8);

fn growing(keys: &[usize]) -> Subject {
    Subject::new(4, 9).with(keys)
}

#[test]
fn two_new_keys_open_one_size() {
    in_two_passes();
    Race {
        setup: || growing(&[A, B]),
        threads: vec![vec![|s| s.charge(0, C)], vec![|s| s.charge(0, D)]],
        then: vec![Subject::all_used, |s| s.charge(0, E), Subject::all_used],
    }
    .assert_outcomes(&[[FIRST, FIRST, Count(111_100), FIRST, Count(111_110)]]);
}

#[test]
fn two_first_sights_share_a_window_while_a_size_becomes_current() {
    in_two_passes();
    Race {
        setup: || growing(&[A, B, C]),
        threads: vec![vec![|s| s.charge(0, D)], vec![|s| s.charge(0, D)]],
        then: vec![Subject::all_used],
    }
    .assert_atomic(|seen| admitted(seen) == 2 && seen[2] == Count(111_200));
}

#[test]
fn the_batch_of_a_filler_that_stalls_is_entered_by_the_next_key() {
    in_two_passes();
    Race {
        setup: || growing(&[A, B, C]),
        threads: vec![
            vec![|s| s.charge(0, D)],
            vec![|s| s.charge(0, E), |s| s.used(B)],
        ],
        then: vec![Subject::all_used],
    }
    .assert_outcomes(&[[FIRST, FIRST, Used(1), Count(111_110)]]);
}

#[test]
fn a_key_is_found_while_a_size_is_filled_and_becomes_current() {
    in_two_passes();
    Race {
        setup: || growing(&[A, B, C]),
        threads: vec![
            vec![|s| s.used(B)],
            vec![|s| s.charge(0, D), |s| s.charge(0, E)],
        ],
        then: vec![],
    }
    .assert_outcomes(&[[Used(1), FIRST, FIRST]]);
}

#[test]
fn a_record_gets_a_new_key_while_its_batch_is_entered() {
    // The filler may read the old tag twice: in its sweep, and in its batch.
    search_in(&[(2, 0), (1, 2)]);
    Race {
        setup: || growing(&[A, B]).after(|s| s.clear(A)),
        threads: vec![vec![|s| s.charge(0, C)], vec![|s| s.charge(0, D)]],
        then: vec![|s| s.charge(0, E), |s| s.charge(0, F), Subject::all_used],
    }
    .assert_only(|seen| seen[4] == Count(11_111));
}

#[test]
fn a_filler_enters_a_record_that_has_lost_its_key_meanwhile() {
    in_two_passes();
    Race {
        setup: || growing(&[A, B, C]),
        threads: vec![
            vec![|s| s.charge(0, D)],
            vec![|s| s.clear(B), |s| s.charge(0, E)],
        ],
        then: vec![
            |s| s.charge(0, F),
            Subject::all_used,
            |s| s.clear(E),
            Subject::all_used,
        ],
    }
    .assert_only(|seen| seen[4..] == [Count(101_111), Done, Count(101_101)]);
}

#[test]
fn a_key_is_removed_while_a_size_becomes_current() {
    in_two_passes();
    Race {
        setup: || growing(&[A, B, C, D]),
        threads: vec![vec![|s| s.clear(C)], vec![|s| s.charge(0, E)]],
        then: vec![Subject::all_used],
    }
    .assert_outcomes(&[[Done, FIRST, Count(110_110)]]);
}

/// In an index that does not grow. The first two keys fill the home, and later ones lie past it.
fn crowded(keys: &[usize]) -> Subject {
    let sizing = Sizing {
        ceiling: 5,
        is_up_front: true,
    };
    Subject::of(&[false], sizing, 9).with(keys)
}

#[test]
fn a_key_past_its_home_is_found_while_the_others_drain() {
    in_two_passes();
    Race {
        setup: || crowded(&[A, B, C, D]),
        threads: vec![vec![|s| s.used(D)], vec![|s| s.clear(C), |s| s.clear(A)]],
        then: vec![Subject::all_used],
    }
    .assert_outcomes(&[[Used(1), Done, Done, Count(10_100)]]);
}

#[test]
fn one_key_goes_past_its_home_as_the_last_that_did_leaves() {
    in_two_passes();
    Race {
        setup: || crowded(&[A, B, C]),
        threads: vec![vec![|s| s.charge(0, D)], vec![|s| s.clear(C)]],
        then: vec![Subject::all_used],
    }
    .assert_outcomes(&[[FIRST, Done, Count(110_100)]]);
}

#[test]
fn a_place_is_taken_as_it_is_given_up() {
    in_two_passes();
    Race {
        setup: || crowded(&[A, B]),
        threads: vec![vec![|s| s.charge(0, C)], vec![|s| s.clear(A)]],
        then: vec![Subject::all_used, |s| s.clear(C), Subject::all_used],
    }
    .assert_outcomes(&[[FIRST, Done, Count(11_000), Done, Count(10_000)]]);
}

#[test]
fn one_of_two_keys_gets_the_last_place_of_their_home() {
    in_two_passes();
    Race {
        setup: || crowded(&[A]),
        threads: vec![vec![|s| s.charge(0, B)], vec![|s| s.charge(0, C)]],
        then: vec![Subject::all_used],
    }
    .assert_outcomes(&[[FIRST, FIRST, Count(111_000)]]);
}

#[test]
fn a_key_goes_past_its_home_or_into_it_but_not_both() {
    in_two_passes();
    Race {
        setup: || crowded(&[A, B]),
        threads: vec![
            vec![|s| s.charge(0, C)],
            vec![|s| s.clear(A), |s| s.charge(0, C)],
        ],
        then: vec![Subject::all_used],
    }
    .assert_atomic(|seen| seen[3] == Count(12_000));
}
