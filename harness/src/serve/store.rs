//! SQLite or Redis, behind one set of operations.

use super::{
    Args,
    args::{Counting, OnOutage},
    stderr,
    window_file::{self, WindowFile},
};
use anyhow::Result;
use ringlimit::{
    AccountStatus, AccountWindow, Limiter, Policy,
    http::{RateLimitLayer, Windows},
    redis::{self, RedisStore},
    sqlite::SqliteStore,
    store::{KeyId, LedgerEntry, Page, RecordedEntry, StoreError},
};
use std::{sync::Arc, time::Duration};
use tokio::{sync::Mutex, task::spawn_blocking};

#[derive(Clone)]
pub(super) enum Store {
    Sqlite(Local),
    Redis(RedisStore),
}

#[derive(Clone)]
pub(super) struct Local {
    pub(super) limiter: Limiter,
    pub(super) window_file: Arc<WindowFile>,
    store: SqliteStore,
    /// The file takes one call at a time, so the others wait here and not in a thread each.
    turn: Arc<Mutex<()>>,
}

impl Local {
    fn open(args: &Args, policy: Policy) -> Result<Local> {
        let builder = || Limiter::builder().max_addresses(args.max_addresses);
        // A wrong ceiling is refused before any file is made.
        builder().build()?;
        let store = SqliteStore::open_within(&args.db, args.timeout, || {
            let mut builder = builder().policy(policy);
            if let Some(saved) = window_file::read(&args.db) {
                builder = builder.restore(saved);
            }
            anyhow::Ok(builder.build()?)
        })?;
        let limiter = store.limiter().clone();
        Ok(Local {
            window_file: WindowFile::keep(&args.db, limiter.clone())?,
            limiter,
            store,
            turn: Arc::default(),
        })
    }

    /// The next process reads the windows as soon as it has the database.
    async fn close(&self) -> Result<(), StoreError> {
        let window_file = self.window_file.clone();
        let close = move |store: &SqliteStore| {
            window_file.close();
            store.close()
        };
        self.on_disk(close).await
    }

    async fn on_disk<T: Send + 'static>(
        &self,
        call: impl FnOnce(&SqliteStore) -> T + Send + 'static,
    ) -> T {
        let (store, turn) = (self.store.clone(), self.turn.clone().lock_owned().await);
        let called = spawn_blocking(move || (call(&store), drop(turn)).0).await;
        called.expect("it is not cancelled, and the store does not panic")
    }
}

/// The same call on either store. The names before `=>` are copied for SQLite's thread.
macro_rules! on_either {
    ($store:expr, $($text:ident),* => $method:ident($($argument:expr),*)) => {
        match $store {
            Store::Sqlite(local) => {
                $(let $text = $text.to_owned();)*
                let call = move |store: &SqliteStore| {
                    $(let $text = $text.as_str();)*
                    store.$method($($argument),*)
                };
                local.on_disk(call).await
            }
            Store::Redis(store) => store.$method($($argument),*).await,
        }
    };
}

async fn warn_of_redis(store: &RedisStore) {
    for warning in store.warnings().await {
        stderr::warn(&warning);
    }
}

async fn tell_of_joining(store: RedisStore) {
    stderr::warn("starting without Redis, so --on-outage holds until it answers");
    while !store.has_joined() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    stderr::note("Redis has answered, and this node has joined its fleet");
    warn_of_redis(&store).await;
}

impl Store {
    pub(super) async fn open(args: Arc<Args>, policy: Policy) -> Result<Store> {
        let Some(url) = &args.redis else {
            let local = spawn_blocking(move || Local::open(&args, policy)).await?;
            return local.map(Store::Sqlite);
        };
        let mut builder = RedisStore::builder(url)
            .policy(policy)
            .max_addresses(args.max_addresses)
            .deadline(args.redis_deadline)
            .counting(match args.counting {
                Counting::Exact => redis::Counting::Exact,
                Counting::LocalFirst => redis::Counting::LocalFirst,
            })
            .join_later(true)
            .on_warning(stderr::warn)
            .on_outage(match args.on_outage {
                OnOutage::Refuse => redis::OnOutage::Refuse,
                OnOutage::Local => redis::OnOutage::Local,
            });
        if let Some(prefix) = &args.redis_prefix {
            builder = builder.prefix(prefix);
        }
        let store = builder.connect().await?;
        match store.has_joined() {
            true => warn_of_redis(&store).await,
            false => drop(tokio::spawn(tell_of_joining(store.clone()))),
        }
        Ok(Store::Redis(store))
    }

