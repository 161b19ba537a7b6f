//! pingora-limits.

use super::{
    ApiKey, Contender, Keys, Limits, Setup,
    quotas::{AnyKey, Library, OneKey, Quotas},
};
use crate::cases::MINUTE;
use pingora_limits::rate::Rate;
use std::{hash::Hash, hint::black_box, net::IpAddr, time::Duration};

/// A sketch for each layer. The default of 1,024 slots stays in the cache, which is its fastest.
pub struct Pingora<const SLOTS: usize = 1024> {
    limits: Limits,
    clients: Rate,
    accounts: Rate,
    cancels: Rate,
    numbers: Keys<usize>,
    ids: Keys<String>,
}

#[inline(always)]
fn admits(rate: &Rate, key: &impl Hash, limit: u32) -> bool {
    black_box(rate.observe(key, 1)) <= limit as isize
}

impl<const SLOTS: usize> Pingora<SLOTS> {
    #[inline(always)]
    fn account(&self, id: Option<&impl Hash>, action: Option<&str>) -> bool {
        id.is_some_and(|id| {
            (action != Some("cancel") || admits(&self.cancels, id, self.limits.cancel))
                && admits(&self.accounts, id, self.limits.account)
        })
    }
}

impl<const SLOTS: usize> Contender for Pingora<SLOTS> {
    fn new(setup: Setup) -> Self {
        let sketch = || Rate::new_with_estimator_config(MINUTE, 4, SLOTS);
        Self {
            limits: setup.limits,
            clients: sketch(),
            accounts: sketch(),
            cancels: sketch(),
            numbers: setup.keys(|account| account),
            ids: setup.ids(),
        }
    }

    #[inline(always)]
    fn address(&self, ip: IpAddr) -> bool {
        admits(&self.clients, &ip, self.limits.ip)
    }

    #[inline(always)]
    fn text(&self, key: &String) -> bool {
        admits(&self.clients, key, self.limits.ip)
    }

    #[inline(always)]
    fn three_layers(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        self.address(ip) && self.account(self.numbers.get(key), action)
    }

    #[inline(always)]
    fn three_layers_by_id(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        self.address(ip) && self.account(self.ids.get(key), action)
    }
}

/// A sketch for each quota, with its limit.
pub struct Sketches(Vec<(Rate, u32)>);

impl Library for Pingora {
    type Keyed<K: AnyKey> = Sketches;
    type Unkeyed = OneKey<Sketches>;
}

impl<K: AnyKey> Quotas<K> for Sketches {
    fn new(quotas: &[(u32, Duration)], _: usize) -> Self {
        let sketch = |&(limit, period): &_| (Rate::new(period), limit);
        Sketches(quotas.iter().map(sketch).collect())
    }

    #[inline(always)]
    fn check_n(&self, key: &K, cost: u32) -> bool {
        (self.0.iter())
            .all(|(rate, limit)| black_box(rate.observe(key, cost as isize)) <= *limit as isize)
    }
}
