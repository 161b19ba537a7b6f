//! trypema's local provider, which takes keys only as text.

use super::{
    ApiKey, Contender, Keys, Setup,
    quotas::{AnyKey, Library, OneKey, Quotas},
};
use crate::cases::MINUTE;
use std::{hint::black_box, io::Write, net::IpAddr, sync::Arc, time::Duration};
use trypema::{
    BucketSize, RateLimit, RateLimitDecision, RateLimiterBuilder, WindowSize,
    local::LocalRateLimiterProvider,
};

/// A provider for each quota. Its buckets are as long as ringlimit's ticks, which is faster than
/// its default, and it never sweeps.
pub struct Providers(Vec<(Arc<LocalRateLimiterProvider>, RateLimit)>);

impl<K: AnyKey> Quotas<K> for Providers {
    fn new(quotas: &[(u32, Duration)], _: usize) -> Self {
        let provider = |&(limit, period): &(u32, Duration)| {
            let bucket = (period.as_millis() as u64 / 60).max(100);
            let builder = LocalRateLimiterProvider::builder()
                .window_size(WindowSize::seconds_or_panic(period.as_secs()))
                .bucket_size(BucketSize::milliseconds_or_panic(bucket))
                .disable_cleanup();
            // It multiplies by the period again, and rounds down.
            let rate = (f64::from(limit) + 0.5) / period.as_secs_f64();
            let provider = builder.build().expect("valid settings");
            (provider, RateLimit::per_second_or_panic(rate))
        };
        Providers(quotas.iter().map(provider).collect())
    }

    #[inline(always)]
    fn check_n(&self, key: &K, cost: u32) -> bool {
        let mut buffer = [0; 48];
        let text = key.as_text().unwrap_or_else(|| {
            let mut rest = &mut buffer[..];
            write!(rest, "{key}").expect("an address or an integer fits");
            let length = 48 - rest.len();
            str::from_utf8(&buffer[..length]).expect("it was text")
        });
        self.0.iter().all(|(provider, rate)| {
            let decision = black_box(provider.absolute().inc(text, rate, cost.into()));
            matches!(decision, RateLimitDecision::Allowed)
        })
    }
}

pub struct Trypema {
    clients: Providers,
    accounts: Providers,
    cancels: Providers,
    ids: Keys<String>,
}

impl Library for Trypema {
    type Keyed<K: AnyKey> = Providers;
    type Unkeyed = OneKey<Providers>;
}

impl Contender for Trypema {
    fn new(setup: Setup) -> Self {
        let layer = |limit| <Providers as Quotas<String>>::new(&[(limit, MINUTE)], 0);
        Self {
            clients: layer(setup.limits.ip),
            accounts: layer(setup.limits.account),
            cancels: layer(setup.limits.cancel),
            ids: setup.ids(),
        }
    }

    #[inline(always)]
    fn address(&self, ip: IpAddr) -> bool {
        self.clients.check(&ip)
    }

    #[inline(always)]
    fn text(&self, key: &String) -> bool {
        self.clients.check(key)
    }

    #[inline(always)]
    fn three_layers(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        self.address(ip)
            && self.ids.get(key).is_some_and(|id| {
                (action != Some("cancel") || self.cancels.check(id)) && self.accounts.check(id)
            })
    }

    #[inline(always)]
    fn three_layers_by_id(&self, ip: IpAddr, key: &ApiKey, action: Option<&str>) -> bool {
        self.three_layers(ip, key, action)
    }
}
