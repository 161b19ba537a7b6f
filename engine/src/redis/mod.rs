//! Windows, and if wanted accounts, keys and the ledger, shared by a fleet through Redis or Valkey.
//!
//! A [`RedisStore`] takes the place of a [`Limiter`](crate::Limiter). A host with its own keys and
//! billing shares only the windows:
//!
//! ```no_run
//! use ringlimit::redis::{HostAccount, RedisStore};
//!
//! # async fn decide(peer: std::net::IpAddr) -> Result<(), Box<dyn std::error::Error>> {
//! let store = RedisStore::builder("redis://127.0.0.1:6379").connect().await?;
//! let decision = match store.admit_ip(Some(peer), None).await? {
//!     Err(refusal) => refusal,
//!     Ok(admitted) => {
//!         let account = HostAccount::new("acme").with_spend("12.50".parse()?);
//!         admitted.charge(account, Some("cancel"), 1).await?.decision()
//!     }
//! };
//! # Ok(()) }
//! ```
//!
//! To keep accounts in Redis too, use [`RedisStore::add_key`], [`RedisStore::record`] and
//! [`Admitted::charge_key`].

mod accounts;
mod backend;
mod builder;
mod cluster;
mod decide;
mod fleet;
mod health;
mod import;
mod keys;
mod link;
mod lists;
mod names;
mod node;
mod outage;
mod recent;
mod reply;
mod rules;
mod script;
mod simulation;
mod steps;
mod warnings;
mod windows;

pub use builder::RedisStoreBuilder;
pub use decide::{Admitted, Charged, HostAccount};
pub use outage::OnOutage;
#[doc(hidden)]
pub use simulation::Simulation;

use crate::{Error, Policy, store::KeyId};
use arc_swap::ArcSwap;
use std::{
    fmt,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

/// Decides requests in Redis or Valkey, on the store's clock.
///
/// Clones are cheap and share one connection to each server, which is made anew after a failure.
/// Every call has a deadline, and none that may have run is sent again. Any write makes its
/// account, and holds on every node from its next request.
#[derive(Clone)]
pub struct RedisStore(Arc<Shared>);

struct Shared {
    link: link::Link,
    names: names::Names,
    deadline: Duration,
    rules: ArcSwap<rules::Rules>,
    /// Held by a swap, never by a decision.
    swapping: Mutex<()>,
    /// The account of each key, and when it was last used. Kept for a cluster and for outages.
    keys: recent::Recent<KeyId, (Arc<str>, Instant)>,
    /// Ledger writes queue here, and not in Redis ahead of decisions.
    writes: tokio::sync::Semaphore,
    standby: Option<outage::Standby>,
    /// The second that stands in for the store's clock.
    simulated: Option<AtomicU32>,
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
    /// except those of actions that are no longer limited.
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
        self.0.rules.store(Arc::new(previous.followed_by(policy)));
        Ok(())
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

    /// As [`Limiter::overflowed_requests`](crate::Limiter::overflowed_requests), for that table.
    pub fn overflowed_requests(&self) -> u64 {
        let standby = self.0.standby.as_ref();
        standby.map_or(0, |standby| standby.limiter.overflowed_requests())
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
