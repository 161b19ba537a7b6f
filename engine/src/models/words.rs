//! Buckets and calendar quotas, through the public API. A bucket refills by 1 each second.

use super::{
    Race, Saw, admitted, at, in_two_passes,
    keyed::{self, other},
    limits::{Host, IN_ACCOUNT, IN_TABLE, rpm},
    read_stale_only_once,
};
use crate::{Limit, Policy, PolicyBuilder, Quota, Resets, value::zone::DAY};
use Saw::{Admitted, Count, Denied, Done, Full, Used};
use std::time::Duration;

const BUCKET: bool = true;
const CALENDAR: bool = false;
const LAST: Saw = Admitted { remaining: 0 };

fn tokens(is_bucket: bool, in_account: bool, most: u64) -> Limit {
    let limit = match is_bucket {
        true => Limit::new("tokens", 1, Duration::from_secs(1)).burst(most),
        false => Limit::calendar("tokens", most, Resets::Day),
    };
    let limit = limit.by(in_account.then_some("account"));
    limit.counts("tokens").max_keys(1)
}

fn only(limit: Limit) -> PolicyBuilder {
    Policy::builder().tiers([]).limit(limit)
}

/// With 2 reserved.
fn with<const KIND: bool, const HOME: bool, const MOST: u64>() -> Host {
    Host::new(only(tokens(KIND, HOME, MOST))).after(|h| h.reserve(2))
}

/// The account has room for one more request.
fn beside_the_account<const KIND: bool, const HOME: bool>() -> Host {
    Host::new(rpm(2).limit(tokens(KIND, HOME, 9))).after(|h| h.reserve(2))
}

fn tokens_on(host: &Host, date: u64) -> Saw {
    at(date * DAY);
    host.tokens()
}

fn clear(host: &Host) -> Saw {
    host.account.clear().map(|()| Done).unwrap()
}

#[test]
fn one_of_two_threads_gets_the_last_unit() {
    for setup in [
        with::<BUCKET, IN_ACCOUNT, 3>,
        with::<BUCKET, IN_TABLE, 3>,
        with::<CALENDAR, IN_ACCOUNT, 3>,
        with::<CALENDAR, IN_TABLE, 3>,
    ] {
        Race {
            setup,
            threads: vec![vec![|h| h.request(0, 1)], vec![|h| h.request(0, 1)]],
            then: vec![Host::tokens],
        }
        .assert_atomic(|seen| admitted(seen) == 1 && seen[2] == Used(3));
    }
}

#[test]
fn a_unit_that_has_refilled_goes_to_one_thread() {
    for setup in [with::<BUCKET, IN_ACCOUNT, 2>, with::<BUCKET, IN_TABLE, 2>] {
        Race {
            setup,
            threads: vec![vec![|h| h.request(0, 1)], vec![|h| h.request(1, 1)]],
            then: vec![Host::tokens],
        }
        .assert_always(|seen| admitted(seen) == 1 && seen[2] == Used(2));
    }
}

#[test]
fn a_word_is_given_back_when_the_account_loses() {
    read_stale_only_once();
    for setup in [
        beside_the_account::<BUCKET, IN_ACCOUNT>,
        beside_the_account::<BUCKET, IN_TABLE>,
        beside_the_account::<CALENDAR, IN_ACCOUNT>,
        beside_the_account::<CALENDAR, IN_TABLE>,
    ] {
        Race {
            setup,
            threads: vec![vec![|h| h.request(0, 3)], vec![|h| h.request(0, 3)]],
            then: vec![Host::used, Host::tokens],
        }
        .assert_always(|seen| admitted(seen) == 1 && seen[2..] == [Used(2), Used(5)]);
    }
}

#[test]
fn a_period_is_opened_once() {
    Race {
        setup: with::<CALENDAR, IN_ACCOUNT, 3>,
        threads: vec![vec![|h| h.request(DAY, 2)], vec![|h| h.request(DAY, 2)]],
        then: vec![Host::tokens],
    }
    .assert_atomic(|seen| admitted(seen) == 1 && seen[2] == Used(2));
}

#[test]
fn a_late_charge_reopens_no_period() {
    Race {
        setup: with::<CALENDAR, IN_TABLE, 3>,
        threads: vec![vec![|h| h.request(DAY - 1, 1)], vec![|h| h.request(DAY, 3)]],
        then: vec![|h| tokens_on(h, 1)],
    }
    .assert_outcomes(&[
        [LAST, LAST, Used(3)],
        [Denied(crate::Layer::Limit), LAST, Used(3)],
    ]);
}

