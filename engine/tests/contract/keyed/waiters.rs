//! Waiting for room. The tests poll by hand, so that they can count the work.

use super::{MINUTE, limiter, used, with_ceiling};
use ringlimit::{Clock, KeyedLimiter, ManualClock, Quota, Refused, Usage};
use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{Receiver, Sender, channel},
    },
    task::{Context, Poll, Wake, Waker},
    time::{Duration, Instant},
};

/// Sleeps in an hour's window outlast any test, so only other causes wake a waiter.
const HOUR: Duration = Duration::from_secs(3600);

type Outcome = Result<Usage, Refused>;
type Waiter<'a> = Pin<Box<dyn Future<Output = Outcome> + Send + 'a>>;

struct Bell(usize, Sender<usize>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let _ = self.1.send(self.0);
    }
}

struct Executor<'a> {
    waiters: Vec<Option<Waiter<'a>>>,
    woken: (Sender<usize>, Receiver<usize>),
    /// In the order in which they finished.
    finished: Vec<(usize, Outcome)>,
    polls: usize,
}

impl<'a> Executor<'a> {
    /// Each starts out woken.
    fn new<F: Future<Output = Outcome> + Send + 'a>(all: impl IntoIterator<Item = F>) -> Self {
        let woken = channel();
        let spawn = |(number, waiter)| {
            woken.0.send(number).unwrap();
            Some(Box::pin(waiter) as Waiter<'a>)
        };
        Executor {
            waiters: all.into_iter().enumerate().map(spawn).collect(),
            woken,
            finished: Vec::new(),
            polls: 0,
        }
    }

    fn start<F: Future<Output = Outcome> + Send + 'a>(all: impl IntoIterator<Item = F>) -> Self {
        let mut executor = Executor::new(all);
        executor.run();
        executor
    }

    fn poll(&mut self, number: usize) {
        let Some(waiter) = &mut self.waiters[number] else {
            return;
        };
        self.polls += 1;
        let waker = Waker::from(Arc::new(Bell(number, self.woken.0.clone())));
        if let Poll::Ready(outcome) = waiter.as_mut().poll(&mut Context::from_waker(&waker)) {
            self.finished.push((number, outcome));
            self.waiters[number] = None;
        }
    }

    /// Polls those who are woken, and tells who has been admitted so far.
    fn run(&mut self) -> Vec<usize> {
        while let Ok(number) = self.woken.1.try_recv() {
            self.poll(number);
            assert!(self.polls < 100 * self.waiters.len(), "a waiter spins");
        }
        let admitted = self.finished.iter().filter(|(_, outcome)| outcome.is_ok());
        admitted.map(|&(number, _)| number).collect()
    }
}

/// Every look at a window reads the clock.
struct CountingClock(ManualClock, Arc<AtomicUsize>);

impl Clock for CountingClock {
    fn now(&self) -> Duration {
        self.1.fetch_add(1, Relaxed);
        self.0.now()
    }
}

#[test]
fn ten_thousand_waiters_finish_in_order_at_the_limit_s_rate_with_linear_work() {
    let (clock, readings) = (ManualClock::new(), Arc::new(AtomicUsize::new(0)));
    let builder = KeyedLimiter::builder().clock(CountingClock(clock.clone(), readings.clone()));
    let limiter = builder.quota(Quota::per_hour(100)).build().unwrap();
    let mut executor = Executor::start((0..10_000).map(|_| limiter.until_ready("a")));
    for due in (100..10_000).step_by(100) {
        // These polls stand in for the end of the first waiter's sleep.
        clock.advance(HOUR - MINUTE);
        executor.poll(due);
        assert_eq!(executor.run().len(), due);
        clock.advance(MINUTE);
        executor.poll(due);
        assert_eq!(executor.run().len(), due + 100);
    }
    assert!(executor.run().into_iter().eq(0..10_000));
    assert!(executor.polls < 21_000, "{}", executor.polls);
    assert!(readings.load(Relaxed) < 21_000, "{readings:?}");
}

#[test]
fn on_the_system_s_clock_ten_thousand_waiters_wake_by_themselves_and_never_too_soon() {
    const LIMIT: usize = 4000;
    let limiter = KeyedLimiter::new(Quota::per_second(LIMIT as u64).strict()).unwrap();
    let mut executor = Executor::new((0..10_000).map(|_| limiter.until_ready(&())));
    // The times before and after the poll in which each was admitted.
    let mut times = Vec::new();
    while times.len() < 10_000 {
        let number = executor.woken.1.recv_timeout(2 * MINUTE).unwrap();
        let before = Instant::now();
        executor.poll(number);
        times.resize(executor.finished.len(), (before, Instant::now()));
    }
    assert!(executor.run().into_iter().eq(0..10_000));
    assert!(executor.polls < 21_000, "{}", executor.polls);
    // A loaded kernel's coarse clock can make a tick begin late, which a tick allows for.
    for ((before, _), (_, after)) in times.iter().zip(&times[LIMIT..]) {
        assert!(*after - *before >= Duration::from_millis(900));
    }
}

