//! Where windows are counted.

#[cfg(feature = "redis")]
use crate::redis::{RedisStore, StorePolicy};
use crate::{Limiter, Policy, memory::HomedPolicy, sync::live::Lease};
use std::fmt;

/// Where a layer counts: in a [`Limiter`] of this process, or in a store that a fleet shares.
/// Both convert into it.
#[derive(Clone)]
pub struct Windows(Place);

#[derive(Clone)]
enum Place {
    Local(Limiter),
    #[cfg(feature = "redis")]
    Redis(RedisStore),
}

/// A place with the policy that was in force there when a request came.
pub(super) enum InForce<'a> {
    Local(&'a Limiter, Lease<HomedPolicy>),
    #[cfg(feature = "redis")]
    Redis(&'a RedisStore, std::sync::Arc<StorePolicy>),
}

impl InForce<'_> {
    #[inline]
    pub(super) fn policy(&self) -> &Policy {
        match self {
            InForce::Local(_, homed) => &homed.policy,
            #[cfg(feature = "redis")]
            InForce::Redis(_, rules) => &rules.policy,
        }
    }
}

impl Windows {
    #[cfg(feature = "redis")]
    pub(super) fn redis(&self) -> Option<&RedisStore> {
        match &self.0 {
            Place::Local(_) => None,
            Place::Redis(store) => Some(store),
        }
    }

    #[inline]
    pub(super) fn are_local(&self) -> bool {
        matches!(self.0, Place::Local(_))
    }

    #[inline]
    pub(super) fn in_force(&self) -> InForce<'_> {
        match &self.0 {
            Place::Local(limiter) => InForce::Local(limiter, limiter.store.policy()),
            #[cfg(feature = "redis")]
            Place::Redis(store) => InForce::Redis(store, store.rules()),
        }
    }
}

impl From<Limiter> for Windows {
    fn from(limiter: Limiter) -> Windows {
        Windows(Place::Local(limiter))
    }
}

#[cfg(feature = "redis")]
impl From<RedisStore> for Windows {
    fn from(store: RedisStore) -> Windows {
        Windows(Place::Redis(store))
    }
}

#[cfg(feature = "redis")]
impl RedisStore {
    /// A layer for the keys and accounts of this store.
    ///
    /// A host with its own keys shares only the windows, by giving the store to
    /// [`RateLimitLayer::new_async`](super::RateLimitLayer::new_async).
    pub fn layer(&self) -> super::RateLimitLayer {
        let resolver = super::config::Resolver::Store(self.clone());
        super::RateLimitLayer::assemble(self.clone().into(), resolver)
    }
}

impl fmt::Debug for Windows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::Local(limiter) => limiter.fmt(f),
            #[cfg(feature = "redis")]
            Place::Redis(store) => store.fmt(f),
        }
    }
}
