//! Memory that a limiter no longer needs goes back, and never inside a decision. Another thread
//! may free it, so these tests count for the whole process, and take turns.

#![cfg(not(ringlimit_loom))]

use ringlimit::{Caller, KeyedLimiter, Limit, Limiter, ManualClock, Policy, Quota, Request};
use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

const KEYS: u32 = 50_000;
const MINUTE: Duration = Duration::from_secs(60);
/// Far less than the records of so many keys.
const LITTLE: usize = 64_000;

static HELD: AtomicUsize = AtomicUsize::new(0);
thread_local!(static FREED_HERE: Cell<usize> = const { Cell::new(0) });

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.fetch_add(layout.size(), Relaxed);
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        FREED_HERE.set(FREED_HERE.get() + layout.size());
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn take_turn() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A thread fills a table, and lives on. After `retire` it makes one more decision.
#[track_caller]
fn assert_handed_back(
    fill: impl FnOnce() + Send,
    retire: impl FnOnce(),
    decide: impl FnOnce() + Send,
) {
    let before = HELD.load(Relaxed);
    let (to_worker, from_test) = mpsc::channel();
    let (to_test, from_worker) = mpsc::channel();
    thread::scope(|scope| {
        // Dropped by a panic too, which ends the worker.
        let to_worker = to_worker;
        scope.spawn(move || {
            fill();
            to_test.send(0).unwrap();
            from_test.recv().unwrap();
            let freed = FREED_HERE.get();
            decide();
            to_test.send(FREED_HERE.get() - freed).unwrap();
            let _ = from_test.recv();
        });
        from_worker.recv().unwrap();
        assert!(HELD.load(Relaxed) > before + 20 * LITTLE);
        retire();
        to_worker.send(()).unwrap();
        let freed = from_worker.recv().unwrap();
        assert!(freed < LITTLE / 8, "a decision freed {freed} bytes");
        let started = Instant::now();
        while let kept @ LITTLE.. = HELD.load(Relaxed).saturating_sub(before) {
            assert!(started.elapsed() < MINUTE / 3, "{kept} bytes are kept");
            thread::sleep(Duration::from_millis(1));
        }
    });
}

fn keyed(quotas: &[Quota]) -> KeyedLimiter {
    let builder = (quotas.iter()).fold(KeyedLimiter::builder(), |all, &one| all.quota(one));
    builder.clock(ManualClock::new()).build().unwrap()
}

fn fill_keyed(limiter: &KeyedLimiter) {
    assert!((0..KEYS).all(|key| limiter.check(&key).is_ok()));
}

fn by_user() -> (Limiter, ManualClock) {
    let policy = Policy::builder().limit(Limit::new("user", 5, MINUTE).by(["user"]));
    let (builder, clock) = (Limiter::builder(), ManualClock::new());
    let builder = builder.policy(policy.build().unwrap()).clock(clock.clone());
    (builder.build().unwrap(), clock)
}

fn visit(limiter: &Limiter, users: u32) {
    for user in (0..users).map(|user| user.to_string()) {
        let attributes = [("user", &*user)];
        let request = Request::new().attributes(&attributes);
        assert!(limiter.decide(&request, Caller::anonymous).is_admitted());
    }
}

#[test]
fn five_thousand_reloads_with_new_action_names_take_no_more_than_a_hundred() {
    let _turn = take_turn();
    let (limiter, clock) = by_user();
    let accounts = Vec::from_iter((0..20).map(|name| limiter.account(&name.to_string())));
    let held_after = |reloads: std::ops::Range<u32>| {
        for name in reloads.map(|reload| format!("action-{reload}")) {
            let policy = Policy::builder().actions([(&*name, 5)]).build().unwrap();
            limiter.set_policy(policy).unwrap();
            clock.advance(Duration::from_secs(1));
            for account in &accounts {
                assert!(
                    limiter
                        .check(None, Some(&name), || Some(account))
                        .is_admitted()
                );
                assert_eq!(account.action_usage(&name).unwrap().used(), 1);
            }
        }
        HELD.load(Relaxed)
    };
    let (early, late) = (held_after(0..100), held_after(100..5000));
    assert!(late < early + LITTLE / 4, "{early}, and then {late}");
}

#[test]
fn quotas_of_other_periods_free_the_old_table() {
    let _turn = take_turn();
    for quotas in [
        &[Quota::per_minute(5)][..],
        &[Quota::per_minute(5), Quota::per_second(5)],
    ] {
        let limiter = keyed(quotas);
        assert_handed_back(
            || fill_keyed(&limiter),
            || limiter.set_quotas([Quota::per_day(5)]).unwrap(),
            || assert!(limiter.check("a").is_ok()),
        );
    }
}

#[test]
fn a_dropped_limit_is_freed_by_a_reload_after_its_period() {
    let _turn = take_turn();
    let (limiter, clock) = by_user();
    let retire = || {
        limiter.set_policy(Policy::default()).unwrap();
        clock.advance(MINUTE);
        limiter.set_policy(Policy::default()).unwrap();
    };
    assert_handed_back(|| visit(&limiter, KEYS), retire, || visit(&limiter, 1));
}

#[test]
fn a_dropped_limiter_is_freed_though_another_thread_has_used_it() {
    let _turn = take_turn();
    let [old, other] = [(); 2].map(|()| keyed(&[Quota::per_minute(5)]));
    let copy = old.clone();
    let decide = || assert!(other.check("a").is_ok());
    assert_handed_back(move || fill_keyed(&copy), || drop(old), decide);

    let [old, other] = [(); 2].map(|()| by_user().0);
    let copy = old.clone();
    assert_handed_back(
        move || visit(&copy, KEYS),
        || drop(old),
        || visit(&other, 1),
    );
}
