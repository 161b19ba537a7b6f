//! SQLite or Redis, behind one set of operations.

mod accounts;

use super::{
    Args,
    args::{Counting, OnOutage},
    policy::warn_of_dormant,
    stderr,
    window_file::{self, WindowFile},
};
use anyhow::Result;
use ringlimit::{
    Limiter, Policy,
    http::{RateLimitLayer, Windows},
    redis::{self, RedisStore},
    sqlite::{SqliteStore, StoredFirst},
    store::StoreError,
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
    /// Only where requests bring terms.
    stored_first: Option<StoredFirst>,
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
        warn_of_dormant(&limiter.dormant_limits(), &limiter.policy());
        let stored_first = args.takes_given_terms().then(|| store.stored_first());
        Ok(Local {
            stored_first: stored_first.transpose()?,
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

async fn warn_of_redis(store: &RedisStore) {
    for warning in store.warnings().await {
        stderr::warn(&warning);
    }
    let earlier = store.record_limits().await.unwrap_or_default();
    warn_of_dormant(&earlier, &store.policy());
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
            .stored_first(args.takes_given_terms())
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

    /// Tells the next node that starts on Redis which limits were in force.
    pub(super) fn record_limits(&self) {
        if let Store::Redis(store) = self.clone() {
            tokio::spawn(async move { store.record_limits().await });
        }
    }
}
