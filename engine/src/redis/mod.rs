//! Windows, and if wanted accounts, keys and the ledger, shared by a fleet through Redis or Valkey.
//!
//! A [`RedisStore`] takes the place of a [`Limiter`](crate::Limiter). A host with its own keys and
//! billing shares only the windows:
//!
//! ```no_run
//! use ringlimit::{Caller, Request, redis::RedisStore};
//!
//! # async fn decide(peer: std::net::IpAddr) -> Result<(), Box<dyn std::error::Error>> {
//! let store = RedisStore::builder("redis://127.0.0.1:6379").connect().await?;
//! let request = Request::new().address(peer).action("cancel");
//! let caller = Caller::named("acme").with_spend("12.50".parse()?);
//! let report = store.decide(&request, caller).await?;
//! # Ok(()) }
//! ```
//!
//! To keep accounts in Redis too, use [`RedisStore::add_key`], [`RedisStore::record`] and
//! [`Caller::stored_key`](crate::Caller::stored_key).

mod accounts;
mod backend;
mod builder;
mod ceiling;
mod clock;
mod cluster;
mod counters;
mod counting;
mod endpoint;
mod fleet;
mod health;
mod import;
mod join;
mod keyed;
mod keys;
mod link;
mod lists;
mod local;
mod names;
mod node;
mod outage;
mod places;
mod script;
mod seen;
mod settle;
mod steps;
mod support;
#[cfg(feature = "tower")]
mod tickets;
mod warnings;

pub use builder::RedisStoreBuilder;
pub use counters::Counters;
pub(crate) use counting::rules::StorePolicy;
#[cfg(feature = "wait")]
pub use keyed::RedisWaiting;
pub use keyed::{RedisKeyedLimiter, RedisKeyedReservation};
pub use local::Counting;
pub use outage::OnOutage;
#[cfg(feature = "tower")]
pub(crate) use tickets::TicketClaim;

use crate::{Error, Policy, store::StoreError};
use arc_swap::ArcSwap;
use counting::batch::Batches;
use futures_util::future::try_join_all;
use script::Call;
use std::{
    fmt,
    sync::{Arc, Mutex, OnceLock, PoisonError, atomic::Ordering::Relaxed},
    time::Duration,
};

/// Decides requests in Redis or Valkey, on the store's clock.
///
/// Clones are cheap and share one connection to each server, which is made anew after a failure.
/// Every call has a deadline, and no charge counts twice. Writing to an account that does not
/// exist creates it. A write holds on every node from its next request, or within 1 s on other
/// nodes that count [locally first](Counting::LocalFirst).
#[derive(Clone)]
pub struct RedisStore(Arc<Shared>);

struct Shared {
    link: Arc<link::Link>,
    names: names::Names,
    deadline: Duration,
    rules: ArcSwap<StorePolicy>,
    /// Held by a swap, never by a decision.
    swapping: Mutex<()>,
    batches: Arc<Batches>,
    /// Kept for a cluster, for outages, and for requests with a body.
    keys: seen::SeenKeys,
    records: counting::assume::SeenRecords,
    places: Arc<places::Keeper>,
    /// Ledger writes queue here, and not in Redis ahead of decisions.
    writes: tokio::sync::Semaphore,
    /// Runs settlements, which any thread may start.
    runtime: tokio::runtime::Handle,
    /// Has a receiver for each settlement that is under way.
    settling: tokio::sync::watch::Sender<()>,
    counts: counters::LiveCounters,
    ceiling: ceiling::Ceiling,
    standby: Option<outage::Standby>,
    /// Only under [`Counting::LocalFirst`], once the store has joined.
    batch_sender: OnceLock<Arc<local::BatchSender>>,
}

impl Shared {
    #[inline]
    fn local(&self) -> Option<&local::Local> {
        self.batch_sender
            .get()
            .map(|batch_sender| &batch_sender.local)
    }

    /// The clock of local decisions, which exact counting does not read.
    #[inline]
    fn now(&self) -> u64 {
        self.batch_sender
            .get()
            .map_or(0, |batch_sender| batch_sender.now())
    }
}

