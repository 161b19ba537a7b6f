//! Waiting until a cost fits in Redis.
//!
//! A process's waiters for one key queue as they do in a [`KeyedLimiter`](crate::KeyedLimiter). The
//! first of them stands for the process in the key's queue in Redis, so processes take turns.

use super::{
    RedisKeyedLimiter, RedisKeyedReservation,
    bell::Bell,
    call::{Answer, GRACE, Purpose, Question},
    key::SharedKey,
};
use crate::{
    Refused, Usage,
    keyed::{Queues, random_part},
    redis::link::Link,
    store::StoreError,
    sync::Delay,
    table::Key,
};
use futures_util::future::{BoxFuture, Either, select};
use std::{
    fmt,
    future::poll_fn,
    hash::Hash,
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

/// It bounds how long a process that dies in its sleep can hold up the others.
const LONGEST_SLEEP: Duration = Duration::from_secs(60);

pub(super) struct Waiters {
    queues: Queues,
    pub(super) bell: Arc<Bell>,
}

impl Waiters {
    pub(super) fn new(link: &Link) -> Waiters {
        let (queues, bell) = (Queues::new(), Arc::<Bell>::default());
        link.clock.manual().inspect(|clock| clock.watch(&bell));
        Waiters { queues, bell }
    }
}

/// Leaves the key's queue in Redis when it is dropped, unless a charge has done that.
struct Standing<'a>(&'a RedisKeyedLimiter, SharedKey, Option<u64>);

impl Drop for Standing<'_> {
    fn drop(&mut self) {
        if let Standing(limiter, key, Some(id)) = *self {
            limiter.tell_later(key, "leave", id.to_string().into());
        }
    }
}

impl RedisKeyedLimiter {
    /// Waits until a cost of 1 fits, and charges it.
    ///
    /// A process's waiters for one key are served in order, and the processes take turns, though
    /// [`check`](Self::check) does not queue behind them. A waiter that is dropped charges nothing,
    /// unless Redis was admitting it just then.
    ///
    /// # Errors
    /// If Redis fails, or its ACL forbids the limiter's channel. The inner error is that of
    /// [`KeyedLimiter::until_ready`](crate::KeyedLimiter::until_ready).
    pub fn until_ready<K: Hash + ?Sized>(&self, key: &K) -> RedisWaiting<'_, Usage> {
        self.until_ready_n(key, 1)
    }

    /// As [`until_ready`](Self::until_ready), with a cost. A cost of 0 counts as 1.
    ///
    /// # Errors
    /// As for [`until_ready`](Self::until_ready).
    pub fn until_ready_n<K: Hash + ?Sized>(&self, key: &K, cost: u64) -> RedisWaiting<'_, Usage> {
        let question = Question::new(SharedKey::of(key), cost, Purpose::Check);
        RedisWaiting::new(self, question, |answer, _, _| answer.result())
    }

    /// Waits in the same queue as [`until_ready`](Self::until_ready), and then
    /// [reserves](Self::reserve) the amount.
    ///
    /// # Errors
    /// As for [`until_ready`](Self::until_ready).
    pub fn until_reserved<K: Hash + ?Sized>(
        &self,
        key: &K,
        amount: u64,
    ) -> RedisWaiting<'_, RedisKeyedReservation> {
        let question = Question::new(SharedKey::of(key), amount, Purpose::Reserve);
        RedisWaiting::new(self, question, Answer::into_reservation)
    }

    /// Gives an answer that is a charge, or a refusal for good.
    async fn wait(&self, question: &mut Question, jitter: Duration) -> Result<Answer, StoreError> {
        let (Waiters { queues, bell }, store, key) = (&self.0.waiters, &self.0.store, question.key);
        let ticket = queues.join(Key::of_hash(key.0));
        let never_fits = |answer: &Answer| answer.result().is_err_and(|it| it.wait().is_none());
        // Only the key's own limit could make such a cost fit, so it is worth asking out of turn.
        if self
            .0
            .quotas
            .load()
            .iter()
            .any(|it| !it.shape.is_in_flight() && question.cost > it.shape.size(it.limit).0)
        {
            let answer = self
                .ask(&mut Question::new(key, question.cost, Purpose::Look))
                .await?;
            if never_fits(&answer) {
                return Ok(answer);
            }
        }
        poll_fn(|context| match ticket.is_first(context.waker()) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        })
        .await;

        let (ear, mut is_in_doubt) = (bell.ear(), false);
        question.waiter = Some(ear.id);
        let mut standing = Standing(self, key, question.waiter);
        loop {
            bell.listen((&store.link, store.deadline), &self.0.channel, is_in_doubt)
                .await?;
            let answer = self.ask(question).await?;
            if answer.is_charged {
                standing.2 = None;
            }
            if answer.is_charged || never_fits(&answer) {
                return Ok(answer);
            }
            let wait = answer
                .result()
                .err()
                .and_then(|it| it.wait())
                .unwrap_or_default();
            let sleep = answer
                .behind_others
                .unwrap_or(wait + jitter)
                .min(LONGEST_SLEEP);
            let timer = Delay::new(sleep);
            if answer.behind_others.is_none() && sleep > GRACE / 2 {
                self.tell(key, "sleep", (ear.id, sleep.as_millis() as u64))
                    .await?;
            }
            let rung = pin!(ear.rung.notified());
            let woken = select(rung, timer).await;
            is_in_doubt = answer.behind_others.is_some() && matches!(woken, Either::Right(_));
        }
    }
}

type Finish<T> = fn(Answer, &RedisKeyedLimiter, &Question) -> Result<T, Refused>;
type Outcome<T> = Result<Result<T, Refused>, StoreError>;

/// A wait for a [`RedisKeyedLimiter`], which begins when it is awaited or
/// [blocked on](Self::blocking).
#[must_use = "it neither waits nor charges until it is awaited"]
pub struct RedisWaiting<'a, T> {
    limiter: &'a RedisKeyedLimiter,
    /// `None` once it has begun.
    question: Option<Question>,
    finish: Finish<T>,
    jitter: Duration,
    begun: Option<BoxFuture<'a, Outcome<T>>>,
}

impl<'a, T: 'a> RedisWaiting<'a, T> {
    fn new(limiter: &'a RedisKeyedLimiter, question: Question, finish: Finish<T>) -> Self {
        RedisWaiting {
            limiter,
            question: Some(question),
            finish,
            jitter: Duration::ZERO,
            begun: None,
        }
    }

    /// See [`Waiting::jitter`](crate::Waiting::jitter).
    pub fn jitter(self, most: Duration) -> Self {
        let jitter = random_part(most);
        RedisWaiting { jitter, ..self }
    }

    /// Waits on this thread. The store's runtime must be running on others, as a multi-threaded
    /// one does.
    ///
    /// # Errors
    /// As when it is awaited.
    ///
    /// # Panics
    /// In a task.
    pub fn blocking(self) -> Outcome<T> {
        self.limiter.0.store.runtime.block_on(self)
    }
}

impl<'a, T: 'a> Future for RedisWaiting<'a, T> {
    type Output = Outcome<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Outcome<T>> {
        let RedisWaiting {
            limiter,
            finish,
            jitter,
            ..
        } = *self;
        if let Some(mut question) = self.question.take() {
            self.begun = Some(Box::pin(async move {
                let answer = limiter.wait(&mut question, jitter).await?;
                Ok(finish(answer, limiter, &question))
            }));
        }
        (self.begun.as_mut().expect("it has begun").as_mut()).poll(context)
    }
}

impl<T> fmt::Debug for RedisWaiting<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisWaiting").finish_non_exhaustive()
    }
}
