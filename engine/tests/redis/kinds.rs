//! Every kind of limit, beside a limiter in process that is asked the same.

use crate::{on_both, patient, servers::Redis};
use ringlimit::{
    Caller, HeaderStyle, Limit, Limiter, ManualClock, Places, Plan, Policy, Report, Request,
    Reservation, Resets, redis::RedisStore,
};
use std::time::{Duration, SystemTime};

on_both!(
    random_requests_get_the_answers_that_they_get_in_process,
    the_highest_figures_are_exact,
);

const SECOND: Duration = Duration::from_secs(1);
const DAY: Duration = Duration::from_secs(86_400);
/// Midnight on 1 January 2027.
const NEW_YEAR: Duration = Duration::from_secs(1_798_761_600);
const ACCOUNTS: [&str; 2] = ["acme", "globex"];

struct Pair {
    store: RedisStore,
    limiter: Limiter,
    clock: ManualClock,
}

fn shown(report: &Report) -> String {
    let headers = report
        .headers()
        .map(|(name, value)| format!("{name}: {value}"));
    let (limits, shadows) = (
        Vec::from_iter(report.limits()),
        Vec::from_iter(report.would_deny()),
    );
    format!(
        "{} {:?} {limits:?} {shadows:?}",
        report.status(),
        Vec::from_iter(headers)
    )
}

impl Pair {
    async fn new(redis: &Redis, prefix: &str, limits: impl IntoIterator<Item = Limit>) -> Pair {
        let policy = limits
            .into_iter()
            .fold(Policy::builder(), |it, limit| it.limit(limit));
        Pair::under(redis, prefix, policy.tiers([]).build().unwrap()).await
    }

    async fn under(redis: &Redis, prefix: &str, policy: Policy) -> Pair {
        let clock = ManualClock::new();
        clock.set(NEW_YEAR);
        let store = patient(&redis.url()).prefix(prefix).policy(policy.clone());
        let limiter = Limiter::builder().policy(policy).clock(clock.clone());
        Pair {
            store: store.clock(clock.clone()).connect().await.unwrap(),
            limiter: limiter.build().unwrap(),
            clock,
        }
    }

    /// Redis's report, and then the limiter's, which say the same.
    async fn decide(&self, account: &str, request: Request<'_>, case: &str) -> [Report; 2] {
        let shared = self
            .store
            .decide(&request, Caller::named(account))
            .await
            .unwrap();
        let local = self
            .limiter
            .decide(&request, || self.limiter.account(account));
        assert_eq!(shown(&shared), shown(&local), "{case}: {request:?}");
        [shared, local]
    }

    async fn spend(&self, tokens: u64) -> [Report; 2] {
        let amounts = [("tokens", tokens)];
        self.decide("acme", Request::new().amounts(&amounts), "")
            .await
    }

    async fn set_billing_day(&self, account: &str, day: u8) {
        self.store
            .set_billing_day(account, Some(day))
            .await
            .unwrap();
        self.limiter.account(account).set_billing_day(day).unwrap();
    }
}

async fn settle(reservations: [Option<Reservation>; 2], tokens: u64) {
    for reservation in reservations {
        assert!(reservation.unwrap().settle(&[("tokens", tokens)]).await);
    }
}

fn reservations(reports: [Report; 2]) -> [Option<Reservation>; 2] {
    reports.map(|mut report| report.take_reservation())
}

/// The remaining and the reset of the first limit.
fn figures([report, _]: [Report; 2]) -> (u64, u64) {
    let (_, usage) = report.limits().next().unwrap();
    (usage.remaining(), usage.reset())
}

