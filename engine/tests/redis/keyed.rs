//! The keyed limiter on Redis. Each store stands for a process, since it shares nothing with another.

use crate::{
    node, on_both, patient,
    servers::{Redis, wait_until},
};
use ringlimit::{
    KeyedLimiter, ManualClock, Quota, Refused, Resets, Usage,
    redis::{RedisKeyedLimiter, RedisStore},
};
use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant, SystemTime},
};
use tokio::{task::JoinHandle, time::timeout};

on_both!(
    every_call_answers_as_in_process,
    processes_take_turns_however_many_waiters_each_has,
    three_processes_share_ten_a_second,
    whatever_makes_room_in_one_process_wakes_a_waiter_in_another,
);

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);
/// Longer than a busy machine takes, and shorter than any sleep that a test must see cut short.
const SOON: Duration = Duration::from_secs(30);

async fn on_clock(redis: &Redis, clock: &ManualClock) -> RedisStore {
    patient(&redis.url())
        .clock(clock.clone())
        .connect()
        .await
        .unwrap()
}

async fn process(redis: &Redis, quota: Quota) -> RedisKeyedLimiter {
    node(redis).await.keyed("api", [quota]).unwrap()
}

fn wait_in(limiter: &RedisKeyedLimiter) -> JoinHandle<Usage> {
    let limiter = limiter.clone();
    tokio::spawn(async move { limiter.until_ready("a").await.unwrap().unwrap() })
}

/// Waits until so many processes stand in the one queue that there is.
fn queued(redis: &Redis, count: usize) {
    tokio::task::block_in_place(|| {
        wait_until("they have queued", || {
            let queue = redis.cli(&["KEYS", "*:queue"]);
            let length = redis.servers[0].cli(&["-c", "LLEN", &queue]);
            length == count.to_string()
        })
    });
}

async fn every_call_answers_as_in_process(redis: Redis) {
    let bucket = Quota::per_second(4).burst(6);
    let kinds = [
        Quota::per_second(9).strict(),
        bucket,
        Quota::calendar(40, Resets::Day),
        Quota::in_flight(2),
    ];
    let own = [
        Quota::per_second(3),
        Quota::per_second(8).burst(2),
        Quota::calendar(90, Resets::Day),
        Quota::in_flight(4),
    ];
    let lists = (0..4).map(|at| at..at + 1).chain(std::iter::once(0..4));
    for (number, list) in lists.enumerate() {
        let (quotas, own, clock) = (&kinds[list.clone()], &own[list], ManualClock::new());
        let builder = quotas
            .iter()
            .fold(KeyedLimiter::builder(), |all, &one| all.quota(one));
        let local = builder.clock(clock.clone()).build().unwrap();
        let store = on_clock(&redis, &clock).await;
        let shared = store
            .keyed(&format!("list-{number}"), quotas.iter().copied())
            .unwrap();
        let (mut held, mut refusals, mut state) = (Vec::new(), 0, 88_172_645_463_325_252_u64);
        let mut below = |bound: u64| {
            state = state
                .wrapping_mul(6_364_136_223_846_793_005)
                .wrapping_add(1);
            (state >> 33) % bound
        };
        for turn in 0..400 {
            let (key, cost) = (&below(2), [1, 1, 2, 5, 50][below(5) as usize]);
            let mut compare = |ours: Result<Usage, Refused>, expected: Result<Usage, Refused>| {
                assert_eq!(ours, expected, "call {turn} under {quotas:?}");
                refusals += u32::from(ours.is_err());
            };
            match below(40) {
                0..14 => compare(
                    shared.check_n(key, cost).await.unwrap(),
                    local.check_n(key, cost),
                ),
                14..22 => {
                    let (ours, expected) = (
                        shared.reserve(key, cost).await.unwrap(),
                        local.reserve(key, cost),
                    );
                    compare(
                        ours.as_ref().map(|it| it.usage()).map_err(|it| *it),
                        expected.as_ref().map(|it| it.usage()).map_err(|it| *it),
                    );
                    held.extend(ours.ok().zip(expected.ok()));
                }
                22..27 if !held.is_empty() => {
                    let ((ours, expected), amount) = (held.remove(0), below(4));
                    ours.settle(amount).await.unwrap();
                    expected.settle(amount);
                }
                27 => {
                    shared.clear(key).await.unwrap();
                    local.clear(key);
                    held.clear();
                }
                28 => {
                    shared.pause_for(key, SECOND / 2).await.unwrap();
                    local.pause_for(key, SECOND / 2);
                }
                29 => {
                    let quota = own[below(own.len() as u64) as usize];
                    shared.set_key_quota(key, quota).await.unwrap();
                    local.set_key_quota(key, quota).unwrap();
                }
                30 => {
                    shared.remove_key_quota(key, own[0].period()).await.unwrap();
                    local.remove_key_quota(key, own[0].period());
                }
                31 => clock.advance(7 * HOUR),
                _ => clock.advance(Duration::from_millis(100 * below(5))),
            }
            if held.len() > 3 {
                drop(held.remove(0));
            }
            store.flush().await.unwrap();
            assert_eq!(
                shared.usages(key).await.unwrap(),
                local.usages(key),
                "after call {turn} under {quotas:?}"
            );
        }
        assert!((20..200).contains(&refusals), "{refusals} under {quotas:?}");
    }
}

