//! Keys that are refused until a time, whatever room they have.

use super::KeyedLimiter;
use crate::{
    sync::{
        keyed_hasher,
        map::{Edit, SharedMap},
    },
    table::Key,
    time::timer::Timer,
    value::{
        kind::LONGEST_REFILL,
        usage::{Wait, nanos},
    },
};
use std::{
    hash::Hash,
    sync::{
        Arc, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, SystemTime},
};

/// Ten years, in nanoseconds.
pub(crate) const LONGEST_PAUSE: u64 = LONGEST_REFILL;
const FEWEST_BETWEEN_SWEEPS: usize = 64;

impl KeyedLimiter {
    /// Refuses the key for this long, as when the other side answers with `Retry-After`. Its
    /// waiters stay queued in their order, and its quotas recover meanwhile.
    ///
    /// A pause never shortens an earlier one, and lasts at most 10 years.
    ///
    /// ```
    /// # use ringlimit::{KeyedLimiter, Quota};
    /// # use std::time::Duration;
    /// let limiter = KeyedLimiter::new(Quota::per_second(4).burst(1))?;
    /// limiter.pause_for("example.com", Duration::from_secs(30));
    /// assert!(limiter.check("example.com").is_err_and(|refused| refused.is_paused()));
    /// # Ok::<(), ringlimit::Error>(())
    /// ```
    pub fn pause_for<K: Hash + ?Sized>(&self, key: &K, length: Duration) {
        let (key, now) = (self.key_of(key), self.0.common.timer.nanos());
        let end = now + nanos(length).min(LONGEST_PAUSE);
        let _changing = (self.0.changing.lock()).unwrap_or_else(PoisonError::into_inner);
        let quotas = self.0.quotas.lease();
        if let Some(pauses) = &quotas.pauses {
            return pauses.extend(Pause { key, end }, now);
        }
        let pauses = Arc::new(Pauses::new());
        pauses.extend(Pause { key, end }, now);
        self.0.quotas.store(quotas.with_pauses(pauses));
    }

    /// As [`pause_for`](Self::pause_for), until a time on the [wall clock](crate::Clock::unix_time).
    pub fn pause_until<K: Hash + ?Sized>(&self, key: &K, time: SystemTime) {
        let end = time
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default();
        self.pause_for(key, end.saturating_sub(self.0.common.timer.unix_time()));
    }

    /// Ends the key's pause, if it has one.
    pub fn resume<K: Hash + ?Sized>(&self, key: &K) {
        let key = self.key_of(key);
        let changing = (self.0.changing.lock()).unwrap_or_else(PoisonError::into_inner);
        if let Some(pauses) = &self.0.quotas.lease().pauses {
            pauses.edit(key, |_| Edit::Remove);
        }
        drop(changing);
        self.0.common.room_was_made(Some(key));
    }
}

#[derive(Clone, Copy)]
struct Pause {
    key: Key,
    /// In the timer's nanoseconds.
    end: u64,
}

/// It is changed only under the limiter's lock for changes.
pub(super) struct Pauses {
    hasher: ahash::RandomState,
    by_key: SharedMap<Pause>,
    /// How many more may be made before those that have ended are removed. The lock orders it.
    until_sweep: AtomicUsize,
}

impl Pauses {
    fn new() -> Pauses {
        Pauses {
            hasher: keyed_hasher(0),
            by_key: SharedMap::new(),
            until_sweep: AtomicUsize::new(FEWEST_BETWEEN_SWEEPS),
        }
    }

    /// What is left of the key's pause.
    pub(super) fn left(&self, key: Key, timer: &Timer) -> Option<Wait> {
        let found = (self.by_key).find(self.hasher.hash_one(key), |it| it.key == key)?;
        let left = found.get().end.saturating_sub(timer.nanos());
        (left > 0).then_some(Wait(left))
    }

    fn extend(&self, pause: Pause, now: u64) {
        self.edit(pause.key, |earlier| match earlier {
            Some(earlier) if earlier.end >= pause.end => Edit::Keep,
            _ => Edit::Put(pause),
        });
        if self.until_sweep.fetch_sub(1, Relaxed) == 1 {
            let (ended, lasting): (Vec<_>, Vec<_>) =
                self.by_key.values().partition(|it| it.end <= now);
            ended
                .iter()
                .for_each(|it| self.edit(it.key, |_| Edit::Remove));
            (self.until_sweep).store(lasting.len().max(FEWEST_BETWEEN_SWEEPS), Relaxed);
        }
    }

    fn edit(&self, key: Key, edit: impl FnOnce(Option<&Pause>) -> Edit<Pause>) {
        let hash = |key: Key| self.hasher.hash_one(key);
        (self.by_key).edit(
            hash(key),
            |it| it.key == key,
            |it| hash(it.key),
            |found| (edit(found), ()),
        );
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;

    #[test]
    fn pauses_that_have_ended_are_removed() {
        let pauses = Pauses::new();
        for now in 0..1000 {
            let (key, end) = (Key::of_hash(now.into()), now + 10);
            pauses.extend(Pause { key, end }, now);
        }
        assert!((10..=10 + FEWEST_BETWEEN_SWEEPS).contains(&pauses.by_key.values().count()));
    }
}
