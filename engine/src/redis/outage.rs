//! Decides in the process while Redis cannot.

use super::counting::answer::StepAnswer;
use crate::{
    Account, Decision, Limiter, Report, Reservation,
    decide::{AccountName, Known, LastStep, Payer},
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
        let _ = self.limiter.charge_address(&address);
    }

    /// The account of a step, brought up to date.
    pub(super) fn account(&self, step: &StepAnswer) -> Option<Account> {
        let known = Known {
            spend: Some(step.record.spend.unwrap_or_default()),
            custom: Some(step.record.custom),
            plan: Some(step.record.plan.clone()),
            ..Known::named(&step.account)
        };
        step.grant
            .map(|_| known.into_local(|name| self.limiter.account(name)))
    }

    /// Charges what was admitted, and gives what that reserved.
    pub(super) fn follow(
        &self,
        step: &LastStep<'_, Payer>,
        answer: &StepAnswer,
    ) -> Option<Reservation> {
        let account = self.account(answer);
        let payer = account.map(|account| Payer::Known(Known::new(AccountName::Handle(account))));
        let step = LastStep { payer, ..*step };
        answer
            .admitted
            .then(|| self.charge(step)?.take_reservation())?
    }

    pub(super) fn decide_address(&self, address: IpAddr) -> Decision {
        self.decisions.fetch_add(1, Relaxed);
        self.limiter.charge_address(&address)
    }

    pub(super) fn decide(&self, step: LastStep<'_, Payer>) -> Option<Report> {
        let report = self.charge(step)?;
        self.decisions.fetch_add(1, Relaxed);
        Some(report)
    }

    /// A swap may have come since the request was routed, so it is routed again. `None` if it
    /// would then not have come to this step as it is.
    fn charge(&self, step: LastStep<'_, Payer>) -> Option<Report> {
        let homed = self.limiter.store.policy();
        let routed = homed.policy.route(step.request.method, step.request.path);
        (!routed.is_ambiguous && routed.is_public == step.routed.is_public).then(|| {
            self.limiter
                .under(&homed)
                .last_step(LastStep { routed, ..step })
        })
    }
}
