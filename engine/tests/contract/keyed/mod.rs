//! The keyed limiter, by example. `periods` holds it to a model.

#[cfg(feature = "wait")]
mod waiters;

use ringlimit::{ErrorKind, KeyedLimiter, MAX_QUOTA, ManualClock, Quota, Usage};
use std::{borrow::Cow, net::IpAddr, sync::Arc, time::Duration};

const MINUTE: Duration = Duration::from_secs(60);

fn with_ceiling(quotas: &[Quota], max_keys: usize) -> (KeyedLimiter, ManualClock) {
    let clock = ManualClock::new();
    let builder = (quotas.iter()).fold(KeyedLimiter::builder(), |all, &one| all.quota(one));
    let builder = builder.max_keys(max_keys).clock(clock.clone());
    (builder.build().unwrap(), clock)
}

fn limiter(quotas: &[Quota]) -> (KeyedLimiter, ManualClock) {
    with_ceiling(quotas, 1000)
}

fn used(limiter: &KeyedLimiter, key: &str) -> Vec<u64> {
    limiter.usages(key).iter().map(Usage::used).collect()
}

#[test]
fn a_key_is_anything_that_hashes_in_any_of_its_borrowed_forms() {
    #[derive(Hash)]
    struct Route(IpAddr, &'static str);

    let (limiter, _) = limiter(&[Quota::per_minute(9)]);
    let text = [
        limiter.check("alice"),
        limiter.check(&String::from("alice")),
        limiter.check(&Arc::<str>::from("alice")),
        limiter.check(&Cow::from("alice")),
    ];
    assert_eq!(text.map(|usage| usage.unwrap().used()), [1, 2, 3, 4]);
    let route = || Route([203, 0, 113, 7].into(), "/login");
    let pairs = [
        [limiter.check(&vec![1_u8, 2]), limiter.check(&[1_u8, 2][..])],
        [
            limiter.check(&("a", 7)),
            limiter.check(&("a".to_owned(), 7)),
        ],
        [limiter.check(&route()), limiter.check(&route())],
        [limiter.check(&()), limiter.clone().check(&())],
    ];
    for pair in pairs {
        assert_eq!(pair.map(|usage| usage.unwrap().used()), [1, 2]);
    }
}

#[test]
fn keys_that_are_nearly_alike_share_nothing() {
    let (limiter, _) = with_ceiling(&[Quota::per_minute(1)], 100_000);
    let long = "k".repeat(300);
    for number in 0..10_000 {
        assert!(limiter.check(&format!("{long}{number}")).is_ok());
        assert!(limiter.check(&format!("{number}{long}")).is_ok());
    }
    for cut in 0..=long.len() {
        assert!(limiter.check(&long[..cut]).is_ok());
        assert!(limiter.check(&"\0".repeat(cut + 1)).is_ok());
    }
    assert_eq!(limiter.tracked_keys(), 20_602);
}

#[test]
fn a_key_s_text_is_never_kept() {
    let kept = |length: usize| {
        let (limiter, _) = limiter(&[Quota::per_minute(9)]);
        let key = "k".repeat(length);
        let taken = allocation_counter::measure(|| {
            limiter.set_key_quota(&key, Quota::per_minute(5)).unwrap();
            std::mem::forget(limiter.reserve(&key, 1).unwrap());
        });
        taken.bytes_total
    };
    assert!(kept(1 << 20) < 2 * kept(1));
}

#[test]
fn several_quotas_are_charged_all_or_nothing_and_the_longest_wait_is_told() {
    let (limiter, clock) = limiter(&[Quota::per_second(5), Quota::per_hour(8)]);
    assert_eq!(limiter.check_n("a", 5).unwrap().remaining(), 0);
    assert_eq!(limiter.check("a").unwrap_err().period().as_secs(), 1);
    assert_eq!(
        limiter.check_n("a", 4).unwrap_err().wait(),
        Some(60 * MINUTE)
    );
    assert_eq!(used(&limiter, "a"), [5, 5]);

    clock.set(Duration::from_secs(1));
    assert_eq!(limiter.check_n("a", 4).unwrap_err().period(), 60 * MINUTE);
    assert_eq!(used(&limiter, "a"), [0, 5]);
    assert_eq!(limiter.check_n("a", 3).unwrap().limit(), 8);
}

#[test]
fn a_refusal_tells_the_wait_for_its_own_cost() {
    let (limiter, clock) = limiter(&[Quota::per_second(3)]);
    for millis in [50, 250, 470] {
        clock.set(Duration::from_millis(millis));
        limiter.check("a").unwrap();
    }
    let wait = |cost| limiter.check_n("a", cost).unwrap_err().wait();
    let millis = [1, 2, 3, 4, u64::MAX].map(|cost| wait(cost).map(|wait| wait.as_millis()));
    assert_eq!(millis, [Some(600), Some(800), Some(1000), None, None]);
    assert_eq!(
        [1, 4].map(|cost| limiter.check_n("a", cost).unwrap_err().to_string()),
        [
            "over the limit of 3 in 1s; wait 600ms",
            "the cost is above the limit of 3 in 1s"
        ]
    );
}

#[test]
fn reading_and_refusing_charge_nothing_and_take_no_room() {
    let (limiter, _) = with_ceiling(&[Quota::per_second(9), Quota::per_minute(2)], 1);
    for key in 0..1000 {
        assert_eq!(limiter.usage(&key).remaining(), 2);
        assert!(limiter.check_n(&key, 3).is_err() && limiter.reserve(&key, 3).is_err());
        limiter.clear(&key);
    }
    assert!((0..8).all(|key| limiter.check_n(&key, 2).is_ok()));
    assert_eq!(limiter.overflowed_requests(), 0);
}

#[test]
fn clearing_empties_one_key_however_often() {
    let (limiter, _) = with_ceiling(&[Quota::per_minute(1), Quota::per_day(1)], 2);
    limiter.check("b").unwrap();
    for _ in 0..1000 {
        assert!(limiter.check("a").is_ok() && limiter.check("a").is_err());
        limiter.clear("a");
    }
    assert_eq!([used(&limiter, "a"), used(&limiter, "b")], [[0, 0], [1, 1]]);
    assert_eq!(limiter.overflowed_requests(), 0);
}

#[test]
fn a_quota_whose_period_stays_keeps_its_usage() {
    let (limiter, _) = limiter(&[Quota::per_minute(3)]);
    limiter.check_n("a", 3).unwrap();
    let quotas = [Quota::per_day(9), Quota::per_minute(4)];
    limiter.set_quotas(quotas).unwrap();
    assert_eq!(limiter.quotas(), quotas);
    assert!(limiter.check("a").is_ok() && limiter.check("a").is_err());
    assert_eq!(used(&limiter, "a"), [1, 4]);
}

#[test]
fn each_of_many_keys_has_its_own_limit_until_that_is_removed() {
    let (limiter, _) = limiter(&[Quota::per_minute(7)]);
    for key in 0..5000_u32 {
        limiter.set_key_quota(&key, Quota::per_minute(1)).unwrap();
        limiter
            .set_key_quota(&key, Quota::per_minute(key.into()))
            .unwrap();
    }
    limiter.set_quotas([Quota::per_minute(8)]).unwrap();
    for key in (0..5000_u32).filter(|key| key % 3 > 0) {
        limiter.remove_key_quota(&key, MINUTE);
    }
    for key in 0..5000_u32 {
        let limit = if key % 3 > 0 { 8 } else { key };
        assert_eq!(limiter.usage(&key).limit(), u64::from(limit));
    }
    let other_period = limiter.set_key_quota("a", Quota::per_hour(1));
    assert_eq!(other_period.unwrap_err().kind(), ErrorKind::Conflict);
}

#[test]
fn quotas_out_of_range_are_refused_and_change_nothing() {
    let per = |millis| Quota::new(1, Duration::from_millis(millis));
    let wrong: [&[Quota]; 9] = [
        &[],
        &[per(0)],
        &[per(500)],
        &[per(1500)],
        &[per(90_000)],
        &[per(31 * 86_400_000 + 60_000)],
        &[Quota::per_second(MAX_QUOTA + 1)],
        &[per(1000), per(1000).strict()],
        &Vec::from_iter((1..=17).map(|seconds| per(seconds * 1000))),
    ];
    let (limiter, _) = limiter(&[Quota::per_day(MAX_QUOTA)]);
    for quotas in wrong {
        let error = limiter.set_quotas(quotas.to_vec()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Invalid, "{quotas:?}");
        let builder = (quotas.iter()).fold(KeyedLimiter::builder(), |all, &one| all.quota(one));
        assert!(builder.build().is_err(), "{quotas:?}");
    }
    assert!(limiter.check_n("a", MAX_QUOTA).is_ok() && limiter.check("a").is_err());
}

#[test]
fn settling_frees_the_reserved_tick_and_charges_an_excess_now() {
    let (limiter, clock) = limiter(&[Quota::per_minute(100), Quota::per_hour(1000)]);
    let [less, more, dropped] = [50, 30, 20].map(|amount| limiter.reserve("a", amount).unwrap());
    drop(dropped);
    clock.set(MINUTE / 2);
    less.settle(5);
    assert_eq!(used(&limiter, "a"), [55, 55]);
    more.settle(230);
    assert_eq!(used(&limiter, "a"), [255, 255]);
    assert_eq!(limiter.check("a").unwrap_err().wait(), Some(MINUTE));
    clock.set(MINUTE);
    assert_eq!(used(&limiter, "a"), [200, 255]);
}

#[test]
fn a_count_saturates_and_never_wraps() {
    let (limiter, clock) = limiter(&[Quota::per_minute(MAX_QUOTA)]);
    let reservations = [(); 40].map(|()| limiter.reserve("a", 1).unwrap());
    for (number, reservation) in reservations.into_iter().enumerate() {
        clock.set(Duration::from_secs(number as u64 / 4));
        reservation.settle(u64::MAX);
        assert!(limiter.usage("a").used() >= MAX_QUOTA && limiter.check("a").is_err());
    }
    assert_eq!(limiter.check("a").unwrap_err().wait(), Some(MINUTE));
    clock.advance(MINUTE);
    assert!(limiter.check_n("a", MAX_QUOTA).is_ok());
}

#[test]
fn idle_keys_make_room() {
    let (limiter, clock) = with_ceiling(&[Quota::per_second(1)], 10);
    for second in 0..100 {
        clock.set(Duration::from_secs(second));
        assert!((0..10).all(|key| limiter.check(&(second, key)).is_ok()));
    }
    assert_eq!(limiter.overflowed_requests(), 0);
    assert!((0..10).all(|key| limiter.check(&(99_u64, key)).is_err()));
}
