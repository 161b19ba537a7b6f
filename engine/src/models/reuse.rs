//! A record whose key is idle goes to another, unless its key comes back first.

use super::{Race, Saw, in_two_passes, table::*};
use crate::table::Sizing;
use Saw::{Count, Done, Used};

#[test]
fn reuse_meets_a_charge_that_is_a_second_behind() {
    in_two_passes();
    Race {
        setup: || Subject::new(1, 3).with(&[A]),
        threads: vec![vec![|s| s.charge(1, A)], vec![|s| s.charge(2, B)]],
        then: vec![Subject::all_used, Subject::evictions],
    }
    .assert_atomic(|seen| seen[1..] == [left(2), Count(110_000), Count(0)]);
}

#[test]
fn a_key_that_comes_back_spares_its_record() {
    in_two_passes();
    Race {
        setup: || Subject::new(1, 3).with(&[A]),
        threads: vec![vec![|s| s.charge(2, A)], vec![|s| s.charge(2, B)]],
        // A record that was spared can be reused later, and the third is then left for `E`.
        then: vec![
            Subject::all_used,
            |s| s.charge(4, C),
            |s| s.charge(4, D),
            |s| s.charge(4, E),
            Subject::evictions,
        ],
    }
    .assert_only(|seen| seen[2] == Count(110_000) && seen[6] == Count(0));
}

#[test]
fn reuse_meets_a_charge_in_either_of_two_columns() {
    in_two_passes();
    let returns: [[Step; 2]; 3] = [
        [|s| s.charge_in(0, 2, A, 1), |s| s.used_in(0, 2, A)],
        [|s| s.charge_in(1, 1, A, 1), |s| s.used_in(1, 2, A)],
        [|s| s.charge_in(1, 2, A, 1), |s| s.used_in(1, 2, A)],
    ];
    for [charge, used] in returns {
        Race {
            setup: || Subject::of(&[false; 2], Sizing::as_needed(1), 3).with(&[A]),
            threads: vec![vec![charge], vec![|s| s.charge(2, B)]],
            then: vec![used, |s| s.used(B), |s| s.used_in(1, 2, B)],
        }
        .assert_outcomes(&[[left(2), left(2), Used(1), Used(1), Used(0)]]);
    }
}

/// The new owner's head comes to be the very one that the old owner read, but for the salt.
#[test]
fn an_old_owner_does_not_charge_a_new_one_with_the_same_counts() {
    in_two_passes();
    Race {
        setup: || Subject::new(1, 3).with(&[A]),
        threads: vec![
            vec![|s| s.charge(0, A)],
            vec![|s| s.clear(A), |s| s.charge(0, B)],
        ],
        then: vec![Subject::all_used],
    }
    .assert_outcomes(&[
        [left(1), Done, left(2), Count(10_000)],
        [left(2), Done, left(2), Count(110_000)],
    ]);
}

/// The reader is two seconds behind, so the old owner's head would count for it.
#[test]
fn a_new_key_is_not_refused_for_the_old_owner_of_its_record() {
    Race {
        setup: || Subject::new(1, 2).with(&[B, B]),
        threads: vec![vec![|s| s.used(A)], vec![|s| s.charge(2, A)]],
        then: vec![Subject::all_used],
    }
    .assert_atomic(|seen| seen[0] <= Used(1) && seen[2] == Count(100_000));
}

#[test]
fn a_key_starts_again_no_earlier_than_it_lost_its_record() {
    in_two_passes();
    // `A` is full until second 2. Admitted in second 1, it would pass its limit, and that charge
    // would be gone in second 3.
    Race {
        setup: || Subject::new(1, 1).with(&[A]),
        threads: vec![vec![|s| s.charge(1, A)], vec![|s| s.charge(2, B)]],
        then: vec![|s| s.charge(3, A)],
    }
    .assert_atomic(|seen| seen[0] != seen[2]);
}

#[test]
fn one_of_two_new_keys_gets_an_idle_record() {
    in_two_passes();
    Race {
        setup: || Subject::new(1, 1).with(&[C]),
        threads: vec![vec![|s| s.charge(2, A)], vec![|s| s.charge(2, B)]],
        then: vec![Subject::all_used],
    }
    .assert_outcomes(&[[left(0), left(0), Count(110_000)]]);
}

#[test]
fn the_record_opposite_the_hand_is_freed_as_its_key_comes_back() {
    in_two_passes();
    Race {
        setup: || Subject::new(1, 3).with(&[A, B]),
        threads: vec![vec![|s| s.charge(2, B)], vec![|s| s.charge(2, C)]],
        then: vec![Subject::all_used, Subject::evictions],
    }
    .assert_outcomes(&[[left(2), left(2), Count(11_000), Count(0)]]);
}

#[test]
fn a_record_is_cleared_and_used_again_while_it_is_closing() {
    in_two_passes();
    Race {
        setup: || Subject::new(1, 3).with(&[A]),
        threads: vec![
            vec![|s| s.charge(2, B)],
            vec![|s| s.clear(A), |s| s.charge(2, C)],
        ],
        then: vec![Subject::all_used],
    }
    .assert_outcomes(&[[left(2), Done, left(2), Count(11_000)]]);
}

/// `A` asks once more while `B` makes three requests. If its old counts hold, it has `LEFT` left.
fn inherit<const LEFT: u64>(setup: fn() -> Subject, new_owner: Step) {
    in_two_passes();
    Race {
        setup,
        threads: vec![vec![|s| s.charge(2, A)], vec![new_owner]],
        then: vec![|s| s.charge(4, B)],
    }
    .assert_always(|seen| {
        [left(LEFT), left(8)].contains(&seen[0]) && seen[1..] == [left(6), left(5)]
    });
}

#[test]
fn a_new_owner_inherits_an_idle_ring_but_nothing_in_it() {
    inherit::<7>(
        || Subject::new(1, 9).with(&[A, A]).after(|s| s.charge(1, A)),
        |s| [3, 3, 4].map(|second| s.charge(second, B))[2],
    );
}

#[test]
fn a_new_owner_inherits_nothing_of_an_idle_log() {
    inherit::<6>(
        || (Subject::new(1, 9).with(&[A])).after(|s| [1, 1].map(|second| s.charge(second, A))),
        |s| [3, 4, 4].map(|second| s.charge(second, B))[2],
    );
}