#[test]
fn a_dropped_waiter_charges_nothing_and_passes_its_turn_on() {
    let (limiter, _) = limiter(&[Quota::per_hour(10)]);
    drop(limiter.until_ready("a"));
    limiter.check_n("a", 7).unwrap();
    let mut executor = Executor::start([5, 1, 1, 2].map(|cost| limiter.until_ready_n("a", cost)));
    executor.waiters[1] = None;
    // The small costs would fit, but do not overtake.
    assert_eq!((executor.run(), used(&limiter, "a")), (vec![], vec![7]));
    executor.waiters[0] = None;
    assert_eq!(
        (executor.run(), used(&limiter, "a")),
        (vec![2, 3], vec![10])
    );
}

#[test]
fn a_waiter_that_is_dropped_after_it_was_woken_charges_nothing() {
    let (limiter, _) = limiter(&[Quota::per_hour(1)]);
    limiter.check("a").unwrap();
    let mut executor = Executor::start([(); 2].map(|()| limiter.until_ready("a")));
    limiter.clear("a");
    executor.waiters[0] = None;
    assert_eq!(used(&limiter, "a"), [0]);
    assert_eq!(executor.run(), [1]);
}

#[test]
fn a_cost_above_the_limit_is_an_error_at_once_or_when_the_limit_falls() {
    let (limiter, _) = limiter(&[Quota::per_day(99), Quota::per_hour(5)]);
    limiter.check_n("a", 2).unwrap();
    let mut executor = Executor::start([5, 6, 1].map(|cost| limiter.until_ready_n("a", cost)));
    limiter.set_key_quota("a", Quota::per_hour(4)).unwrap();
    assert_eq!(executor.run(), [2]);
    let errors = executor.finished[..2].iter();
    let errors = errors.map(|(number, outcome)| (*number, outcome.unwrap_err().wait()));
    assert!(errors.eq([(1, None), (0, None)]));
    assert_eq!(used(&limiter, "a"), [3, 3]);
}

#[test]
fn whatever_makes_room_wakes_the_first_waiter() {
    for way in 0..5 {
        let (limiter, _) = limiter(&[Quota::per_hour(3)]);
        limiter.set_key_quota("a", Quota::per_hour(2)).unwrap();
        let reservation = limiter.reserve("a", 2).unwrap();
        let mut executor = Executor::start([limiter.until_ready("a")]);
        assert_eq!(executor.run(), [0; 0]);
        match way {
            0 => reservation.settle(1),
            1 => limiter.clear("a"),
            2 => limiter.set_quotas([Quota::per_day(1)]).unwrap(),
            3 => limiter.set_key_quota("a", Quota::per_hour(3)).unwrap(),
            _ => limiter.remove_key_quota("a", HOUR),
        }
        assert_eq!(executor.run(), [0], "way {way}");
    }
}

#[test]
fn keys_wait_apart() {
    let (limiter, _) = limiter(&[Quota::per_hour(1)]);
    let mut executor = Executor::start(["a", "a", "b", "b", "c"].map(|it| limiter.until_ready(it)));
    limiter.clear("b");
    assert_eq!(executor.run(), [0, 2, 4, 3]);
}

#[test]
fn a_reservation_waits_in_the_same_queue_and_is_settled() {
    let (limiter, _) = limiter(&[Quota::per_hour(10)]);
    limiter.check_n("a", 5).unwrap();
    let call = async |estimate| {
        limiter.until_reserved("a", estimate).await?.settle(1);
        Ok(limiter.usage("a"))
    };
    let mut executor = Executor::start([8, 4, 9].map(call));
    assert_eq!(executor.run(), [0; 0]);
    limiter.clear("a");
    assert_eq!((executor.run(), used(&limiter, "a")), (vec![0, 1], vec![2]));
}

#[test]
fn a_waiter_whose_key_comes_to_a_full_table_does_not_wait() {
    let (limiter, clock) = with_ceiling(&[Quota::per_second(100), Quota::per_hour(1)], 1);
    assert!((0..200).all(|key| limiter.check(&key).is_ok()));
    clock.advance(MINUTE);
    let mut executor = Executor::start([limiter.until_ready("late")]);
    assert_eq!(executor.run(), [0]);
    assert!(limiter.check("late").is_err());
}
