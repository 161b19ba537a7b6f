//! What a question's windows say, whether Redis has read them or this node.

use super::{
    question::Question,
    reading::Reading,
    record::AccountRecord,
    reply::{Reply, Verdict},
    terms::Granted,
    window::{WindowCharge, met_by},
};
use crate::{
    AccountStatus, Decision, Report,
    decide::{AccountName, ReportDraft},
    memory::Listener,
    value::usage::LayerAnswer,
};
use smallvec::SmallVec;
use smol_str::SmolStr;

/// The answer on each step that a question's request reached.
pub(crate) struct Answer {
    /// With the store's time, in nanoseconds.
    pub(crate) address: Option<(LayerAnswer, u64)>,
    /// `None` if the address refused, or the key is not valid.
    pub(crate) last_step: Option<StepAnswer>,
}

/// The step that charges the account, the action and the named limits.
#[derive(Default)]
pub(crate) struct StepAnswer {
    pub(crate) admitted: bool,
    /// Whether this node has decided it, so that its charges go to Redis in a batch.
    pub(crate) is_local: bool,
    /// The store's, in nanoseconds.
    pub(crate) time: u64,
    pub(crate) account: SmolStr,
    pub(crate) stored: AccountRecord,
    /// `None` where there is no account.
    pub(crate) granted: Option<Granted>,
    /// In the order of the question's windows. One that is not met may be left out.
    pub(crate) windows: SmallVec<[WindowState; 3]>,
    /// In the same order: the key of each whose charge the node has kept. Empty below the ceiling.
    pub(crate) kept: Vec<Option<u128>>,
}

#[derive(Clone, Copy)]
pub(crate) struct WindowState {
    pub(crate) answer: LayerAnswer,
    /// The [mark](Reading::mark) of the charge. `None` if none was made.
    pub(crate) mark: Option<u64>,
}

impl WindowState {
    fn of(window: &WindowCharge<'_>, limit: u64, reading: &Reading) -> WindowState {
        let (shape, is_charged) = (&window.rule.shape, reading.is_charged());
        WindowState {
            answer: shape.answer(reading, reading.time, (limit, window.cost), is_charged),
            mark: is_charged.then_some(reading.mark),
        }
    }
}

impl Question<'_> {
    pub(crate) fn answer(&self, reply: Reply) -> Answer {
        let address = self.address.zip(reply.address).map(|(window, reading)| {
            let state = WindowState::of(window, window.rule.limit, &reading);
            (state.answer, reading.time)
        });
        let last_step = reply.rest.map(|rest| {
            let windows = (self.windows.iter().zip(&rest.readings)).map(|(window, reading)| {
                let limit = self.rules.limit_of(window.rule, rest.granted.as_ref());
                WindowState::of(window, limit, reading)
            });
            StepAnswer {
                windows: windows.collect(),
                admitted: rest.verdict == Verdict::Admitted,
                time: rest.time,
                account: rest.account,
                stored: rest.stored,
                granted: rest.granted,
                ..StepAnswer::default()
            }
        });
        Answer { address, last_step }
    }
}

impl StepAnswer {
    pub(crate) fn status(&self) -> Option<AccountStatus> {
        let granted = self.granted.as_ref()?;
        Some(AccountStatus {
            spend: granted.spend,
            standing: granted.grant.standing,
            usage: self.windows.last()?.answer.usage,
        })
    }

    #[inline]
    pub(crate) fn report(&self, question: &Question<'_>, address_step: Decision) -> Report {
        let (mut draft, granted) = (ReportDraft::default(), self.granted.as_ref());
        for (window, state) in met_by(question.windows, granted).iter().zip(&self.windows) {
            let rule = &window.rule.in_policy;
            if !rule.is_shadow {
                draft.hear(rule, state.answer);
            } else if self.admitted && state.mark.is_none() {
                draft.would_deny(rule);
            }
        }
        let standing = granted.map(|it| it.grant.standing);
        let report = draft.finish(address_step, standing, question.rules.policy.styles());
        match granted {
            Some(it) => {
                report.with_account(AccountName::Text(self.account.clone()), Some(it.spend))
            }
            None => report,
        }
    }
}
