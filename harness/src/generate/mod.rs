//! Seeded traffic, for `ringlimit simulate`, tests and benchmarks. A seed gives the same traffic
//! on every platform.

mod scenario;
mod script;
mod small;

pub use scenario::Scenario;
pub use small::SmallTrace;

use indexmap::IndexSet;
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use std::net::{IpAddr, Ipv4Addr};

/// A generator whose output is the same on every platform.
pub type Rng = Xoshiro256PlusPlus;

pub fn rng(seed: u64) -> Rng {
    Rng::seed_from_u64(seed)
}

/// `count` distinct IPv4 addresses, in random order.
pub fn addresses(count: usize, seed: u64) -> Vec<IpAddr> {
    let mut rng = rng(seed);
    let mut found = IndexSet::with_capacity(count);
    while found.len() < count {
        found.insert(rng.random::<u32>());
    }
    let address = |bits| IpAddr::from(Ipv4Addr::from_bits(bits));
    found.into_iter().map(address).collect()
}

/// The shape of a stream of requests that have no times.
#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub addresses: usize,
    pub accounts: usize,
    /// The share of requests, from 0 to 1, whose action is `cancel`.
    pub limited_share: f64,
}

/// One request of a [`Workload`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Call {
    pub ip: IpAddr,
    /// An index below [`Workload::accounts`].
    pub account: usize,
    /// `cancel` or nothing.
    pub action: Option<&'static str>,
}

impl Workload {
    /// An endless stream that picks addresses and accounts evenly. Its addresses are those of
    /// [`addresses`] under the same seed.
    pub fn calls(self, seed: u64) -> impl Iterator<Item = Call> {
        let addresses = addresses(self.addresses, seed);
        let mut rng = rng(!seed);
        std::iter::repeat_with(move || Call {
            ip: addresses[rng.random_range(0..addresses.len())],
            account: rng.random_range(0..self.accounts.max(1)),
            action: rng.random_bool(self.limited_share).then_some("cancel"),
        })
    }
}
