//! Decides in the process while Redis cannot.

use super::counting::answer::LastStep;
use crate::{
    Account, Decision, Limiter, Report, Reservation,
    decide::{AccountName, Charge, Known, Payer},
};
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
        let _ = self.limiter.take_address_step(Some(address));
    }

    /// The account of a step, brought up to date.
    pub(super) fn account(&self, step: &LastStep) -> Option<Account> {
        let known = Known {
            spend: Some(step.record.spend.unwrap_or_default()),
            custom: Some(step.record.custom),
            plan: Some(step.record.plan.clone()),
            ..Known::named(&step.account)
        };
        step.effective.map(|_| known.into_local(&self.limiter))
    }

    /// Charges what was admitted, and gives what that reserved.
    pub(super) fn follow(&self, charge: &Charge<'_>, step: &LastStep) -> Option<Reservation> {
        let account = self.account(step);
        let payer = account.map(|account| Payer::Known(Known::new(AccountName::Handle(account))));
        let charge = Charge { payer, ..*charge };
        step.admitted
            .then(|| self.limiter.charge_now(charge).take_reservation())?
    }

    pub(super) fn decide_address(&self, address: IpAddr) -> Decision {
        self.decisions.fetch_add(1, Relaxed);
        self.limiter.take_address_step(Some(address)).0
    }

    pub(super) fn decide(&self, charge: Charge<'_>) -> Report {
        self.decisions.fetch_add(1, Relaxed);
        self.limiter.charge_now(charge)
    }
}
