//! `check` takes a shortcut for accounts with many requests in one second. Every change still holds
//! from the next request.

use crate::rig::{Rig, ip, limit, money};
use ringlimit::{Decision, Layer, Money, Policy, PolicyBuilder};

const CANCEL: Option<&str> = Some("cancel");

fn policy(rpm: u32, cancels: u32) -> PolicyBuilder {
    Policy::builder()
        .tiers([(Money::ZERO, rpm), (money("10"), 2 * rpm)])
        .actions([("cancel", cancels), ("refund", 5), ("cancel_order", 5)])
}

fn check(rig: &Rig, action: Option<&str>) -> Decision {
    rig.limiter
        .check(ip("10.0.0.1"), action, || Some(&rig.acme))
}

fn admitted(rig: &Rig, action: Option<&str>, requests: usize) -> usize {
    let decisions = (0..requests).map(|_| check(rig, action));
    decisions.filter(Decision::is_admitted).count()
}

/// With 100 cancels in the current second.
fn busy(policy: PolicyBuilder) -> Rig {
    let rig = Rig::new(policy);
    assert_eq!(admitted(&rig, CANCEL, 100), 100);
    rig
}

#[test]
fn the_action_and_the_account_each_fill_exactly() {
    let rig = busy(policy(300, 150));
    assert_eq!(admitted(&rig, CANCEL, 100), 50);
    assert_eq!(check(&rig, CANCEL).denied_by(), Some(Layer::Action));
    assert_eq!(admitted(&rig, None, 200), 150);

    let rig = busy(policy(120, 150));
    assert_eq!(admitted(&rig, CANCEL, 100), 20);
    assert_eq!(rig.acme.action_usage("cancel").unwrap().used(), 120);
}

#[test]
fn the_reset_follows_the_oldest_request_strict_or_not() {
    for (strict, reset) in [(false, 53), (true, 54)] {
        let rig = busy(policy(300, 300).strict(strict));
        rig.at(7.0);
        for action in [CANCEL, CANCEL, None] {
            assert_eq!(check(&rig, action).reset(), Some(reset));
        }
    }
}

#[test]
fn changes_to_the_account_hold_at_once() {
    for action in [None, CANCEL] {
        let rig = busy(policy(300, 300));
        let remaining = || [(); 3].map(|()| check(&rig, action).remaining().unwrap());
        rig.acme.record_delivery(money("10")).unwrap();
        assert_eq!(remaining(), [499, 498, 497]);
        rig.acme.set_override(Some(105)).unwrap();
        assert_eq!(admitted(&rig, action, 5), 2);
        rig.acme.set_override(None).unwrap();
        assert_eq!(remaining(), [494, 493, 492]);
        rig.acme.clear().unwrap();
        assert_eq!(remaining(), [599, 598, 597]);

        let rig = busy(policy(300, 300));
        rig.limiter.remove_account("acme");
        assert_eq!(check(&rig, action).status(), 401);
    }
}

#[test]
fn a_new_policy_holds_at_once() {
    let by_name = || limit("cancels", 3, 60).by(["account"]).actions(["cancel"]);
    for (next, room) in [
        (policy(300, 110), 10),
        (policy(107, 300), 5),
        (policy(300, 300).limit(by_name()), 3),
    ] {
        let rig = busy(policy(300, 300));
        rig.swap(next);
        // These leave the last action as it was, and bring the account's limit up to date.
        assert_eq!(admitted(&rig, None, 2), 2);
        assert_eq!(admitted(&rig, CANCEL, 20), room);
    }
}

#[test]
fn one_thread_tells_actions_and_limiters_apart() {
    let (rig, other) = (busy(policy(900, 900)), busy(policy(900, 102)));
    for action in ["refund", "cancel_order"] {
        let after_a_cancel =
            || check(&rig, CANCEL).is_admitted() && check(&rig, Some(action)).is_admitted();
        assert_eq!((0..10).filter(|_| after_a_cancel()).count(), 5);
    }
    let in_turn = || check(&rig, CANCEL).is_admitted() && check(&other, CANCEL).is_admitted();
    assert_eq!((0..10).filter(|_| in_turn()).count(), 2);
    assert_eq!(admitted(&rig, Some("cancer"), 10), 10);
    assert_eq!(rig.acme.action_usage("cancel").unwrap().used(), 130);
}
