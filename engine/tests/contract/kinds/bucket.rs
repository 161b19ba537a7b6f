use super::{
    KEYS, only, request,
    subjects::{self, Model, SECOND, Said},
};
use crate::rig::{Rig, limit};
use proptest::prelude::*;
use ringlimit::{KeyedLimiter, Limit, ManualClock, Plan, Quota};
use std::time::Duration;

/// It keeps what is missing from the bucket, where the limiter keeps a time.
#[derive(Clone)]
struct Plain {
    size: u64,
    per_unit: u64,
    period: u64,
    /// In nanoseconds of refill.
    missing: u64,
    as_of: u64,
}

impl Plain {
    fn refill(&mut self, now: u64) {
        (self.missing, self.as_of) = (self.missing.saturating_sub(now - self.as_of), now);
    }

    fn until_it_holds(&self, units: u64) -> u64 {
        self.missing
            .saturating_sub((self.size - units) * self.per_unit)
    }
}

impl Model for Plain {
    /// The amount, and when the bucket was to be full again.
    type Reserved = (u64, u64);

    fn reserve(&mut self, now: u64, amount: u64) -> (Said, Option<(u64, u64)>) {
        self.refill(now);
        let wait = (amount <= self.size).then(|| self.until_it_holds(amount));
        if wait == Some(0) {
            self.missing += amount * self.per_unit;
        }
        let used = self.missing.div_ceil(self.per_unit);
        let reset = match used {
            0 => self.period,
            _ => self.until_it_holds(self.size.saturating_sub(used) + 1),
        };
        let said = (
            [self.size, used, reset.div_ceil(SECOND)],
            (wait != Some(0)).then_some(wait),
        );
        (
            said,
            said.1.is_none().then_some((amount, now + self.missing)),
        )
    }

    fn settle(&mut self, now: u64, (reserved, full_at): (u64, u64), amount: u64) {
        self.refill(now);
        let back =
            (reserved.saturating_sub(amount) * self.per_unit).min(full_at.saturating_sub(now));
        self.missing =
            self.missing.saturating_sub(back) + amount.saturating_sub(reserved) * self.per_unit;
    }
}

fn scripts() -> impl Strategy<Value = (u64, u64, u64, Vec<subjects::Step>)> {
    (
        1..1000_u64,
        prop::sample::select(vec![1, 250, 1000, 7000, 3_600_000_u64]),
        1..60_u64,
    )
        .prop_flat_map(|(limit, millis, size)| {
            let unit = (millis * 1_000_000).div_ceil(limit);
            let time = prop_oneof![0..3 * unit, (0..2 * size).prop_map(move |it| it * unit)];
            (
                Just(limit),
                Just(millis),
                Just(size),
                subjects::steps(time, size),
            )
        })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(128))]

    #[test]
    fn a_bucket_says_what_a_plain_model_does((limit, millis, size, steps) in scripts()) {
        let period = millis * 1_000_000;
        let model = Plain { size, per_unit: period.div_ceil(limit), period, missing: 0, as_of: 0 };
        let quota = Quota::new(limit, Duration::from_millis(millis)).burst(size);
        subjects::check(quota, 1_800_000_000 * SECOND, &model, &steps);
    }

    #[test]
    fn a_fast_bucket_never_passes_its_rate_and_loses_under_a_nanosecond_a_charge(
        rate in 2_000_000..1_000_000_000_000_u64,
        cost in 1..100_000_u64,
    ) {
        let (limiter, clock) = keyed(Quota::per_second(rate).burst(2 * cost));
        let (mut now, charges) = (Duration::ZERO, 200_u64);
        for _ in 0..charges {
            while let Err(refused) = limiter.check_n(&(), cost) {
                now += refused.wait().unwrap();
                clock.set(now);
            }
        }
        let least = u128::from((charges - 2) * cost) * u128::from(SECOND) / u128::from(rate);
        prop_assert!((least..=least + u128::from(charges) + 1).contains(&now.as_nanos()));
    }
}

fn keyed(quota: Quota) -> (KeyedLimiter, ManualClock) {
    let clock = ManualClock::new();
    (
        KeyedLimiter::builder()
            .quota(quota)
            .clock(clock.clone())
            .build()
            .unwrap(),
        clock,
    )
}

fn smooth() -> Limit {
    limit("smooth", 10, 1).burst(50).by(["account"])
}

#[test]
fn a_plan_or_an_own_limit_scales_the_size_within_its_bounds() {
    for (value, size) in [
        (1, 5),
        (3, 15),
        (0, 0),
        (1_000_000_000_000, 1_000_000_000_000),
    ] {
        let rig = Rig::new(only([smooth()]).plan(Plan::new("pro").limit("smooth", value)));
        rig.acme.set_plan(Some("pro")).unwrap();
        assert_eq!(rig.figures().limit(), size);
        assert_eq!(rig.decide(request()).is_admitted(), size > 0);
    }
    let rig = Rig::new(only([limit("smooth", 1000, 366 * 86_400)
        .burst(9001)
        .by(["account"])]));
    rig.acme.set_limit("smooth", Some(7), None).unwrap();
    assert_eq!(rig.figures().limit(), 64);
}

