//! Waiting until a cost fits.

use super::{KeyedLimiter, KeyedReservation, Refused, charge::Asker, queues::Ticket};
use crate::{
    Usage,
    sync::{Delay, keyed_hasher},
    table::Key,
    value::usage::nanos,
};
use std::{
    fmt,
    hash::Hash,
    ops::Range,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

/// A longer sleep could overflow the system's time, and would miss a wall clock that is set ahead.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

impl KeyedLimiter {
    /// Waits until a cost of 1 fits, and charges it. It runs on any async runtime, or
    /// [without one](Waiting::blocking).
    ///
    /// The waiters of one key are served in the order in which they were first polled, though
    /// [`check`](Self::check) does not queue behind them. One that is dropped charges nothing.
    ///
    /// ```
    /// use ringlimit::{KeyedLimiter, Quota};
    ///
    /// # async fn call_the_api() {}
    /// # async fn pace() -> Result<(), Box<dyn std::error::Error>> {
    /// // One call every 20 ms.
    /// let limiter = KeyedLimiter::new(Quota::per_second(50).burst(1))?;
    /// limiter.until_ready(&()).await?;
    /// call_the_api().await;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the limit is 0.
    pub fn until_ready<K: Hash + ?Sized>(&self, key: &K) -> Waiting<'_, Usage> {
        self.until_ready_n(key, 1)
    }

    /// As [`until_ready`](Self::until_ready), with a cost. A cost of 0 counts as 1.
    ///
    /// # Errors
    /// At once if the cost is above a limit, and in its turn if a limit has since fallen below it.
    pub fn until_ready_n<K: Hash + ?Sized>(&self, key: &K, cost: u64) -> Waiting<'_, Usage> {
        let check: Attempt<Usage> = |limiter, key, cost, asker| limiter.0.check(key, cost, asker);
        Waiting::new(self, self.key_of(key), cost, check)
    }

    /// Waits in the same queue as [`until_ready`](Self::until_ready), and then
    /// [reserves](Self::reserve) the amount, with a place if a quota is of requests in flight.
    ///
    /// # Errors
    /// As for [`until_ready_n`](Self::until_ready_n).
    pub fn until_reserved<K: Hash + ?Sized>(
        &self,
        key: &K,
        amount: u64,
    ) -> Waiting<'_, KeyedReservation> {
        Waiting::new(self, self.key_of(key), amount, KeyedLimiter::reserve_for)
    }
}

type Attempt<T> = fn(&KeyedLimiter, Key, u64, Asker) -> Result<T, Refused>;

/// A wait for a [`KeyedLimiter`], which begins when it is awaited or [blocked on](Self::blocking).
#[must_use = "it neither waits nor charges until it is awaited"]
pub struct Waiting<'a, T> {
    limiter: &'a KeyedLimiter,
    key: Key,
    cost: u64,
    attempt: Attempt<T>,
    /// What is added to each sleep.
    jitter: Duration,
    /// The part of the present sleep that is jitter, on the limiter's clock.
    lingers: Range<u64>,
    /// `Some` while it is in the key's queue.
    ticket: Option<Ticket<'a>>,
    sleep: Option<Delay>,
}

/// A random time below `most`, or none.
pub(crate) fn random_part(most: Duration) -> Duration {
    let random = keyed_hasher(0).hash_one(0);
    Duration::from_nanos(random.checked_rem(nanos(most)).unwrap_or(0))
}

fn is_final<T>(result: &Result<T, Refused>) -> bool {
    result.as_ref().err().and_then(Refused::wait).is_none()
}

impl<'a, T> Waiting<'a, T> {
    fn new(limiter: &'a KeyedLimiter, key: Key, cost: u64, attempt: Attempt<T>) -> Self {
        Waiting {
            limiter,
            key,
            cost: cost.max(1),
            attempt,
            jitter: Duration::ZERO,
            lingers: 0..0,
            ticket: None,
            sleep: None,
        }
    }

    /// If it has to sleep, sleeps longer by a random time up to `most`, so that programs which
    /// started together drift apart. Those behind it in the queue wait too.
    pub fn jitter(self, most: Duration) -> Self {
        let jitter = random_part(most);
        Waiting { jitter, ..self }
    }

    /// Waits on this thread, in the same queue as asynchronous waiters. Do not call it in a task.
    ///
    /// ```
    /// # use ringlimit::{KeyedLimiter, Quota};
    /// let limiter = KeyedLimiter::new(Quota::per_second(50).burst(1))?;
    /// limiter.until_ready("example.com").blocking()?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As when it is awaited.
    pub fn blocking(self) -> Result<T, Refused> {
        pollster::block_on(self)
    }

    /// The result, if that needs no place in the queue.
    fn at_once(&self) -> Option<Result<T, Refused>> {
        let Waiting {
            limiter, key, cost, ..
        } = *self;
        let result = match limiter.0.common.queues.is_empty() {
            true => (self.attempt)(limiter, key, cost, Asker::Anyone),
            false => Err(limiter.0.look(key, cost).1.err()?),
        };
        is_final(&result).then_some(result)
    }

    /// As the first in the queue: the result, or how long to sleep.
    fn take_turn(&mut self) -> Result<Result<T, Refused>, Duration> {
        let now = || self.limiter.0.common.timer.nanos();
        if let Some(now) = (!self.lingers.is_empty()).then(now)
            && self.lingers.contains(&now)
        {
            return Err(Duration::from_nanos(self.lingers.end - now));
        }
        let result = (self.attempt)(self.limiter, self.key, self.cost, Asker::FirstWaiter);
        let Some(wait) = result.as_ref().err().and_then(Refused::wait) else {
            return Ok(result);
        };
        if !self.jitter.is_zero() {
            let due = now().saturating_add(nanos(wait));
            self.lingers = due..due.saturating_add(nanos(self.jitter));
        }
        Err(wait + self.jitter)
    }
}

impl<T> Future for Waiting<'_, T> {
    type Output = Result<T, Refused>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let common = &*this.limiter.0.common;
        if this.ticket.is_none() {
            if let Some(result) = this.at_once() {
                return Poll::Ready(result);
            }
            this.ticket = Some(common.queues.join(this.key));
        }
        while (this.ticket.as_ref()).is_some_and(|it| it.is_first(context.waker())) {
            match this.take_turn() {
                Ok(result) => {
                    (this.ticket, this.sleep) = (None, None);
                    return Poll::Ready(result);
                }
                Err(_) if common.is_woken_by_clock => break,
                Err(wait) => {
                    let sleep = this.sleep.insert(Delay::new(wait.min(LONGEST_SLEEP)));
                    ready!(Pin::new(sleep).poll(context));
                }
            }
        }
        Poll::Pending
    }
}

impl<T> fmt::Debug for Waiting<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Waiting")
            .field("cost", &self.cost)
            .finish_non_exhaustive()
    }
}
