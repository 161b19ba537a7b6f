//! What the limiter allocates. The allocator counts for each thread, so the tests run together.

#![cfg(not(ringlimit_loom))]

use allocation_counter::measure;
use ringlimit::{
    Account, Caller, KeyedLimiter, Limit, Limiter, ManualClock, Plan, Policy, Quota, Request, Route,
};
use std::{
    io::Write,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    ops::Range,
    time::Duration,
};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);
/// The documented allowance beside the bytes for each address.
const FIXED_BYTES: u64 = 250_000;

fn limiter(ceiling: u32, policy: Policy) -> (Limiter, ManualClock) {
    let clock = ManualClock::new();
    let builder = Limiter::builder().policy(policy).clock(clock.clone());
    let limiter = builder.max_addresses(ceiling as usize).build().unwrap();
    (limiter, clock)
}

fn address(number: u32) -> IpAddr {
    Ipv6Addr::from_bits(u128::from(number) << 64).into()
}

fn visit(limiter: &Limiter, numbers: Range<u32>) {
    for number in numbers {
        assert!(limiter.check_ip(address(number)).is_admitted());
    }
}

/// The most that a limiter holds while, each minute, a new crowd makes `requests` in each of
/// `seconds` seconds.
fn peak(
    prefix: u8,
    ceiling: u32,
    crowd: u32,
    (seconds, requests): (u32, u32),
    minutes: u32,
) -> u64 {
    let run = || {
        let policy = Policy::builder().ipv6_prefix(prefix).build().unwrap();
        let (limiter, clock) = limiter(ceiling, policy);
        for minute in 0..minutes {
            for _ in 0..seconds {
                (0..requests).for_each(|_| visit(&limiter, minute * crowd..(minute + 1) * crowd));
                clock.advance(SECOND);
            }
            clock.advance(MINUTE);
        }
    };
    measure(run).bytes_max
}

#[test]
fn an_address_that_counts_in_three_seconds_takes_at_most_100_bytes() {
    for prefix in [64, 128] {
        let bytes = peak(prefix, 5000, 5000, (3, 2), 3);
        assert!(bytes <= 100 * 5000, "{bytes}");
    }
}

#[test]
fn an_address_with_a_few_requests_in_every_second_takes_at_most_200_bytes() {
    let bytes = peak(128, 2000, 2000, (62, 3), 1);
    assert!((100 * 2000..=200 * 2000).contains(&bytes), "{bytes}");
}

#[test]
fn a_busy_address_takes_at_most_324_bytes() {
    let bytes = peak(64, 5000, 5000, (2, 70), 1);
    assert!((256 * 5000..=324 * 5000).contains(&bytes), "{bytes}");
}

/// Every record is in use. The smallest table shows the fixed part, so
/// that the allowance for it hides nothing in the other.
#[test]
fn ten_times_the_ceiling_takes_no_more_than_the_ceiling_implies() {
    for (traffic, each) in [((1, 1), 128), ((4, 16), 640)] {
        let smallest = peak(128, 1, 4000, traffic, 1);
        assert!(smallest <= FIXED_BYTES, "{smallest}");
        let bytes = peak(128, 400, 4000, traffic, 1);
        assert!(bytes - smallest <= each * 400, "{bytes} - {smallest}");
    }
}

#[test]
fn memory_levels_off_under_new_addresses_every_minute_with_no_sweep() {
    let (limiter, clock) = limiter(1_000_000, Policy::default());
    let minute = |number: u32| {
        clock.advance(MINUTE);
        measure(|| visit(&limiter, number * 5000..(number + 1) * 5000)).bytes_total
    };
    assert!(minute(0) > 0);
    assert_eq!((1..10).map(minute).sum::<u64>(), 0);
    assert_eq!(limiter.tracked_addresses(), 5000);
}

