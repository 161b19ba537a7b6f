//! Decides in the process while Redis cannot.

use super::{Charged, HostAccount, windows::Charge};
use crate::{Account, AccountStatus, Decision, Limiter, Source, store::StoreError};
use std::{
    net::IpAddr,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

/// What becomes of a request that Redis does not decide within the deadline.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum OnOutage {
    /// It fails as unavailable: a 503.
    #[default]
    Refuse,
    /// This node decides it alone, if the host names the account or the node has met the key in
    /// the last 10 minutes. Each node then admits up to the whole limit, and Redis never learns
    /// of those charges.
    Local,
}

/// A limiter that follows what Redis tells this node, so that an outage starts from this node's
/// share of each window and not from nothing.
pub(super) struct Standby {
    pub(super) limiter: Limiter,
    /// The steps that it has decided.
    pub(super) decisions: AtomicU64,
}

impl Standby {
    pub(super) fn follow_address(&self, address: IpAddr) {
        let _ = self.limiter.charge_address_now(address);
    }

    pub(super) fn follow_account(&self, answer: &Charged, charge: Charge<'_>) {
        let AccountStatus { spend, terms, .. } = answer.status;
        let custom = (terms.source == Source::Custom).then_some(terms.limit);
        let standing = HostAccount::new(&answer.account).with_spend(spend);
        if let Ok(account) = self.account(standing.with_override(custom))
            && charge.times > 0
            && answer.decision.is_admitted()
        {
            let _ = charge_locally(&account, charge);
        }
    }

    pub(super) fn decide_address(&self, address: IpAddr) -> Decision {
        self.decisions.fetch_add(1, Relaxed);
        self.limiter.charge_address_now(address)
    }

    pub(super) fn decide_account(
        &self,
        brought: HostAccount<'_>,
        charge: Charge<'_>,
    ) -> Result<Charged, StoreError> {
        let account = self.account(brought)?;
        self.decisions.fetch_add(1, Relaxed);
        Ok(Charged {
            decision: charge_locally(&account, charge),
            status: account.status(),
            account: brought.name.into(),
        })
    }

    fn account(&self, brought: HostAccount<'_>) -> Result<Account, StoreError> {
        let account = self.limiter.account(brought.name);
        if let Some(custom) = brought.custom {
            account.set_override(custom)?;
        }
        if let Some(spend) = brought.spend {
            account.set_spend(spend);
        }
        Ok(account)
    }
}

fn charge_locally(account: &Account, charge: Charge<'_>) -> Decision {
    let decided = account.0.decide(charge.action, charge.cost);
    decided.unwrap_or(Decision::UNAVAILABLE)
}
