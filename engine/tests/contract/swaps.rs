//! What a request meets while the policy changes, and what of its usage comes back.

use crate::rig::{Rig, ip, limit};
use ringlimit::{
    Caller, Clock, Limit, Limiter, Policy, PolicyBuilder, Request, Route, SavedWindows,
};
use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::Duration,
};

/// Neither admits `/x` without a key. A request routed by one and charged by the other could be.
pub fn closed_and_keyed() -> [Policy; 2] {
    let closed = Policy::builder()
        .route(Route::new("/x").action("x").public(true))
        .limit(limit("closed", 0, 60).actions(["x"]));
    let keyed = Policy::builder().route(Route::new("/x"));
    [closed, keyed].map(|policy| policy.build().unwrap())
}

/// Swaps the policy in the middle of a decision, at one of its readings.
#[derive(Clone, Default)]
struct SwappingClock(Arc<(OnceLock<Limiter>, AtomicU32)>);

impl Clock for SwappingClock {
    fn now(&self) -> Duration {
        let (limiter, readings_left) = &*self.0;
        if readings_left.fetch_update(Relaxed, Relaxed, |it| it.checked_sub(1)) == Ok(1) {
            let [_, keyed] = closed_and_keyed();
            limiter.get().unwrap().set_policy(keyed).unwrap();
        }
        Duration::ZERO
    }
}

#[test]
fn a_swap_during_a_decision_holds_from_the_next() {
    let request = Request::new().address(ip("192.0.2.1")).path("/x");
    for reading in [1, 2] {
        let ([closed, _], clock) = (closed_and_keyed(), SwappingClock::default());
        let builder = Limiter::builder().policy(closed).clock(clock.clone());
        let limiter = clock.0.0.get_or_init(|| builder.build().unwrap());
        clock.0.1.store(reading, Relaxed);
        let statuses = [(); 2].map(|()| limiter.decide(&request, Caller::unknown).status());
        assert_eq!(statuses, [429, 401]);
    }
}

#[test]
fn a_swap_during_the_key_lookup_holds_from_the_next_request() {
    let [closed, keyed] = closed_and_keyed();
    let (limiter, request) = (Limiter::new(keyed), Request::new().path("/x"));
    let report = limiter.decide(&request, || {
        limiter.set_policy(closed).unwrap();
        limiter.account("acme")
    });
    assert_eq!((report.status(), report.account()), (200, Some("acme")));
    assert_eq!(limiter.decide(&request, Caller::unknown).status(), 429);
}

const DAY: u64 = 86_400;
const KEYS: [&[&str]; 5] = [
    &["account"],
    &["address"],
    &["user"],
    &["account", "user"],
    &[],
];

fn monthly(by: &[&str], days: u64) -> Limit {
    limit("monthly", 100, days * DAY).by(by)
}

fn only(limit: Limit) -> PolicyBuilder {
    Policy::builder().limit(limit)
}

/// The limit is dropped, or its period changes.
fn mistakes(by: &[&str]) -> [PolicyBuilder; 2] {
    [Policy::builder(), only(monthly(by, 30))]
}

fn used_after_a_request(rig: &Rig) -> Option<u64> {
    let request = Request::new().address(ip("192.0.2.1")).cost(7);
    let report = rig.decide(request.attributes(&[("user", "al")]));
    report.limits().next().map(|(_, usage)| usage.used())
}

fn restart(rig: &Rig, policy: PolicyBuilder) -> Rig {
    let saved = SavedWindows::from_bytes(rig.limiter.save_windows()).unwrap();
    let builder = Limiter::builder().policy(policy.build().unwrap());
    let limiter = builder.restore(saved).clock(rig.clock.clone());
    let limiter = limiter.build().unwrap();
    Rig {
        acme: limiter.account("acme"),
        clock: rig.clock.clone(),
        limiter,
    }
}

#[test]
fn usage_comes_back_with_its_limit_within_the_period() {
    for (by, (days, used)) in KEYS
        .into_iter()
        .flat_map(|by| [(by, (30, 14)), (by, (32, 7))])
    {
        for mistake in mistakes(by) {
            let rig = Rig::new(only(monthly(by, 31)));
            assert_eq!(used_after_a_request(&rig), Some(7));
            let mistake = mistake.build().unwrap();
            for day in 0..=days {
                rig.at((day * DAY) as f64);
                rig.limiter.set_policy(mistake.clone()).unwrap();
                used_after_a_request(&rig);
            }
            rig.swap(only(monthly(by, 31)));
            assert_eq!(
                used_after_a_request(&rig),
                Some(used),
                "{by:?}, {days} days"
            );
        }
    }
}

#[test]
fn usage_comes_back_after_restarts_under_the_wrong_policy() {
    for (by, at) in KEYS.into_iter().flat_map(|by| [(by, 0), (by, 1)]) {
        let mistake = || mistakes(by).into_iter().nth(at).unwrap();
        let rig = Rig::new(only(monthly(by, 31)));
        assert_eq!(used_after_a_request(&rig), Some(7));
        let wrong = restart(rig.at(DAY as f64), mistake());
        assert_eq!(used_after_a_request(&wrong), (at == 1).then_some(7));
        let wrong = restart(wrong.at(2.0 * DAY as f64), mistake());

        let restarted = restart(&wrong, only(monthly(by, 31)));
        wrong.swap(only(monthly(by, 31)));
        for right in [&restarted, &wrong] {
            assert_eq!(used_after_a_request(right), Some(14), "{by:?}");
        }
        for right in [&restarted, &wrong] {
            right.at(31.5 * DAY as f64);
            assert_eq!(used_after_a_request(right), Some(14), "{by:?}");
        }
    }
}

#[test]
fn a_new_action_never_meets_the_usage_of_a_dropped_one() {
    let rig = Rig::default();
    for swap in 0..100 {
        let name = format!("action-{swap}");
        rig.swap(Policy::builder().actions([(&*name, 1)]));
        assert_eq!(rig.burst(Some(&name), 2), 1, "{name}");
    }
}
