//! ringlimit. Each decision is worked out whole, with the values of its headers.

pub mod cases;

use super::{ApiKey, Contender, Keys, Limits, Setup};
use ringlimit::{Account, KeyedLimiter, Limiter, LimiterBuilder, Money, Policy, Quota};
use std::{hint::black_box, net::IpAddr};

/// With its defaults, or with its memory taken up front and a ticking clock.
pub struct Ringlimit<const TUNED: bool> {
    pub limiter: Limiter,
    keyed: KeyedLimiter,
    handles: Keys<Account>,
    ids: Keys<String>,
}

impl Limits {
    pub fn policy(self) -> Policy {
        let policy = Policy::builder()
            .ip_limit(self.ip as _)
            .tiers([(Money::ZERO, self.account as _)]);
        policy
            .actions([("cancel", self.cancel as _)])
            .build()
            .expect("the limits are in range")
    }
}

/// Tuned tables have room for at least this many, as a ceiling is chosen with room to spare.
const LEAST_ROOM: usize = 40_000;

pub fn builder(setup: Setup, tuned: bool) -> LimiterBuilder {
    let builder = Limiter::builder().policy(setup.limits.policy());
    tune(builder, tuned.then_some(setup.addresses))
}

fn tune(builder: LimiterBuilder, addresses: Option<usize>) -> LimiterBuilder {
    let Some(addresses) = addresses else {
        return builder;
    };
    let builder = builder.max_addresses(addresses.max(LEAST_ROOM));
    builder.preallocate().ticking_clock()
}

impl<const TUNED: bool> Contender for Ringlimit<TUNED> {
    fn new(setup: Setup) -> Self {
        let limiter = builder(setup, TUNED).build().expect("valid settings");
        let mut keyed = KeyedLimiter::builder().quota(Quota::per_minute(setup.limits.ip as _));
        if TUNED && setup.text_keys > 0 {
            let sized = keyed.max_keys(setup.text_keys.max(LEAST_ROOM));
            keyed = sized.preallocate().ticking_clock();
        }
        Self {
            keyed: keyed.build().expect("valid settings"),
            handles: setup.keys(|account| limiter.account(&account.to_string())),
            ids: setup.ids(),
            limiter,
        }
    }

    #[inline(always)]
    fn address(&self, ip: IpAddr) -> bool {
        black_box(self.limiter.check_ip(ip)).is_admitted()
    }

    #[inline(always)]
    fn text(&self, key: &String) -> bool {
        black_box(self.keyed.check(key.as_str())).is_ok()
    }

    #[inline(always)]
    fn three_layers(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        black_box(self.limiter.check(ip, action, || self.handles.get(key))).is_admitted()
    }

    #[inline(always)]
    fn three_layers_by_id(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        let find = || self.limiter.borrow_account(self.ids.get(key)?);
        black_box(self.limiter.check(ip, action, find)).is_admitted()
    }
}
