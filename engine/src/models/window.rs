//! One window, in each form of its head. A plain window must explain every outcome.

use super::{
    plain::{
        Plain, Seen,
        Step::{self, Charge, GiveBack, Look, Settle},
    },
    race::Script,
    read_stale_only_once,
};
use crate::{
    meter::rolling::{Window, WindowRequest},
    value::period::Period,
};
use std::{collections::BTreeMap, sync::Arc};

/// What a cost of 1 stands for. The first starts inside the head, the second fills both digits of
/// a narrow ring, and the third needs a wide one: when its tick closes, or with two of it at once.
const UNITS: [u32; 3] = [1, 5, 32];
const ROOMY: u32 = 99;

struct Subject {
    window: Window,
    span: u32,
    limit: u32,
}

fn apply(subject: &Subject, step: Step) -> Seen {
    let window = &subject.window;
    let request = |cost| WindowRequest {
        now: step.now(),
        span: subject.span,
        limit: subject.limit,
        cost,
    };
    let answer = match step {
        Charge(_, cost) => window.charge(request(cost)),
        Settle(_, cost) => window.charge(request(cost).regardless()),
        Look(_) => window.look(request(1)),
        GiveBack(_, tick, amount) => {
            window.give_back(request(1), tick, amount);
            return Seen::default();
        }
    };
    let in_seconds = answer.in_seconds(Period::MINUTE, 0);
    let (usage, wait) = (in_seconds.usage, in_seconds.wait);
    Seen {
        tick: answer.tick(),
        fits: answer.fits(),
        used: answer.used(),
        reset: (usage.used() > 0).then_some(usage.reset),
        wait: wait.seconds().map(|it| it as u32),
    }
}

fn scaled(steps: &[Step], unit: u32) -> Vec<Step> {
    let scale = |&step| match step {
        Charge(now, cost) => Charge(now, cost * unit),
        Settle(now, cost) => Settle(now, cost * unit),
        GiveBack(now, tick, amount) => GiveBack(now, tick, amount * unit),
        Look(now) => Look(now),
    };
    steps.iter().map(scale).collect()
}

/// Races the threads after the first steps, then watches everything expire. Gives the least
/// number of outcomes that any form had.
fn explore(span: u32, limit: u32, first: &[Step], threads: &[&[Step]]) -> usize {
    let in_units = |unit| {
        let (limit, first) = (limit * unit, scaled(first, unit));
        let threads = Vec::from_iter(threads.iter().map(|steps| scaled(steps, unit)));
        let steps = threads.iter().flatten().chain(&first);
        let last = steps.map(|step| step.now()).max().unwrap();
        // The charge rolls the window, so that a wrong note of its total would be carried on.
        let mut then = vec![Look(last), Settle(last + 1, 1)];
        then.extend((1..=span + 1).map(|ticks| Look(last + ticks)));

        let counts = BTreeMap::new();
        let mut plain = Plain {
            span,
            limit,
            counts,
        };
        let expected = Vec::from_iter(first.iter().map(|&it| (it, plain.apply(it, it.now()))));
        let setup = move || {
            let window = Window::default();
            let subject = Subject {
                window,
                span,
                limit,
            };
            for &(step, seen) in &expected {
                assert_eq!(apply(&subject, step), seen);
            }
            subject
        };
        let script = Script {
            setup: Arc::new(setup),
            threads,
            then,
            apply,
        };
        let (outcomes, threads) = (script.outcomes(), &script.threads);
        for seen in &outcomes {
            let is_explained = plain.explains(threads, &script.then, seen);
            assert!(is_explained, "{threads:?} on {plain:?} saw {seen:?}");
        }
        let missed = &script.serial_outcomes() - &outcomes;
        assert!(missed.is_empty(), "{threads:?} never reached {missed:?}");
        outcomes.len()
    };
    UNITS.map(in_units).into_iter().min().unwrap()
}

fn race(span: u32, limit: u32, first: &[Step], threads: &[&[Step]]) {
    let outcomes = explore(span, limit, first, threads);
    assert!(outcomes > 1, "the threads do not race");
}

fn any_two_steps(limit: u32, first: &[Step]) {
    read_stale_only_once();
    let steps = [
        Charge(3, 1),
        Charge(4, 1),
        Charge(5, 2),
        Charge(6, 1),
        Settle(4, 7),
        GiveBack(3, 3, 1),
        GiveBack(3, 2, 1),
        GiveBack(4, 3, 1),
        Look(4),
    ];
    for (at, &one) in steps.iter().enumerate() {
        for &other in &steps[at..] {
            explore(3, limit, first, &[&[one], &[other]]);
        }
    }
}