    /// For a clean stop.
    pub(super) async fn close(&self) -> Result<(), StoreError> {
        match self {
            Store::Sqlite(local) => local.close().await,
            Store::Redis(store) => {
                if let Err(error) = store.flush().await {
                    stderr::warn(&format!("the last charges did not reach Redis: {error}"));
                }
                Ok(())
            }
        }
    }

    /// A layer for the keys in this store.
    pub(super) fn layer(&self) -> RateLimitLayer {
        match self.clone() {
            Store::Sqlite(Local { limiter, store, .. }) => {
                RateLimitLayer::new(limiter, move |call| store.find_key(call.key()?))
            }
            Store::Redis(store) => store.layer(),
        }
    }

    pub(super) fn windows(&self) -> Windows {
        match self.clone() {
            Store::Sqlite(local) => local.limiter.into(),
            Store::Redis(store) => store.into(),
        }
    }

    pub(super) fn policy(&self) -> Policy {
        match self {
            Store::Sqlite(local) => local.limiter.policy(),
            Store::Redis(store) => store.policy(),
        }
    }

    pub(super) fn set_policy(&self, policy: Policy) -> Result<(), ringlimit::Error> {
        match self {
            Store::Sqlite(local) => local.limiter.set_policy(policy),
            Store::Redis(store) => store.set_policy(policy),
        }
    }

    pub(super) fn overflowed_addresses(&self) -> u64 {
        match self {
            Store::Sqlite(local) => local.limiter.overflowed_requests(),
            Store::Redis(store) => store.overflowed_requests(),
        }
    }

    /// A figure of each named limit that has a table in this process.
    pub(super) fn of_each_limit<T>(
        &self,
        read: impl Fn(&Limiter, &str) -> Option<T>,
    ) -> Vec<(&'static str, T)> {
        let Store::Sqlite(Local { limiter, .. }) = self else {
            return Vec::new();
        };
        let policy = limiter.policy();
        let names = policy.limits().iter().map(|limit| limit.name());
        Vec::from_iter(names.filter_map(|name| Some((name, read(limiter, name)?))))
    }

    pub(super) async fn ping(&self) -> Result<(), StoreError> {
        match self {
            Store::Sqlite(_) => Ok(()),
            Store::Redis(store) => store.ping().await,
        }
    }

    pub(super) async fn status(&self, account: &str) -> Result<AccountStatus, StoreError> {
        match self {
            Store::Sqlite(local) => local.store.status(account),
            Store::Redis(store) => store.status(account).await,
        }
    }

    pub(super) async fn account_windows(
        &self,
        account: &str,
    ) -> Result<Vec<AccountWindow>, StoreError> {
        match self {
            Store::Sqlite(local) => local.store.windows(account),
            Store::Redis(store) => store.windows(account).await,
        }
    }

    pub(super) async fn clear_windows(&self, account: &str) -> Result<(), StoreError> {
        on_either!(self, account => clear_windows(account))
    }

    pub(super) async fn set_plan(
        &self,
        account: &str,
        plan: Option<String>,
    ) -> Result<AccountStatus, StoreError> {
        on_either!(self, account => set_plan(account, plan.as_deref()))
    }

    pub(super) async fn add_key(&self, account: &str, key: &str) -> Result<KeyId, StoreError> {
        on_either!(self, account, key => add_key(account, key))
    }

    pub(super) async fn revoke_key(&self, id: KeyId) -> Result<(), StoreError> {
        on_either!(self, => revoke_key(id))
    }

    pub(super) async fn record(
        &self,
        account: &str,
        entry: LedgerEntry,
    ) -> Result<AccountStatus, StoreError> {
        on_either!(self, account => record(account, &entry))
    }

    pub(super) async fn set_override(
        &self,
        account: &str,
        rpm: Option<u32>,
    ) -> Result<AccountStatus, StoreError> {
        on_either!(self, account => set_override(account, rpm))
    }

    pub(super) async fn accounts(
        &self,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<String>, StoreError> {
        on_either!(self, => accounts(after.as_deref(), limit))
    }

    pub(super) async fn keys(
        &self,
        account: &str,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<KeyId>, StoreError> {
        on_either!(self, account => keys(account, after.as_deref(), limit))
    }

    pub(super) async fn ledger(
        &self,
        account: &str,
        after: Option<String>,
        limit: usize,
    ) -> Result<Page<RecordedEntry>, StoreError> {
        on_either!(self, account => ledger(account, after.as_deref(), limit))
    }
}
