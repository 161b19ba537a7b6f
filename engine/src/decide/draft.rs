//! Puts a decision or a report together from what each window has said.

use super::{
    Report,
    applied::{Applied, AppliedLimit},
    reservation::HeldAmounts,
};
use crate::{
    Decision, Policy,
    memory::{Held, Listener},
    policy::RuleId,
    value::{
        choice::Choice,
        terms::Standing,
        usage::{LayerAnswer, Wait},
    },
};

pub(crate) struct DecisionDraft(Choice<Decision>);

impl DecisionDraft {
    #[inline(always)]
    pub(crate) fn new() -> DecisionDraft {
        DecisionDraft(Choice::new(Decision::UNLIMITED))
    }

    /// The IP layer comes last. `standing` is that of the account, if there is one.
    #[inline(always)]
    pub(crate) fn finish(mut self, address_step: Decision, standing: Option<Standing>) -> Decision {
        if let (true, Some(usage)) = (self.0.is_open(), address_step.usage()) {
            self.0.offer((usage, Wait::NONE), false, address_step);
        }
        self.0.chosen.with_standing(standing)
    }
}

impl Listener for DecisionDraft {
    #[inline(always)]
    fn hear(&mut self, policy: &Policy, rule: RuleId, answer: LayerAnswer) {
        let decision = Decision::of_window(rule.layer(), policy.name_of(rule), answer);
        (self.0).offer((answer.usage, answer.wait), rule == RuleId::Account, decision);
    }
}

pub(crate) struct ReportDraft<'a> {
    decision: DecisionDraft,
    applied: Applied,
    /// Takes what is reserved in this process.
    held: Option<&'a mut HeldAmounts>,
}

impl<'a> ReportDraft<'a> {
    #[inline(always)]
    pub(crate) fn new(held: Option<&'a mut HeldAmounts>) -> ReportDraft<'a> {
        ReportDraft {
            decision: DecisionDraft::new(),
            applied: Applied::default(),
            held,
        }
    }

    #[inline(always)]
    pub(crate) fn finish(self, address_step: Decision, standing: Option<Standing>) -> Report {
        let mut report = Report::new(self.decision.finish(address_step, standing));
        report.applied = self.applied;
        report
    }
}

impl Listener for ReportDraft<'_> {
    #[inline(always)]
    fn hear(&mut self, policy: &Policy, rule: RuleId, answer: LayerAnswer) {
        self.decision.hear(policy, rule, answer);
        if let RuleId::Limit(at) = rule {
            let limit = &policy.limits()[at as usize];
            self.applied.contents().limits.push(AppliedLimit {
                name: limit.name_id(),
                sends_headers: limit.sends_headers(),
                usage: answer.usage,
            });
        }
    }

    #[inline(always)]
    fn hold(&mut self, held: Held) {
        self.held.iter_mut().for_each(|all| all.push(held));
    }
}
