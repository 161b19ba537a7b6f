//! Decides in the process while Redis cannot.

use super::counting::{
    answer::StepAnswer, record::AccountRecord, rules::StorePolicy, terms::Sources,
};
use crate::{
    Decision, Limiter, Report,
    decide::{Known, LastStep, Payer},
};
use smol_str::SmolStr;
use std::{
    collections::HashMap,
    net::IpAddr,
    sync::{
        PoisonError, RwLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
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
    /// Each written account as this node last saw it.
    records: RwLock<HashMap<SmolStr, AccountRecord>>,
}

impl Standby {
    pub(super) fn new(limiter: Limiter) -> Standby {
        Standby {
            limiter,
            decisions: 0.into(),
            records: RwLock::default(),
        }
    }

    pub(super) fn follow_address(&self, address: IpAddr) {
        let _ = self.limiter.charge_address(&address);
    }

    fn record(&self, account: &str) -> AccountRecord {
        let records = self.records.read().unwrap_or_else(PoisonError::into_inner);
        records.get(account).cloned().unwrap_or_default()
    }

    pub(super) fn remember(&self, step: &StepAnswer) {
        if self.record(&step.account) != step.stored {
            let mut records = self.records.write().unwrap_or_else(PoisonError::into_inner);
            records.insert(step.account.clone(), step.stored.clone());
        }
    }

    /// Charges what was admitted. The report holds what that has reserved, and its places.
    pub(super) fn follow(
        &self,
        rules: &StorePolicy,
        step: &LastStep<'_, Payer>,
        answer: &StepAnswer,
    ) -> Option<Report> {
        self.remember(answer);
        let account = step.payer.as_ref().map(|_| &*answer.account);
        (answer.admitted).then(|| self.charge(rules, step, account, answer.time))?
    }

    pub(super) fn decide_address(&self, address: IpAddr) -> Decision {
        self.decisions.fetch_add(1, Relaxed);
        self.limiter.charge_address(&address)
    }

    /// `time` is the store's, as far as it is known.
    pub(super) fn decide(
        &self,
        rules: &StorePolicy,
        step: &LastStep<'_, Payer>,
        account: Option<&str>,
        time: u64,
    ) -> Option<Report> {
        let report = self.charge(rules, step, account, time)?;
        self.decisions.fetch_add(1, Relaxed);
        Some(report)
    }

    /// A swap may have come since the request was routed, so it is routed again. `None` if it
    /// would then not have come to this step as it is.
    fn charge(
        &self,
        rules: &StorePolicy,
        step: &LastStep<'_, Payer>,
        account: Option<&str>,
        time: u64,
    ) -> Option<Report> {
        let brought: Option<&Known> = match &step.payer {
            Some(Payer::Known(known)) => Some(known),
            _ => None,
        };
        let payer = account.map(|name| {
            let stored = &self.record(name);
            Payer::Known(
                Sources {
                    rules,
                    stored,
                    brought,
                    time,
                }
                .as_known(name),
            )
        });
        let homed = self.limiter.store.policy();
        let routed = homed.policy.route(step.request.method, step.request.path);
        (!routed.is_ambiguous && routed.is_public == step.routed.is_public).then(|| {
            self.limiter.under(&homed).last_step(LastStep {
                routed,
                payer,
                ..*step
            })
        })
    }
}