async fn processes_take_turns_however_many_waiters_each_has(redis: Redis) {
    let (clock, order) = (ManualClock::new(), Arc::new(Mutex::new(String::new())));
    let mut tasks = Vec::new();
    // The first has many more waiters than the others.
    for (at, (name, waiters)) in [('a', 6), ('b', 2), ('c', 3)].into_iter().enumerate() {
        let limiter = on_clock(&redis, &clock)
            .await
            .keyed("api", [Quota::per_hour(1).burst(1)])
            .unwrap();
        let _ = limiter.check("a").await.unwrap();
        for _ in 0..waiters {
            let (limiter, order) = (limiter.clone(), order.clone());
            tasks.push(tokio::spawn(async move {
                limiter.until_ready("a").await.unwrap().unwrap();
                order.lock().unwrap().push(name);
            }));
        }
        queued(&redis, at + 1);
    }
    for (turn, left) in [3, 3, 3, 3, 2, 2, 2, 1, 1, 1, 0].into_iter().enumerate() {
        clock.advance(HOUR);
        tokio::task::block_in_place(|| {
            wait_until("one is admitted", || order.lock().unwrap().len() > turn)
        });
        queued(&redis, left);
    }
    assert_eq!(*order.lock().unwrap(), "abcabcacaaa");
}

async fn three_processes_share_ten_a_second(redis: Redis) {
    const CALLS: usize = 30;
    let (order, mut tasks) = (Arc::new(Mutex::new(Vec::new())), Vec::new());
    let quota = Quota::per_second(10).burst(1);
    let starter = process(&redis, quota).await;
    starter.pause_for("a", HOUR).await.unwrap();
    for name in 0..3 {
        let (limiter, order) = (process(&redis, quota).await, order.clone());
        tasks.push(tokio::spawn(async move {
            for _ in 0..CALLS / 3 {
                limiter.until_ready("a").await.unwrap().unwrap();
                order.lock().unwrap().push((name, Instant::now()));
            }
        }));
    }
    queued(&redis, 3);
    let (calls_before, started) = (redis.calls("evalsha"), Instant::now());
    starter.resume("a").await.unwrap();
    for task in tasks {
        timeout(SOON, task).await.unwrap().unwrap();
    }
    let order = order.lock().unwrap().clone();
    // A busy machine only makes calls later. The benchmark `pacing` measures how much.
    let is_in_time =
        |(turn, &(_, time)): (u32, &(_, Instant))| time - started >= turn * SECOND / 10;
    assert!((0..).zip(&order).all(is_in_time), "{order:?}");
    let has_all = |calls: &[(i32, _)]| (0..3).all(|name| calls.iter().any(|it| it.0 == name));
    assert!(order.windows(9).all(has_all), "{order:?}");
    // A waiter joins, hears that it is the first, and charges.
    let calls = redis.calls("evalsha") - calls_before;
    assert!(calls <= 4 * CALLS as u64, "{calls}");
}

