//! Where windows are counted.

#[cfg(feature = "redis")]
use crate::redis::RedisStore;
use crate::{Limiter, Policy, pipeline::Backend};
use std::fmt;

/// Where a layer counts: in a [`Limiter`] of this process, or in a store that a fleet shares.
/// Both convert into it.
#[derive(Clone)]
pub struct Windows(pub(super) Place);

#[derive(Clone)]
pub(super) enum Place {
    Local(Limiter),
    #[cfg(feature = "redis")]
    Redis(RedisStore),
}

impl Windows {
    #[inline]
    pub(super) fn with_policy<T>(&self, read: impl Fn(&Policy) -> T) -> T {
        match &self.0 {
            Place::Local(limiter) => limiter.with_policy(read),
            #[cfg(feature = "redis")]
            Place::Redis(store) => store.with_policy(read),
        }
    }

    #[inline]
    pub(super) fn local(&self) -> Option<&Limiter> {
        match &self.0 {
            Place::Local(limiter) => Some(limiter),
            #[cfg(feature = "redis")]
            Place::Redis(_) => None,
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