#[test]
fn a_change_keeps_the_time_at_which_it_is_full_and_settling_the_old_rate() {
    let rig = Rig::new(only([smooth().counts("tokens")]));
    let mut report = rig.decide(request().amounts(&[("tokens", 40)]));
    rig.swap(only([limit("smooth", 100, 1)
        .burst(1000)
        .by(["account"])
        .counts("tokens")]));
    assert_eq!(rig.figures().used(), 400);
    drop(report.take_reservation().unwrap().settle(&[("tokens", 30)]));
    assert_eq!(rig.figures().used(), 300);
    assert_eq!(rig.at(3.0).figures().used(), 0);
}

#[test]
fn an_excess_saturates_at_ten_years() {
    let (limiter, _) = keyed(Quota::per_second(1).burst(3));
    for reservation in [(); 3].map(|()| limiter.reserve(&(), 1).unwrap()) {
        reservation.settle(u64::MAX);
    }
    let wait = limiter.check(&()).unwrap_err().wait();
    assert_eq!(wait, Some(Duration::from_secs(3660 * 86_400 - 2)));
}

#[test]
fn it_outlasts_a_restart_also_under_a_policy_that_lacks_it() {
    for by in KEYS {
        let policy = || only([limit("slow", 1, 86_400).burst(50).by(by)]);
        let rig = Rig::new(policy());
        assert!(rig.at(1e9).decide(request().cost(40)).is_admitted());
        let without = rig.at(1e9 + 86_400.0).restarted(only([]));
        without.at(1e9 + 10.0 * 86_400.0).swap(only([]));
        assert_eq!(without.restarted(policy()).figures().used(), 30);
    }
}

#[test]
fn restoring_it_makes_no_rolling_charge_count_for_longer() {
    let bucket = || limit("slow", 1, 86_400).burst(50).by(KEYS[1]);
    let policy = || only([bucket(), limit("once", 1, 60).by(KEYS[1])]);
    let rig = Rig::new(policy());
    assert!(rig.decide(request()).is_admitted());
    let later = rig.at(50.0).restarted(policy());
    assert!(!later.at(59.0).decide(request()).is_admitted());
    assert!(later.at(60.0).decide(request()).is_admitted());
    assert_eq!(later.figures().used(), 2);
}

#[test]
fn a_keys_own_quota_gives_its_own_burst_or_scales_the_limiters() {
    let (limiter, _) = keyed(Quota::per_second(10).burst(50));
    limiter
        .set_key_quota("scaled", Quota::per_second(20))
        .unwrap();
    limiter
        .set_key_quota("own", Quota::per_second(20).burst(7))
        .unwrap();
    let sizes = || ["scaled", "own", "other"].map(|key| limiter.usage(key).limit());
    assert_eq!(sizes(), [100, 7, 50]);
    limiter.remove_key_quota("own", Duration::from_secs(1));
    assert_eq!(sizes(), [100, 50, 50]);
}

#[test]
fn full_buckets_make_room_and_a_flood_does_not_refill_an_empty_one() {
    let clock = ManualClock::new();
    let builder = KeyedLimiter::builder().quota(Quota::per_minute(1).burst(10));
    let limiter = builder.max_keys(100).clock(clock.clone()).build().unwrap();
    for round in 0..20_u64 {
        clock.advance(Duration::from_secs(61));
        assert!((0..100).all(|key| limiter.check(&(round * 100 + key)).unwrap().used() == 1));
    }
    assert_eq!(
        (limiter.overflowed_requests(), limiter.tracked_keys()),
        (0, 100)
    );
    assert!(limiter.check_n("empty", 10).is_ok());
    assert!((5000..9000_u64).all(|key| limiter.check(&key).is_ok()));
    assert!(limiter.overflowed_requests() > 0 && limiter.check("empty").is_err());
}

#[test]
fn the_system_and_the_ticking_clock_refill_it_and_never_too_early() {
    for builder in [
        KeyedLimiter::builder(),
        KeyedLimiter::builder().ticking_clock(),
    ] {
        let started = std::time::Instant::now();
        let limiter = builder
            .quota(Quota::per_second(1000).burst(5))
            .build()
            .unwrap();
        for _ in 0..55 {
            while limiter.check(&()).is_err() {
                assert!(started.elapsed() < Duration::from_secs(60));
                std::thread::yield_now();
            }
        }
        assert!(started.elapsed() >= Duration::from_millis(49));
    }
}