impl RedisStore {
    /// Starts a store at `redis://[USER:PASSWORD@]HOST[:PORT][/DB]`, or `rediss://` for TLS.
    /// For a cluster, name any one of its nodes.
    pub fn builder(url: &str) -> RedisStoreBuilder {
        RedisStoreBuilder::new(url)
    }

    /// The policy in force on this node.
    pub fn policy(&self) -> Policy {
        self.0.rules.load().policy.clone()
    }

    /// Swaps this node's policy, from the next request on. Windows keep what they have counted,
    /// except those of actions and named limits that it drops.
    ///
    /// # Errors
    /// If it would change `strict` or `ipv6_prefix`.
    pub fn set_policy(&self, policy: Policy) -> Result<(), Error> {
        let swapping = self.0.swapping.lock();
        let _swapping = swapping.unwrap_or_else(PoisonError::into_inner);
        let previous = self.0.rules.load();
        previous.policy.check_swap(&policy)?;
        if let Some(standby) = &self.0.standby {
            standby.limiter.set_policy(policy.clone())?;
        }
        let rules = previous.followed_by(policy, &self.0.link.clock);
        self.0.rules.store(Arc::new(rules));
        Ok(())
    }

    /// Sends Redis the charges, settlements and freed places that it does not have yet, and waits
    /// until it has them. Call it before the process ends, once the last request has been answered.
    ///
    /// # Errors
    /// If Redis has not confirmed them all within four deadlines.
    pub async fn flush(&self) -> Result<(), StoreError> {
        let sent = async {
            self.0.places.flush().await;
            self.0.settling.closed().await;
            if let Some(batch_sender) = self.0.batch_sender.get() {
                batch_sender.flush().await;
            }
        };
        let sent = tokio::time::timeout(4 * self.0.deadline, sent).await;
        sent.map_err(|_| {
            StoreError::unavailable("Redis has not confirmed this node's last charges")
        })
    }

    /// Deletes everything under this store's [prefix](RedisStoreBuilder::prefix), for a test that
    /// cleans up after itself. Accounts, keys and the ledger go too.
    ///
    /// # Errors
    /// If Redis fails. A part may then be deleted.
    pub async fn delete_all(self) -> Result<(), StoreError> {
        let link = &self.0.link;
        let mut scan = link.scan(self.0.names.everything());
        while let Some(keys) = scan.next().await? {
            let calls: Vec<_> = keys.iter().map(|key| Call::plain("UNLINK", key)).collect();
            let deletions = calls
                .iter()
                .map(|call| link.call::<()>(call, link::PATIENT));
            try_join_all(deletions.collect::<Vec<_>>()).await?;
        }
        Ok(())
    }

    /// How much this node has decided without Redis, and why it asked for the rest.
    pub fn counters(&self) -> Counters {
        let oldest_unsent = self
            .0
            .local()
            .map_or(0, |local| local.unsent_for(self.0.now()));
        self.0.counts.read(Duration::from_millis(oldest_unsent))
    }

    /// How many steps this node has decided alone under [`OnOutage::Local`]. A request has one
    /// step for its address and one for its account.
    pub fn local_decisions(&self) -> u64 {
        let standby = self.0.standby.as_ref();
        standby.map_or(0, |standby| standby.decisions.load(Relaxed))
    }

    /// As [`Limiter::tracked_addresses`](crate::Limiter::tracked_addresses), for the table that
    /// [`OnOutage::Local`] keeps. 0 without it.
    pub fn tracked_addresses(&self) -> usize {
        let standby = self.0.standby.as_ref();
        standby.map_or(0, |standby| standby.limiter.tracked_addresses())
    }

    /// How often this node has kept a charge itself because Redis was at its
    /// [ceiling](RedisStoreBuilder::max_addresses), plus the
    /// [overflow](crate::Limiter::overflowed_requests) of the table for outages.
    pub fn overflowed_requests(&self) -> u64 {
        let standby = self.0.standby.as_ref();
        self.0.ceiling.overflowed() + standby.map_or(0, |it| it.limiter.overflowed_requests())
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore")
            .field("cluster", &self.0.link.is_cluster())
            .field("deadline", &self.0.deadline)
            .finish_non_exhaustive()
    }
}
