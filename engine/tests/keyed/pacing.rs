//! Pacing calls: spacing, jitter, pauses and the blocking form.

use crate::limiter;
use ringlimit::{Clock, KeyedLimiter, ManualClock, Quota};
use std::{
    collections::BTreeSet,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    task::{Context, Poll, Wake, Waker},
    thread,
    time::{Duration, Instant, SystemTime},
};

const NANO: Duration = Duration::from_nanos(1);
const MILLI: Duration = Duration::from_millis(1);
const SECOND: Duration = Duration::from_secs(1);

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// A future that is polled only when it has been woken.
pub struct Task<'a, T> {
    future: Option<Pin<Box<dyn Future<Output = T> + 'a>>>,
    woken: Arc<Woken>,
    pub output: Option<T>,
}

impl<'a, T> Task<'a, T> {
    pub fn start(future: impl Future<Output = T> + 'a) -> Self {
        let mut task = Task {
            future: Some(Box::pin(future)),
            woken: Arc::new(Woken(true.into())),
            output: None,
        };
        task.is_done();
        task
    }

    pub fn is_done(&mut self) -> bool {
        let waker = Waker::from(self.woken.clone());
        while let Some(future) = &mut self.future
            && self.woken.0.swap(false, SeqCst)
        {
            if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
                (self.future, self.output) = (None, Some(output));
            }
        }
        self.output.is_some()
    }
}

