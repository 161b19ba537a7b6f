//! Limitador.

use super::{
    ApiKey, Contender, Keys, Setup,
    quotas::{AnyKey, Library, OneKey, Quotas},
};
use crate::cases::MINUTE;
use limitador::limit::{Limit, Namespace};
use std::{collections::HashMap, net::IpAddr, time::Duration};

/// In memory, with room for every key, and one call for all of a request's limits. It takes
/// keys only as text, and a limit applies to the requests that have its variable.
pub struct Limitador {
    limiter: limitador::RateLimiter,
    namespace: Namespace,
    ids: Keys<String>,
}

impl Limitador {
    fn with(
        limits: impl Iterator<Item = (&'static str, u32, Duration)>,
        ids: Keys<String>,
    ) -> Self {
        let (limiter, namespace) = (
            limitador::RateLimiter::new(4_000_000),
            Namespace::from("api"),
        );
        for (variable, limit, period) in limits {
            let variable = variable.try_into().expect("a plain variable");
            let (limit, seconds) = (limit.into(), period.as_secs());
            limiter.add_limit(Limit::new(
                namespace.clone(),
                limit,
                seconds,
                [],
                [variable],
            ));
        }
        Self {
            limiter,
            namespace,
            ids,
        }
    }

    fn admits(&self, values: impl IntoIterator<Item = (&'static str, String)>, cost: u64) -> bool {
        let values = values.into_iter().map(|(name, it)| (name.to_owned(), it));
        let context = HashMap::from_iter(values).into();
        let result = (self.limiter).check_rate_limited_and_update(&self.namespace, &context, cost);
        !result.expect("memory does not fail").limited
    }
}

impl Library for Limitador {
    type Keyed<K: AnyKey> = Self;
    type Unkeyed = OneKey<Self>;
}

impl<K: AnyKey> Quotas<K> for Limitador {
    fn new(quotas: &[(u32, Duration)], _: usize) -> Self {
        let limits = quotas
            .iter()
            .map(|&(limit, period)| ("client", limit, period));
        Self::with(limits, Keys::default())
    }

    fn check_n(&self, key: &K, cost: u32) -> bool {
        self.admits([("client", key.to_string())], cost.into())
    }
}

impl Contender for Limitador {
    fn new(setup: Setup) -> Self {
        let layers = [
            ("client", setup.limits.ip, MINUTE),
            ("account", setup.limits.account, MINUTE),
            ("cancelling", setup.limits.cancel, MINUTE),
        ];
        let needed = if setup.accounts > 0 { 3 } else { 1 };
        Self::with(layers.into_iter().take(needed), setup.ids())
    }

    fn address(&self, ip: IpAddr) -> bool {
        self.admits([("client", ip.to_string())], 1)
    }

    fn text(&self, key: &String) -> bool {
        self.admits([("client", key.clone())], 1)
    }

    fn three_layers(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        self.ids.get(key).is_some_and(|id| {
            let cancelling = (action == Some("cancel")).then(|| ("cancelling", id.clone()));
            let always = [("client", ip.to_string()), ("account", id.clone())];
            self.admits(always.into_iter().chain(cancelling), 1)
        })
    }

    fn three_layers_by_id(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        self.three_layers(ip, key, action)
    }
}
