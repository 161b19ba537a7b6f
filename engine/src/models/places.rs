//! Requests in flight: no place is lost, or freed twice.

use super::{
    Race, Saw, ThreadClock, admitted, in_two_passes,
    keyed::{Host, KEY, other},
    limits, read_stale_only_once,
};
use crate::{
    Limit, Places, Policy, PolicyBuilder, Quota,
    meter::{
        Ask, MeterRequest, Metering, WordRequest,
        in_flight::{InFlight, try_free},
        rolling::{Offer, Window},
    },
    time::{source::ClockChoice, timer::Timer},
};
use Saw::{Admitted, Done, Full, Used};
use std::cell::Cell;

const LAST: Saw = Admitted { remaining: 0 };

fn enter_as(host: &Host, key: &str) -> Saw {
    let entered = host.limiter.enter(key);
    let saw = entered.as_ref().map_or(Full, |it| Ok(it.usage()).into());
    host.reserved.borrow_mut().extend(entered.ok());
    saw
}

fn enter(host: &Host) -> Saw {
    enter_as(host, KEY)
}

/// Frees the place that was taken last.
fn leave(host: &Host) -> Saw {
    let place = host.reserved.borrow_mut().pop();
    drop(place.unwrap());
    Done
}

fn with<const MOST: u64, const HELD: usize>() -> Host {
    Host::of([Quota::in_flight(MOST)]).after(|h| [(); HELD].map(|()| enter(h)))
}

#[test]
fn one_of_two_threads_gets_the_last_place() {
    in_two_passes();
    for setup in [with::<2, 1>, with::<1, 0>] {
        Race {
            setup,
            threads: vec![vec![enter], vec![enter]],
            then: vec![enter, leave, enter],
        }
        .assert_outcomes(&[
            [LAST, Full, Full, Done, LAST],
            [Full, LAST, Full, Done, LAST],
        ]);
    }
}

#[test]
fn a_place_is_freed_beside_a_charge() {
    Race {
        setup: with::<2, 1>,
        threads: vec![vec![leave], vec![enter, enter]],
        then: vec![Host::used],
    }
    .assert_atomic(|seen| seen[3] == Used(admitted(seen)));
}

#[test]
fn a_place_is_freed_once_beside_another_a_clear_or_a_change() {
    let others: [fn(&Host) -> Saw; 3] = [
        |h| (leave(h), enter(h), Done).2,
        Host::clear,
        |h| (h.limiter.set_quotas([Quota::in_flight(5)]).unwrap(), Done).1,
    ];
    for beside in others {
        Race {
            setup: with::<3, 3>,
            threads: vec![vec![leave], vec![beside]],
            then: vec![Host::used],
        }
        .assert_outcomes(&[[Done, Done, Used(2)]]);
    }
}

#[test]
fn a_place_is_given_back_when_another_quota_loses() {
    read_stale_only_once();
    Race {
        setup: || Host::of([Quota::in_flight(9), Quota::per_minute(2)]).after(enter),
        threads: vec![vec![enter], vec![enter]],
        then: vec![Host::used],
    }
    .assert_always(|seen| admitted(seen) == 1 && seen[2] == Used(2));
}

#[test]
fn the_reuse_of_an_idle_record_loses_no_place() {
    in_two_passes();
    Race {
        setup: || with::<1, 1>().after(leave),
        threads: vec![vec![enter], vec![|h| other(h, 0)]],
        then: vec![Host::used, leave, Host::used, |h| other(h, 0)],
    }
    .assert_outcomes(&[[LAST, LAST, Used(1), Done, Used(0), LAST]]);
}

#[test]
fn a_table_that_is_full_of_places_gives_a_newcomer_only_a_freed_record() {
    in_two_passes();
    Race {
        setup: || with::<1, 0>().after(|h| ["a", "b", KEY].map(|key| enter_as(h, key))),
        threads: vec![vec![leave], vec![|h| other(h, 0)]],
        then: vec![|h| enter_as(h, "a"), |h| enter_as(h, "b"), |h| other(h, 0)],
    }
    .assert_outcomes(&[
        [Done, LAST, Full, Full, LAST],
        [Done, Full, Full, Full, LAST],
    ]);
}

#[test]
fn a_place_in_an_account_is_freed_while_its_limit_goes_and_comes_back() {
    type Held = (limits::Host, Cell<Option<Places>>);
    fn streams(name: &str) -> PolicyBuilder {
        let limit = Limit::in_flight(name, 2).by(["account"]);
        Policy::builder().tiers([]).limit(limit)
    }
    let setup = || {
        let host = limits::Host::new(streams("streams"));
        let places = Cell::new(host.decide(1).take_places());
        (host, places)
    };
    Race::<Held, Saw> {
        setup,
        threads: vec![
            vec![|it| (drop(it.1.take()), Done).1],
            vec![
                |it| it.0.swap(streams("others")),
                |it| it.0.account.clear().map(|()| Done).unwrap(),
                |it| it.0.swap(streams("streams")),
                |it| it.0.request(0, 1),
            ],
        ],
        then: vec![|it| it.0.account.limit_usage("streams").unwrap().into()],
    }
    .assert_atomic(|seen| admitted(seen) == 1 && seen[5] == Used(0));
}

/// Each reuse that the key has escaped leaves a fence, and a race with so many is too long to search.
#[test]
fn a_stalled_charge_takes_no_place_of_the_next_key_after_any_number_of_fences() {
    const SALTS: [u64; 2] = [1 << 35, 2 << 35];
    for fences in 0..20 {
        loom::model(move || {
            let (timer, window) = (
                Timer::started(ClockChoice::of(ThreadClock)),
                Window::default(),
            );
            let request = WordRequest::new(&InFlight, Ask::new(&timer, 1, 1));
            let [old, new] = SALTS.map(|salt| window.salted(salt));
            let fence =
                || Metering::InFlight.try_fence_off(old, old.head(), timer.latest(), &timer);
            let pass_through = |salts: [u64; 2]| {
                Metering::InFlight.restart(&window, salts, &timer);
                let owner = window.salted(salts[1]);
                request.try_charge(owner, owner.head()).unwrap();
                try_free(owner, owner.head()).unwrap();
            };
            pass_through([0, SALTS[0]]);
            assert!((0..fences).all(|_| fence()));
            let Some(Offer::Room(_, stalled)) = request.offer(old, old.head()) else {
                unreachable!()
            };
            assert!(fence());
            pass_through(SALTS);
            assert!(!stalled.make(), "after {fences}: {:x}", new.head().0);
        });
    }
}
