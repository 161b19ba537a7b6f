//! Named limits: what they apply to, which is reported, and what a swap keeps.

use crate::rig::{Rig, answer, ip, limit, wire};
use ringlimit::{Caller, Layer, Limit, Policy, Request};
use std::{cell::Cell, thread};

const DAY: u64 = 86_400;

fn with(limits: impl IntoIterator<Item = Limit>) -> Rig {
    Rig::new(
        limits
            .into_iter()
            .fold(Policy::builder(), |it, limit| it.limit(limit)),
    )
}

fn login(rig: &Rig, user: &str, address: &str) -> u16 {
    let attributes = [("user", user)];
    let request = Request::new().address(ip(address)).action(" LOGIN");
    rig.anonymous(request.attributes(&attributes)).status()
}

#[test]
fn a_day_rolls_in_ticks_of_24_minutes() {
    let rig = with([limit("daily", 2, DAY).by(["account"]).headers(true)]);
    assert_eq!(
        answer(&rig.at(1000.0).decide(Request::new())),
        "200 Limit=120 Remaining=119 Reset=60 Tier=0 Source=tier \
         Limit-daily=2 Remaining-daily=1 Reset-daily=85400"
    );
    assert!(rig.at(1440.0).request().is_admitted());
    assert_eq!(
        wire(rig.at(86_399.5).request()),
        "429 Limit=2 Remaining=0 Reset=1 Tier=0 Source=tier DeniedBy=daily Retry-After=1"
    );
    assert_eq!(rig.at(86_400.0).burst(None, 2), 1);
    assert_eq!(rig.request().retry_after(), Some(1440));
}

#[test]
fn a_second_rolls_in_tenths_and_one_more_in_strict_mode() {
    for (strict, free_at) in [(false, 1.2), (true, 1.3)] {
        let rig = Rig::new(Policy::builder().strict(strict).limit(limit("burst", 1, 1)));
        assert!(rig.at(0.25).request().is_admitted());
        assert!(!rig.at(free_at - 0.01).request().is_admitted());
        assert!(rig.at(free_at + 0.01).request().is_admitted());
    }
}

#[test]
fn each_combination_has_its_window_and_values_compare_as_actions_do() {
    let by_both = limit("login", 1, 900).by(["user", "address"]);
    let rig = with([by_both.actions(["login"]).ignore_case(true)]);
    assert_eq!(login(&rig, "alice", "2001:db8::1"), 200);
    assert_eq!(login(&rig, " ALICE\t", "2001:db8::2"), 429);
    assert_eq!(login(&rig, "alice", "2001:db8:1::1"), 200);
    assert_eq!(login(&rig, "bob", "2001:db8::1"), 200);
    for _ in 0..2 {
        assert_eq!(login(&rig, " ", "2001:db8::1"), 200);
    }
    let other_action = Request::new().address(ip("2001:db8::1"));
    let report = rig.anonymous(other_action.attributes(&[("user", "alice")]));
    assert_eq!((report.status(), report.limits().len()), (200, 0));
}

#[test]
fn values_never_run_into_each_other() {
    let rig = with([limit("pair", 1, 60).by(["a", "b"])]);
    let long = "x".repeat(64);
    for (a, b) in [("ab", "c"), ("a", "bc"), (&*long, "x"), ("x", &*long)] {
        let attributes = [("a", a), ("b", b)];
        let ask = || {
            rig.anonymous(Request::new().attributes(&attributes))
                .status()
        };
        assert_eq!([ask(), ask()], [200, 429]);
    }
}

#[test]
fn leaving_out_a_required_attribute_gains_nothing() {
    let rig = with([limit("login", 1, 900).by(["user"]).required(true)]);
    assert_eq!(rig.anonymous(Request::new()).status(), 200);
    assert_eq!(login(&rig, "", "192.0.2.1"), 429);
    assert_eq!(login(&rig, "alice", "192.0.2.1"), 200);
}

#[test]
fn an_exempt_address_is_absent() {
    let policy = Policy::builder().exempt(["10.0.0.0/8".parse().unwrap()]);
    let rig = Rig::new(policy.limit(limit("none", 0, 60).by(["address"])));
    assert_eq!(wire(rig.visit("10.1.2.3")), "200");
    assert_eq!(rig.visit("11.1.2.3").denied_by_name(), Some("none"));
}

