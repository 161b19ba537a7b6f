//! States that only a race reaches through the public API, staged one step at a time.

use super::{paired::PairedRing, ring::Ring, *};
use crate::value::verdict::Ask;

fn ask(now: u32, cost: u32) -> Ask {
    Ask {
        now,
        span: 60,
        limit: 10,
        cost,
    }
}

#[test]
fn a_second_that_is_closed_again_keeps_its_highest_count() {
    let ring = PairedRing::boxed();
    for (second, count) in [(6, 2), (7, 5), (7, 8), (7, 3), (6, 4)] {
        ring.close(second, count);
    }
    assert_eq!((ring.count(6), ring.count(7)), (Some(4), Some(8)));
}

#[test]
fn a_late_close_does_not_undo_a_give_back() {
    let ring = Ring::boxed();
    ring.close_once(7, 5);
    ring.give_back(7, 5);
    ring.close_once(7, 5);
    assert_eq!(ring.count(7), Some(0));
}

#[test]
fn a_charge_given_back_in_its_own_second_or_a_later_one_fits_again() {
    for later in [1, 2] {
        let window = ActionWindow::default();
        let receipt = window.charge(ask(1, 3)).unwrap();
        assert!(window.charge(ask(1, 5)).is_ok() && window.charge(ask(later, 2)).is_ok());
        window.give_back(receipt);
        assert_eq!(window.look(ask(later, 1)).usage().used(), 7);
        assert!(window.charge(ask(later, 3)).is_ok() && window.charge(ask(later, 1)).is_err());
    }
}

#[test]
fn a_carry_serves_only_the_second_that_it_names() {
    let carry = Carry::default();
    carry.note(7, 5);
    let of = |second, age| carry.of(Head::new(second, 0, age, 9));
    assert_eq!([of(7, 1), of(8, 1), of(8, 0)], [Some(5), None, Some(0)]);
}

#[test]
fn a_cost_plainly_fits_only_beside_all_that_the_head_counts() {
    let window = Window::default();
    window.charge(ask(1, 7));
    assert!(window.plainly_fits(ask(1, 3)) && !window.plainly_fits(ask(1, 4)));
}
