//! Threads wait for each other's room. No sleep ends in time, so each has to be woken.

use crate::traffic::Dice;
use ringlimit::{KeyedLimiter, ManualClock, Quota};
use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
        mpsc::{Sender, channel},
    },
    task::{Context, Poll, Wake, Waker},
    thread,
    time::Duration,
};

struct Bell(Sender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}

/// Drops the future once it has been woken `patience` times, just when its turn may have come.
fn block_on<T>(future: impl Future<Output = T>, patience: usize) -> Option<T> {
    let ((bell, rung), mut future) = (channel(), pin!(future));
    let waker = Waker::from(Arc::new(Bell(bell)));
    for _ in 0..patience {
        if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(&waker)) {
            return Some(output);
        }
        let woken = rung.recv_timeout(Duration::from_secs(120));
        woken.expect("a waiter was forgotten");
    }
    None
}

#[test]
fn waiters_that_settle_or_give_up_forget_nobody_and_pass_no_limit() {
    const LIMIT: u64 = 4;
    let builder = KeyedLimiter::builder().quota(Quota::per_hour(9));
    let builder = builder.quota(Quota::per_day(LIMIT));
    let limiter = builder.clock(ManualClock::new()).build().unwrap();
    let held = AtomicU64::new(0);
    let call = |dice: &mut Dice| {
        let (amount, patience) = (1 + dice.below(3) as u64, [1, !0, !0][dice.below(3)]);
        if let Some(reservation) = block_on(limiter.until_reserved(&(), amount), patience) {
            assert!(held.fetch_add(amount, SeqCst) + amount <= LIMIT);
            if dice.below(8) == 0 {
                thread::yield_now();
            }
            held.fetch_sub(amount, SeqCst);
            reservation.unwrap().settle(0);
        }
    };
    thread::scope(|scope| {
        for mut dice in (0..8).map(Dice) {
            scope.spawn(move || (0..500).for_each(|_| call(&mut dice)));
        }
    });
    assert!(limiter.usages(&()).iter().all(|usage| usage.used() == 0));
}
