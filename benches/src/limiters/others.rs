//! pingora-limits and Limitador.

use super::{ApiKey, Contender, Keys, Limits, Setup};
use limitador::limit::{Limit, Namespace};
use pingora_limits::rate::Rate;
use std::{collections::HashMap, hash::Hash, hint::black_box, net::IpAddr, time::Duration};

const MINUTE: Duration = Duration::from_secs(60);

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

/// In memory, with room for every key, and one call for all of a request's limits. It takes
/// keys only as text, and a limit applies to the requests that have its variable.
pub struct Limitador {
    limiter: limitador::RateLimiter,
    namespace: Namespace,
    ids: Keys<String>,
}

impl Limitador {
    fn admits(&self, values: impl IntoIterator<Item = (&'static str, String)>) -> bool {
        let values = values.into_iter().map(|(name, it)| (name.to_owned(), it));
        let context = HashMap::from_iter(values).into();
        let result = (self.limiter).check_rate_limited_and_update(&self.namespace, &context, 1);
        !result.expect("memory does not fail").limited
    }
}

impl Contender for Limitador {
    fn new(setup: Setup) -> Self {
        let (limiter, namespace) = (
            limitador::RateLimiter::new(4_000_000),
            Namespace::from("api"),
        );
        let layers = [
            ("client", setup.limits.ip),
            ("account", setup.limits.account),
            ("cancelling", setup.limits.cancel),
        ];
        for &(variable, limit) in &layers[..if setup.accounts > 0 { 3 } else { 1 }] {
            let variable = variable.try_into().expect("a plain variable");
            let (limit, seconds) = (limit.into(), MINUTE.as_secs());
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
            ids: setup.ids(),
        }
    }

    fn address(&self, ip: IpAddr) -> bool {
        self.admits([("client", ip.to_string())])
    }

    fn text(&self, key: &String) -> bool {
        self.admits([("client", key.clone())])
    }

    fn three_layers(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        self.ids.get(key).is_some_and(|id| {
            let cancelling = (action == Some("cancel")).then(|| ("cancelling", id.clone()));
            let always = [("client", ip.to_string()), ("account", id.clone())];
            self.admits(always.into_iter().chain(cancelling))
        })
    }

    fn three_layers_by_id(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        self.three_layers(ip, key, action)
    }
}
