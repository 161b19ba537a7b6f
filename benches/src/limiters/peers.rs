//! The peers, each as one keyed limit, and three of those chained.

use super::{ApiKey, Contender, Keys, Limits, keys};
use foldhash::fast::RandomState;
use governor::{
    DefaultKeyedRateLimiter, Quota, RateLimiter,
    clock::{QuantaInstant, QuantaUpkeepClock},
    middleware::NoOpMiddleware,
    state::keyed::DashMapStateStore,
};
use limitador::limit::{Limit, Namespace};
use pingora_limits::rate::Rate;
use std::{
    collections::HashMap, fmt::Display, hash::Hash, hint::black_box, net::IpAddr, sync::LazyLock,
    time::Duration,
};

const MINUTE: Duration = Duration::from_secs(60);

pub trait Keyed<K>: Sync {
    fn per_minute(limit: u32) -> Self;

    fn admits(&self, key: &K) -> bool;
}

fn quota(limit: u32) -> Quota {
    Quota::per_minute(limit.try_into().expect("the limit is not 0"))
}

/// governor as it comes.
pub struct Governor<K: Hash + Eq + Clone>(DefaultKeyedRateLimiter<K>);

impl<K: Hash + Eq + Clone + Send + Sync> Keyed<K> for Governor<K> {
    fn per_minute(limit: u32) -> Self {
        Self(RateLimiter::keyed(quota(limit)))
    }

    #[inline]
    fn admits(&self, key: &K) -> bool {
        black_box(self.0.check_key(key)).is_ok()
    }
}

/// governor with foldhash, and a clock that a thread updates.
pub struct TunedGovernor<K: Hash + Eq + Clone>(
    RateLimiter<
        K,
        DashMapStateStore<K, RandomState>,
        QuantaUpkeepClock,
        NoOpMiddleware<QuantaInstant>,
    >,
);

/// A process can have only one.
static UPKEEP: LazyLock<QuantaUpkeepClock> = LazyLock::new(|| {
    QuantaUpkeepClock::from_interval(Duration::from_millis(10)).expect("the first upkeep thread")
});

impl<K: Hash + Eq + Clone + Send + Sync> Keyed<K> for TunedGovernor<K> {
    fn per_minute(limit: u32) -> Self {
        Self(RateLimiter::dashmap_with_clock_and_hasher(
            quota(limit),
            UPKEEP.clone(),
            RandomState::default(),
        ))
    }

    #[inline]
    fn admits(&self, key: &K) -> bool {
        black_box(self.0.check_key(key)).is_ok()
    }
}

/// pingora-limits. Its default sketch of 1,024 slots stays in the cache, which is its fastest.
pub struct Pingora<const SLOTS: usize = 1024> {
    rate: Rate,
    limit: isize,
}

impl<K: Hash, const SLOTS: usize> Keyed<K> for Pingora<SLOTS> {
    fn per_minute(limit: u32) -> Self {
        Self {
            rate: Rate::new_with_estimator_config(MINUTE, 4, SLOTS),
            limit: limit as isize,
        }
    }

    #[inline]
    fn admits(&self, key: &K) -> bool {
        black_box(self.rate.observe(key, 1)) <= self.limit
    }
}

/// Limitador in memory, with room for every key. It takes keys only as text.
pub struct Limitador {
    limiter: limitador::RateLimiter,
    namespace: Namespace,
}

impl<K: Display> Keyed<K> for Limitador {
    fn per_minute(limit: u32) -> Self {
        let (limiter, namespace) = (
            limitador::RateLimiter::new(4_000_000),
            Namespace::from("api"),
        );
        let key = "key".try_into().expect("a plain variable");
        limiter.add_limit(Limit::new(
            namespace.clone(),
            limit.into(),
            MINUTE.as_secs(),
            [],
            [key],
        ));
        Self { limiter, namespace }
    }

    fn admits(&self, key: &K) -> bool {
        let context = HashMap::from([("key".to_owned(), key.to_string())]).into();
        let result = self
            .limiter
            .check_rate_limited_and_update(&self.namespace, &context, 1);
        !result.expect("memory does not fail").limited
    }
}

/// The three layers from a peer's parts. Unlike ringlimit it has one limit for all accounts,
/// and keeps an action's charge when the account refuses.
pub struct Chain<ByAddress, ById> {
    addresses: ByAddress,
    accounts: ById,
    cancels: ById,
    ids: Keys<u64>,
}

impl<ByAddress: Keyed<IpAddr>, ById: Keyed<u64>> Contender for Chain<ByAddress, ById> {
    fn new(limits: Limits, api_keys: &[ApiKey]) -> Self {
        Self {
            addresses: ByAddress::per_minute(limits.ip),
            accounts: ById::per_minute(limits.account),
            cancels: ById::per_minute(limits.cancel),
            ids: keys(api_keys, |id| id),
        }
    }

    #[inline]
    fn address(&self, ip: IpAddr) -> bool {
        self.addresses.admits(&ip)
    }

    #[inline]
    fn three_layers(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        let by_id =
            |id| (action != Some("cancel") || self.cancels.admits(id)) && self.accounts.admits(id);
        self.address(ip) && self.ids.get(key).is_some_and(by_id)
    }
}
