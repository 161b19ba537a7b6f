//! Amounts that are reserved first and settled later, in an account's window and in a table's.

use crate::rig::{Rig, limit};
use ringlimit::{Limit, Policy, Request, Reservation};

fn tokens(by: &[&str]) -> Limit {
    limit("tokens", 1000, 60).by(by).counts("tokens")
}

fn in_each_home(test: impl Fn(&Rig, &[&str])) {
    for by in [&["account"][..], &[]] {
        test(&Rig::new(Policy::builder().limit(tokens(by))), by);
    }
}

fn reserve(rig: &Rig, amount: u64) -> Reservation {
    let mut report = rig.decide(Request::new().amounts(&[("tokens", amount)]));
    report.take_reservation().expect("it fits")
}

fn used(rig: &Rig) -> u64 {
    let mut refused = rig.decide(Request::new().amounts(&[("tokens", u64::MAX)]));
    assert!(refused.take_reservation().is_none());
    refused.limits().next().unwrap().1.used()
}

#[test]
fn what_was_reserved_too_much_leaves_its_own_tick() {
    in_each_home(|rig, _| {
        let (early, expiring) = (reserve(rig, 400), reserve(rig, 100));
        drop(reserve(rig.at(10.0), 300));
        early.settle(&[("other", 1), ("tokens", 50)]);
        assert_eq!(used(rig), 450);
        assert_eq!(used(rig.at(60.0)), 300);
        expiring.settle(&[("tokens", 0)]);
        assert_eq!(used(rig), 300);
    });
}

#[test]
fn an_excess_is_charged_now_though_it_does_not_fit() {
    in_each_home(|rig, _| {
        let reservation = reserve(rig, 400);
        rig.at(30.0);
        reservation.settle(&[("tokens", 2000)]);
        assert_eq!(
            [used(rig), used(rig.at(60.0)), used(rig.at(90.0))],
            [2000, 1600, 0]
        );
    });
}

#[test]
fn a_count_saturates() {
    in_each_home(|rig, _| {
        for reservation in [(); 9].map(|()| reserve(rig, 1)) {
            reservation.settle(&[("tokens", u64::MAX)]);
            assert!(used(rig) >= 1_000_000_000);
        }
        assert_eq!(used(rig.at(60.0)), 0);
    });
}

#[test]
fn only_a_reserved_amount_is_settled_and_never_the_cost() {
    let rig = Rig::new(
        Policy::builder()
            .limit(tokens(&[]))
            .limit(limit("calls", 9, 60)),
    );
    assert!(
        rig.decide(Request::new().cost(2))
            .take_reservation()
            .is_none()
    );
    reserve(&rig, 10).settle(&[("calls", 0), ("cost", 0)]);
    assert_eq!((used(&rig), rig.acme.status().usage().used()), (10, 3));
}

#[test]
fn settling_follows_a_kept_limit_and_not_a_dropped_one() {
    in_each_home(|rig, by| {
        let [kept, dropped, back] = [(); 3].map(|()| reserve(rig, 100));
        let moved = Policy::builder().limit(limit("new", 1, 60).by(["user"]));
        rig.swap(moved.limit(tokens(by)));
        kept.settle(&[("tokens", 1)]);
        assert_eq!(used(rig), 201);

        rig.swap(Policy::builder());
        dropped.settle(&[("tokens", 900)]);
        rig.swap(Policy::builder().limit(tokens(by)));
        assert_eq!(used(rig), 201);
        back.settle(&[("tokens", 500)]);
        assert_eq!(used(rig), 601);
    });
}

#[test]
fn a_reservation_from_before_a_clear_frees_nothing_after_it() {
    let rig = Rig::new(Policy::builder().limit(tokens(&["account"])));
    let reservation = reserve(&rig, 500);
    rig.acme.clear().unwrap();
    drop(reserve(&rig, 300));
    reservation.settle(&[("tokens", 0)]);
    assert_eq!(used(&rig), 300);
}

#[test]
fn a_login_that_succeeds_is_settled_away() {
    let failures = limit("login", 2, 900).by(["user"]).counts("failures");
    let rig = Rig::new(Policy::builder().limit(failures));
    let request = Request::new()
        .attributes(&[("user", "alice")])
        .amounts(&[("failures", 1)]);
    for failed in [0, 0, 1, 0, 0, 1] {
        let reservation = rig.anonymous(request).take_reservation().unwrap();
        reservation.settle(&[("failures", failed)]);
    }
    assert_eq!(rig.anonymous(request).denied_by(), Some("login"));
}
