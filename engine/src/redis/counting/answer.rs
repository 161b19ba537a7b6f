//! What a question's windows say, whether Redis has read them or this node.

use super::{
    question::{Question, Reply},
    rules::{AccountRecord, StorePolicy, WindowCharge},
};
use crate::{
    AccountStatus, Decision, Report,
    decide::AccountName,
    value::{packed::EffectiveLimit, usage::LayerAnswer},
};
use smallvec::SmallVec;
use smol_str::SmolStr;

/// The answer on each step that a question's request reached.
pub(crate) struct Answer {
    /// With the store's time, in milliseconds.
    pub(crate) address: Option<(LayerAnswer, u64)>,
    /// `None` if the address refused, or the key is not valid.
    pub(crate) last_step: Option<LastStep>,
}

/// The step that charges the account, the action and the named limits.
pub(crate) struct LastStep {
    pub(crate) admitted: bool,
    pub(crate) account: SmolStr,
    /// What is stored, under what the host has brought.
    pub(crate) record: AccountRecord,
    /// `None` where there is no account.
    pub(crate) effective: Option<EffectiveLimit>,
    /// In the order of the question's windows.
    pub(crate) windows: SmallVec<[WindowState; 3]>,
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
            let windows = self
                .windows
                .iter()
                .zip(&rest.readings)
                .map(|(window, reading)| {
                    let limit = self.rules.limit_of(window.rule, grant);
                    let answer =
                        reading.answer(&window.rule.shape, limit, window.cost, rest.admitted);
                    WindowState {
                        answer,
                        tick: reading.tick,
                    }
                });
            LastStep {
                admitted: rest.admitted,
                account: rest.account.clone(),
                windows: windows.collect(),
                effective: grant.map(|grant| grant.effective),
                record: record.unwrap_or_default(),
            }
        });
        Answer { address, last_step }
    }
}

impl LastStep {
    pub(crate) fn status(&self) -> Option<AccountStatus> {
        Some(AccountStatus {
            spend: self.record.spend.unwrap_or_default(),
            terms: self.effective?,
            usage: self.windows.first()?.answer.usage(),
        })
    }

    /// `charges` are as [`StorePolicy::charges`] gives them.
    pub(crate) fn report(
        self,
        rules: &StorePolicy,
        charges: &[WindowCharge<'_>],
        address_step: Decision,
    ) -> Report {
        let answers = || {
            charges
                .iter()
                .zip(&self.windows)
                .map(|(it, state)| (it.rule, state.answer))
        };
        let mut built_in = answers()
            .filter(|(rule, _)| rule.index.is_none())
            .map(|it| it.1);
        let decision = match self.effective.zip(built_in.next()) {
            Some((effective, account)) => Decision::of_account(effective, account, built_in.next()),
            None => address_step,
        };
        let limits = answers()
            .filter_map(|(rule, answer)| Some((&rules.policy.limits()[rule.index?], answer)));
        let report = Report::new(decision).with_limits(limits);
        match self.effective {
            Some(_) => {
                let spend = self.record.spend.unwrap_or_default();
                report.with_account(AccountName::Text(self.account), Some(spend))
            }
            None => report,
        }
    }
}
