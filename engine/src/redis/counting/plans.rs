//! Which plans' limits go to Redis with a request.
//!
//! Only the script knows an account's stored plan, so a request carries every plan's limits while
//! those are few. Otherwise it carries those of the plan that this node last saw the caller on.
//! If the script finds another plan, it charges only the address, and the node asks again.

use super::{
    question::{Question, Reply, Subject},
    rules::digest,
};
use crate::{decide::Known, redis::Shared, store::StoreError};
use quick_cache::sync::Cache;
use sha2::Digest;
use smol_str::SmolStr;

/// The most that a request carries of plans that may not be its own.
const MOST_BYTES: usize = 2048;
const REMEMBERED_CALLERS: usize = 100_000;
/// A further try is needed only if the plan has changed since the last.
const MOST_TRIES: usize = 4;

/// `None` stands for no plan.
#[derive(Clone, Copy)]
pub(crate) enum Plans<'a> {
    All,
    /// By the host, so the stored plan does not matter.
    Brought(Option<&'a str>),
    /// The script charges the account only if this is its stored plan.
    Assumed(Option<&'a str>),
}

/// The stored plans of keys and accounts, by a hash of either.
pub(crate) struct SeenPlans(Cache<u128, Option<SmolStr>>);

impl SeenPlans {
    pub(crate) fn new() -> SeenPlans {
        SeenPlans(Cache::new(REMEMBERED_CALLERS))
    }
}

impl Shared {
    pub(crate) async fn ask(&self, question: Question<'_>) -> Result<Reply, StoreError> {
        let of_all_plans = question.windows.iter().map(|it| it.rule.plan_limits.len());
        let plans = match question.subject {
            None => Plans::All,
            Some(Subject::Named(Known {
                plan: Some(plan), ..
            })) => Plans::Brought(plan.as_deref()),
            Some(_) if of_all_plans.sum::<usize>() <= MOST_BYTES => Plans::All,
            // Boxed, to keep the future of other requests small.
            Some(subject) => return Box::pin(self.ask_assuming_plan(question, subject)).await,
        };
        self.ask_once(Question { plans, ..question }).await
    }

    async fn ask_assuming_plan(
        &self,
        mut question: Question<'_>,
        subject: Subject<'_>,
    ) -> Result<Reply, StoreError> {
        let caller = digest(|hash| match subject.key() {
            Some(id) => hash.update(id.0),
            None => hash.update(subject.name().unwrap_or_default()),
        });
        let (mut assumed, mut address) = (self.plans.0.get(&caller).flatten(), None);
        for _ in 0..MOST_TRIES {
            let plans = Plans::Assumed(assumed.as_deref());
            let mut reply = self.ask_once(Question { plans, ..question }).await?;
            // Only the first try charges the address.
            (question.address, address) = (None, address.or(reply.address.take()));
            match &reply.rest {
                Some(rest) if question.charges && rest.stored.plan != assumed => {
                    assumed = rest.stored.plan.clone();
                    self.plans.0.insert(caller, assumed.clone());
                }
                _ => return Ok(Reply { address, ..reply }),
            }
        }
        Err(StoreError::unavailable("the account's plan keeps changing"))
    }
}
