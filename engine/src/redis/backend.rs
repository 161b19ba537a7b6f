//! Redis as a back end.

use super::{Admitted, HostAccount, RedisStore};
use crate::{
    Decision, Policy,
    pipeline::{AccountName, Backend, Charge, Payer, Report},
    store::{KeyId, StoreError},
};
use std::net::IpAddr;

impl RedisStore {
    /// Whether a key is worth buffering a body for.
    #[cfg(feature = "tower")]
    pub(crate) async fn is_known_key(&self, id: KeyId) -> Result<bool, StoreError> {
        Ok(self.0.owner_of(id).await?.is_some())
    }
}

impl Backend for RedisStore {
    type Error = StoreError;

    fn with_policy<T>(&self, read: impl Fn(&Policy) -> T) -> T {
        read(&self.0.rules.load().policy)
    }

    async fn charge_address(&self, address: IpAddr) -> Result<Decision, StoreError> {
        let step = self.admit_ip(Some(address), None).await?;
        Ok(step.map_or_else(|refusal| refusal, Admitted::anonymous))
    }

    async fn charge(&self, mut charge: Charge<'_>) -> Result<Report, StoreError> {
        let (Some(payer), Ok(admitted)) = (charge.payer.take(), self.admit_ip(None, None).await?)
        else {
            return Ok(Report::new(
                charge.address_step.unwrap_or(Decision::UNLIMITED),
            ));
        };
        let rules = self.0.rules.load_full();
        let request = charge.resolve(&rules.policy);
        let (action, cost) = (request.action(), request.cost());
        let charged = match payer {
            Payer::Key(id) => admitted.charge_key_id(id, action, cost).await?,
            Payer::Known(known) => {
                let known = known.completed();
                let mut account = HostAccount::new(known.name.as_str());
                (account.spend, account.custom) = (known.spend, known.custom);
                Some(admitted.charge(account, action, cost).await?)
            }
        };
        Ok(
            charged.map_or(Report::new(Decision::UNAUTHORIZED), |charged| {
                let account = AccountName::Text(charged.account().into());
                Report::new(charged.decision())
                    .with_account(account, Some(charged.status().spend()))
            }),
        )
    }
}
