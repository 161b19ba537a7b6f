//! A node's copies of accounts and valid keys, which it drops as it hears of changes.

use crate::{
    redis::{
        counting::{question::Subject, record::AccountRecord},
        link::Link,
        names::Names,
        script::{CHANGES, Call},
    },
    store::{KeyId, StoreError},
};
use quick_cache::{DefaultHashBuilder, Lifecycle, UnitWeighter, sync::Cache};
use smol_str::SmolStr;
use std::{
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

/// How many changes `steps.lua` keeps.
pub(crate) const KEPT_CHANGES: u64 = 1024;
const MOST_ACCOUNTS: usize = 100_000;
const MOST_KEYS: usize = 100_000;
/// In milliseconds. It bounds the harm of a change whose announcement was lost.
const LONGEST_KEPT: u64 = 60_000;

/// The accounts that have changed since a node last asked.
pub(super) struct Changes {
    /// The store's, in milliseconds.
    pub(super) time: u64,
    pub(super) count: u64,
    /// `None` if the store no longer has them all.
    pub(super) accounts: Option<Vec<String>>,
}

impl Changes {
    pub(super) async fn read(
        link: &Link,
        names: &Names,
        seen: u64,
        deadline: Duration,
    ) -> Result<Changes, StoreError> {
        let key = names.changes();
        let mut call = Call::script(&CHANGES, &[&key]);
        call.command.arg(link.clock.script_argument()?).arg(seen);
        let (time, count, accounts): (u64, u64, Vec<String>) = link.call(&call, deadline).await?;
        let is_whole = count == seen + accounts.len() as u64;
        Ok(Changes {
            time,
            count,
            accounts: is_whole.then_some(accounts),
        })
    }
}

pub(super) struct AccountCopy {
    pub(super) name: SmolStr,
    pub(super) record: AccountRecord,
    read_at: u64,
    /// A key is good only with the copy under which it was checked. Relaxed: it publishes nothing.
    is_dropped: AtomicBool,
}

impl AccountCopy {
    #[inline]
    fn holds(&self, now: u64) -> bool {
        now < self.read_at + LONGEST_KEPT && !self.is_dropped.load(Relaxed)
    }
}

/// A copy that can no longer be found by its name would miss the next change.
#[derive(Clone)]
struct DropEvicted;

impl Lifecycle<SmolStr, Arc<AccountCopy>> for DropEvicted {
    type RequestState = ();

    fn begin_request(&self) {}

    fn on_evict(&self, (): &mut (), _: SmolStr, copy: Arc<AccountCopy>) {
        copy.is_dropped.store(true, Relaxed);
    }
}

#[derive(Default)]
struct Progress {
    /// Rises whenever a copy is dropped. A reply that was asked for before that is not kept.
    generation: u64,
    changes_seen: u64,
}

pub(super) struct Accounts {
    by_name: Cache<SmolStr, Arc<AccountCopy>, UnitWeighter, DefaultHashBuilder, DropEvicted>,
    /// Only keys that Redis has found valid, so guesses take no room.
    by_key: Cache<KeyId, Arc<AccountCopy>>,
    /// Held by whatever changes the caches, never by a decision from memory.
    progress: Mutex<Progress>,
}

impl Accounts {
    pub(super) fn new() -> Accounts {
        Accounts {
            by_name: Cache::with(
                MOST_ACCOUNTS,
                MOST_ACCOUNTS as u64,
                UnitWeighter,
                Default::default(),
                DropEvicted,
            ),
            by_key: Cache::new(MOST_KEYS),
            progress: Mutex::default(),
        }
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub(super) fn find(&self, subject: Subject<'_>, now: u64) -> Option<Arc<AccountCopy>> {
        let copy = match subject {
            Subject::Key(key) | Subject::KeyOf(key, _) => self.by_key.get(key),
            Subject::Named(known) => self.by_name.get(known.name.as_str()),
        };
        copy.filter(|copy| copy.holds(now))
    }

    /// Whose it was last, whether or not that still holds.
    pub(super) fn name_of(&self, subject: Subject<'_>) -> Option<SmolStr> {
        let by_key = || Some(self.by_key.get(&subject.key()?)?.name.clone());
        subject.name().map(SmolStr::new).or_else(by_key)
    }

    pub(super) fn generation(&self) -> u64 {
        self.progress().generation
    }

    pub(super) fn changes_seen(&self) -> u64 {
        self.progress().changes_seen
    }

    /// Keeps what Redis said to a question that was sent at `sent`, in that `generation`.
    pub(super) fn learn(
        &self,
        name: &SmolStr,
        key: Option<KeyId>,
        record: &AccountRecord,
        generation: u64,
        sent: u64,
    ) {
        let progress = self.progress();
        if progress.generation != generation {
            return;
        }
        let kept = self.by_name.get(name);
        let kept = kept.filter(|copy| copy.holds(sent) && copy.record == *record);
        let copy = kept.unwrap_or_else(|| {
            let copy = Arc::new(AccountCopy {
                name: name.clone(),
                record: record.clone(),
                read_at: sent,
                is_dropped: false.into(),
            });
            self.drop_copy(name);
            self.by_name.insert(name.clone(), copy.clone());
            copy
        });
        if let Some(key) = key {
            self.by_key.insert(key, copy);
        }
    }

    fn drop_copy(&self, name: &str) {
        if let Some((_, copy)) = self.by_name.remove(name) {
            copy.is_dropped.store(true, Relaxed);
        }
    }

    pub(super) fn forget_key(&self, key: KeyId) {
        self.by_key.remove(&key);
    }

    pub(super) fn forget(&self, account: Option<&str>) {
        let mut progress = self.progress();
        progress.generation += 1;
        match account {
            Some(name) => self.drop_copy(name),
            None => {
                (self.by_name.drain()).for_each(|(_, copy)| copy.is_dropped.store(true, Relaxed))
            }
        }
    }

    pub(super) fn follow(&self, changes: &Changes) {
        match &changes.accounts {
            Some(names) => names.iter().for_each(|name| self.forget(Some(name))),
            None => self.forget(None),
        }
        self.progress().changes_seen = changes.count;
    }
}
