//! The window of an action, with a charge that is given back while seconds roll.

use super::Race;
use crate::{value::verdict::Ask, window::ActionWindow};

fn ask(now: u32, limit: u32, cost: u32) -> Ask {
    Ask {
        now,
        span: 2,
        limit,
        cost,
    }
}

/// 1 if it was admitted.
fn charge(window: &ActionWindow, ask: Ask) -> u32 {
    window.charge(ask).is_ok().into()
}

fn charge_and_give_back(window: &ActionWindow, ask: Ask) -> u32 {
    window
        .charge(ask)
        .map(|receipt| window.give_back(receipt))
        .is_ok()
        .into()
}

fn used(window: &ActionWindow, now: u32) -> u32 {
    window.look(ask(now, 99, 1)).usage().used()
}

fn with_one_charge() -> ActionWindow {
    let window = ActionWindow::default();
    charge(&window, ask(1, 99, 1));
    window
}

#[test]
fn the_last_action_slot_is_raced_for_across_a_roll() {
    Race {
        setup: with_one_charge,
        threads: vec![
            vec![|w| charge(w, ask(1, 2, 1))],
            vec![|w| charge(w, ask(2, 2, 1))],
        ],
        then: vec![|w| used(w, 2)],
    }
    .assert_outcomes(&[[1, 0, 2], [0, 1, 2]]);
}

#[test]
fn a_give_back_meets_a_roll() {
    Race {
        setup: with_one_charge,
        threads: vec![
            // Its own give-back has returned, so the look must not count it.
            vec![|w| charge_and_give_back(w, ask(1, 99, 2)), |w| used(w, 1)],
            vec![|w| charge(w, ask(2, 99, 4))],
        ],
        then: vec![|w| used(w, 2), |w| used(w, 3)],
    }
    .assert_outcomes(&[[1, 1, 1, 5, 4], [1, 5, 1, 5, 4]]);
}

#[test]
fn a_slot_given_back_across_a_roll_can_be_taken_again() {
    Race {
        setup: with_one_charge,
        threads: vec![
            vec![|w| charge_and_give_back(w, ask(1, 2, 1))],
            vec![|w| charge(w, ask(2, 2, 1))],
        ],
        then: vec![|w| charge(w, ask(2, 2, 1)), |w| used(w, 2)],
    }
    .assert_outcomes(&[[1, 1, 0, 2], [0, 1, 0, 2], [1, 0, 1, 2]]);
}

#[test]
fn a_give_back_resumes_after_a_full_turn_of_the_ring() {
    Race {
        setup: ActionWindow::default,
        threads: vec![
            vec![|w| charge_and_give_back(w, ask(1, 99, 16))],
            vec![|w| {
                (2..=4)
                    .map(|now| charge(w, ask(now, 99, 1 << (now - 2))))
                    .sum()
            }],
        ],
        then: vec![|w| used(w, 4), |w| used(w, 5)],
    }
    .assert_outcomes(&[[1, 3, 6, 4]]);
}