fn every_kind() -> Policy {
    let berlin = if cfg!(feature = "time-zones") {
        "Europe/Berlin"
    } else {
        "UTC"
    };
    let daily = Limit::calendar("daily", 8, Resets::Day).time_zone(berlin.parse().unwrap());
    let of_account = [
        Limit::new("thirds", 3, SECOND).burst(7),
        Limit::new("fast", 7_000_003, SECOND)
            .burst(9000)
            .counts("tokens"),
        Limit::new("slow", 11_000, DAY)
            .burst(30_000)
            .counts("tokens"),
        Limit::calendar("billed", 200_000, Resets::Billing).counts("tokens"),
        Limit::in_flight("streams", 3),
        Limit::new("rolling", 20_000, 10 * SECOND)
            .counts("tokens")
            .shadow(true),
        Limit::in_flight("few", 1).shadow(true),
    ];
    let of_all = [
        daily.by(["tenant"]),
        Limit::new("shared", 5, 2 * SECOND).burst(9),
        Limit::new("tenths", 6, 3 * SECOND).by(["tenant"]),
        Limit::in_flight("all", 4),
        Limit::calendar("weekly", 40_000, Resets::Week)
            .counts("tokens")
            .shadow(true),
    ];
    let limits = of_account
        .map(|it| it.by(["account"]))
        .into_iter()
        .chain(of_all);
    let pro = Plan::new("pro")
        .rpm(30)
        .limit("thirds", 7)
        .limit("billed", 900_000);
    let styles = [HeaderStyle::XRateLimit, HeaderStyle::Ietf, HeaderStyle::Sdk];
    let policy = Policy::builder().tiers([]).header_styles(styles);
    let policy = limits.fold(policy, |it, limit| it.limit(limit.headers(true)));
    policy.plan(pro.limit("streams", 1)).build().unwrap()
}

async fn random_requests_get_the_answers_that_they_get_in_process(redis: Redis) {
    let mut refusers = std::collections::BTreeSet::new();
    for seed in 0..4_u64 {
        let pair = Pair::under(&redis, &format!("seed-{seed}"), every_kind()).await;
        let (mut dice, mut now) = (seed, NEW_YEAR);
        let mut roll = |sides: usize| {
            dice = dice.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (dice >> 33) as usize % sides
        };
        let mut held = Vec::<[Option<Places>; 2]>::new();
        let mut reserved = Vec::new();
        for step in 0..700 {
            let name = ACCOUNTS[roll(2)];
            let (store, account) = (&pair.store, pair.limiter.account(name));
            let end = Duration::from_secs((now + [SECOND, 3 * DAY][roll(2)]).as_secs());
            let until = (roll(3) > 0).then_some(SystemTime::UNIX_EPOCH + end);
            match roll(100) {
                0..=14 => {
                    let longest = [1_000_000, 900_000_000, 900_000_000][roll(3)];
                    now += Duration::from_nanos(roll(longest) as u64);
                }
                15..=16 => now += DAY / 100 * roll(1500) as u32,
                17 => pair.set_billing_day(name, 1 + roll(31) as u8).await,
                18 => {
                    let plan = (roll(2) == 0).then_some("pro");
                    store.set_plan(name, plan).await.unwrap();
                    account.set_plan(plan).unwrap();
                }
                19 => {
                    let rpm = (roll(3) > 0).then(|| roll(12) as u32);
                    store.set_override_until(name, rpm, until).await.unwrap();
                    account.set_override_until(rpm, until).unwrap();
                }
                20..=22 => {
                    let (limit, most) = [
                        ("thirds", 9),
                        ("slow", 90_000),
                        ("billed", 90_000),
                        ("streams", 5),
                    ][roll(4)];
                    let value = (roll(3) > 0).then(|| roll(most) as u64);
                    store.set_limit(name, limit, value, until).await.unwrap();
                    account.set_limit(limit, value, until).unwrap();
                }
                23..=34 if !held.is_empty() => drop(held.swap_remove(roll(held.len()))),
                35..=46 if !reserved.is_empty() => {
                    let tokens = [roll(100), roll(9000)][roll(2)] as u64;
                    settle(reserved.swap_remove(roll(reserved.len())), tokens).await;
                }
                _ => {
                    let amounts = [("tokens", 1 + roll(9500) as u64)];
                    let tenant = [("tenant", ["a", "b"][roll(2)])];
                    let request = Request::new().cost(1 + roll(2) as u64).amounts(&amounts);
                    let case = format!("seed {seed}, step {step}");
                    let mut reports = pair.decide(name, request.attributes(&tenant), &case).await;
                    refusers.extend(
                        reports[0]
                            .denied_by()
                            .into_iter()
                            .chain(reports[0].would_deny()),
                    );
                    if reports[0].is_admitted() {
                        if roll(2) == 0 {
                            held.push(reports.each_mut().map(Report::take_places));
                        }
                        reserved.push(reservations(reports));
                    }
                }
            }
            pair.clock.set(now);
        }
    }
    // Every limit and the override have refused, so none was compared in vain.
    assert_eq!(
        refusers.len(),
        every_kind().limits().len() + 1,
        "{refusers:?}"
    );
}

