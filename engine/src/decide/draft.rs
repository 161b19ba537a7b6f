//! Puts a decision or a report together from what each window has said.

use super::{
    Report,
    applied::{Applied, AppliedLimit},
    pool::Pooled,
};
use crate::{
    Decision,
    memory::{Held, HeldPlace, Listener},
    policy::{Rule, RuleId},
    value::{
        choice::Choice,
        headers::Member,
        style::Styles,
        terms::Standing,
        usage::{LayerAnswer, Wait},
    },
};

pub(crate) struct DecisionDraft {
    choice: Choice<Decision>,
    /// Of two waits that end in the same second, the shorter may be the one that is reported.
    longest_wait: Wait,
}

impl Default for DecisionDraft {
    #[inline(always)]
    fn default() -> DecisionDraft {
        DecisionDraft {
            choice: Choice::new(Decision::UNLIMITED),
            longest_wait: Wait::NONE,
        }
    }
}

impl DecisionDraft {
    /// The IP layer comes last. `standing` is that of the account, if there is one.
    #[inline(always)]
    pub(crate) fn finish(
        mut self,
        address_step: Decision,
        standing: Option<Standing>,
        styles: Styles,
    ) -> Decision {
        if let (true, Some(usage)) = (self.choice.is_open(), address_step.usage()) {
            (self.choice).offer(usage.remaining(), Wait::NONE, false, address_step);
        }
        let chosen = self.choice.chosen.with_wait(self.longest_wait);
        chosen.with_standing(standing).with_styles(styles)
    }
}

impl Listener for DecisionDraft {
    #[inline(always)]
    fn expect_the_account(&mut self) {
        self.choice.expect_the_account();
    }

    #[inline(always)]
    fn hear(&mut self, rule: &Rule, answer: LayerAnswer) {
        let mut wait = Wait::NONE;
        if !answer.fits() {
            self.longest_wait = self.longest_wait.max(answer.wait);
            wait = answer.wait.in_whole_seconds();
        }
        let (room, is_account) = (answer.usage.remaining(), rule.id == RuleId::Account);
        (self.choice).offer(
            room,
            wait,
            is_account,
            Decision::of_window(rule.caption, answer),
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
    pub(crate) fn finish(
        self,
        address_step: Decision,
        standing: Option<Standing>,
        styles: Styles,
    ) -> Report {
        Report::with_applied(
            self.decision.finish(address_step, standing, styles),
            self.applied,
        )
    }
}

impl Listener for ReportDraft {
    #[inline(always)]
    fn expect_the_account(&mut self) {
        self.decision.expect_the_account();
    }

    #[inline(always)]
    fn hear(&mut self, rule: &Rule, answer: LayerAnswer) {
        self.decision.hear(rule, answer);
        if let Some(name) = rule.caption.name() {
            self.applied.write().limits.push(AppliedLimit {
                name,
                sends_headers: rule.sends_headers,
                member: Member {
                    caption: rule.caption,
                    unit: rule.unit,
                    usage: answer.usage,
                },
            });
        }
    }

    fn would_deny(&mut self, shadow: &Rule) {
        (self.applied.write().would_deny).extend(shadow.caption.name());
    }

    fn occupy(&mut self, place: HeldPlace) -> Option<HeldPlace> {
        let places = self.applied.write().places.get_or_insert_default();
        places.local.push(place);
        None
    }

    #[inline(always)]
    fn hold(&mut self, held: Held) {
        self.held.write().push(held);
    }
}
