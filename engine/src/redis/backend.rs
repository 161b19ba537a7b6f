//! Redis as a back end. Each step is decided from memory if it can be, else by Redis, and else
//! by the outage mode.

use super::{
    RedisStore, Shared,
    counters::Reason,
    counting::{
        answer::{Answer, StepAnswer},
        question::{Question, Subject},
        reply::Reply,
        rules::StorePolicy,
        window::{WindowCharge, WindowCharges},
    },
    link::unreadable,
    places::Claim,
};
use crate::{
    Caller, Decision, Policy, Report, Request,
    decide::{Backend, Given, LastStep, Payer, decide},
    store::{KeyId, StoreError},
};
use smol_str::SmolStr;
use std::{future::ready, net::IpAddr, sync::Arc, time::Instant};

impl RedisStore {
    /// Decides a request under the whole policy: its layers, routes and named limits. On a single
    /// server that takes one round trip at most, or two where this node must first learn an
    /// account's own limits, its billing day or its plan.
    ///
    /// # Errors
    /// If Redis does not decide, and this node may not do so [alone](super::OnOutage::Local). The
    /// request may then have been charged, once.
    pub async fn decide(
        &self,
        request: &Request<'_>,
        caller: impl Into<Caller>,
    ) -> Result<Report, StoreError> {
        let caller = caller.into();
        let mut given = Given::new(request, || ready(caller.into_payer())).at_hand();
        let Ok(report) = decide(&self.under(&self.rules()), &mut given).await?;
        Ok(report)
    }

    /// The policy in force.
    pub(crate) fn rules(&self) -> Arc<StorePolicy> {
        self.0.rules.load_full()
    }

    /// This store as a back end.
    pub(crate) fn under<'a>(&'a self, rules: &'a Arc<StorePolicy>) -> Remote<'a> {
        let store = &self.0;
        Remote { store, rules }
    }
}

/// A store under one policy.
pub(crate) struct Remote<'a> {
    store: &'a Arc<Shared>,
    rules: &'a Arc<StorePolicy>,
}

impl Backend for Remote<'_> {
    type Payer = Payer;
    type Answer = Report;
    type Error = StoreError;

    fn policy(&self) -> &Policy {
        &self.rules.policy
    }

    fn merges_steps(&self) -> bool {
        !self.store.link.is_cluster()
    }

    async fn charge_address(&self, address: &IpAddr) -> Result<Decision, StoreError> {
        self.store.charge_address(self.rules, *address).await
    }

    async fn charge(&self, step: LastStep<'_, Payer>) -> Result<Report, StoreError> {
        self.store.charge(self.rules, step).await
    }
}

/// A handle brings what it holds.
fn completed(payer: Payer) -> Payer {
    match payer {
        Payer::Known(known) => Payer::Known(known.completed()),
        key => key,
    }
}

/// Step 1, which memory could not decide.
#[derive(Clone, Copy)]
struct OpenAddress<'a> {
    address: IpAddr,
    window: WindowCharge<'a>,
    reason: Reason,
}

impl Shared {
    async fn charge_address(
        &self,
        rules: &Arc<StorePolicy>,
        address: IpAddr,
    ) -> Result<Decision, StoreError> {
        let open = match self.address_from_memory(rules, Some(address), self.now()) {
            Ok(decision) => return Ok(decision),
            Err(open) => open,
        };
        self.counts.count_asked(open.reason, 1);
        let question = Question {
            address: Some(&open.window),
            ..Question::new(rules)
        };
        let sent = Instant::now();
        // Boxed, to keep the future of a local decision small.
        let answer = Box::pin(self.ask_within_ceiling(question)).await;
        self.close_address(rules, open, answer.as_ref(), sent)
    }