#[test]
fn any_two_steps_meet() {
    any_two_steps(3, &[Charge(2, 1), Charge(3, 1)]);
    any_two_steps(3, &[Charge(1, 1), Charge(2, 1), Charge(3, 1)]);
    any_two_steps(3, &[Charge(2, 2), Charge(3, 1)]);
    any_two_steps(3, &[Charge(2, 2), Charge(3, 1), GiveBack(3, 2, 1)]);
}

#[test]
fn any_two_steps_meet_in_a_log() {
    any_two_steps(3, &LOGGED);
    any_two_steps(4, &LOGGED);
}

#[test]
fn three_threads_race_for_the_last_slot() {
    race(2, 3, &[Charge(1, 2)], &[&[Charge(1, 1)][..]; 3]);
}

#[test]
fn the_last_slot_is_raced_for_across_a_roll() {
    race(2, 2, &[Charge(1, 1)], &[&[Charge(1, 1)], &[Charge(2, 1)]]);
}

#[test]
fn two_threads_move_a_window_out_of_its_head() {
    let first = [Charge(1, 1), Charge(2, 1), Charge(3, 1)];
    race(3, ROOMY, &first, &[&[Charge(3, 1)], &[Charge(3, 2)]]);
}

#[test]
fn a_late_charge_meets_two_rolls() {
    read_stale_only_once();
    let threads: [&[Step]; 3] = [&[Charge(2, 1)], &[Charge(3, 2)], &[Charge(3, 4)]];
    // A close only sets bits, so an early one shows only if the late charge clears some.
    race(2, ROOMY, &[Charge(2, 3)], &threads);
}

#[test]
fn a_roll_builds_on_the_one_before() {
    let threads: [&[Step]; 2] = [&[Charge(3, 2)], &[Charge(4, 4)]];
    race(3, ROOMY, &[Charge(1, 2), Charge(2, 1)], &threads);
}

#[test]
fn a_strict_roll_overwrites_what_another_is_reading() {
    let first = [Charge(1, 1), Charge(2, 2), Charge(3, 3)];
    let turn = [Charge(4, 1), Charge(5, 2)];
    race(3, ROOMY, &first, &[&[Charge(4, 4)], &turn]);
}

#[test]
fn a_roll_sums_what_has_left_while_the_ring_turns() {
    read_stale_only_once();
    let first = [Charge(1, 2), Charge(2, 3), Charge(3, 1)];
    let turn = [Charge(4, 2), Charge(5, 1), Charge(6, 1)];
    race(3, 6, &first, &[&[Charge(4, 2)], &turn]);
}

#[test]
fn a_writer_resumes_after_a_full_turn_of_the_ring() {
    read_stale_only_once();
    let turn = [2, 3, 4, 5, 6].map(|now| Charge(now, 1));
    race(3, ROOMY, &[Charge(1, 2)], &[&[Charge(2, 4)], &turn]);
}

#[test]
fn a_refusal_reads_the_ring_while_it_turns() {
    read_stale_only_once();
    let first = [Charge(1, 4), Charge(2, 2), Charge(3, 1)];
    let turn = [Charge(4, 1), Charge(5, 1), Charge(6, 1)];
    race(3, 7, &first, &[&[Charge(3, 6)], &turn]);
}

#[test]
fn a_sealer_resumes_after_the_window_has_started_afresh() {
    let afresh = [Charge(4, 2), Charge(5, 1)];
    race(2, ROOMY, &[Charge(1, 1)], &[&[Charge(2, 4)], &afresh]);
}

#[test]
fn a_helper_works_out_the_sealed_count_while_the_ring_turns() {
    read_stale_only_once();
    let first = [Charge(1, 2), Charge(2, 1), Charge(3, 2)];
    let turn = [Charge(4, 1), Charge(5, 1)];
    race(3, ROOMY, &first, &[&[Look(3)], &turn]);
}

/// At a unit of 1, a light window whose second tick is in its log alone.
const LOGGED: [Step; 5] = [
    Charge(1, 1),
    Charge(2, 1),
    Charge(2, 1),
    GiveBack(2, 2, 1),
    Charge(3, 1),
];

