//! What a node decides from memory: it admits within its share, and repeats Redis's refusals.

use super::{
    Local, LocalWindow,
    window::{LEAST_LIMIT, Moment, Wanted},
};
use crate::{
    redis::{
        clock::MILLISECOND,
        counters::Reason,
        counting::{
            answer::{StepAnswer, WindowState},
            question::Question,
            reading::Reading,
            shape::Shape,
            terms::Granted,
            window::{WindowCharge, met_by},
        },
    },
    value::usage::{LayerAnswer, Wait},
};
use smallvec::SmallVec;
use std::sync::Arc;

/// This node's copy of each window of a step, if it has one.
type Copies = SmallVec<[Option<Arc<LocalWindow>>; 4]>;

#[inline]
fn wanted<'a>(
    question: &Question<'_>,
    charge: &WindowCharge<'a>,
    granted: Option<&Granted>,
) -> Wanted<'a> {
    Wanted {
        shape: &charge.rule.shape,
        limit: question.rules.limit_of(charge.rule, granted),
        cost: charge.cost,
        billing_day: granted.map_or(1, |it| it.billing_day),
    }
}

/// Why a window of which the node has no copy is left to Redis.
fn reason_without_copy(wanted: &Wanted<'_>) -> Reason {
    match wanted.shape.size(wanted.limit) {
        (..LEAST_LIMIT, _) => Reason::SmallLimit,
        _ => Reason::NewWindow,
    }
}

impl Local {
    #[inline]
    fn moment(&self, now: u64) -> Result<Moment, Reason> {
        let time = self.clock.at(now).ok_or(Reason::NotHeard)? * MILLISECOND;
        Ok(Moment { now, time })
    }

    #[inline]
    pub(in crate::redis) fn charge_address(
        &self,
        charge: &WindowCharge<'_>,
        now: u64,
    ) -> Result<LayerAnswer, Reason> {
        let at = self.moment(now)?;
        let wanted = Wanted {
            shape: &charge.rule.shape,
            limit: charge.rule.limit,
            cost: charge.cost,
            billing_day: 1,
        };
        let copy = self.find_window(charge, "");
        let window = copy.as_ref().ok_or_else(|| reason_without_copy(&wanted))?;
        match self.refusal(window, &wanted, at) {
            Some(refusal) => Ok(refusal),
            None => Ok(self.charge_window(window, &wanted, at)?.answer),
        }
    }

    /// Decides a request's last step into `step`, or charges nothing and tells why Redis must be
    /// asked.
    #[inline]
    pub(in crate::redis) fn charge(
        &self,
        question: &Question<'_>,
        now: u64,
        step: &mut StepAnswer,
    ) -> Result<(), Reason> {
        let at = self.moment(now)?;
        (step.is_local, step.time) = (true, at.time);
        if let Some(subject) = question.subject {
            let copy = self.accounts.find(subject, now).ok_or(Reason::NewAccount)?;
            step.account.clone_from(&copy.name);
            step.stored.clone_from(&copy.record);
            step.granted = Some(question.sources(&copy.record, at.time).granted());
        }
        let (charges, mut copies) = (
            met_by(question.windows, step.granted.as_ref()),
            Copies::new(),
        );
        let mut may_refuse = false;
        for charge in charges {
            let copy = self.find_window(charge, &step.account);
            may_refuse |=
                copy.as_ref().is_some_and(|it| it.may_refuse(now)) && !charge.rule.is_shadow();
            copies.push(copy);
        }
        if may_refuse && self.repeat_refusal(question, &copies, at, step).is_some() {
            return Ok(());
        }
        step.windows.clear();
        step.admitted = true;
        let admitted = self.admit(question, &copies, at, step);
        if admitted.is_err() {
            self.undo(question, &copies, now, step);
        }
        admitted
    }

    #[inline]
    fn admit(
        &self,
        question: &Question<'_>,
        copies: &Copies,
        at: Moment,
        step: &mut StepAnswer,
    ) -> Result<(), Reason> {
        if question
            .windows
            .iter()
            .any(|it| it.rule.shape.is_in_flight())
        {
            return Err(Reason::InFlight);
        }
        for (charge, copy) in question.windows.iter().zip(copies) {
            let wanted = wanted(question, charge, step.granted.as_ref());
            let window = copy.as_ref().ok_or_else(|| reason_without_copy(&wanted))?;
            let refusal = || self.refusal(window, &wanted, at);
            step.windows
                .push(match charge.rule.is_shadow().then(refusal).flatten() {
                    Some(answer) => WindowState { answer, mark: None },
                    None => self.charge_window(window, &wanted, at)?,
                });
        }
        Ok(())
    }

