//! Puts a decision or a report together from what each window has said.

use super::{
    Report,
    applied::{Applied, AppliedLimit},
    pool::Pooled,
};
use crate::{
    Decision,
    memory::{Held, Listener},
    policy::{Rule, RuleId},
    value::{
        choice::Choice,
        terms::Standing,
        usage::{LayerAnswer, Wait},
    },
};

pub(crate) struct DecisionDraft(Choice<Decision>);

impl Default for DecisionDraft {
    #[inline(always)]
    fn default() -> DecisionDraft {
        DecisionDraft(Choice::new(Decision::UNLIMITED))
    }
}

impl DecisionDraft {
    /// The IP layer comes last. `standing` is that of the account, if there is one.
    #[inline(always)]
    pub(crate) fn finish(mut self, address_step: Decision, standing: Option<Standing>) -> Decision {
        if let (true, Some(usage)) = (self.0.is_open(), address_step.usage()) {
            self.0
                .offer(usage.remaining(), Wait::NONE, false, address_step);
        }
        self.0.chosen.with_standing(standing)
    }
}

impl Listener for DecisionDraft {
    #[inline(always)]
    fn hear(&mut self, rule: &Rule, answer: LayerAnswer) {
        let decision = Decision::of_window(rule.layer, rule.name, answer);
        (self.0).offer(
            answer.usage.remaining(),
            answer.wait,
            rule.id == RuleId::Account,
            decision,
        );
    }
}

#[derive(Default)]
pub(crate) struct ReportDraft {
    decision: DecisionDraft,
    applied: Pooled<Applied>,
    /// What has been reserved in this process.
    pub(crate) held: Pooled<Vec<Held>>,
}

impl ReportDraft {
    #[inline(always)]
    pub(crate) fn finish(self, address_step: Decision, standing: Option<Standing>) -> Report {
        Report::with_applied(self.decision.finish(address_step, standing), self.applied)
    }
}

impl Listener for ReportDraft {
    #[inline(always)]
    fn hear(&mut self, rule: &Rule, answer: LayerAnswer) {
        self.decision.hear(rule, answer);
        if let Some(name) = rule.name {
            self.applied.write().limits.push(AppliedLimit {
                name,
                sends_headers: rule.sends_headers,
                usage: answer.usage,
            });
        }
    }

    #[inline(always)]
    fn hold(&mut self, held: Held) {
        self.held.write().push(held);
    }
}