#[test]
fn a_refusal_leaves_nothing_in_any_window_but_the_address() {
    let rig = with([
        limit("daily", 10, DAY).by(["account"]),
        limit("all", 10, 60),
        limit("closed", 0, 60).by(["user"]),
    ]);
    let request = Request::new().address(ip("192.0.2.1")).action("cancel");
    let report = rig.decide(request.attributes(&[("user", "eve")]));
    assert_eq!(report.decision().denied_by(), Some(Layer::Limit));
    assert_eq!(report.decision().retry_after(), None);
    assert!(report.limits().all(|(_, usage)| usage.used() == 0));
    assert!(rig.acme.windows().iter().all(|it| it.usage().used() == 0));
    assert_eq!(rig.acme.status().usage().used(), 0);
    assert_eq!(rig.limiter.tracked_keys("all"), Some(0));
    let address = rig.limiter.address_usage(ip("192.0.2.1"));
    assert_eq!(address.unwrap().used(), 1);
}

#[test]
fn the_longest_wait_is_reported_and_on_a_tie_the_first_limit() {
    let refuser = |first, second| {
        let policy = Policy::builder().actions([("cancel", 1)]);
        let rig = Rig::new(
            policy
                .limit(limit("first", 1, first))
                .limit(limit("second", 1, second)),
        );
        rig.acme.set_override(Some(1)).unwrap();
        assert_eq!(rig.burst(Some("cancel"), 2), 1);
        rig.charge(Some("cancel"), 1).denied_by_name().unwrap()
    };
    assert_eq!(refuser(60, 60), "first");
    assert_eq!(refuser(60, 120), "second");
    assert_eq!(refuser(30, 60), "second");
    assert_eq!(refuser(30, 30), "action");
}

#[test]
fn without_an_account_the_least_room_is_reported_and_the_address_last() {
    let reported = |address, first, second| {
        let policy = Policy::builder()
            .ip_limit(address)
            .limit(limit("first", first, 10));
        let rig = Rig::new(policy.limit(limit("second", second, 20).by(["address"])));
        wire(rig.visit("192.0.2.1"))
    };
    assert_eq!(reported(5, 5, 5), "200 Limit=5 Remaining=4 Reset=10");
    assert_eq!(reported(5, 6, 5), "200 Limit=5 Remaining=4 Reset=20");
    assert_eq!(reported(4, 5, 5), "200 Limit=4 Remaining=3 Reset=60");
}

#[test]
fn the_released_calls_meet_named_limits_too() {
    let rig = Rig::default();
    let peer = ip("192.0.2.1");
    let check = || rig.limiter.check(peer, None, || Some(&rig.acme));
    assert!(check().is_admitted());
    let begun_earlier = rig.limiter.admit_ip(peer).unwrap();

    rig.swap(Policy::builder().limit(limit("slow", 3, 60).by(["address"])));
    assert!(begun_earlier.charge(&rig.acme, None, 1).is_admitted());
    assert!(check().is_admitted() && rig.limiter.check_ip(peer).is_admitted());
    assert_eq!(check().denied_by_name(), Some("slow"));
    let refusal = rig.limiter.check_ip(peer);
    let error: Box<dyn std::error::Error> = refusal.into();
    assert_eq!(error.to_string(), "refused by slow; retry in 60 s");
    let newcomer = rig.limiter.account("new");
    assert_eq!(
        rig.limiter.check(peer, None, || Some(newcomer)).status(),
        429
    );
}

#[test]
fn the_key_is_looked_up_after_the_address_and_before_any_limit() {
    let rig = Rig::new(Policy::builder().ip_limit(3).limit(limit("all", 1, 60)));
    let lookups = Cell::new(0);
    let ask = |caller: Caller| {
        let request = Request::new().address(ip("192.0.2.1"));
        answer(&rig.limiter.decide(&request, || {
            lookups.set(lookups.get() + 1);
            caller
        }))
    };
    rig.limiter.remove_account("acme");
    assert_eq!(ask(Caller::unknown()), "401");
    assert_eq!(ask(Caller::from(&rig.acme)), "401");
    assert_eq!(ask(Caller::unavailable()), "503 Retry-After=1");
    assert!(ask(Caller::anonymous()).contains("DeniedBy=ip"));
    assert_eq!(
        (lookups.get(), rig.limiter.tracked_keys("all")),
        (3, Some(0))
    );
}

