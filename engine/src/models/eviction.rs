//! A record is taken from a key that still counts: by a clear, or past the ceiling.

use super::{Race, Saw, in_two_passes, table::*};
use crate::table::Sizing;
use Saw::{Count, Done, Full, Used};

/// All three records are busy. `A` has used the least, and the others their whole limit.
fn full() -> Subject {
    Subject::new(1, 3).with(&[A, B, B, B, C, C, C])
}

#[test]
fn an_eviction_meets_a_charge() {
    in_two_passes();
    Race {
        setup: full,
        threads: vec![vec![|s| s.charge(0, A)], vec![|s| s.charge(0, D)]],
        then: vec![Subject::all_used, Subject::evictions],
    }
    // The charge goes with the record, or `A` comes as a new key and evicts `D` in its turn. While
    // `D` is still being added, there are only the two others to choose from.
    .assert_always(|seen| {
        let evicts_another = [133_000, 103_100, 130_100].map(Count).contains(&seen[2]);
        let expected = match evicts_another {
            true => [left(2), left(2), seen[2], Count(2)],
            false => [seen[0], left(2), Count(33_100), seen[3]],
        };
        seen == expected && seen[0] != Full
    });
}

#[test]
fn a_key_at_its_limit_is_refused_while_another_is_evicted() {
    in_two_passes();
    Race {
        setup: full,
        threads: vec![vec![|s| s.charge(1, B)], vec![|s| s.charge(1, D)]],
        then: vec![Subject::all_used, Subject::evictions],
    }
    .assert_outcomes(&[[Full, left(2), Count(33_100), Count(1)]]);
}

#[test]
fn two_first_sights_past_the_ceiling_are_admitted() {
    in_two_passes();
    Race {
        setup: full,
        threads: vec![vec![|s| s.charge(0, D)], vec![|s| s.charge(0, E)]],
        then: vec![Subject::evictions],
    }
    .assert_always(|seen| seen[..2] == [left(2); 2] && seen[2] >= Count(2));
}

#[test]
fn a_new_key_that_stalls_evicts_nothing_below_the_ceiling() {
    in_two_passes();
    // To its old time, all three keys look busy. Only one is.
    let setup = || {
        Subject::new(1, 3)
            .with(&[A, B, C])
            .after(|s| s.used_in(0, 2, A))
    };
    Race {
        setup,
        threads: vec![
            vec![|s| s.charge(2, D)],
            vec![|s| s.charge(2, A), |s| s.charge(4, B), |s| s.charge(6, C)],
        ],
        then: vec![|s| s.used(C), Subject::evictions],
    }
    .assert_only(|seen| seen[4..] == [Used(1), Count(0)]);
}

#[test]
fn a_clear_meets_a_charge() {
    Race {
        setup: || Subject::new(1, 3).with(&[A]),
        threads: vec![vec![|s| s.charge(1, A)], vec![|s| s.clear(A)]],
        then: vec![Subject::all_used],
    }
    .assert_outcomes(&[[left(1), Done, Count(0)], [left(2), Done, Count(100_000)]]);
}

#[test]
fn two_clears_free_a_record_once() {
    in_two_passes();
    Race {
        setup: || Subject::new(1, 3).with(&[A]),
        threads: vec![
            vec![|s| s.clear(A)],
            vec![|s| s.clear(A), |s| s.charge(0, B)],
        ],
        then: vec![|s| s.charge(0, C), Subject::all_used],
    }
    .assert_only(|seen| seen[4] == Count(11_000));
}

const ROOMY: u64 = 999;

/// In a strict window, `A` has `UNIT` in each of seconds 0 and 1, and the receipt of the first.
fn old_owner<const UNIT: u64>() -> Subject {
    let subject = Subject::of(&[true], Sizing::as_needed(1), ROOMY);
    subject.after(|s| [0, 1].map(|second| s.charge_in(0, second, A, UNIT)))
}

/// The same beside two keys that have used more.
fn least_of_three<const UNIT: u64>() -> Subject {
    old_owner::<UNIT>().after(|s| [C, D].map(|key| s.charge_in(0, 1, key, 500)))
}

/// A cost that makes a window wide at once, so that its total comes from the ring alone.
const WIDE: u64 = 64;

/// A roll, a charge that moves a head to its ring, a give-back to a closed tick and an excess.
const LATE_STEPS: [Step; 4] = [
    |s| s.charge(2, A),
    |s| s.charge(1, A),
    |s| s.settle(1, A, 0),
    |s| s.settle(2, A, 40),
];

/// `B` takes the record of `A`, which is in the middle of a step, and has only its own counts.
fn inherits_nothing(setups: &[fn() -> Subject], steps: &[Step], take_over: Step) {
    in_two_passes();
    for (&setup, &late) in setups
        .iter()
        .flat_map(|it| steps.iter().map(move |late| (it, late)))
    {
        Race {
            setup,
            threads: vec![vec![late], vec![take_over]],
            then: vec![|s| s.charge(2, B), |s| s.charge(3, B), |s| {
                s.used_in(0, 5, B)
            }],
        }
        .assert_each(|seen| {
            let after = |more| left(ROOMY - WIDE - more);
            seen[1..] == [after(0), after(1), after(2), Used(1)]
        });
    }
}

#[test]
fn the_key_after_a_cleared_one_inherits_nothing_of_a_ring_in_any_form() {
    let setups = [old_owner::<1>, old_owner::<5>, old_owner::<32>];
    inherits_nothing(&setups, &LATE_STEPS, |s| {
        (s.clear(A), s.charge_in(0, 1, B, WIDE)).1
    });
}

#[test]
fn the_key_after_an_evicted_one_inherits_nothing_of_a_ring() {
    // Steps that would bring `A` back as a new key are left out: it could evict `B` in its turn.
    let steps: [Step; 2] = [LATE_STEPS[2], |s| s.used_in(0, 2, A)];
    inherits_nothing(&[least_of_three::<5>, least_of_three::<32>], &steps, |s| {
        s.charge_in(0, 1, B, WIDE)
    });
}
