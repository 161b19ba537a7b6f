//! What a key service or a gateway says of an account. Whatever support has written comes first.
//!
//! Each request brings its own answer. The last one for each account is also kept in the store, so
//! that every node can show support the limits that are enforced.

mod answer;

pub(super) use answer::{Given, MAX_ACCOUNT_BYTES, TERMS, parse_until};

use super::{
    report::{Log, Term},
    stderr::Throttle,
    store::Store,
};
use quick_cache::sync::Cache;
use ringlimit::{
    Caller,
    store::{AccountTerms, StoreError},
};
use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant, SystemTime},
};

const MOST_ACCOUNTS: usize = 100_000;
const SAVE_EVERY: Duration = Duration::from_millis(200);
const SAVED_AT_ONCE: usize = 1000;
/// An unchanged answer is saved again after this, since another node may have saved an older one.
const RENEWAL: Duration = Duration::from_secs(60);

pub(super) struct Givens {
    store: Store,
    /// Only if it takes every request.
    log: Option<&'static Log>,
    /// By account, the last answer and when it was noted.
    heard: Cache<String, Arc<(AccountTerms, Instant)>>,
    unsaved: Mutex<HashMap<String, AccountTerms>>,
    /// Only read for metrics, so Relaxed.
    unknown_plans: AtomicU64,
    unknown_limits: AtomicU64,
    misfits: [Throttle; 2],
    failures: Throttle,
}

impl Givens {
    /// It lasts until the process ends.
    pub(super) fn start(store: Store, log: Option<&'static Log>) -> &'static Givens {
        let givens = &*Box::leak(Box::new(Givens {
            store,
            log: log.filter(|log| log.takes_all()),
            heard: Cache::new(MOST_ACCOUNTS),
            unsaved: Mutex::default(),
            unknown_plans: AtomicU64::new(0),
            unknown_limits: AtomicU64::new(0),
            misfits: [const { Throttle::once_a_minute() }; 2],
            failures: Throttle::once_a_minute(),
        }));
        tokio::spawn(async {
            loop {
                tokio::time::sleep(SAVE_EVERY).await;
                givens.save().await;
            }
        });
        givens
    }

    /// For an answer that comes with its request.
    pub(super) async fn caller(&self, given: &Given) -> Caller {
        let heard = self.heard.get(&given.account);
        if heard.is_none_or(|it| it.0 != given.terms || it.1.elapsed() >= RENEWAL) {
            Box::pin(self.hear(given)).await;
        }
        self.caller_as_heard(given)
    }

    /// For an answer that has been [heard](Self::hear).
    pub(super) fn caller_as_heard(&self, given: &Given) -> Caller {
        self.store.caller(&given.account, &given.terms)
    }

    /// Takes note of a new answer.
    pub(super) async fn hear(&self, given: &Given) {
        let Given { account, terms } = given;
        self.warn_of_misfits(given);
        let earlier = self.heard.get(account);
        (self.heard).insert(account.clone(), Arc::new((terms.clone(), Instant::now())));
        {
            let mut unsaved = self.unsaved();
            if unsaved.len() < MOST_ACCOUNTS || unsaved.contains_key(account) {
                unsaved.insert(account.clone(), terms.clone());
            }
        }
        if let Some(log) = self.log {
            let stored = self.store.terms(account).await.unwrap_or_default();
            let in_force = stored.before(terms);
            let earlier = earlier.iter().flat_map(|it| Term::all_in(&it.0));
            let mut touched = Vec::from_iter(Term::all_in(&in_force).chain(earlier));
            touched.sort_unstable();
            touched.dedup();
            (touched.into_iter()).for_each(|term| log.term(account, term, &in_force));
        }
    }

    fn warn_of_misfits(&self, Given { account, terms }: &Given) {
        let policy = self.store.policy();
        if let Some(plan) = terms.plan.as_ref().filter(|it| policy.plan(it).is_none()) {
            self.unknown_plans.fetch_add(1, Relaxed);
            self.misfits[0].warn(|| {
                format!(
                    "an answer puts {account:?} on the plan \"{plan:.64}\", which the policy lacks"
                )
            });
        }
        let is_unknown = |name: &&String| policy.limit(name).is_none_or(|it| !it.is_by_account());
        if let Some(name) = terms.limits.keys().find(is_unknown) {
            self.unknown_limits.fetch_add(1, Relaxed);
            self.misfits[1].warn(|| {
                format!(
                    "an answer gives {account:?} a value for \"{name:.64}\", but the policy has no \
                     such limit by the account"
                )
            });
        }
    }

    /// How many answers have named a plan that the policy lacks, and how many a limit.
    pub(super) fn misfits(&self) -> [u64; 2] {
        [&self.unknown_plans, &self.unknown_limits].map(|count| count.load(Relaxed))
    }

    /// The last answer that any node has had for an account, less what has ended.
    pub(super) async fn last(&self, account: &str) -> Result<AccountTerms, StoreError> {
        let unsaved = self.unsaved().get(account).cloned();
        let terms = match unsaved {
            Some(terms) => terms,
            None => self.store.given(account).await?,
        };
        Ok(terms.at(SystemTime::now()))
    }

    /// An answer stays here until the store has it, so that [`last`](Self::last) never misses it.
    pub(super) async fn save(&self) {
        let all = Vec::from_iter(self.unsaved().clone());
        for batch in all.chunks(SAVED_AT_ONCE) {
            if let Err(error) = self.store.set_given(batch.to_vec()).await {
                let warning = || format!("support may see old limits for some accounts: {error}");
                return self.failures.warn(warning);
            }
            let mut unsaved = self.unsaved();
            for (account, saved) in batch {
                if unsaved.get(account) == Some(saved) {
                    unsaved.remove(account);
                }
            }
        }
    }

    fn unsaved(&self) -> MutexGuard<'_, HashMap<String, AccountTerms>> {
        self.unsaved.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
