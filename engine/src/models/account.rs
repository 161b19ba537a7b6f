//! The account's step, through the public API.

use super::{Race, Saw, admitted, at, limiter};
use crate::{Account, Layer, Limiter, Money, Plan, Policy};
use Saw::{Admitted, Denied, Done, Unauthorized, Used};

const TEN: Money = Money::dollars(10);
const LAST: Saw = Admitted { remaining: 0 };

/// Tier 1 starts at $10 and has ten times the limit.
fn policy(rpm: u32, cancels: u32) -> Policy {
    Policy::builder()
        .tiers([(Money::ZERO, rpm), (TEN, 10 * rpm)])
        .actions([("cancel", cancels)])
        .build()
        .unwrap()
}

pub(super) struct Host {
    limiter: Limiter,
    pub(super) account: Account,
}

impl Host {
    pub(super) fn new(rpm: u32, cancels: u32) -> Host {
        let limiter = limiter(policy(rpm, cancels), 1);
        Host {
            account: limiter.account("acme"),
            limiter,
        }
    }

    pub(super) fn request(&self, second: u64, action: Option<&str>) -> Saw {
        at(second);
        self.limiter
            .check(None, action, || Some(&self.account))
            .into()
    }

    pub(super) fn plain(&self) -> Saw {
        self.request(0, None)
    }

    fn cancel(&self) -> Saw {
        self.request(0, Some("cancel"))
    }

    fn used(&self) -> Saw {
        self.account.status().usage().into()
    }

    fn cancels(&self) -> Saw {
        self.account.action_usage("cancel").unwrap().into()
    }

    fn swap(&self, rpm: u32, cancels: u32) -> Saw {
        self.limiter
            .set_policy(policy(rpm, cancels))
            .map(|()| Done)
            .unwrap()
    }

    pub(super) fn deliver(&self) -> Saw {
        self.account.record_delivery(TEN).map(|_| Done).unwrap()
    }

    fn refund(&self) -> Saw {
        Saw::Count(self.account.record_refund(TEN).is_ok().into())
    }
}

fn in_tier_1() -> Host {
    let host = Host::new(1, 1);
    host.deliver();
    host
}

#[test]
fn the_action_is_given_back_when_the_account_loses() {
    Race {
        setup: || Host::new(1, 1),
        threads: vec![vec![Host::cancel], vec![Host::plain]],
        then: vec![Host::used, Host::cancels],
    }
    .assert_outcomes(&[
        [LAST, Denied(Layer::Account), Used(1), Used(1)],
        [Denied(Layer::Account), LAST, Used(1), Used(0)],
    ]);
}

#[test]
fn the_loser_of_both_last_slots_is_refused_by_the_action() {
    let refused = Denied(Layer::Action);
    Race {
        setup: || Host::new(1, 1),
        threads: vec![vec![Host::cancel], vec![Host::cancel]],
        then: vec![],
    }
    .assert_outcomes(&[[LAST, refused], [refused, LAST]]);
}

#[test]
fn the_action_is_given_back_across_a_roll() {
    let refused = Denied(Layer::Account);
    Race {
        setup: || Host::new(1, 2),
        threads: vec![
            vec![Host::cancel],
            vec![|host| host.request(1, Some("cancel"))],
        ],
        then: vec![Host::used, Host::cancels],
    }
    .assert_outcomes(&[
        [LAST, refused, Used(1), Used(1)],
        [refused, LAST, Used(1), Used(1)],
    ]);
}

#[test]
fn a_refused_action_spends_nothing_of_the_account() {
    Race {
        setup: || Host::new(5, 1),
        threads: vec![vec![Host::cancel], vec![Host::cancel]],
        then: vec![Host::used, Host::cancels],
    }
    .assert_atomic(|seen| admitted(seen) == 1 && seen[2..] == [Used(1), Used(1)]);
}

#[test]
fn a_decision_uses_one_policy_of_a_swap() {
    // The old tier with the new action limit would admit.
    Race {
        setup: || Host::new(5, 0),
        threads: vec![
            vec![Host::cancel],
            vec![|host| host.swap(0, 5), Host::cancel],
        ],
        then: vec![Host::plain],
    }
    .assert_atomic(|seen| admitted(seen) == 0 && seen[2] == Denied(Layer::Account));
}

#[test]
fn a_delivery_holds_from_the_next_request() {
    Race {
        setup: || Host::new(2, 1),
        threads: vec![vec![Host::plain], vec![Host::deliver, Host::plain]],
        then: vec![Host::plain],
    }
    // The racing request may take its limit before the delivery, and charge after it.
    .assert_outcomes(
        &[[1, 18], [19, 18], [18, 19], [0, 19]].map(|[racing, next]| {
            [
                Admitted { remaining: racing },
                Done,
                Admitted { remaining: next },
                Admitted { remaining: 17 },
            ]
        }),
    );
}

#[test]
fn of_two_refunds_of_the_whole_total_one_is_refused() {
    Race {
        setup: in_tier_1,
        threads: vec![vec![Host::plain], vec![Host::refund], vec![Host::refund]],
        then: vec![Host::plain],
    }
    .assert_atomic(|seen| seen[1] != seen[2] && seen[3] == Denied(Layer::Account));
}