    async fn charge(
        self: &Arc<Self>,
        rules: &Arc<StorePolicy>,
        mut charge: LastStep<'_, Payer>,
    ) -> Result<Report, StoreError> {
        let now = self.now();
        let address = match charge.address_step {
            Some(decision) => Ok(decision),
            None => self.address_from_memory(rules, charge.request.address, now),
        };
        charge.address_step = address.ok();
        charge.payer = charge.payer.map(completed);
        let subject = charge.payer.as_ref().map(Subject::of);
        let matched = rules.policy.match_routed(charge.request, charge.routed);
        let mut windows = WindowCharges::new();
        rules.list_charges(&matched.of(charge.request), subject.is_some(), &mut windows);
        let question = Question {
            address: address.as_ref().err().map(|open| &open.window),
            subject,
            windows: &windows,
            ..Question::new(rules)
        };
        let reason = match (&address, self.local()) {
            (&Ok(decision), _) if !decision.is_admitted() || !question.has_last_step() => {
                return Ok(Report::new(decision));
            }
            (Err(open), _) => open.reason,
            (Ok(_), None) => Reason::Exact,
            (Ok(_), Some(_)) if !self.may_charge_locally(question, now) => Reason::NewWindow,
            (&Ok(decision), Some(local)) => {
                let mut step = StepAnswer::default();
                match local.charge(&question, now, &mut step) {
                    Ok(()) => {
                        self.counts.count_local();
                        return Ok(self.finish(&charge, &question, decision, &step, None));
                    }
                    Err(reason) => reason,
                }
            }
        };
        let steps = u64::from(address.is_err()) + u64::from(question.has_last_step());
        self.counts.count_asked(reason, steps);
        Box::pin(self.charge_in_redis(&charge, question, address.err())).await
    }

    /// Redis takes whatever a batch brings, so past the ceiling it is asked first.
    #[inline]
    fn may_charge_locally(&self, question: Question<'_>, now: u64) -> bool {
        self.look_between_batches(question.rules, now);
        self.is_below_ceiling(question)
    }

