//! Stand-ins for the crates that loom cannot see into. A cell keeps its values aside and
//! publishes an index through a loom atomic, with no stronger ordering than the original.

use super::{
    Acquire, Relaxed, Release,
    preempt::{is_alone, may_read_stale},
};
use loom::sync::atomic::AtomicU8;
use std::sync::{Arc, Mutex, OnceLock, atomic::AtomicUsize};

pub(crate) struct OnceBox<T> {
    candidates: [OnceLock<Box<T>>; loom::MAX_THREADS],
    offered: AtomicUsize,
    /// The winner's index plus one, or 0.
    winner: AtomicU8,
    /// It was filled before the race, so every thread sees that, and loom need not be asked.
    early: OnceLock<u8>,
}

impl<T> Default for OnceBox<T> {
    fn default() -> Self {
        Self {
            candidates: Default::default(),
            offered: AtomicUsize::new(0),
            winner: AtomicU8::new(0),
            early: OnceLock::new(),
        }
    }
}

impl<T> OnceBox<T> {
    fn candidate(&self, winner: u8) -> Option<&T> {
        Some(self.candidates[usize::from(winner.checked_sub(1)?)].get()?)
    }

    pub(crate) fn get(&self) -> Option<&T> {
        self.candidate(match self.early.get() {
            Some(&winner) => winner,
            None if may_read_stale() => self.winner.load(Acquire),
            // A swap that fails reads the newest value.
            None => (self.winner.compare_exchange(u8::MAX, 0, Acquire, Acquire)).unwrap_err(),
        })
    }

    pub(crate) fn get_or_init(&self, make: impl FnOnce() -> Box<T>) -> &T {
        self.get().unwrap_or_else(|| {
            let index = self.offered.fetch_add(1, Relaxed);
            self.candidates[index].get_or_init(make);
            let mine = index as u8 + 1;
            let lost = self.winner.compare_exchange(0, mine, Release, Acquire);
            if is_alone() {
                self.early.get_or_init(|| mine);
            }
            self.candidate(lost.err().unwrap_or(mine)).unwrap()
        })
    }
}

pub(crate) struct ArcSwap<T> {
    stored: Mutex<Vec<Arc<T>>>,
    current: super::AtomicU8,
}

impl<T> ArcSwap<T> {
    pub(crate) fn from_pointee(value: T) -> Self {
        Self {
            stored: Mutex::new(vec![Arc::new(value)]),
            current: super::AtomicU8::new(0),
        }
    }

    pub(crate) fn load(&self) -> super::Guard<T> {
        Box::new(self.load_full())
    }

    pub(crate) fn load_full(&self) -> Arc<T> {
        let index = self.current.load(Acquire);
        self.stored.lock().unwrap()[usize::from(index)].clone()
    }

    pub(crate) fn store(&self, value: Arc<T>) {
        let index = {
            let mut stored = self.stored.lock().unwrap();
            stored.push(value);
            stored.len() - 1
        };
        self.current.store(index as u8, Release);
    }
}

/// A sleep that never ends, so that a model shows who is woken.
#[cfg(feature = "wait")]
pub(crate) struct Delay;

#[cfg(feature = "wait")]
impl Delay {
    pub(crate) fn new(_: std::time::Duration) -> Delay {
        Delay
    }
}

#[cfg(feature = "wait")]
impl Future for Delay {
    type Output = ();

    fn poll(self: std::pin::Pin<&mut Self>, _: &mut std::task::Context<'_>) -> std::task::Poll<()> {
        std::task::Poll::Pending
    }
}
