//! The keyed limiter, through its public API. A minute's window lasts two seconds here, and an
//! hour's two minutes.

use super::{Race, Saw, ThreadClock, admitted, at, in_two_passes, read_stale_only_once};
use crate::{KeyedLimiter, KeyedReservation, Quota};
use Saw::{Admitted, Done, Full, Used};
use std::{cell::RefCell, time::Duration};

pub(super) const KEY: &str = "key";

pub(super) struct Host {
    pub(super) limiter: KeyedLimiter,
    /// loom runs one thread at a time, and no step is interrupted while it borrows this.
    pub(super) reserved: RefCell<Vec<KeyedReservation>>,
}

/// A limit for each minute, and perhaps one for each hour.
fn quotas(limits: &[u64]) -> impl Iterator<Item = Quota> {
    let periods = [Quota::per_minute, Quota::per_hour];
    periods.into_iter().zip(limits).map(|(per, &it)| per(it))
}

impl Host {
    /// With three records, and a column for each quota.
    pub(super) fn new(limits: &[u64]) -> Host {
        Host::of(quotas(limits))
    }

    pub(super) fn of(quotas: impl IntoIterator<Item = Quota>) -> Host {
        let builder = (quotas.into_iter()).fold(KeyedLimiter::builder(), |all, one| all.quota(one));
        Host {
            limiter: builder.max_keys(1).clock(ThreadClock).build().unwrap(),
            reserved: RefCell::default(),
        }
    }

    pub(super) fn after<T>(self, step: impl FnOnce(&Host) -> T) -> Host {
        step(&self);
        self
    }

    pub(super) fn check(&self, second: u64, cost: u64) -> Saw {
        at(second);
        self.limiter.check_n(KEY, cost).into()
    }

    pub(super) fn reserve(&self, amount: u64) -> Saw {
        let reservation = self.limiter.reserve(KEY, amount).unwrap();
        self.reserved.borrow_mut().push(reservation);
        Done
    }

    /// Settles the latest reservation.
    pub(super) fn settle(&self, second: u64, amount: u64) -> Saw {
        at(second);
        let reservation = self.reserved.borrow_mut().pop();
        reservation.unwrap().settle(amount);
        Done
    }

    pub(super) fn clear(&self) -> Saw {
        self.limiter.clear(KEY);
        Done
    }

    pub(super) fn set_limits(&self, limits: &[u64]) -> Saw {
        self.limiter.set_quotas(quotas(limits)).unwrap();
        Done
    }

    pub(super) fn set_own(&self, limit: Option<u64>) -> Saw {
        match limit.map(Quota::per_minute) {
            Some(quota) => self.limiter.set_key_quota(KEY, quota).unwrap(),
            None => self.limiter.remove_key_quota(KEY, Duration::from_secs(60)),
        }
        Done
    }

    /// Under the first quota.
    pub(super) fn used(&self) -> Saw {
        self.limiter.usages(KEY)[0].into()
    }

    fn used_in_the_hour(&self) -> Saw {
        self.limiter.usages(KEY)[1].into()
    }

    fn limit(&self) -> Saw {
        Saw::Count(self.limiter.usage(KEY).limit())
    }
}

#[test]
fn two_quotas_are_charged_both_or_neither() {
    read_stale_only_once();
    Race {
        setup: || Host::new(&[9, 3]).after(|h| h.check(0, 2)),
        threads: vec![vec![|h| h.check(0, 1)], vec![|h| h.check(1, 1)]],
        then: vec![Host::used, Host::used_in_the_hour],
    }
    .assert_atomic(|seen| admitted(seen) == 1 && seen[2..] == [Used(3), Used(3)]);
}

#[test]
fn a_request_that_a_later_quota_plainly_refuses_takes_nothing_from_an_earlier() {
    Race {
        setup: || Host::new(&[4, 3]).after(|h| h.check(0, 2)),
        threads: vec![vec![|h| h.check(0, 2), Host::used], vec![|h| h.check(0, 1)]],
        then: vec![Host::used],
    }
    .assert_atomic(|seen| seen[0] == Full && admitted(seen) == 1 && seen[3] == Used(3));
}

#[test]
fn settling_less_meets_a_roll() {
    Race {
        setup: || Host::new(&[4]).after(|h| h.reserve(3)),
        threads: vec![vec![|h| h.settle(0, 1)], vec![|h| h.check(1, 1)]],
        then: vec![Host::used, |h| h.check(2, 1)],
    }
    .assert_atomic(|seen| seen[2..] == [Used(2), Admitted { remaining: 2 }]);
}

#[test]
fn settling_more_meets_the_last_slot() {
    Race {
        setup: || Host::new(&[3]).after(|h| h.reserve(2)),
        threads: vec![vec![|h| h.settle(1, 4)], vec![|h| h.check(1, 1)]],
        then: vec![Host::used],
    }
    .assert_atomic(|seen| seen[2] == Used(4 + admitted(seen)));
}

