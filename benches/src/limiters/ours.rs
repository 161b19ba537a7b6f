//! ringlimit in its default configuration. Each decision is worked out whole, with the values
//! of its headers.

use super::{ApiKey, Contender, Keys, Limits, keys};
use ringlimit::{Account, Limiter, Money, Policy};
use std::{hint::black_box, net::IpAddr};

pub struct Ringlimit {
    pub limiter: Limiter,
    handles: Keys<Account>,
    ids: Keys<String>,
}

impl Limits {
    pub fn policy(self) -> Policy {
        let policy = Policy::builder()
            .ip_limit(self.ip)
            .tiers([(Money::ZERO, self.account)]);
        policy
            .actions([("cancel", self.cancel)])
            .build()
            .expect("the limits are in range")
    }
}

impl Contender for Ringlimit {
    fn new(limits: Limits, api_keys: &[ApiKey]) -> Self {
        let limiter = Limiter::new(limits.policy());
        let handles = keys(api_keys, |id| limiter.account(&id.to_string()));
        Self {
            limiter,
            handles,
            ids: keys(api_keys, |id| id.to_string()),
        }
    }

    #[inline]
    fn address(&self, ip: IpAddr) -> bool {
        black_box(self.limiter.check_ip(ip)).is_admitted()
    }

    #[inline]
    fn three_layers(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        black_box(self.limiter.check(ip, action, || self.handles.get(key))).is_admitted()
    }

    #[inline]
    fn three_layers_by_id(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        let find = || self.limiter.find_account(self.ids.get(key)?);
        black_box(self.limiter.check(ip, action, find)).is_admitted()
    }
}
