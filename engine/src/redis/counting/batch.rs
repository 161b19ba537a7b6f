//! Puts requests that wait at the same time into one call of the script, on a single server.
//!
//! No request waits for others to come. They gather only while a few calls are under way.

use super::rules::StorePolicy;
use crate::{
    redis::{
        link::{Link, unreadable},
        script::{Call, DECIDE},
    },
    store::StoreError,
};
use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};

/// A full batch holds up the server's other clients for under a millisecond.
const MOST_REQUESTS: usize = 32;
/// Beyond these calls, only a full batch is sent at once.
const CALLS_IN_FLIGHT: usize = 4;

/// The store's time in nanoseconds, and its reply on one request.
type Decided = Result<(u64, Vec<u8>), StoreError>;

struct Waiting {
    rules: Arc<StorePolicy>,
    keys: Vec<String>,
    request: Vec<u8>,
    answer: oneshot::Sender<Decided>,
}

pub(crate) struct Batches {
    link: Arc<Link>,
    deadline: Duration,
    waiting: Mutex<VecDeque<Waiting>>,
    calls: Arc<Semaphore>,
}

/// The call that decides these requests. A cluster must be told all their `keys`.
pub(super) fn decide_call<'a>(
    link: &Link,
    rules: &StorePolicy,
    keys: &[&'a str],
) -> Result<Call<'a>, StoreError> {
    let mut call = Call::script(&DECIDE, keys);
    call.command
        .arg(link.clock.script_argument()?)
        .arg(&rules.tiers);
    Ok(call)
}

impl Batches {
    pub(crate) fn new(link: Arc<Link>, deadline: Duration) -> Arc<Batches> {
        Arc::new(Batches {
            link,
            deadline,
            waiting: Mutex::default(),
            calls: Arc::new(Semaphore::new(CALLS_IN_FLIGHT)),
        })
    }

    pub(super) async fn decide(
        self: &Arc<Self>,
        rules: &Arc<StorePolicy>,
        keys: Vec<String>,
        request: Vec<u8>,
    ) -> Decided {
        let (answer, answered) = oneshot::channel();
        self.queue(Waiting {
            rules: rules.clone(),
            keys,
            request,
            answer,
        });
        match tokio::time::timeout(self.deadline, answered).await {
            Ok(Ok(decided)) => decided,
            _ => Err(self.link.silence()),
        }
    }

    fn waiting(&self) -> MutexGuard<'_, VecDeque<Waiting>> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn queue(self: &Arc<Self>, request: Waiting) {
        let mut waiting = self.waiting();
        waiting.push_back(request);
        // Whoever came first has seen to it that these are sent, unless its runtime has ended.
        let needs_sender = waiting.len() == 1 || self.calls.available_permits() == CALLS_IN_FLIGHT;
        let turn = needs_sender.then(|| self.calls.clone().try_acquire_owned().ok());
        if let Some(turn) = turn.flatten() {
            drop(waiting);
            tokio::spawn(self.clone().send_all(turn));
        } else if waiting.len() >= MOST_REQUESTS {
            let (batches, batch) = (self.clone(), take_batch(&mut waiting));
            drop(waiting);
            tokio::spawn(async move { batches.send(batch).await });
        }
    }

    async fn send_all(self: Arc<Self>, turn: OwnedSemaphorePermit) {
        loop {
            let batch = {
                let mut waiting = self.waiting();
                if waiting.is_empty() {
                    // Under the lock, so that the next request finds the turn free.
                    return drop(turn);
                }
                take_batch(&mut waiting)
            };
            self.send(batch).await;
        }
    }

    async fn send(&self, mut batch: Vec<Waiting>) {
        // A request that has been given up is not charged.
        batch.retain(|waiting| !waiting.answer.is_closed());
        let Some(first) = batch.first() else { return };
        let replies = async {
            let keys = batch.iter().flat_map(|waiting| &waiting.keys);
            let keys = Vec::from_iter(keys.map(String::as_str));
            let mut call = decide_call(&self.link, &first.rules, &keys)?;
            for waiting in &batch {
                call.command.arg(&waiting.request);
            }
            self.link
                .call::<(u64, u64, Vec<Vec<u8>>)>(&call, self.deadline)
                .await
        };
        let replies = replies.await;
        let mut replies = replies.map(|(seconds, nanos, replies)| {
            (self.link.clock.hear(seconds, nanos), replies.into_iter())
        });
        for waiting in batch {
            let _ = waiting.answer.send(match &mut replies {
                Ok((time, replies)) => replies
                    .next()
                    .map(|reply| (*time, reply))
                    .ok_or_else(unreadable),
                Err(error) => Err(error.clone()),
            });
        }
    }
}

/// The oldest requests, as far as they are under one policy.
fn take_batch(waiting: &mut VecDeque<Waiting>) -> Vec<Waiting> {
    let is_like_first = |other: &&Waiting| Arc::ptr_eq(&other.rules, &waiting[0].rules);
    let count = waiting
        .iter()
        .take(MOST_REQUESTS)
        .take_while(is_like_first)
        .count();
    waiting.drain(..count).collect()
}
