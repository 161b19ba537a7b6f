//! Waiting until a cost fits.

use super::{KeyedLimiter, KeyedReservation, Refused, charge::Asker};
use crate::{Usage, sync::Delay, table::Key};
use std::{
    future::poll_fn,
    hash::Hash,
    pin::Pin,
    task::{Poll, ready},
};

impl KeyedLimiter {
    /// Waits until a cost of 1 fits, and charges it. It runs on any async runtime.
    ///
    /// The waiters of one key are served in the order in which they were first polled, though
    /// [`check`](Self::check) does not queue behind them. One that is dropped charges nothing.
    ///
    /// ```
    /// use ringlimit::{KeyedLimiter, Quota};
    ///
    /// # async fn call_the_api() {}
    /// # async fn pace() -> Result<(), Box<dyn std::error::Error>> {
    /// let limiter = KeyedLimiter::new(Quota::per_second(50).strict())?;
    /// limiter.until_ready(&()).await?;
    /// call_the_api().await;
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// If the limit is 0.
    pub fn until_ready<'a, K: Hash + ?Sized>(
        &'a self,
        key: &K,
    ) -> impl Future<Output = Result<Usage, Refused>> + use<'a, K> {
        self.until_ready_n(key, 1)
    }

    /// As [`until_ready`](Self::until_ready), with a cost. A cost of 0 counts as 1.
    ///
    /// # Errors
    /// At once if the cost is above a limit, and in its turn if a limit has since fallen below it.
    pub fn until_ready_n<'a, K: Hash + ?Sized>(
        &'a self,
        key: &K,
        cost: u64,
    ) -> impl Future<Output = Result<Usage, Refused>> + use<'a, K> {
        let (key, cost) = (self.0.hasher.key(key), cost.max(1));
        self.wait(key, cost, move || {
            self.0.check(key, cost, Asker::FirstWaiter)
        })
    }

    /// Waits in the same queue as [`until_ready`](Self::until_ready), and then
    /// [reserves](Self::reserve) the amount.
    ///
    /// # Errors
    /// As for [`until_ready_n`](Self::until_ready_n).
    pub fn until_reserved<'a, K: Hash + ?Sized>(
        &'a self,
        key: &K,
        amount: u64,
    ) -> impl Future<Output = Result<KeyedReservation, Refused>> + use<'a, K> {
        let (key, amount) = (self.0.hasher.key(key), amount.max(1));
        self.wait(key, amount, move || {
            self.reserve_for(key, amount, Asker::FirstWaiter)
        })
    }

    async fn wait<T>(
        &self,
        key: Key,
        cost: u64,
        attempt: impl Fn() -> Result<T, Refused>,
    ) -> Result<T, Refused> {
        if let Err(refused) = self.0.look(key, cost).1
            && refused.wait().is_none()
        {
            return Err(refused);
        }
        let (ticket, mut delay) = (self.0.common.queues.join(key), None);
        poll_fn(|context| {
            while ticket.is_first(context.waker()) {
                let result = attempt();
                let Some(wait) = result.as_ref().err().and_then(Refused::wait) else {
                    return Poll::Ready(result);
                };
                ready!(Pin::new(delay.insert(Delay::new(wait))).poll(context));
            }
            Poll::Pending
        })
        .await
    }
}
