//! Those who wait for a key, in order. Only the first of a queue asks the limiter, so the work
//! is linear in their number.

use crate::{
    sync::{AtomicU32, Mutex, Relaxed, SeqCst, fence, keyed_hasher},
    table::Key,
};
use std::{
    collections::{BTreeMap, HashMap},
    sync::PoisonError,
    task::Waker,
};

/// The waiters by their numbers, which rise. Never empty.
type Queue = BTreeMap<u64, Waker>;

fn first_waker(queue: &Queue) -> Option<Waker> {
    queue.values().next().cloned()
}

fn is_first(queue: &Queue, number: u64) -> bool {
    queue.keys().next() == Some(&number)
}

type ByKey = HashMap<Key, Queue, ahash::RandomState>;

pub(crate) struct Queues {
    /// Spares those who make room the lock while nobody waits. The fences order it.
    waiting: AtomicU32,
    by_key: Mutex<ByKey>,
}

/// A place in a queue, which is given up when this is dropped.
pub(crate) struct Ticket<'a> {
    queues: &'a Queues,
    key: Key,
    number: u64,
}

impl Queues {
    pub(crate) fn new() -> Queues {
        Queues {
            waiting: AtomicU32::new(0),
            by_key: Mutex::new(HashMap::with_hasher(keyed_hasher(0))),
        }
    }

    /// Wakers are woken and dropped after this, since either may run the host's code.
    fn locked<T>(&self, change: impl FnOnce(&mut ByKey) -> T) -> T {
        change(&mut self.by_key.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Whether nobody waits, as far as this thread has seen.
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.load(Relaxed) == 0
    }

    pub(crate) fn join(&self, key: Key) -> Ticket<'_> {
        self.waiting.fetch_add(1, Relaxed);
        // Pairs with the fence in `wake`: either that sees this waiter, or this sees the room.
        fence(SeqCst);
        let number = self.locked(|by_key| {
            let queue = by_key.entry(key).or_default();
            let number = queue.keys().next_back().map_or(0, |last| last + 1);
            queue.insert(number, Waker::noop().clone());
            number
        });
        Ticket {
            queues: self,
            key,
            number,
        }
    }

    /// Has the first waiter of this key, or of every key, ask again.
    pub(super) fn wake(&self, key: Option<Key>) {
        // Pairs with the fence in `join`.
        fence(SeqCst);
        if self.waiting.load(Relaxed) == 0 {
            return;
        }
        let wakers: Vec<Waker> = self.locked(|by_key| match key {
            Some(key) => Vec::from_iter(by_key.get(&key).and_then(first_waker)),
            None => by_key.values().filter_map(first_waker).collect(),
        });
        wakers.into_iter().for_each(Waker::wake);
    }
}

impl Ticket<'_> {
    /// Whether it is this waiter's turn. Either way, `waker` is woken when that may have changed.
    pub(crate) fn is_first(&self, waker: &Waker) -> bool {
        let waker = waker.clone();
        let found = self.queues.locked(|by_key| {
            let queue = by_key.get_mut(&self.key)?;
            let replaced = queue.insert(self.number, waker);
            Some((is_first(queue, self.number), replaced))
        });
        found.is_some_and(|(is_first, _)| is_first)
    }
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        let left = self.queues.locked(|by_key| {
            let queue = by_key.get_mut(&self.key)?;
            let was_first = is_first(queue, self.number);
            let own = queue.remove(&self.number);
            let next = was_first.then(|| first_waker(queue)).flatten();
            if queue.is_empty() {
                by_key.remove(&self.key);
            }
            Some((own, next))
        });
        self.queues.waiting.fetch_sub(1, Relaxed);
        if let Some((_, Some(next))) = left {
            next.wake();
        }
    }
}