/// The millisecond in which each task ends, as the clock moves on.
fn ends<T, const N: usize>(clock: &ManualClock, mut tasks: [Task<'_, T>; N]) -> [u128; N] {
    let mut ends = [None; N];
    while ends.contains(&None) {
        assert!(clock.now() < 100 * SECOND, "{ends:?}");
        for (task, end) in tasks.iter_mut().zip(&mut ends) {
            *end = end.or(task.is_done().then(|| clock.now().as_millis()));
        }
        clock.advance(MILLI);
    }
    ends.map(Option::unwrap)
}

#[test]
fn a_bucket_spaces_waiters_after_its_burst() {
    let (limiter, clock) = limiter(&[Quota::per_second(40).burst(2)]);
    let tasks = [1, 1, 1, 2, 1].map(|cost| Task::start(limiter.until_ready_n("a", cost)));
    assert_eq!(ends(&clock, tasks), [0, 0, 25, 75, 100]);
}

#[test]
fn a_manual_clock_wakes_the_waiter_of_each_kind_at_the_very_time() {
    let day = Quota::calendar(1, ringlimit::Resets::Day);
    for (quota, seconds) in [
        (Quota::per_hour(1), 3600),
        (Quota::per_hour(2).burst(1), 1800),
        (day, 86_400),
    ] {
        let (limiter, clock) = limiter(&[quota]);
        limiter.check("a").unwrap();
        let mut task = Task::start(limiter.until_ready("a"));
        clock.advance(seconds * SECOND - NANO);
        assert!(!task.is_done(), "{quota:?}");
        clock.set(seconds * SECOND);
        assert!(task.is_done(), "{quota:?}");
    }
}

#[test]
fn a_waiter_for_a_place_gets_it_when_it_is_freed() {
    let (limiter, _) = limiter(&[Quota::in_flight(1)]);
    let place = limiter.reserve("a", 1).unwrap();
    let mut task = Task::start(limiter.until_reserved("a", 1));
    assert!(!task.is_done());
    drop(place);
    assert!(task.is_done() && limiter.check("a").is_err());
}

#[test]
fn jitter_lengthens_a_wait_by_up_to_its_bound_and_delays_nobody_who_fits() {
    let trial = |_| {
        let (limiter, clock) = limiter(&[Quota::per_second(10).burst(1)]);
        let tasks = [(); 2].map(|()| Task::start(limiter.until_ready("a").jitter(20 * MILLI)));
        let [first, second] = ends(&clock, tasks);
        assert!(
            first == 0 && (100..=120).contains(&second),
            "{first} {second}"
        );
        second
    };
    assert!(BTreeSet::from_iter((0..60).map(trial)).len() > 10);
}

#[test]
fn a_pause_keeps_waiters_in_their_order_and_leaves_other_keys_alone() {
    let (limiter, clock) = limiter(&[Quota::per_second(10).burst(1)]);
    let [a, b, c] = [(); 3].map(|()| Task::start(limiter.until_ready("a")));
    limiter.pause_for("a", 2 * SECOND);
    let [late, other] = ["a", "b"].map(|key| Task::start(limiter.until_ready(key)));
    assert_eq!(
        ends(&clock, [late, c, b, a, other]),
        [2200, 2100, 2000, 0, 0]
    );
}

#[test]
fn a_paused_key_is_refused_with_the_longer_wait_and_charged_nothing() {
    let (limiter, clock) = limiter(&[Quota::per_minute(2)]);
    let wait = |cost| limiter.check_n("a", cost).unwrap_err().wait();
    limiter.check("a").unwrap();
    limiter.pause_until("a", SystemTime::UNIX_EPOCH + 5 * SECOND);
    limiter.pause_for("a", SECOND);
    assert_eq!(
        [1, 2, 3].map(wait),
        [Some(5 * SECOND), Some(60 * SECOND), None]
    );
    let refused = limiter.reserve("a", 1).unwrap_err();
    assert_eq!(refused.to_string(), "the key is paused; wait 5s");
    assert!(refused.is_paused() && refused.usage().used() == 1);
    limiter.set_quotas([Quota::per_minute(3)]).unwrap();
    clock.advance(5 * SECOND - NANO);
    assert_eq!(wait(1), Some(NANO));
    clock.advance(NANO);
    assert_eq!(limiter.check("a").unwrap().used(), 2);
}

#[test]
fn resuming_wakes_the_waiters_of_a_pause_of_any_length() {
    let (limiter, _) = limiter(&[Quota::per_minute(2)]);
    limiter.pause_for("a", Duration::MAX);
    limiter.pause_until("b", SystemTime::UNIX_EPOCH - SECOND);
    let mut task = Task::start(limiter.until_ready("a").jitter(Duration::MAX));
    assert!(!task.is_done() && limiter.check("b").is_ok());
    limiter.resume("a");
    assert!(task.is_done() && task.output.unwrap().is_ok());
}

#[test]
fn pauses_that_have_ended_take_none_that_last_with_them() {
    let (limiter, clock) = limiter(&[Quota::per_minute(2)]);
    limiter.pause_for(&u32::MAX, 3600 * SECOND);
    for key in 0..2000u32 {
        limiter.pause_for(&key, 10 * MILLI);
        clock.advance(MILLI);
    }
    let paused = (0..2000)
        .chain([u32::MAX])
        .filter(|key| limiter.check(key).is_err());
    assert!(paused.eq((1991..2000).chain([u32::MAX])));
}

#[test]
fn threads_that_block_are_spaced_on_the_system_s_clock() {
    let limiter = KeyedLimiter::new(Quota::per_second(200).burst(1)).unwrap();
    let started = Instant::now();
    let calls = || {
        [(); 10].map(|()| {
            limiter
                .until_ready(&())
                .blocking()
                .map(|_| started.elapsed())
        })
    };
    let times = thread::scope(|scope| {
        [calls; 3]
            .map(|it| scope.spawn(it))
            .map(|it| it.join().unwrap())
    });
    let mut times = Vec::from_iter(times.into_iter().flatten().map(Result::unwrap));
    times.sort();
    // A busy machine only makes calls later.
    let is_in_time = |(turn, &time)| time + MILLI >= 5 * MILLI * turn;
    assert!((0..).zip(&times).all(is_in_time), "{times:?}");
    assert!(limiter.until_ready_n(&(), 2).blocking().is_err());
}
