//! A node's copies of accounts and valid keys, which it drops as it hears of changes.

use crate::{
    redis::{
        counting::{question::Subject, rules::AccountRecord},
        link::Link,
        names::Names,
        script::{CHANGES, Call},
    },
    store::{KeyId, StoreError},
};
use quick_cache::sync::Cache;
use smol_str::SmolStr;
use std::{
    sync::{Mutex, MutexGuard, PoisonError},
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

#[derive(Clone)]
struct AccountCopy {
    /// A key is good only with the copy under which it was checked.
    serial: u64,
    read_at: u64,
    record: AccountRecord,
}

#[derive(Default)]
struct Progress {
    /// Rises whenever a copy is dropped. A reply that was asked for before that is not kept.
    generation: u64,
    last_serial: u64,
    changes_seen: u64,
}

pub(super) struct Accounts {
    by_name: Cache<SmolStr, AccountCopy>,
    /// Only keys that Redis has found valid, so guesses take no room.
    by_key: Cache<KeyId, (SmolStr, u64)>,
    /// Held by whatever changes the caches, never by a decision from memory.
    progress: Mutex<Progress>,
}

impl Accounts {
    pub(super) fn new() -> Accounts {
        Accounts {
            by_name: Cache::new(MOST_ACCOUNTS),
            by_key: Cache::new(MOST_KEYS),
            progress: Mutex::default(),
        }
    }

    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn copy(&self, name: &str, now: u64) -> Option<AccountCopy> {
        self.by_name
            .get(name)
            .filter(|copy| now < copy.read_at + LONGEST_KEPT)
    }

    pub(super) fn find(&self, subject: Subject<'_>, now: u64) -> Option<(SmolStr, AccountRecord)> {
        let (name, serial) = match subject.key() {
            Some(key) => self
                .by_key
                .get(&key)
                .map(|(name, serial)| (name, Some(serial)))?,
            None => (subject.name()?.into(), None),
        };
        let copy = self.copy(&name, now)?;
        serial
            .is_none_or(|serial| serial == copy.serial)
            .then_some((name, copy.record))
    }

    /// Whose it was last, whether or not that still holds.
    pub(super) fn name_of(&self, subject: Subject<'_>) -> Option<SmolStr> {
        let by_key = || Some(self.by_key.get(&subject.key()?)?.0);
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
        let mut progress = self.progress();
        if progress.generation != generation {
            return;
        }
        let kept = self.copy(name, sent).filter(|copy| copy.record == *record);
        let serial = kept.map_or_else(
            || {
                progress.last_serial += 1;
                let copy = AccountCopy {
                    serial: progress.last_serial,
                    read_at: sent,
                    record: record.clone(),
                };
                self.by_name.insert(name.clone(), copy);
                progress.last_serial
            },
            |copy| copy.serial,
        );
        if let Some(key) = key {
            self.by_key.insert(key, (name.clone(), serial));
        }
    }

    pub(super) fn forget_key(&self, key: KeyId) {
        self.by_key.remove(&key);
    }

    pub(super) fn forget(&self, account: Option<&str>) {
        let mut progress = self.progress();
        progress.generation += 1;
        match account {
            Some(name) => drop(self.by_name.remove(name)),
            None => self.by_name.clear(),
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