#[test]
fn six_hundred_thousand_user_names_take_the_room_of_one_period_s() {
    let logins = || {
        let login = Limit::new("login", 5, 15 * MINUTE).by(["user"]);
        let (limiter, clock) = limiter(1, Policy::builder().limit(login).build().unwrap());
        for number in 0..600_000 {
            clock.set(SECOND * number / 10);
            let name = number.to_string();
            let attributes = [("user", &*name)];
            let request = Request::new().attributes(&attributes);
            assert!(limiter.decide(&request, Caller::anonymous).is_admitted());
        }
        assert_eq!(limiter.tracked_keys("login"), Some(9000));
        assert_eq!(limiter.limit_overflowed_requests("login"), Some(0));
    };
    let bytes = measure(logins).bytes_max;
    assert!(bytes <= 2_000_000, "{bytes}");
}

#[test]
fn an_idle_limiter_does_not_pay_for_its_ceiling() {
    let keyed = || KeyedLimiter::new(Quota::per_minute(5)).unwrap();
    for bytes in [
        measure(|| visit(&Limiter::default(), 0..1)).bytes_max,
        measure(|| assert!(keyed().check("a").is_ok())).bytes_max,
    ] {
        assert!(bytes <= 32_000, "{bytes}");
    }
}

/// The most that a limiter holds for each key, at any size from 10,000 keys up to `keys`.
fn most_for_each_key<L>(
    keys: u32,
    make: impl FnOnce() -> L,
    admits: impl Fn(&L, u32) -> bool,
) -> f64 {
    const STEP: u32 = 50;
    let (mut limiter, mut most) = (None, 0_f64);
    let mut held = measure(|| limiter = Some(make())).bytes_current;
    for first in (0..keys).step_by(STEP as usize) {
        let limiter = limiter.as_ref().unwrap();
        let step = measure(|| assert!((first..first + STEP).all(|key| admits(limiter, key))));
        if first >= 10_000 {
            most = most.max((held as u64 + step.bytes_max) as f64 / f64::from(first));
        }
        held += step.bytes_current;
    }
    println!("{most:.1} bytes");
    most
}

#[test]
fn an_ipv4_address_that_came_once_takes_at_most_64_bytes_at_every_size() {
    let admits = |it: &Limiter, key| {
        it.check_ip(IpAddr::from(Ipv4Addr::from_bits(key)))
            .is_admitted()
    };
    let make = || limiter(1_000_000, Policy::default()).0;
    assert!(most_for_each_key(1_000_000, make, admits) <= 64.0);
}

#[test]
fn a_bucket_takes_at_most_64_bytes_at_every_size() {
    let builder = KeyedLimiter::builder().quota(Quota::per_second(10).burst(50));
    let make = || builder.clock(ManualClock::new()).build().unwrap();
    assert!(most_for_each_key(200_000, make, |it, key| it.check(&(key, "text")).is_ok()) <= 64.0);
}

#[test]
fn a_key_that_came_once_takes_at_most_100_bytes_at_every_size() {
    for quotas in [
        &[Quota::per_minute(5)][..],
        &[Quota::per_second(5), Quota::per_day(5)],
    ] {
        let builder = (quotas.iter()).fold(KeyedLimiter::builder(), |all, &one| all.quota(one));
        let make = || builder.clock(ManualClock::new()).build().unwrap();
        assert!(most_for_each_key(200_000, make, |it, key| it.check(&key).is_ok()) <= 100.0);
    }
    let login = Policy::builder().limit(Limit::new("login", 5, 15 * MINUTE).by(["user"]));
    let admits = |it: &Limiter, key| {
        let name = format!("{key}@example.com");
        it.decide(
            &Request::new().attributes(&[("user", &name)]),
            Caller::anonymous,
        )
        .is_admitted()
    };
    let make = || limiter(1, login.build().unwrap()).0;
    assert!(most_for_each_key(200_000, make, admits) <= 100.0);
}

#[test]
fn an_account_takes_about_256_bytes_beside_its_rings_and_gives_them_back() {
    const ACCOUNTS: i64 = 2000;
    let (limiter, clock) = limiter(1, Policy::default());
    let bytes_each = |work: &dyn Fn(&str)| {
        let all = || (0..ACCOUNTS).for_each(|number| work(&format!("account-{number:08}")));
        measure(all).bytes_current / ACCOUNTS
    };
    let request = |name: &str, action| {
        let decision = limiter.check(None, action, || Some(limiter.account(name)));
        assert!(decision.is_admitted());
    };
    let account = bytes_each(&|name| request(name, None));
    assert!(account <= 300, "{account}");
    let [second, third, ring] = [(); 3].map(|()| {
        clock.advance(SECOND);
        bytes_each(&|name| request(name, None))
    });
    assert_eq!([second, third, ring], [0, 0, 96]);
    let action = bytes_each(&|name| request(name, Some("cancel")));
    assert!(action <= 256, "{action}");
    let freed = -bytes_each(&|name| assert!(limiter.remove_account(name)));
    // The index of names keeps its size.
    assert!(account + ring + action - freed <= 32, "{freed}");
}

