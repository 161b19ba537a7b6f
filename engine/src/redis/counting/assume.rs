//! What a node assumes in order to ask.
//!
//! Only the script knows the time and an account's record, and only the node can scale a bucket or
//! read a calendar. So the node works a request's limits out for its estimate of the time and for
//! the record as it last saw it. If the script finds other terms, or a time at which the limits
//! differ, it charges only the address, and the node asks again.
//!
//! Spend and an override with no end need no assumption. Nor does the plan, while a request can
//! carry the limits of all plans.

use super::{
    calendar::Billing,
    question::{Question, Subject},
    record::AccountRecord,
    reply::{Reply, Verdict},
    shape::Shape,
    terms::{Granted, Sources},
};
use crate::{
    redis::{Shared, clock::MILLISECOND},
    store::{KeyId, StoreError},
};
use quick_cache::sync::Cache;
use smol_str::SmolStr;
use std::ops::Range;

/// The most that a request carries of plans that may not be its own.
const MOST_BYTES: usize = 2048;
const REMEMBERED_CALLERS: usize = 100_000;
/// A further try is needed only if the terms have changed or a period has ended since the last.
const MOST_TRIES: usize = 4;

/// What a question is written for.
pub(super) struct Assumed<'a> {
    pub(super) sources: Sources<'a>,
    /// `None` where there is no account.
    pub(super) granted: Option<Granted>,
    pub(super) billing: Billing,
    /// Whether the script picks the plan's limits itself.
    pub(super) carries_all_plans: bool,
}

impl<'a> Assumed<'a> {
    pub(super) fn new(question: Question<'a>, stored: &'a AccountRecord, time: u64) -> Assumed<'a> {
        let sources = question.sources(stored, time);
        Assumed {
            granted: question.subject.map(|_| sources.granted()),
            billing: sources.billing(),
            carries_all_plans: false,
            sources,
        }
    }

    /// The milliseconds in which a question about these windows holds.
    pub(super) fn span(&self, question: Question<'_>) -> Range<u64> {
        let time = self.sources.time;
        let periods = (question.windows.iter()).filter_map(|window| match &*window.rule.shape {
            Shape::Calendar(periods) => Some(periods.span_at(time, self.billing.day)),
            _ => None,
        });
        let edges = periods.flat_map(|span| [span.start * 1000, span.end * 1000]);
        (edges.chain(self.sources.ends())).fold(0..u64::MAX, |span, edge| {
            match edge <= time / MILLISECOND {
                true => span.start.max(edge)..span.end,
                false => span.start..span.end.min(edge),
            }
        })
    }
}

impl Question<'_> {
    fn can_carry_all_plans(&self) -> bool {
        let rules = || self.windows.iter().map(|window| window.rule);
        let brought = self.subject.and_then(Subject::brought);
        brought.is_none_or(|it| it.plan.is_none())
            && rules().map(|it| it.plan_limits.len()).sum::<usize>() <= MOST_BYTES
            && rules().all(|it| it.plan_limits.is_empty() || !matches!(*it.shape, Shape::Bucket(_)))
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Caller {
    Key(KeyId),
    Named(SmolStr),
}

/// The records of the callers for whom an assumption was wrong.
pub(crate) struct SeenRecords(Cache<Caller, AccountRecord>);

impl SeenRecords {
    pub(crate) fn new() -> SeenRecords {
        SeenRecords(Cache::new(REMEMBERED_CALLERS))
    }
}

impl Shared {
    pub(crate) async fn ask(&self, mut question: Question<'_>) -> Result<Reply, StoreError> {
        let caller = question.subject.map(|subject| match subject.key() {
            Some(id) => Caller::Key(id),
            None => Caller::Named(subject.name().unwrap_or_default().into()),
        });
        let seen = caller.as_ref().and_then(|it| self.records.0.get(it));
        let (mut stored, mut time) = (seen.unwrap_or_default(), self.link.clock.estimate());
        let (carries_all_plans, mut address) = (question.can_carry_all_plans(), None);
        for _ in 0..MOST_TRIES {
            if carries_all_plans {
                stored.plan = None;
            }
            let assumed = Assumed {
                carries_all_plans,
                ..Assumed::new(question, &stored, time)
            };
            let mut reply = self.ask_once(question, &assumed).await?;
            // Only the first try charges the address.
            (question.address, address) = (None, address.or(reply.address.take()));
            match reply.rest.take_if(|it| it.verdict == Verdict::Mistaken) {
                Some(rest) => (stored, time) = (rest.stored, rest.time),
                None => return Ok(Reply { address, ..reply }),
            }
            if let Some(caller) = &caller {
                self.records.0.insert(caller.clone(), stored.clone());
            }
        }
        Err(StoreError::unavailable("the account's terms keep changing"))
    }

    /// On a cluster, a question is about the address or about the rest, and not both.
    async fn ask_once(
        &self,
        question: Question<'_>,
        assumed: &Assumed<'_>,
    ) -> Result<Reply, StoreError> {
        if self.link.is_cluster() {
            // Boxed, to keep the future of other requests small.
            return Box::pin(self.ask_cluster(question, assumed)).await;
        }
        let request = question.write(&self.names, assumed);
        let keys = question.known_keys(&self.names);
        let (time, reply) = self.batches.decide(question.rules, keys, request).await?;
        question.read(&reply, time, assumed)
    }
}
