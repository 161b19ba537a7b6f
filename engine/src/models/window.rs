//! The window of an address or an account. Costs are distinct powers of two where it helps, so
//! that a sum tells which charges are in it.

use super::Race;
use crate::{
    value::verdict::{Ask, Verdict},
    window::Window,
};

struct Subject {
    window: Window,
    span: u32,
    limit: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Seen {
    fits: bool,
    used: u32,
    reset: u32,
    wait: Option<u32>,
}

impl Subject {
    /// With these charges made, as pairs of second and cost.
    fn new(span: u32, limit: u32, charges: &[(u32, u32)]) -> Subject {
        let subject = Subject {
            window: Window::default(),
            span,
            limit,
        };
        assert!(
            charges
                .iter()
                .all(|&(now, cost)| subject.charge(now, cost).fits)
        );
        subject
    }

    fn ask(&self, now: u32, cost: u32, how: fn(&Window, Ask) -> Verdict) -> Seen {
        let verdict = how(
            &self.window,
            Ask {
                now,
                span: self.span,
                limit: self.limit,
                cost,
            },
        );
        Seen {
            fits: verdict.fits(),
            used: verdict.usage().used(),
            reset: verdict.usage().reset(),
            wait: verdict.wait().seconds(),
        }
    }

    fn charge(&self, now: u32, cost: u32) -> Seen {
        self.ask(now, cost, Window::charge)
    }

    fn look(&self, now: u32) -> Seen {
        self.ask(now, 1, Window::look)
    }
}

#[test]
fn three_threads_race_for_the_last_slot() {
    Race {
        setup: || Subject::new(2, 2, &[(1, 1)]),
        threads: vec![
            vec![|w| w.charge(1, 1)],
            vec![|w| w.charge(1, 1)],
            vec![|w| w.charge(1, 1)],
        ],
        then: vec![|w| w.look(1)],
    }
    .assert_atomic(|seen| {
        seen[..3].iter().filter(|seen| seen.fits).count() == 1 && seen[3].used == 2
    });
}

#[test]
fn the_last_slot_is_raced_for_across_a_roll() {
    Race {
        setup: || Subject::new(2, 2, &[(1, 1)]),
        threads: vec![vec![|w| w.charge(1, 1)], vec![|w| w.charge(2, 1)]],
        then: vec![|w| w.look(2), |w| w.look(3)],
    }
    .assert_atomic(|seen| seen[0].fits != seen[1].fits && seen[2].used == 2);
}

#[test]
fn a_late_charge_meets_two_rolls() {
    Race {
        setup: || Subject::new(2, 99, &[(1, 1), (2, 2)]),
        threads: vec![
            vec![|w| w.charge(2, 4)],
            vec![|w| w.charge(3, 8)],
            vec![|w| w.charge(3, 16)],
        ],
        then: vec![|w| w.look(3), |w| w.look(4), |w| w.look(5)],
    }
    .assert_atomic(|seen| seen[3].used == 30 && seen[4].used | 4 == 28 && seen[5].used == 0);
}

#[test]
fn a_roll_builds_on_the_one_before() {
    Race {
        setup: || Subject::new(2, 99, &[(1, 1)]),
        threads: vec![vec![|w| w.charge(2, 2)], vec![|w| w.charge(3, 4)]],
        then: vec![|w| w.look(3), |w| w.look(4)],
    }
    .assert_atomic(|seen| seen[2].used == 6);
}

#[test]
fn a_strict_roll_overwrites_what_another_is_reading() {
    Race {
        setup: || Subject::new(3, 99, &[(1, 1), (2, 2), (3, 4)]),
        threads: vec![
            vec![|w| w.charge(4, 8)],
            vec![|w| w.charge(4, 16), |w| w.charge(5, 32)],
        ],
        then: vec![|w| w.look(5), |w| w.look(6), |w| w.look(8)],
    }
    .assert_atomic(|seen| seen[3..].iter().map(|seen| seen.used).eq([60, 56, 0]));
}

#[test]
fn a_writer_resumes_after_a_full_turn_of_the_ring() {
    Race {
        setup: || Subject::new(2, 99, &[(1, 1)]),
        threads: vec![
            vec![|w| w.charge(2, 32)],
            vec![
                |w| w.charge(2, 2),
                |w| w.charge(3, 4),
                |w| w.charge(4, 8),
                |w| w.charge(5, 16),
            ],
        ],
        then: vec![|w| w.look(5), |w| w.look(6), |w| w.look(7)],
    }
    .assert_atomic(|seen| seen[5].used | 32 == 56 && seen[6].used | 32 == 48 && seen[7].used == 0);
}

#[test]
fn a_refusal_reads_the_ring_while_it_turns() {
    Race {
        setup: || Subject::new(3, 7, &[(1, 4), (2, 2), (3, 1)]),
        threads: vec![
            vec![|w| w.charge(4, 6)],
            vec![|w| w.charge(4, 1), |w| w.charge(5, 1)],
        ],
        then: vec![|w| w.look(5)],
    }
    .assert_atomic(|seen| !seen[0].fits && seen[3].used == 3);
}