    #[inline]
    fn address_from_memory<'a>(
        &self,
        rules: &'a Arc<StorePolicy>,
        address: Option<IpAddr>,
        now: u64,
    ) -> Result<Decision, OpenAddress<'a>> {
        let Some((address, window)) = address.and_then(|it| Some((it, rules.of_address(it)?)))
        else {
            return Ok(Decision::UNLIMITED);
        };
        let local = self.local().ok_or(Reason::Exact).and_then(|local| {
            let question = Question {
                address: Some(&window),
                ..Question::new(rules)
            };
            let may_charge = self.may_charge_locally(question, now);
            may_charge.then_some(local).ok_or(Reason::NewWindow)
        });
        let answer = match local.and_then(|local| local.charge_address(&window, now)) {
            Ok(answer) => {
                let standby = self.standby.iter().filter(|_| answer.fits());
                standby.for_each(|it| it.follow_address(address));
                answer
            }
            Err(reason) => match rules.refused.repeat(window.part) {
                Some(refusal) => refusal,
                _ => {
                    return Err(OpenAddress {
                        address,
                        window,
                        reason,
                    });
                }
            },
        };
        self.counts.count_local();
        Ok(Decision::of_address(answer, rules.policy.styles()))
    }

    fn close_address(
        &self,
        rules: &StorePolicy,
        open: OpenAddress<'_>,
        answer: Result<&Answer, &StoreError>,
        sent: Instant,
    ) -> Result<Decision, StoreError> {
        let (answer, time) = match (answer, &self.standby) {
            (Err(_), Some(standby)) => return Ok(standby.decide_address(open.address)),
            (answer, _) => answer
                .map_err(StoreError::clone)?
                .address
                .ok_or_else(unreadable)?,
        };
        if answer.fits() {
            self.standby
                .iter()
                .for_each(|it| it.follow_address(open.address));
        } else {
            rules
                .refused
                .note(open.window.part, answer, (time, sent), &self.link.clock);
        }
        Ok(Decision::of_address(answer, rules.policy.styles()))
    }

    async fn charge_in_redis(
        self: &Arc<Self>,
        charge: &LastStep<'_, Payer>,
        question: Question<'_>,
        open: Option<OpenAddress<'_>>,
    ) -> Result<Report, StoreError> {
        let (sent, claim) = (Instant::now(), self.claim_place(question));
        let place = claim.as_ref().map_or(question.place, |claim| &claim.place);
        let answer = self
            .ask_within_ceiling(Question { place, ..question })
            .await;
        // Where the last step was not reached, Redis has given no place.
        let claim = match (claim, &answer) {
            (
                Some(claim),
                Ok(Answer {
                    last_step: None, ..
                }),
            ) => {
                claim.dismiss();
                None
            }
            (claim, _) => claim,
        };
        let address_step = match open {
            Some(open) => self.close_address(question.rules, open, answer.as_ref(), sent)?,
            None => charge.address_step.unwrap_or(Decision::UNLIMITED),
        };
        if !address_step.is_admitted() || !question.has_last_step() {
            return Ok(Report::new(address_step));
        }
        match answer.map(|answer| answer.last_step) {
            Ok(Some(step)) => Ok(self.finish(charge, &question, address_step, &step, claim)),
            Ok(None) => {
                question
                    .subject
                    .and_then(Subject::key)
                    .inspect(|&id| self.keys.forget(id));
                Ok(Report::new(Decision::UNAUTHORIZED))
            }
            Err(error) => self
                .charge_in_outage(question.rules, charge, address_step)
                .ok_or(error),
        }
    }

    /// Asks Redis, and lets later local decisions build on what it says.
    pub(super) async fn ask_and_learn(&self, question: Question<'_>) -> Result<Reply, StoreError> {
        let Some(batch_sender) = self.batch_sender.get() else {
            return self.ask(question).await;
        };
        let (local, question) = (
            &batch_sender.local,
            Question {
                wants_counts: true,
                ..question
            },
        );
        // Redis decides best with this node's own charges. If they fail, the bound holds still.
        batch_sender.deliver(local.unconfirmed_of(question)).await;
        let asking = local.asking(batch_sender.now());
        let reply = self.ask(question).await?;
        local.learn(asking, question, &reply, batch_sender.now());
        Ok(reply)
    }

    #[inline]
    fn finish(
        self: &Arc<Self>,
        charge: &LastStep<'_, Payer>,
        question: &Question<'_>,
        address_step: Decision,
        step: &StepAnswer,
        claim: Option<Claim>,
    ) -> Report {
        if let Some(Subject::Key(id)) = question.subject
            && (self.standby.is_some() || !step.is_local && self.link.is_cluster())
        {
            self.keys.note(*id, &step.account);
        }
        let mut in_standby =
            (self.standby.as_ref()).and_then(|it| it.follow(question.rules, charge, step));
        let mut report = step.report(question, address_step);
        let reserved = in_standby.as_mut().and_then(Report::take_reservation);
        if let Some(reservation) = self.reservation(question, step, reserved) {
            report = report.with_reservation(reservation);
        }
        let places = claim.and_then(|claim| {
            let in_standby = in_standby.as_mut().and_then(Report::take_places);
            claim.hold(self.keys_of_place(*question, step), step.time, in_standby)
        });
        match places {
            Some(places) => report.with_places(places),
            None => report,
        }
    }

    fn charge_in_outage(
        &self,
        rules: &StorePolicy,
        charge: &LastStep<'_, Payer>,
        address_step: Decision,
    ) -> Option<Report> {
        let account = match &charge.payer {
            Some(Payer::Key(id)) => Some(self.seen_lately(*id)?),
            Some(Payer::Known(known)) => Some(known.name.as_str().into()),
            None => None,
        };
        let step = LastStep {
            address_step: Some(address_step),
            ..charge.clone()
        };
        let time = self.link.clock.estimate();
        (self.standby.as_ref()?).decide(rules, &step, account.as_deref(), time)
    }

    /// The account of a key that may be used in an outage.
    pub(super) fn seen_lately(&self, id: KeyId) -> Option<SmolStr> {
        self.standby
            .as_ref()
            .and_then(|_| self.keys.recent_owner(id))
    }
}
