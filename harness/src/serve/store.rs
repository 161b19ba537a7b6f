//! SQLite or Redis, behind one set of operations.

use super::{Args, args::OnOutage, log};
use anyhow::Result;
use ringlimit::{
    AccountStatus, Limiter, Policy,
    http::RateLimitLayer,
    redis::{self, RedisStore},
    sqlite::SqliteStore,
    store::{KeyId, LedgerEntry, StoreError},
};
use tokio::task::block_in_place;

#[derive(Clone)]
pub(super) enum Store {
    Sqlite(SqliteStore, Limiter),
    Redis(RedisStore),
}

pub(super) struct Gauges {
    pub(super) tracked_addresses: usize,
    pub(super) overflowed_requests: u64,
    pub(super) outage_decisions: u64,
}

/// The same call on either store. One that waits for the disk first hands its thread's other
/// tasks to another, so that decisions go on.
macro_rules! on_either {
    ($store:expr, $method:ident($($argument:expr),*)) => {
        match $store {
            Store::Sqlite(store, _) => block_in_place(|| store.$method($($argument),*)),
            Store::Redis(store) => store.$method($($argument),*).await,
        }
    };
}

impl Store {
    pub(super) async fn open(args: &Args, policy: Policy) -> Result<Store> {
        let Some(url) = &args.redis else {
            let limiter = Limiter::builder()
                .policy(policy)
                .max_addresses(args.max_addresses)
                .build()?;
            return Ok(Store::Sqlite(
                SqliteStore::open(&args.db, &limiter)?,
                limiter,
            ));
        };
        let store = RedisStore::builder(url)
            .policy(policy)
            .max_addresses(args.max_addresses)
            .deadline(args.redis_deadline)
            .on_outage(match args.on_outage {
                OnOutage::Refuse => redis::OnOutage::Refuse,
                OnOutage::Local => redis::OnOutage::Local,
            })
            .connect()
            .await?;
        for warning in store.warnings().await {
            log::warn(&warning);
        }
        Ok(Store::Redis(store))
    }

    pub(super) fn layer(&self) -> RateLimitLayer {
        match self.clone() {
            Store::Sqlite(store, limiter) => {
                RateLimitLayer::new(limiter, move |call| store.find_key(call.key()?))
            }
            Store::Redis(store) => store.layer(),
        }
    }

    pub(super) fn set_policy(&self, policy: Policy) -> Result<(), ringlimit::Error> {
        match self {
            Store::Sqlite(_, limiter) => limiter.set_policy(policy),
            Store::Redis(store) => store.set_policy(policy),
        }
    }

    /// This reads the whole table of addresses.
    pub(super) fn gauges(&self) -> Gauges {
        block_in_place(|| match self {
            Store::Sqlite(_, limiter) => Gauges {
                tracked_addresses: limiter.tracked_addresses(),
                overflowed_requests: limiter.overflowed_requests(),
                outage_decisions: 0,
            },
            Store::Redis(store) => Gauges {
                tracked_addresses: store.tracked_addresses(),
                overflowed_requests: store.overflowed_requests(),
                outage_decisions: store.local_decisions(),
            },
        })
    }

    pub(super) async fn ping(&self) -> Result<(), StoreError> {
        match self {
            Store::Sqlite(..) => Ok(()),
            Store::Redis(store) => store.ping().await,
        }
    }

    pub(super) async fn status(&self, account: &str) -> Result<AccountStatus, StoreError> {
        on_either!(self, status(account))
    }

    pub(super) async fn add_key(&self, account: &str, key: &str) -> Result<KeyId, StoreError> {
        on_either!(self, add_key(account, key))
    }

    pub(super) async fn revoke_key(&self, id: KeyId) -> Result<(), StoreError> {
        on_either!(self, revoke_key(id))
    }

    pub(super) async fn record(
        &self,
        account: &str,
        entry: &LedgerEntry,
    ) -> Result<AccountStatus, StoreError> {
        on_either!(self, record(account, entry))
    }

    pub(super) async fn set_override(
        &self,
        account: &str,
        rpm: Option<u32>,
    ) -> Result<AccountStatus, StoreError> {
        on_either!(self, set_override(account, rpm))
    }
}
