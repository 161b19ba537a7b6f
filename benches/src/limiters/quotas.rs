//! The cases in which a request has one key, for any limiter.

use crate::{
    cases::{Call, Case, Key, MINUTE},
    timing::Runner,
    traffic::{Request, Traffic},
};
use std::{fmt::Display, hash::Hash, net::IpAddr, time::Duration};

/// Some peers take keys only as text.
pub trait AnyKey: Hash + Eq + Clone + Display + Send + Sync + 'static {
    fn as_text(&self) -> Option<&str> {
        None
    }
}

impl AnyKey for u64 {}

impl AnyKey for IpAddr {}

impl AnyKey for String {
    fn as_text(&self) -> Option<&str> {
        Some(self)
    }
}

/// A limiter with the same quotas for every key. Each method tells whether it admitted.
pub trait Quotas<K>: Sync + 'static {
    fn new(quotas: &[(u32, Duration)], keys: usize) -> Self;

    fn of_case(case: &Case) -> Self
    where
        Self: Sized,
    {
        Self::new(&case.quotas(), case.keys)
    }

    fn check_n(&self, key: &K, cost: u32) -> bool;

    #[inline(always)]
    fn check(&self, key: &K) -> bool {
        self.check_n(key, 1)
    }

    /// Charges the cost, and gives half of it back if the limiter can.
    #[inline(always)]
    fn reserve(&self, key: &K, cost: u32) -> bool {
        self.check_n(key, cost)
    }
}

/// A library's best types for the job.
pub trait Library {
    type Keyed<K: AnyKey>: Quotas<K>;
    type Unkeyed: Quotas<()>;
}

/// One window, in a library that needs a key for it.
#[cfg(feature = "peers")]
pub struct OneKey<Q>(Q, String);

#[cfg(feature = "peers")]
impl<Q: Quotas<String>> Quotas<()> for OneKey<Q> {
    fn new(quotas: &[(u32, Duration)], keys: usize) -> Self {
        OneKey(Q::new(quotas, keys), "all".to_owned())
    }

    #[inline(always)]
    fn check_n(&self, (): &(), cost: u32) -> bool {
        self.0.check_n(&self.1, cost)
    }
}

/// A peer's host must cut an IPv6 address to its prefix itself, and an integer hashes fastest.
#[inline(always)]
pub fn network(address: IpAddr) -> u64 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => (address.to_bits() >> 64) as u64,
    }
}

/// The cases that need no accounts and no settling.
#[cfg(feature = "peers")]
pub fn with_one_key<L: Library>(case: &Case, traffic: &Traffic) -> Option<Box<dyn Runner>> {
    match case.call {
        _ if !case.group.has_rolling_windows() => None,
        Call::Check | Call::CheckN => Some(by_key::<L>(case, traffic)),
        Call::CheckIp => Some(by_address::<L>(case, traffic)),
        _ => None,
    }
}

/// What a peer does in place of `check_ip`.
pub fn by_address<L: Library>(case: &Case, traffic: &Traffic) -> Box<dyn Runner> {
    let (limiter, key) = (addresses::<L>(case), case.key);
    (traffic.requests).runner(move |r| limiter.check(&network(r.address(key))))
}

pub fn addresses<L: Library>(case: &Case) -> L::Keyed<u64> {
    Quotas::new(&[(case.ip_limit(), MINUTE)], case.keys)
}

/// The calls of a `KeyedLimiter`.
pub fn by_key<L: Library>(case: &Case, traffic: &Traffic) -> Box<dyn Runner> {
    // A key is either made from the request or borrowed from a table, hence a macro.
    macro_rules! runner {
        ($limiter:ty, |$r:ident| $key:expr) => {{
            let (limiter, requests) = (<$limiter as Quotas<_>>::of_case(case), &traffic.requests);
            match case.call {
                Call::Check => requests.runner(move |$r: &Request| limiter.check($key)),
                Call::Reserve => requests.runner(move |$r| limiter.reserve($key, $r.cost.into())),
                _ => requests.runner(move |$r| limiter.check_n($key, $r.cost.into())),
            }
        }};
    }
    let (key, texts) = (case.key, traffic.texts.clone());
    match key {
        Key::None => runner!(L::Unkeyed, |_request| &()),
        Key::Integer => runner!(L::Keyed<u64>, |r| &r.integer()),
        Key::Ipv4 | Key::Ipv6 => runner!(L::Keyed<IpAddr>, |r| &r.address(key)),
        Key::ShortText | Key::Text | Key::LongText => {
            runner!(L::Keyed<String>, |r| &texts[r.client as usize])
        }
    }
}
