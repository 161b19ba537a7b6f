//! What a question's windows say, whether Redis has read them or this node.

use super::{
    question::{Question, Reply},
    rules::{AccountRecord, met_by},
};
use crate::{
    AccountStatus, Decision, Report, Resolved,
    decide::{AccountName, ReportDraft},
    memory::Listener,
    policy::Grant,
    value::usage::LayerAnswer,
};
use smallvec::SmallVec;
use smol_str::SmolStr;

/// The answer on each step that a question's request reached.
pub(crate) struct Answer {
    /// With the store's time, in milliseconds.
    pub(crate) address: Option<(LayerAnswer, u64)>,
    /// `None` if the address refused, or the key is not valid.
    pub(crate) last_step: Option<StepAnswer>,
}

/// The step that charges the account, the action and the named limits.
pub(crate) struct StepAnswer {
    pub(crate) admitted: bool,
    pub(crate) account: SmolStr,
    /// What is stored, under what the host has brought.
    pub(crate) record: AccountRecord,
    /// `None` where there is no account.
    pub(crate) grant: Option<Grant>,
    /// In the order of the question's windows. One that is not met may be left out.
    pub(crate) windows: SmallVec<[WindowState; 3]>,
    /// In the same order: the key of each whose charge the node has kept. Empty below the ceiling.
    pub(crate) kept: Vec<Option<u128>>,
}

#[derive(Clone, Copy)]
pub(crate) struct WindowState {
    pub(crate) answer: LayerAnswer,
    /// The store's tick in which any charge was made.
    pub(crate) tick: u64,
}

impl Question<'_> {
    pub(crate) fn answer(&self, reply: &Reply) -> Answer {
        let address = self
            .address
            .zip(reply.address.as_ref())
            .map(|(window, reading)| {
                let (shape, limit) = (&window.rule.shape, window.rule.limit);
                (
                    reading.answer(shape, limit, window.cost, reply.passed),
                    reading.time,
                )
            });
        let last_step = reply.rest.as_ref().map(|rest| {
            let record = self.subject.map(|subject| subject.record(&rest.stored));
            let grant = record.as_ref().map(|record| self.rules.grant(record));
            let met = met_by(self.windows, grant).len();
            let windows = (self.windows.iter().zip(&rest.readings).enumerate()).map(
                |(at, (window, reading))| {
                    let limit = self.rules.limit_of(window.rule, grant);
                    let charged = rest.admitted && at < met;
                    let answer = reading.answer(&window.rule.shape, limit, window.cost, charged);
                    WindowState {
                        answer,
                        tick: reading.tick,
                    }
                },
            );
            StepAnswer {
                admitted: rest.admitted,
                account: rest.account.clone(),
                windows: windows.collect(),
                kept: Vec::new(),
                grant,
                record: record.unwrap_or_default(),
            }
        });
        Answer { address, last_step }
    }
}

impl StepAnswer {
    pub(crate) fn status(&self) -> Option<AccountStatus> {
        Some(AccountStatus {
            spend: self.record.spend.unwrap_or_default(),
            standing: self.grant?.standing,
            usage: self.windows.last()?.answer.usage,
        })
    }

    /// For the request whose [charges](super::rules::StorePolicy::charges) were asked about.
    pub(crate) fn report(self, request: &Resolved<'_>, address_step: Decision) -> Report {
        let (mut draft, mut states) = (ReportDraft::default(), self.windows.iter());
        request.for_each_charge(self.grant, |charge| {
            if let Some(state) = states.next() {
                draft.hear(charge.rule, state.answer);
            }
        });
        let report = draft.finish(
            address_step,
            self.grant.map(|grant| grant.standing),
            request.policy().styles(),
        );
        match self.grant {
            Some(_) => {
                let spend = self.record.spend.unwrap_or_default();
                report.with_account(AccountName::Text(self.account), Some(spend))
            }
            None => report,
        }
    }
}