#[test]
fn a_client_whose_windows_have_their_rings_allocates_nothing() {
    let policy = Policy::builder().ip_limit(400);
    let policy = policy.exempt(["10.0.0.0/8".parse().unwrap()]);
    let (limiter, clock) = limiter(1000, policy.build().unwrap());
    let acme = limiter.account("acme");
    let second = || {
        let decisions = [
            limiter.check(address(1), Some(" Cancel"), || Some(&acme)),
            limiter.check(address(1), Some("cancel"), || limiter.find_account("acme")),
            limiter.check(address(1), Some("status"), || Some(&acme)),
            limiter.check(address(1), None, || Some(limiter.account("acme"))),
            limiter.check(address(1), None, || None::<Account>),
            limiter.check(address(1), None, || Some(&acme)),
            limiter.check_ip(address(1)),
        ];
        clock.advance(SECOND);
        for (name, value) in decisions.iter().flat_map(|decision| decision.headers()) {
            write!(&mut [0; 64][..], "{name}: {value}").unwrap();
        }
        decisions.map(|decision| decision.denied_by())
    };
    (0..4).for_each(|_| _ = second());

    let mut refusing_layers = [false; 3];
    let steady = measure(|| {
        for layer in (0..200).flat_map(|_| second()).flatten() {
            refusing_layers[layer as usize] = true;
        }
        clock.advance(10 * MINUTE);
        (0..4).for_each(|_| _ = second());
    });
    assert_eq!(steady.count_total, 0);
    assert_eq!(refusing_layers, [true; 3]);
}

#[test]
fn a_request_with_a_route_attributes_and_amounts_allocates_nothing() {
    let limit = |name, most| Limit::new(name, most, MINUTE).headers(true);
    let policy = Policy::builder()
        .limit(limit("calls", 10).by(["account"]))
        .limit(
            limit("login", 30)
                .by(["user", "address"])
                .actions(["login"]),
        )
        .limit(limit("tokens", 9000).by(["account"]).counts("tokens"))
        .limit(limit("model", 9000).by(["model"]).counts("tokens"))
        .plan(Plan::new("pro").rpm(600).limit("calls", 50))
        .route(Route::new("/login").action("login").public(true))
        .route(Route::new("/chat/{model}").cost(2));
    let (limiter, clock) = limiter(1000, policy.build().unwrap());
    let long_name = "Alice".repeat(1000);
    let user = [("user", long_name.as_str())];
    let request = Request::new().address(address(1)).attributes(&user);
    let chat = request.path("/x/../chat/Big%201?a=b");
    let requests = [request.path("/login"), chat.amounts(&[("tokens", 4000)])];
    let acme = limiter.account("acme");
    let second = || {
        clock.advance(SECOND);
        requests.each_ref().map(|request| {
            let mut report = limiter.decide(request, || Caller::from(&acme).with_plan(Some("pro")));
            for (name, value) in report.headers() {
                write!(&mut [0; 64][..], "{name}: {value}").unwrap();
            }
            let settled = (report.take_reservation()).map(|it| it.settle(&[("tokens", 5)]));
            (report.denied_by(), settled.is_some())
        })
    };
    (0..10).for_each(|_| _ = second());

    let (mut refused, mut settled) = ([0; 2], 0);
    let steady = measure(|| {
        for (at, (denied_by, was_settled)) in (0..200).flat_map(|_| (0..).zip(second())) {
            refused[at] += u32::from(denied_by.is_some());
            settled += u32::from(was_settled);
        }
    });
    assert_eq!(steady.count_total, 0);
    assert!(refused[0] > 50 && refused[1] > 50 && settled > 50);
}
