//! Named limits and plans, through the public API. A limit by the account counts in the account,
//! and one for everybody in a table.

use super::{Race, Saw, admitted, at, limiter, read_stale_only_once};
use crate::{
    Account, Layer, Limit, Limiter, Money, Plan, Policy, PolicyBuilder, Report, Request,
    Reservation, Route,
};
use Saw::{Count, Denied, Done, Unauthorized, Used};
use std::{cell::RefCell, time::Duration};

pub(super) const IN_ACCOUNT: bool = true;
pub(super) const IN_TABLE: bool = false;

fn tokens(in_account: bool, most: u64) -> Limit {
    let limit = Limit::new("tokens", most, Duration::from_secs(60));
    let limit = limit.by(in_account.then_some("account"));
    limit.counts("tokens").max_keys(1)
}

pub(super) fn rpm(limit: u32) -> PolicyBuilder {
    Policy::builder().tiers([(Money::ZERO, limit)])
}

pub(super) struct Host {
    limiter: Limiter,
    pub(super) account: Account,
    /// The latest. No step is interrupted while it borrows this.
    reservation: RefCell<Option<Reservation>>,
}

impl Host {
    pub(super) fn new(policy: PolicyBuilder) -> Host {
        let limiter = limiter(policy.build().unwrap(), 1);
        Host {
            account: limiter.account("acme"),
            limiter,
            reservation: RefCell::default(),
        }
    }

    pub(super) fn after<T>(self, step: impl FnOnce(&Host) -> T) -> Host {
        step(&self);
        self
    }

    pub(super) fn decide(&self, tokens: u64) -> Report {
        let amounts = [("tokens", tokens)];
        let request = Request::new().amounts(&amounts);
        self.limiter.decide(&request, || &self.account)
    }

    pub(super) fn request(&self, second: u64, tokens: u64) -> Saw {
        at(second);
        self.decide(tokens).decision().into()
    }

    /// With no amount, so that it meets only the account.
    fn plain(&self) -> Saw {
        (self.limiter.check(None, None, || Some(&self.account))).into()
    }

    pub(super) fn reserve(&self, tokens: u64) {
        let reservation = self.decide(tokens).take_reservation();
        self.reservation.replace(reservation);
    }

    pub(super) fn settle(&self, tokens: u64) -> Saw {
        let reservation = self.reservation.take().unwrap();
        reservation.settle(&[("tokens", tokens)]);
        Done
    }

    pub(super) fn swap(&self, policy: PolicyBuilder) -> Saw {
        self.limiter.set_policy(policy.build().unwrap()).unwrap();
        Done
    }

    fn set_plan(&self, plan: &str) -> Saw {
        self.account.set_plan(Some(plan)).map(|()| Done).unwrap()
    }

    pub(super) fn used(&self) -> Saw {
        self.account.status().usage().into()
    }

    /// A cost that never fits shows the window and charges nothing.
    pub(super) fn tokens(&self) -> Saw {
        self.decide(u64::MAX).limits().next().unwrap().1.into()
    }
}

fn with<const HOME: bool, const RPM: u32, const TOKENS: u64>() -> Host {
    Host::new(rpm(RPM).limit(tokens(HOME, TOKENS))).after(|h| h.reserve(2))
}

#[test]
fn a_limit_is_given_back_when_the_account_loses() {
    read_stale_only_once();
    for setup in [with::<IN_ACCOUNT, 2, 9>, with::<IN_TABLE, 2, 9>] {
        Race {
            setup,
            threads: vec![vec![|h| h.request(0, 3)], vec![|h| h.request(1, 3)]],
            then: vec![Host::used, Host::tokens],
        }
        .assert_always(|seen| admitted(seen) == 1 && seen[2..] == [Used(2), Used(5)]);
    }
}

#[test]
fn a_request_that_a_limit_refuses_spends_nothing_of_the_account() {
    read_stale_only_once();
    for setup in [with::<IN_ACCOUNT, 9, 3>, with::<IN_TABLE, 9, 3>] {
        Race {
            setup,
            threads: vec![vec![|h| h.request(0, 1)], vec![|h| h.request(0, 1)]],
            then: vec![Host::used, Host::tokens],
        }
        .assert_atomic(|seen| admitted(seen) == 1 && seen[2..] == [Used(2), Used(3)]);
    }
}