#[test]
fn a_charge_enters_a_log_that_is_being_copied() {
    race(
        3,
        ROOMY,
        &LOGGED,
        &[&[Charge(4, 1)], &[Look(3), Charge(3, 1), Charge(3, 1)]],
    );
    race(3, ROOMY, &LOGGED, &[&[Charge(4, 1)], &[GiveBack(3, 3, 1)]]);
}

#[test]
fn a_tick_closes_in_the_log_while_its_count_changes() {
    for change in [Charge(2, 1), GiveBack(2, 2, 1), Look(2)] {
        race(3, 3, &LOGGED[..4], &[&[Charge(3, 1)], &[change]]);
    }
}

#[test]
fn a_log_is_copied_after_a_full_turn_of_the_ring() {
    read_stale_only_once();
    let turn = [4, 5, 6, 7].map(|now| Charge(now, 1));
    for stalled in [Charge(4, 2), Look(3)] {
        race(3, ROOMY, &LOGGED, &[&[stalled], &turn]);
    }
}

#[test]
fn a_log_is_copied_to_two_words() {
    let first = [
        Charge(2, 1),
        Charge(3, 1),
        Charge(3, 1),
        GiveBack(3, 3, 1),
        Charge(4, 1),
    ];
    for other in [Charge(4, 1), Charge(5, 1), Look(4)] {
        race(3, ROOMY, &first, &[&[Charge(5, 1)], &[other]]);
    }
}

#[test]
fn a_light_roll_leaves_its_seal_for_a_walk() {
    let first = [&LOGGED[..], &[GiveBack(3, 3, 1)]].concat();
    for other in [Charge(3, 1), Look(3)] {
        race(3, ROOMY, &first, &[&[Charge(5, 1)], &[other]]);
    }
}

#[test]
fn a_log_is_copied_after_the_window_has_started_afresh() {
    read_stale_only_once();
    let afresh = [Charge(6, 1), Charge(7, 1), Charge(7, 1)];
    for stalled in [Charge(4, 1), Look(3)] {
        race(3, ROOMY, &LOGGED, &[&[stalled], &afresh]);
    }
}

#[test]
fn a_light_roll_finds_only_a_count_later_than_its_own_time() {
    read_stale_only_once();
    let first = [Charge(2, 1), Charge(3, 1), Charge(3, 1), GiveBack(3, 3, 2)];
    let later = [Charge(5, 1), Charge(6, 1), Charge(6, 1)];
    race(2, ROOMY, &first, &[&[Charge(4, 1)], &later]);
}

#[test]
fn a_logged_tick_is_given_back_while_it_is_copied() {
    read_stale_only_once();
    race(
        3,
        ROOMY,
        &LOGGED,
        &[&[GiveBack(3, 2, 1), Look(3)], &[Charge(4, 1)]],
    );
}

#[test]
fn two_rollers_choose_different_forms() {
    let first = [Charge(1, 2), Charge(2, 3)];
    race(3, ROOMY, &first, &[&[Charge(3, 11)], &[Charge(3, 1)]]);
}

#[test]
fn a_give_back_meets_a_roll() {
    // Its own give-back has returned, so the look must not count it.
    let threads: [&[Step]; 2] = [&[GiveBack(1, 1, 2), Look(1)], &[Charge(2, 1)]];
    race(2, ROOMY, &[Charge(1, 3)], &threads);
}

#[test]
fn a_late_close_meets_a_give_back() {
    let threads: [&[Step]; 2] = [&[Charge(2, 1)], &[Charge(2, 2), GiveBack(2, 1, 2)]];
    race(2, ROOMY, &[Charge(1, 3)], &threads);
}

#[test]
fn a_slot_given_back_from_a_closed_tick_is_taken_once() {
    let first = [Charge(1, 2), Charge(2, 1)];
    let threads: [&[Step]; 2] = [&[GiveBack(2, 1, 1), Charge(2, 1)], &[Charge(2, 1)]];
    race(2, 3, &first, &threads);
}

#[test]
fn a_give_back_resumes_after_a_full_turn_of_the_ring() {
    read_stale_only_once();
    let first = [Charge(1, 3), Charge(2, 1)];
    let turn = [3, 4, 5].map(|now| Charge(now, 2));
    race(3, ROOMY, &first, &[&[GiveBack(2, 1, 2)], &turn]);
}

#[test]
fn an_excess_is_settled_across_a_roll_into_a_full_window() {
    let threads: [&[Step]; 2] = [&[Settle(1, 7)], &[Charge(2, 1), Look(2)]];
    race(2, 3, &[Charge(1, 2)], &threads);
}