#[test]
fn a_swap_and_a_delivery_do_not_hide_each_other() {
    Race {
        setup: || Host::new(1, 1),
        threads: vec![
            vec![Host::plain],
            vec![|host| host.swap(2, 1)],
            vec![Host::deliver],
        ],
        then: vec![Host::plain],
    }
    .assert_atomic(|seen| seen[3] == Admitted { remaining: 18 });
}

/// Both windows are narrow.
fn busy(rpm: u32, cancels: u32) -> Host {
    let host = Host::new(rpm, cancels);
    host.cancel();
    host.cancel();
    host
}

#[test]
fn a_busy_action_is_given_back_when_the_account_loses() {
    Race {
        setup: || busy(3, 3),
        threads: vec![vec![Host::cancel], vec![Host::plain]],
        then: vec![Host::used, Host::cancels],
    }
    .assert_outcomes(&[
        [LAST, Denied(Layer::Account), Used(3), Used(3)],
        [Denied(Layer::Account), LAST, Used(3), Used(2)],
    ]);
}

#[test]
fn a_busy_action_is_charged_once_when_the_account_is_contended() {
    Race {
        setup: || busy(9, 4),
        threads: vec![vec![Host::cancel], vec![Host::cancel]],
        then: vec![Host::used, Host::cancels],
    }
    .assert_atomic(|seen| admitted(seen) == 2 && seen[2..] == [Used(4), Used(4)]);
}

#[test]
fn the_last_room_of_a_busy_account_is_raced_for_across_a_roll() {
    let used_once_second_0_has_left = |host: &Host| {
        at(2);
        host.used()
    };
    Race {
        setup: || busy(3, 4),
        threads: vec![
            vec![Host::cancel],
            vec![|host| host.request(1, Some("cancel"))],
        ],
        then: vec![
            Host::used,
            Host::cancels,
            used_once_second_0_has_left,
            Host::cancels,
        ],
    }
    .assert_always(|seen| {
        let later_is_in_its_second = seen[1] != LAST || seen[4..] == [Used(1), Used(1)];
        admitted(seen) == 1 && seen[2..4] == [Used(3), Used(3)] && later_is_in_its_second
    });
}

#[test]
fn a_busy_account_that_was_cleared_counts_from_nothing() {
    Race {
        setup: || busy(9, 9),
        threads: vec![
            vec![Host::plain],
            vec![|host| host.account.clear().map(|()| Done).unwrap()],
        ],
        then: vec![Host::plain, Host::plain, Host::used],
    }
    .assert_atomic(|seen| [Used(2), Used(3)].contains(&seen[4]));
}

#[test]
fn a_request_is_held_to_its_plan_while_another_that_brought_it_stalls() {
    let setup = || {
        let host = Host::new(9, 9);
        let small = Policy::builder().plan(Plan::new("small").rpm(1));
        host.limiter.set_policy(small.build().unwrap()).unwrap();
        host.plain();
        host
    };
    let bring: fn(&Host) -> Saw = |host| {
        host.account.bring_plan(Some("small"));
        Done
    };
    Race {
        setup,
        threads: vec![vec![bring], vec![bring, Host::plain]],
        then: vec![],
    }
    .assert_only(|seen| seen[2] == Denied(Layer::Account));
}

#[test]
fn a_decision_uses_a_spend_and_an_override_that_held_together() {
    // The old spend without the override would admit.
    let setup = || {
        let host = Host::new(1, 1);
        host.plain();
        host.deliver();
        host.account.set_override(Some(1)).unwrap();
        host
    };
    let demote = |host: &Host| {
        host.account.set_spend(Money::ZERO);
        host.account.set_override(None).map(|()| Done).unwrap()
    };
    Race {
        setup,
        threads: vec![vec![Host::plain], vec![demote]],
        then: vec![Host::used],
    }
    .assert_outcomes(&[[Denied(Layer::Account), Done, Used(1)]]);
}

#[test]
fn the_first_uses_of_two_actions_get_a_window_each() {
    let setup = || {
        let host = Host::new(5, 1);
        let policy = Policy::builder().actions([("cancel", 1), ("export", 1)]);
        host.limiter.set_policy(policy.build().unwrap()).unwrap();
        host
    };
    let export = |host: &Host| host.request(0, Some("export"));
    Race {
        setup,
        threads: vec![vec![Host::cancel], vec![export]],
        then: vec![Host::cancel, export],
    }
    .assert_atomic(|seen| admitted(seen) == 2 && seen[2..] == [Denied(Layer::Action); 2]);
}

#[test]
fn clearing_an_account_meets_a_charge() {
    let setup = || {
        let host = Host::new(3, 3);
        host.cancel();
        host
    };
    Race {
        setup,
        threads: vec![
            vec![Host::cancel],
            vec![|host| host.account.clear().map(|()| Done).unwrap()],
        ],
        then: vec![Host::used, Host::cancels],
    }
    // The racing request may stay in either window. The one before it stays in neither.
    .assert_always(|seen| seen[2] <= Used(1) && seen[3] <= Used(1));
}

#[test]
fn removing_an_account_meets_a_charge() {
    Race {
        setup: in_tier_1,
        threads: vec![
            vec![Host::plain],
            vec![|host| Saw::Count(host.limiter.remove_account("acme").into())],
        ],
        then: vec![Host::plain],
    }
    .assert_atomic(|seen| seen[2] == Unauthorized);
}