#[test]
fn settling_an_amount_meets_a_roll() {
    for setup in [with::<IN_ACCOUNT, 9, 9>, with::<IN_TABLE, 9, 9>] {
        Race {
            setup,
            threads: vec![vec![|h| h.settle(1)], vec![|h| h.request(1, 3)]],
            then: vec![Host::tokens, |h| h.request(2, 1), Host::tokens],
        }
        .assert_only(|seen| seen[2] == Used(4) && seen[4] == Used(4));
    }
}

#[test]
fn settling_takes_nothing_from_what_was_charged_after_a_clear() {
    let clear = |host: &Host| host.account.clear().map(|()| Done).unwrap();
    Race {
        setup: with::<IN_ACCOUNT, 9, 9>,
        threads: vec![vec![|h| h.settle(0)], vec![clear, |h| h.request(0, 3)]],
        then: vec![Host::tokens],
    }
    .assert_only(|seen| seen[3] == Used(3));
}

#[test]
fn a_swap_that_keeps_a_limit_keeps_a_racing_settlement() {
    Race {
        setup: with::<IN_TABLE, 9, 9>,
        threads: vec![
            vec![|h| h.settle(5)],
            vec![|h| h.swap(rpm(9).limit(tokens(IN_TABLE, 7))), Host::tokens],
        ],
        then: vec![Host::tokens],
    }
    .assert_atomic(|seen| seen[3] == Used(5));
}

#[test]
fn a_decision_uses_one_policy_as_named_limits_come_and_go() {
    fn by_limit() -> PolicyBuilder {
        rpm(5).limit(Limit::new("closed", 0, Duration::from_secs(60)).by(["account"]))
    }
    // The account's 5 without the limit would admit.
    Race {
        setup: || Host::new(rpm(0)),
        threads: vec![vec![Host::plain; 2], vec![|h| h.swap(by_limit())]],
        then: vec![Host::plain],
    }
    .assert_atomic(|seen| admitted(seen) == 0);
    Race {
        setup: || Host::new(by_limit()),
        threads: vec![vec![Host::plain; 2], vec![|h| h.swap(rpm(0))]],
        then: vec![Host::plain],
    }
    .assert_atomic(|seen| admitted(seen) == 0 && seen[3] == Denied(Layer::Account));
}

#[test]
fn a_request_is_charged_under_the_policy_that_routed_it() {
    // The public route without the limit would admit, and with no key.
    let setup = || {
        let closed = Limit::new("closed", 0, Duration::from_secs(60)).max_keys(1);
        Host::new(rpm(5).route(Route::new("/x").public(true)).limit(closed))
    };
    let keyless: fn(&Host) -> Saw = |host| {
        let report = (host.limiter).decide(&Request::new().path("/x"), || None::<Account>);
        assert!(!report.is_admitted());
        report.decision().into()
    };
    Race {
        setup,
        threads: vec![vec![keyless], vec![|h| h.swap(rpm(5))]],
        then: vec![keyless],
    }
    .assert_outcomes(&[
        [Denied(Layer::Limit), Done, Unauthorized],
        [Unauthorized, Done, Unauthorized],
    ]);
}

/// Each plan refuses in another window.
fn with_plans() -> Host {
    let policy = rpm(5).limit(tokens(IN_ACCOUNT, 5));
    let policy = policy.plan(Plan::new("no-calls").rpm(0));
    let policy = policy.plan(Plan::new("no-tokens").limit("tokens", 0));
    Host::new(policy).after(|host| host.set_plan("no-calls"))
}

#[test]
fn a_decision_uses_one_plan() {
    Race {
        setup: with_plans,
        threads: vec![vec![|h| h.request(0, 1)], vec![|h| h.set_plan("no-tokens")]],
        then: vec![|h| h.request(0, 1)],
    }
    .assert_atomic(|seen| admitted(seen) == 0 && seen[2] == Denied(Layer::Limit));
}

#[test]
fn a_new_plan_does_not_bring_a_removed_account_back() {
    Race {
        setup: with_plans,
        threads: vec![
            vec![|h| h.set_plan("no-tokens")],
            vec![|h| Count(h.limiter.remove_account("acme").into())],
        ],
        then: vec![Host::plain],
    }
    .assert_only(|seen| seen[2] == Unauthorized);
}
