//! The layer on Redis.

use super::{
    BoxFuture, RateLimitLayer, Refusal, Windows,
    admission::Name,
    caller::Known,
    layer::Resolver,
    windows::{Charged, Payer, Place, SharedStep, SharedWindows},
};
use crate::{
    Decision,
    redis::{Admitted, HostAccount, RedisStore},
};
use std::{net::IpAddr, sync::Arc};

impl RedisStore {
    /// A layer for the keys and accounts of this store. A request costs at most two round trips.
    ///
    /// A host with its own keys shares only the windows, by giving the store to
    /// [`RateLimitLayer::new_async`].
    pub fn layer(&self) -> RateLimitLayer {
        RateLimitLayer::assemble(self.clone().into(), Resolver::Store)
    }
}

impl From<RedisStore> for Windows {
    fn from(store: RedisStore) -> Windows {
        Windows(Place::Shared(Arc::new(store)))
    }
}

impl SharedWindows for RedisStore {
    fn admit_ip<'a>(
        &'a self,
        address: IpAddr,
        key: Option<&'a str>,
    ) -> BoxFuture<'a, Result<Box<dyn SharedStep + 'a>, Refusal>> {
        Box::pin(async move {
            match RedisStore::admit_ip(self, Some(address), key.map(str::as_bytes)).await {
                Ok(Ok(admitted)) => Ok(Box::new(admitted) as Box<dyn SharedStep>),
                Ok(Err(decision)) => Err(Refusal::of(decision)),
                Err(_) => Err(Refusal::UNAVAILABLE),
            }
        })
    }

    fn exempts(&self, address: IpAddr) -> bool {
        self.policy().exempts(address)
    }

    fn find_key<'a>(&'a self, key: &'a str) -> BoxFuture<'a, Option<String>> {
        Box::pin(async move { RedisStore::find_key(self, key).await.ok()? })
    }
}

impl SharedStep for Admitted<'_> {
    fn anonymous(self: Box<Self>) -> Decision {
        Admitted::anonymous(*self)
    }

    fn charge<'a>(
        self: Box<Self>,
        payer: Payer<'a>,
        action: Option<&'a str>,
        cost: u64,
    ) -> BoxFuture<'a, Result<Charged, Refusal>>
    where
        Self: 'a,
    {
        Box::pin(async move {
            let charged = match payer {
                Payer::Key(key) => self.charge_key(key, action, cost).await,
                Payer::Known(known) => {
                    let charged = Admitted::charge(*self, host_account(&known), action, cost);
                    charged.await.map(Some)
                }
            };
            let charged = charged.map_err(|_| Refusal::UNAVAILABLE)?;
            let charged = charged.ok_or(Refusal::UNAUTHORIZED)?;
            Ok(Charged {
                decision: charged.decision(),
                account: Name::Text(charged.account().to_owned()),
                spend: Some(charged.status().spend()),
            })
        })
    }
}

fn host_account(known: &Known) -> HostAccount<'_> {
    let mut account = HostAccount::new(known.name.as_str());
    if let Some(total) = known.spend {
        account = account.with_spend(total);
    }
    if let Some(custom) = known.custom {
        account = account.with_override(custom);
    }
    account
}
