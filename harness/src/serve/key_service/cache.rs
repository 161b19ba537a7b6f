//! The key service's answers, for as long as they may be used.

use crate::serve::given::Given;
use quick_cache::sync::Cache;
use ringlimit::store::KeyId;
use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

const KNOWN_KEYS: usize = 100_000;
const UNKNOWN_KEYS: usize = 10_000;
const LONGEST_UNKNOWN: Duration = Duration::from_secs(5);

/// What the service has said of a key.
#[derive(Clone)]
pub(super) enum Answer {
    Known(Arc<Given>),
    Unknown,
}

pub(super) struct Answers {
    kept_for: Duration,
    /// How much longer a known key works while the service is down.
    stale_for: Duration,
    known: Cache<KeyId, Arc<Known>>,
    /// When each expires. Guessed keys have a cache of their own, so that they cannot push good
    /// ones out.
    unknown: Cache<KeyId, Instant>,
}

struct Known {
    given: Arc<Given>,
    expiry: Instant,
    /// The service has failed to renew it. It is a hint, so it is Relaxed.
    has_failed: AtomicBool,
}

impl Answers {
    pub(super) fn new(kept_for: Duration, stale_for: Duration) -> Answers {
        Answers {
            kept_for,
            stale_for,
            known: Cache::new(KNOWN_KEYS),
            unknown: Cache::new(UNKNOWN_KEYS),
        }
    }

    pub(super) fn fresh(&self, id: KeyId) -> Option<Answer> {
        let now = Instant::now();
        let known = self.known.get(&id).filter(|known| now < known.expiry);
        let unknown = || self.unknown.get(&id).filter(|expiry| now < *expiry);
        (known.map(|known| Answer::Known(known.given.clone())))
            .or_else(|| unknown().map(|_| Answer::Unknown))
    }

    /// What stands in for a lookup that has failed.
    pub(super) fn fall_back(&self, id: KeyId) -> Option<Answer> {
        let known = self.stale(id)?;
        known.has_failed.store(true, Relaxed);
        Some(Answer::Known(known.given.clone()))
    }

    /// What stands in at once, since the last lookup of this key has failed.
    pub(super) fn while_failing(&self, id: KeyId) -> Option<Answer> {
        let known = self.stale(id).filter(|it| it.has_failed.load(Relaxed));
        known.map(|known| Answer::Known(known.given.clone()))
    }

    fn stale(&self, id: KeyId) -> Option<Arc<Known>> {
        let is_usable = |known: &Arc<Known>| Instant::now() < known.expiry + self.stale_for;
        self.known.get(&id).filter(is_usable)
    }

    pub(super) fn add_known(&self, id: KeyId, given: Arc<Given>) {
        let known = Known {
            given,
            expiry: Instant::now() + self.kept_for,
            has_failed: AtomicBool::new(false),
        };
        self.known.insert(id, Arc::new(known));
    }

    pub(super) fn add_unknown(&self, id: KeyId) {
        self.known.remove(&id);
        (self.unknown).insert(id, Instant::now() + self.kept_for.min(LONGEST_UNKNOWN));
    }
}