#[test]
fn settling_takes_nothing_from_the_next_period() {
    Race {
        setup: with::<CALENDAR, IN_ACCOUNT, 3>,
        threads: vec![vec![|h| h.settle(0)], vec![|h| h.request(DAY, 3)]],
        then: vec![|h| tokens_on(h, 1)],
    }
    .assert_outcomes(&[[Done, LAST, Used(3)]]);
}

#[test]
fn a_swap_that_keeps_a_word_keeps_a_racing_charge() {
    Race {
        setup: with::<BUCKET, IN_TABLE, 3>,
        threads: vec![
            vec![|h| h.request(0, 1)],
            vec![|h| h.swap(only(tokens(BUCKET, IN_TABLE, 9)))],
        ],
        then: vec![Host::tokens],
    }
    .assert_atomic(|seen| seen[2] == Used(3));
}

const IN_ACCOUNTS: [fn() -> Host; 2] = [
    with::<BUCKET, IN_ACCOUNT, 9>,
    with::<CALENDAR, IN_ACCOUNT, 9>,
];

#[test]
fn settling_takes_nothing_from_a_word_that_was_cleared() {
    for setup in IN_ACCOUNTS {
        Race {
            setup,
            threads: vec![vec![|h| h.settle(0)], vec![clear, |h| h.request(0, 3)]],
            then: vec![Host::tokens],
        }
        .assert_only(|seen| seen[3] == Used(3));
    }
}

#[test]
fn what_is_reserved_beside_a_clear_takes_nothing_from_later_charges() {
    for setup in IN_ACCOUNTS {
        Race {
            setup,
            threads: vec![vec![|h| (h.reserve(1), Done).1], vec![clear]],
            then: vec![|h| h.request(0, 3), |h| h.settle(0), Host::tokens],
        }
        // The racing request may still count.
        .assert_always(|seen| [Used(3), Used(4)].contains(&seen[4]));
    }
}

/// With 2 reserved on 1 January.
fn billed() -> Host {
    let limit = Limit::calendar("tokens", 3, Resets::Billing);
    Host::new(only(limit.by(["account"]).counts("tokens"))).after(|h| h.reserve(2))
}

fn bill_on(host: &Host, day: u8) -> Saw {
    host.account.set_billing_day(day).map(|()| Done).unwrap()
}

#[test]
fn a_change_of_the_billing_day_meets_a_charge() {
    Race {
        setup: billed,
        threads: vec![
            vec![|h| h.request(0, 1)],
            vec![|h| bill_on(h, 15), |h| h.settle(1)],
        ],
        then: vec![|h| tokens_on(h, 44), |h| tokens_on(h, 45)],
    }
    .assert_atomic(|seen| seen[3..] == [Used(2), Used(0)]);
}

#[test]
fn two_changes_of_the_billing_day_lengthen_a_period_once_each() {
    Race {
        setup: billed,
        threads: vec![vec![|h| bill_on(h, 10)], vec![|h| bill_on(h, 20)]],
        then: vec![|h| Count(h.account.limit_usage("tokens").unwrap().reset() / DAY)],
    }
    // To 20 February, or on from there to 10 March.
    .assert_outcomes(&[[Done, Done, Count(50)], [Done, Done, Count(68)]]);
}

fn keyed_with<const KIND: bool>(reserved: u64) -> keyed::Host {
    let quota = match KIND {
        true => Quota::per_second(1).burst(4),
        false => Quota::calendar(4, Resets::Day),
    };
    keyed::Host::of([quota]).after(|h| h.reserve(reserved))
}

#[test]
fn the_reuse_of_an_idle_word_meets_a_charge() {
    in_two_passes();
    let setups: [fn() -> keyed::Host; 2] =
        [|| keyed_with::<BUCKET>(1), || keyed_with::<CALENDAR>(1)];
    for setup in setups {
        Race {
            setup,
            threads: vec![vec![|h| h.check(DAY, 4)], vec![|h| other(h, DAY)]],
            then: vec![|h| h.check(DAY, 1), |h| other(h, DAY)],
        }
        .assert_outcomes(&[[LAST, Admitted { remaining: 2 }, Full, LAST]]);
    }
}

#[test]
fn settling_takes_nothing_from_the_key_that_evicts_a_word() {
    fn full<const KIND: bool>() -> keyed::Host {
        keyed_with::<KIND>(1).after(|h| ["a", "b"].map(|key| h.limiter.check_n(key, 4).unwrap()))
    }
    in_two_passes();
    for setup in [full::<BUCKET>, full::<CALENDAR>] {
        Race {
            setup,
            threads: vec![vec![|h| h.settle(0, 0)], vec![|h| other(h, 0)]],
            then: vec![|h| other(h, 0), |h| h.limiter.check("a").into()],
        }
        .assert_outcomes(&[[Done, Admitted { remaining: 2 }, LAST, Full]]);
    }
}