    fn undo(&self, question: &Question<'_>, copies: &Copies, now: u64, step: &StepAnswer) {
        for ((charge, copy), state) in question.windows.iter().zip(copies).zip(&step.windows) {
            if let (Some(window), Some(mark)) = (copy, state.mark) {
                let Wanted {
                    shape, limit, cost, ..
                } = wanted(question, charge, step.granted.as_ref());
                self.give_back(window, mark, shape.weight(limit, cost), now);
            }
        }
    }

    /// `None` unless some window still refuses. The others only give their figures.
    fn repeat_refusal(
        &self,
        question: &Question<'_>,
        copies: &Copies,
        at: Moment,
        step: &mut StepAnswer,
    ) -> Option<()> {
        let mut is_refused = false;
        for (charge, copy) in question.windows.iter().zip(copies) {
            let wanted = wanted(question, charge, step.granted.as_ref());
            let refusal = |it| self.refusal(it, &wanted, at);
            let refusal = copy
                .as_ref()
                .filter(|_| !charge.rule.is_shadow())
                .and_then(refusal);
            is_refused |= refusal.is_some();
            let answer = refusal.unwrap_or_else(|| {
                let known = copy.as_ref().and_then(|it| it.look(&wanted, at.time));
                let answer = known.unwrap_or_else(|| of_empty(&wanted, at.time));
                let wait = Some(answer.wait).filter(|&it| it == Wait::ENDLESS);
                LayerAnswer {
                    wait: wait.unwrap_or(Wait::NONE),
                    ..answer
                }
            });
            step.windows.push(WindowState { answer, mark: None });
        }
        is_refused.then_some(())
    }

    #[inline]
    fn refusal(
        &self,
        window: &Arc<LocalWindow>,
        wanted: &Wanted<'_>,
        at: Moment,
    ) -> Option<LayerAnswer> {
        if !window.may_refuse(at.now) {
            return None;
        }
        let (answer, is_first) = window.refusal(wanted, at)?;
        if is_first {
            self.outbox.queue(window, at.now);
        }
        Some(answer)
    }

    #[inline]
    fn charge_window(
        &self,
        window: &Arc<LocalWindow>,
        wanted: &Wanted<'_>,
        at: Moment,
    ) -> Result<WindowState, Reason> {
        let charged = window.charge(wanted, at)?;
        if charged.is_first {
            self.outbox.queue(window, at.now);
        }
        if charged.is_pressing {
            self.outbox.hurry(window);
        }
        Ok(charged.state)
    }

    /// Tells whether a settled excess was within the node's share, and has been charged.
    pub(in crate::redis) fn charge_excess(
        &self,
        window: &Arc<LocalWindow>,
        charge: &WindowCharge<'_>,
        (limit, billing_day): (u64, u8),
        now: u64,
    ) -> bool {
        let wanted = Wanted {
            shape: &charge.rule.shape,
            limit,
            cost: charge.cost,
            billing_day,
        };
        (self
            .moment(now)
            .and_then(|at| self.charge_window(window, &wanted, at)))
        .is_ok()
    }

    /// Takes back a charge of this node's. Tells whether Redis then counts more than it should.
    pub(in crate::redis) fn give_back(
        &self,
        window: &Arc<LocalWindow>,
        mark: u64,
        weight: u64,
        now: u64,
    ) -> bool {
        let time = self.clock.estimate(now) * MILLISECOND;
        let (is_first, was_sent) = window.give_back(mark, weight, Moment { now, time });
        if is_first {
            self.outbox.queue(window, now);
        }
        was_sent
    }
}

fn of_empty(wanted: &Wanted<'_>, time: u64) -> LayerAnswer {
    let mut empty = Reading::empty(time);
    if let Shape::Calendar(periods) = wanted.shape {
        empty.mark = periods.span_at(time, wanted.billing_day).end;
    }
    (wanted.shape).answer(&empty, time, (wanted.limit, wanted.cost), false)
}
