//! Those who wait for a key. No sleep ends here, so one who is not woken waits for ever.

use super::{
    Race, Saw,
    keyed::{Host, KEY},
    read_stale_only_once,
};
use Saw::{Admitted, Done, Full, Used};
use std::{
    cell::{Cell, RefCell},
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll, Wake},
};

struct Woken(AtomicBool);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// One thread at a time runs a task.
struct Task {
    future: RefCell<Option<Pin<Box<dyn Future<Output = Saw>>>>>,
    woken: Arc<Woken>,
    /// `Full` while it waits.
    result: Cell<Saw>,
}

/// Two tasks, which each wait for a cost of 1 once they are first run.
struct Executor {
    tasks: [Task; 2],
    host: Host,
    /// The limiter's only if it was made so.
    clock: crate::ManualClock,
}

impl Executor {
    fn new(host: Host) -> Executor {
        let task = |limiter: crate::KeyedLimiter| Task {
            future: RefCell::new(Some(Box::pin(async move {
                limiter.until_ready(KEY).await.into()
            }))),
            woken: Arc::new(Woken(true.into())),
            result: Cell::new(Full),
        };
        let tasks = [(); 2].map(|()| task(host.limiter.clone()));
        Executor {
            tasks,
            host,
            clock: Default::default(),
        }
    }

    fn on_a_manual_clock() -> Executor {
        let (mut host, clock) = (Host::new(&[2]), crate::ManualClock::new());
        let builder = crate::KeyedLimiter::builder().quota(crate::Quota::per_minute(2));
        host.limiter = builder.max_keys(1).clock(clock.clone()).build().unwrap();
        Executor {
            clock,
            ..Executor::new(host)
        }
    }

    /// The whole limit of 2 is reserved.
    fn full() -> Executor {
        Executor::new(Host::new(&[2]).after(|host| host.reserve(2)))
    }

    fn full_with_both_waiting() -> Executor {
        let executor = Executor::full();
        assert_eq!([executor.run(0), executor.run(1)], [Full; 2]);
        executor
    }

    /// Polls the task for as long as it is woken.
    fn run(&self, task: usize) -> Saw {
        let task = &self.tasks[task];
        let (waker, mut future) = (task.woken.clone().into(), task.future.borrow_mut());
        while let Some(running) = &mut *future
            && task.woken.0.swap(false, Relaxed)
        {
            if let Poll::Ready(saw) = running.as_mut().poll(&mut Context::from_waker(&waker)) {
                task.result.set(saw);
                *future = None;
            }
        }
        task.result.get()
    }

    fn cancel(&self, task: usize) -> Saw {
        self.tasks[task].future.take();
        Done
    }

    fn used(&self) -> Saw {
        self.host.used()
    }
}

const PAUSE: std::time::Duration = std::time::Duration::from_millis(10);
const LAST: Saw = Admitted { remaining: 0 };

#[test]
fn a_waiter_that_is_just_joining_hears_of_room() {
    read_stale_only_once();
    let ways: [fn(&Executor) -> Saw; 4] = [
        |e| e.host.settle(0, 1),
        |e| e.host.clear(),
        |e| e.host.set_limits(&[3]),
        |e| e.host.set_own(Some(3)),
    ];
    for make_room in ways {
        Race {
            setup: Executor::full,
            threads: vec![vec![|e| e.run(0)], vec![make_room]],
            then: vec![|e| e.run(0)],
        }
        .assert_always(|seen| seen[2] != Full);
    }
}

#[test]
fn a_waiter_that_is_dropped_passes_its_turn_on_and_charges_nothing() {
    Race {
        setup: Executor::full_with_both_waiting,
        threads: vec![
            vec![|e| e.cancel(0)],
            vec![|e| e.host.settle(0, 1), |e| e.run(1)],
        ],
        then: vec![|e| e.run(1), Executor::used],
    }
    .assert_atomic(|seen| seen[3..] == [LAST, Used(2)]);
}

#[test]
fn a_waiter_joins_as_the_one_before_it_leaves() {
    let setup = || {
        let executor = Executor::full();
        executor.run(0);
        executor.host.settle(0, 0);
        executor
    };
    Race {
        setup,
        threads: vec![vec![|e| e.run(0)], vec![|e| e.run(1)]],
        then: vec![|e| e.run(1)],
    }
    .assert_atomic(|seen| seen[0] == Admitted { remaining: 1 } && seen[2] == LAST);
}

#[test]
fn of_two_waiters_for_the_last_slot_one_gets_it_and_the_other_the_next() {
    Race {
        setup: || Executor::new(Host::new(&[3]).after(|host| host.reserve(2))),
        threads: vec![vec![|e| e.run(0)], vec![|e| e.run(1)]],
        then: vec![
            |e| e.host.settle(0, 1),
            |e| e.run(0),
            |e| e.run(1),
            Executor::used,
        ],
    }
    .assert_atomic(|seen| seen[0] != seen[1] && seen[3..] == [LAST, LAST, Used(3)]);
}

#[test]
fn a_waiter_hears_of_a_charge_that_is_given_back() {
    read_stale_only_once();
    // The large request fills the minute, and loses the hour to the small one.
    Race {
        setup: || Executor::new(Host::new(&[6, 5]).after(|host| host.check(0, 2))),
        threads: vec![
            vec![|e| e.host.check(0, 3)],
            vec![|e| e.host.check(0, 1), |e| e.run(0)],
        ],
        then: vec![|e| e.run(0)],
    }
    .assert_always(|seen| seen[0] != Full || seen[3] != Full);
}

#[test]
fn a_waiter_that_is_just_joining_hears_of_the_end_of_a_pause() {
    read_stale_only_once();
    let ways: [fn(&Executor) -> Saw; 2] = [
        |e| {
            e.host.limiter.resume(KEY);
            Done
        },
        |e| {
            e.clock.advance(PAUSE);
            Done
        },
    ];
    for end_the_pause in ways {
        Race {
            setup: || {
                let executor = Executor::on_a_manual_clock();
                executor.host.limiter.pause_for(KEY, PAUSE);
                executor
            },
            threads: vec![vec![|e| e.run(0)], vec![end_the_pause]],
            then: vec![|e| e.run(0), Executor::used],
        }
        .assert_always(|seen| seen[2] != Full && seen[3] == Used(1));
    }
}