pub(super) fn other(host: &Host, second: u64) -> Saw {
    at(second);
    host.limiter.check_n("other", 2).into()
}

#[test]
fn settling_takes_nothing_from_the_next_owner_of_the_record() {
    in_two_passes();
    Race {
        setup: || Host::new(&[9]).after(|h| h.reserve(2)),
        threads: vec![vec![Host::used, |h| h.settle(0, 0)], vec![|h| other(h, 2)]],
        then: vec![|h| other(h, 2)],
    }
    .assert_always(|seen| seen[3] == Admitted { remaining: 5 });
}

#[test]
fn an_excess_finds_its_key_a_new_record() {
    in_two_passes();
    Race {
        setup: || Host::new(&[9]).after(|h| h.reserve(2)),
        threads: vec![vec![Host::used, |h| h.settle(1, 5)], vec![|h| other(h, 2)]],
        then: vec![|h| other(h, 2), Host::used],
    }
    .assert_always(|seen| seen[3..] == [Admitted { remaining: 5 }, Used(3)]);
}

#[test]
fn a_reservation_that_was_cleared_takes_nothing_from_later_charges() {
    in_two_passes();
    Race {
        setup: || Host::new(&[9]).after(|h| h.check(0, 2)),
        threads: vec![vec![|h| h.reserve(2)], vec![Host::clear]],
        then: vec![|h| h.check(0, 3), |h| h.settle(0, 0), Host::used],
    }
    .assert_atomic(|seen| seen[4] == Used(3));
}

#[test]
fn clearing_meets_a_roll() {
    read_stale_only_once();
    Race {
        setup: || Host::new(&[9]).after(|h| h.check(0, 4)),
        threads: vec![vec![|h| h.check(1, 1)], vec![Host::clear]],
        then: vec![Host::used],
    }
    .assert_always(|seen| seen[2] <= Used(1));
}

#[test]
fn a_change_of_limit_keeps_a_racing_charge() {
    Race {
        setup: || Host::new(&[3]).after(|h| h.check(0, 1)),
        threads: vec![vec![|h| h.check(0, 1)], vec![|h| h.set_limits(&[9])]],
        then: vec![|h| h.check(0, 1)],
    }
    .assert_atomic(|seen| seen[2] == Admitted { remaining: 6 });
}

#[test]
fn a_decision_uses_one_list_of_quotas() {
    // The old minute with the new hour would admit.
    Race {
        setup: || Host::new(&[5, 0]),
        threads: vec![
            vec![|h| h.check(0, 1), Host::used],
            vec![|h| h.set_limits(&[0, 5])],
        ],
        then: vec![|h| h.check(0, 1)],
    }
    .assert_outcomes(&[[Full, Used(0), Done, Full]]);
}

#[test]
fn no_decision_goes_by_a_limit_that_its_thread_has_seen_replaced() {
    let changes: [fn(&Host) -> Saw; 3] = [
        |h| h.set_limits(&[0]),
        |h| h.set_limits(&[5, 0]),
        |h| h.set_own(Some(0)),
    ];
    for change in changes {
        Race {
            setup: || Host::new(&[5]).after(|h| h.check(0, 1)),
            threads: vec![vec![Host::limit, |h| h.check(0, 1)], vec![change]],
            then: vec![|h| h.check(0, 1)],
        }
        .assert_atomic(|seen| (seen[0] != Saw::Count(0) || seen[1] == Full) && seen[3] == Full);
    }
}

#[test]
fn a_key_never_lacks_its_own_limit_while_that_is_replaced() {
    // With two others, the index changes in place.
    let setup = || {
        let host = Host::new(&[9]).after(|h| h.set_own(Some(1)));
        for key in ["a", "b"] {
            (host.limiter.set_key_quota(key, Quota::per_minute(1))).unwrap();
        }
        host
    };
    Race {
        setup,
        threads: vec![vec![Host::limit], vec![|h| h.set_own(Some(2))]],
        then: vec![Host::limit],
    }
    .assert_atomic(|seen| seen[0] <= Saw::Count(2));
}

#[test]
fn a_decision_uses_a_quota_and_an_own_limit_that_held_together() {
    // The old quota without the own limit would admit.
    Race {
        setup: || Host::new(&[5]).after(|h| h.set_own(Some(0))),
        threads: vec![
            vec![|h| h.check(0, 1)],
            vec![|h| h.set_limits(&[0]), |h| h.set_own(None)],
        ],
        then: vec![],
    }
    .assert_outcomes(&[[Full, Done, Done]]);
}

#[test]
fn two_changes_do_not_hide_each_other() {
    Race {
        setup: || Host::new(&[5]),
        threads: vec![vec![|h| h.set_own(Some(2))], vec![|h| h.set_limits(&[7])]],
        then: vec![|h| h.check(0, 1), |h| h.set_own(None), |h| h.check(0, 1)],
    }
    .assert_outcomes(&[[
        Done,
        Done,
        Admitted { remaining: 1 },
        Done,
        Admitted { remaining: 5 },
    ]]);
}