async fn the_highest_figures_are_exact(redis: Redis) {
    let tokens = |limit: Limit| [limit.by(["account"]).counts("tokens")];
    let most = 10_000_000_000_000;
    let quota = Pair::new(
        &redis,
        "quota",
        tokens(Limit::calendar("q", most, Resets::Year)),
    )
    .await;
    assert_eq!(figures(quota.spend(most - 2).await).0, 2);
    assert!(!quota.spend(u64::MAX).await[0].is_admitted());
    settle(reservations(quota.spend(1).await), u64::MAX).await;
    assert_eq!(
        quota.spend(1).await[0].limits().next().unwrap().1.used(),
        most
    );

    // Nine years of nanoseconds are far beyond 2^53.
    let size = 999_999_999_999;
    let slow = Limit::new("b", size / 9, 366 * DAY).burst(size);
    let bucket = Pair::new(&redis, "bucket", tokens(slow)).await;
    assert_eq!(figures(bucket.spend(size - 1).await).0, 1);
    assert_eq!(figures(bucket.spend(1).await).0, 0);
    // A unit takes 284,601.6 ns, which is rounded up.
    bucket.clock.advance(Duration::from_nanos(284_601));
    assert!(!bucket.spend(1).await[0].is_admitted());
    bucket.clock.advance(Duration::from_nanos(1));
    settle(reservations(bucket.spend(1).await), u64::MAX).await;
    let wait = bucket.spend(size).await[0].decision().retry_after();
    assert_eq!(wait, Some(3660 * 86_400));
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_clock_that_is_set_back_or_far_ahead_mints_no_quota() {
    let (redis, day) = (Redis::single(), DAY.as_secs());
    let daily = Limit::calendar("daily", 10, Resets::Day).by(["account"]);
    let pair = Pair::new(&redis, "test", [daily.counts("tokens")]).await;
    for (time, expected) in [
        (NEW_YEAR - SECOND, (9, 1)),
        (NEW_YEAR, (9, day)),
        (NEW_YEAR - 5 * SECOND, (8, day + 5)),
        (NEW_YEAR + 1000 * DAY, (9, day)),
        (NEW_YEAR + SECOND, (8, day - 1)),
        (NEW_YEAR + DAY, (9, day)),
    ] {
        pair.clock.set(time);
        assert_eq!(figures(pair.spend(1).await), expected, "{time:?}");
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_bucket_goes_on_refilling_when_the_clock_is_set_back() {
    let redis = Redis::single();
    let pair = Pair::new(&redis, "test", [Limit::new("b", 1, SECOND).burst(2)]).await;
    let request = Request::new();
    for (back, admitted) in [(0, 2), (3600, 0), (3599, 1)] {
        pair.clock.set(NEW_YEAR - back * SECOND);
        for made in 0..3 {
            let report = pair.store.decide(&request, Caller::anonymous()).await;
            assert_eq!(report.unwrap().is_admitted(), made < admitted, "{back}");
        }
    }
}

#[tokio::test]
#[ignore = "needs redis-server"]
async fn a_change_of_the_billing_day_lengthens_only_a_period_that_is_running() {
    let (redis, day) = (Redis::single(), DAY.as_secs());
    let billed = Limit::calendar("billed", 10, Resets::Billing).by(["account"]);
    let pair = Pair::new(&redis, "test", [billed.counts("tokens")]).await;
    assert_eq!(figures(pair.spend(1).await), (9, 31 * day));
    // To 20 February and on to 10 March, though no request comes before the old end has passed.
    pair.set_billing_day("acme", 20).await;
    pair.set_billing_day("acme", 10).await;
    pair.clock.set(NEW_YEAR + 60 * DAY);
    assert_eq!(figures(pair.spend(1).await), (8, 8 * day));
    // On 12 March that period is over.
    pair.clock.set(NEW_YEAR + 70 * DAY);
    pair.set_billing_day("acme", 15).await;
    assert_eq!(figures(pair.spend(1).await), (9, 3 * day));

    // A day that the host brings changes with the request that brings it.
    let request = Request::new().amounts(&[("tokens", 1)]);
    for (brought, expected) in [(15, (9, 3 * day)), (14, (8, 33 * day)), (14, (7, 33 * day))] {
        let caller = Caller::named("globex").with_billing_day(brought);
        let shared = pair.store.decide(&request, caller.clone()).await.unwrap();
        assert_eq!(
            figures([shared, pair.limiter.decide(&request, || caller)]),
            expected
        );
    }
}