#[test]
fn a_swap_keeps_usage_only_for_the_same_name_period_key_and_amount() {
    for by in [vec!["account"], vec!["account", "user"]] {
        let used_after = |next: Limit| {
            let rig = with([limit("quota", 5, 3600).by(&by)]);
            let request = Request::new()
                .attributes(&[("user", "u")])
                .amounts(&[("n", 1)]);
            assert!(rig.decide(request).is_admitted());
            rig.swap(Policy::builder().limit(limit("other", 9, 60)).limit(next));
            rig.decide(request).limits().last().unwrap().1.used()
        };
        let same = limit("quota", 7, 3600).by(&by);
        assert_eq!(used_after(same.clone().headers(true).max_keys(9)), 2);
        assert_eq!(used_after(same.clone().counts("n")), 1);
        assert_eq!(used_after(same.by(["user", "account"])), 1);
        assert_eq!(used_after(limit("quota", 5, 7200).by(&by)), 1);
        assert_eq!(used_after(limit("renamed", 5, 3600).by(&by)), 1);
    }
}

#[test]
fn an_account_lists_and_clears_its_windows() {
    let rig = with([limit("daily", 5, DAY).by(["account"]), limit("all", 9, 60)]);
    let windows = || {
        let all = rig.acme.windows().into_iter();
        Vec::from_iter(all.map(|it| format!("{} {}", it.name(), it.usage().used())))
    };
    assert_eq!(rig.burst(Some("cancel"), 6), 5);
    assert_eq!(windows(), ["cancel 5", "daily 5"]);
    assert_eq!(rig.acme.limit_usage("all"), None);
    rig.acme.clear().unwrap();
    assert_eq!(windows(), ["cancel 0", "daily 0"]);
    assert_eq!(rig.burst(None, 6), 4);
}

#[test]
fn user_names_take_bounded_room_that_is_reused() {
    let rig = with([limit("login", 5, 900).by(["user"]).max_keys(1000)]);
    let try_names = |names: std::ops::Range<u32>| {
        for name in names {
            let name = name.to_string();
            let _ = rig.anonymous(Request::new().attributes(&[("user", &name)]));
        }
        let limiter = &rig.limiter;
        (
            limiter.tracked_keys("login").unwrap(),
            limiter.limit_overflowed_requests("login").unwrap(),
        )
    };
    let (tracked, overflowed) = try_names(0..20_000);
    assert!((1000..4000).contains(&tracked) && tracked as u64 + overflowed == 20_000);
    rig.at(900.0);
    assert_eq!(try_names(20_000..20_900), (900, overflowed));
}

#[test]
fn every_one_of_128_limits_counts() {
    let rig = with((0..128).map(|at| limit(&format!("l{at}"), 128 - at, 120).by(["account"])));
    assert_eq!(rig.decide(Request::new()).limits().len(), 128);
    assert_eq!(rig.request().denied_by_name(), Some("l127"));
}

#[test]
fn racing_requests_admit_exactly_the_tightest_limit_and_leave_no_more() {
    let rig = with([
        limit("daily", 1_000_000, DAY).by(["account"]),
        limit("tight", 5000, 3600).by(["user"]),
        limit("all", 1_000_000, 60),
    ]);
    rig.acme.set_override(Some(1_000_000)).unwrap();
    let request = Request::new().attributes(&[("user", "u")]);
    let race = || {
        (0..4000)
            .filter(|_| rig.decide(request).is_admitted())
            .count()
    };
    let admitted: usize = thread::scope(|scope| {
        let threads = [(); 4].map(|()| scope.spawn(race));
        threads.map(|it| it.join().unwrap()).iter().sum()
    });
    assert_eq!((admitted, rig.acme.status().usage().used()), (5000, 5000));
    assert!(
        rig.decide(request)
            .limits()
            .all(|(_, it)| it.used() == 5000)
    );
}
