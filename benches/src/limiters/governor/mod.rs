//! governor, with its defaults and at its best. Unlike ringlimit, it keeps an action's charge
//! when the account refuses, and by id it has one limit for all accounts.

pub mod cases;

use super::{ApiKey, Contender, Keys, Setup};
use crate::cases::MINUTE;
use governor::{
    Quota, RateLimiter,
    clock::{Clock, DefaultClock, QuantaUpkeepClock},
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed, keyed::DashMapStateStore},
};
use std::{
    hash::{BuildHasher, Hash},
    hint::black_box,
    net::IpAddr,
    sync::{Arc, LazyLock},
    time::Duration,
};

pub trait Settings: 'static {
    type Clock: Clock + Send + Sync;
    type Hasher: BuildHasher + Clone + Default + Send + Sync;
    const ROOM_UP_FRONT: bool;

    fn clock() -> Self::Clock;
}

pub struct Defaults;

impl Settings for Defaults {
    type Clock = DefaultClock;
    type Hasher = std::hash::RandomState;
    const ROOM_UP_FRONT: bool = false;

    fn clock() -> DefaultClock {
        DefaultClock::default()
    }
}

/// foldhash, a clock that a thread updates, and room for every key.
pub struct Tuned;

impl Settings for Tuned {
    type Clock = QuantaUpkeepClock;
    type Hasher = foldhash::fast::RandomState;
    const ROOM_UP_FRONT: bool = true;

    fn clock() -> QuantaUpkeepClock {
        // A process can have only one.
        static UPKEEP: LazyLock<QuantaUpkeepClock> = LazyLock::new(|| {
            QuantaUpkeepClock::from_interval(Duration::from_millis(10)).expect("the first")
        });
        UPKEEP.clone()
    }
}

type Over<K, Store, C> = RateLimiter<K, Store, C, NoOpMiddleware<<C as Clock>::Instant>>;
type Direct<C> = Over<NotKeyed, InMemoryState, C>;
pub type Keyed<K, S, C = <S as Settings>::Clock> =
    Over<K, DashMapStateStore<K, <S as Settings>::Hasher>, C>;

fn quota(limit: u32, period: Duration) -> Quota {
    let steady = Quota::with_period(period / limit).expect("at most one a nanosecond");
    steady.allow_burst(limit.try_into().expect("the limit is not 0"))
}

fn store<K: Hash + Eq, S: Settings>(keys: usize) -> DashMapStateStore<K, S::Hasher> {
    let room = if S::ROOM_UP_FRONT { keys } else { 0 };
    DashMapStateStore::with_capacity_and_hasher(room, S::Hasher::default())
}

pub fn keyed<K, S, C>(limit: u32, keys: usize, clock: C) -> Keyed<K, S, C>
where
    K: Hash + Eq + Clone,
    S: Settings,
    C: Clock,
{
    RateLimiter::new(quota(limit, MINUTE), store::<K, S>(keys), clock)
}

/// An account's own limiters, which all its keys share.
struct Account<C: Clock> {
    requests: Direct<C>,
    cancels: Direct<C>,
}

pub struct Governor<S: Settings> {
    addresses: Keyed<IpAddr, S>,
    texts: Keyed<String, S>,
    accounts: Keyed<String, S>,
    cancels: Keyed<String, S>,
    handles: Keys<Arc<Account<S::Clock>>>,
    ids: Keys<String>,
}

impl<S: Settings> Contender for Governor<S> {
    fn new(setup: Setup) -> Self {
        let limits = setup.limits;
        let by_text = |limit, keys| keyed::<String, S, _>(limit, keys, S::clock());
        let direct = |limit| RateLimiter::direct_with_clock(quota(limit, MINUTE), S::clock());
        Self {
            addresses: keyed::<_, S, _>(limits.ip, setup.addresses, S::clock()),
            texts: by_text(limits.ip, setup.text_keys),
            accounts: by_text(limits.account, setup.accounts),
            cancels: by_text(limits.cancel, setup.accounts),
            handles: setup.keys(|_| {
                Arc::new(Account {
                    requests: direct(limits.account),
                    cancels: direct(limits.cancel),
                })
            }),
            ids: setup.ids(),
        }
    }

    #[inline(always)]
    fn address(&self, ip: IpAddr) -> bool {
        black_box(self.addresses.check_key(&ip)).is_ok()
    }

    #[inline(always)]
    fn text(&self, key: &String) -> bool {
        black_box(self.texts.check_key(key)).is_ok()
    }

    #[inline(always)]
    fn three_layers(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        let admits = |limiter: &Direct<S::Clock>| black_box(limiter.check()).is_ok();
        self.address(ip)
            && self.handles.get(key).is_some_and(|account| {
                (action != Some("cancel") || admits(&account.cancels)) && admits(&account.requests)
            })
    }

    #[inline(always)]
    fn three_layers_by_id(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        self.address(ip)
            && self.ids.get(key).is_some_and(|id| {
                let admits = |limiter: &Keyed<String, S>| black_box(limiter.check_key(id)).is_ok();
                (action != Some("cancel") || admits(&self.cancels)) && admits(&self.accounts)
            })
    }
}