async fn whatever_makes_room_in_one_process_wakes_a_waiter_in_another(redis: Redis) {
    let quota = Quota::per_hour(2);
    let (here, there) = (process(&redis, quota).await, process(&redis, quota).await);
    for way in 0..5 {
        here.clear("a").await.unwrap();
        let reservation = here
            .reserve("a", if way == 3 { 1 } else { 2 })
            .await
            .unwrap()
            .unwrap();
        if way == 3 {
            here.pause_until("a", SystemTime::now() + HOUR)
                .await
                .unwrap();
        }
        let waiter = wait_in(&there);
        queued(&redis, 1);
        match way {
            0 => reservation.settle(1).await.unwrap(),
            1 => here.clear("a").await.unwrap(),
            2 => here.set_key_quota("a", Quota::per_hour(3)).await.unwrap(),
            3 => here.resume("a").await.unwrap(),
            _ => there.set_quotas([Quota::per_hour(9)]).unwrap(),
        }
        timeout(SOON, waiter).await.expect("it is woken").unwrap();
        here.remove_key_quota("a", HOUR).await.unwrap();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn a_place_that_is_freed_is_announced_to_the_first_waiter() {
    let redis = Redis::single();
    let quota = Quota::in_flight(1);
    let (here, there) = (process(&redis, quota).await, process(&redis, quota).await);
    let place = here.enter("a").await.unwrap().unwrap();
    let waiter = wait_in(&there);
    queued(&redis, 1);
    assert_eq!(redis.calls("publish"), 0);
    drop(place);
    timeout(SOON, waiter).await.unwrap().unwrap();
    assert!(here.enter("a").await.unwrap().is_ok());
    assert!(redis.calls("publish") > 0);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn a_waiter_that_gives_up_or_dies_passes_its_turn_on() {
    let redis = Redis::single();
    let limiter = process(&redis, Quota::per_hour(5)).await;
    limiter.check_n("a", 3).await.unwrap().unwrap();
    let other = process(&redis, Quota::per_hour(5)).await;
    let large = tokio::spawn(async move { other.until_ready_n("a", 5).await });
    queued(&redis, 1);
    // The small cost would fit, but does not overtake.
    let small = wait_in(&limiter);
    queued(&redis, 2);
    assert!(limiter.until_ready_n("a", 6).await.unwrap().is_err());
    large.abort();
    assert_eq!(timeout(SOON, small).await.unwrap().unwrap().used(), 4);

    // This is what a process leaves behind that is killed while it waits.
    let window = redis.cli(&["KEYS", "*:3600"]);
    redis.cli(&["RPUSH", &window.replace("}:3600", "}:queue"), "1"]);
    redis.cli(&["SET", &window.replace("}:3600", "}:lease"), "", "PX", "300"]);
    assert_eq!(
        timeout(SOON, wait_in(&limiter))
            .await
            .unwrap()
            .unwrap()
            .used(),
        5
    );
    assert_eq!(redis.cli(&["KEYS", "*keyed*"]), window);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs redis-server"]
async fn a_waiter_subscribes_again_and_an_outage_or_an_acl_is_an_error() {
    let mut redis = Redis::single();
    let limiter = process(&redis, Quota::per_hour(1)).await;
    limiter.check("a").await.unwrap().unwrap();
    let waiter = wait_in(&limiter);
    queued(&redis, 1);
    assert_eq!(redis.cli(&["CLIENT", "KILL", "TYPE", "pubsub"]), "1");
    limiter.clear("a").await.unwrap();
    timeout(SOON, waiter).await.unwrap().unwrap();
    let blocking = limiter.clone();
    let blocking = std::thread::spawn(move || blocking.until_ready("b").jitter(HOUR).blocking());
    assert!(
        tokio::task::block_in_place(|| blocking.join())
            .unwrap()
            .unwrap()
            .is_ok()
    );

    redis.cli(&[
        "ACL",
        "SETUSER",
        "app",
        "on",
        ">secret",
        "~ringlimit:*",
        "+@all",
        "-@dangerous",
    ]);
    let store = patient(&redis.url().replace("//", "//app:secret@"))
        .connect()
        .await
        .unwrap();
    let restricted = store.keyed("api", [Quota::per_hour(2)]).unwrap();
    assert!(restricted.check("c").await.unwrap().is_ok());
    let error = restricted.until_ready("c").await.unwrap_err().to_string();
    assert!(error.contains("&ringlimit:v1:keyed:api"), "{error}");
    redis.cli(&["ACL", "SETUSER", "app", "&ringlimit:*"]);
    assert!(restricted.until_ready("c").await.unwrap().is_ok());

    let waiter = tokio::spawn(async move { limiter.until_ready("a").await });
    queued(&redis, 1);
    redis.stop();
    assert!(timeout(SOON, waiter).await.unwrap().unwrap().is_err());
}
