//! `--auth-url`: keys that live in the operator's own service.

mod answer;
mod cache;

pub(super) use answer::{Answer, MAX_ACCOUNT_BYTES};

use super::{Args, connection::Memory, report::Log, stderr::Throttle, store::Store};
use crate::net::{self, Client, Protocol};
use anyhow::{Context, Result, anyhow, bail};
use axum::body::Bytes;
use cache::Answers;
use http::{HeaderValue, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Empty, Limited};
use ringlimit::{Caller, store::KeyId};
use serde_json::Value;
use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    net::IpAddr,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};
use tokio::{
    sync::{Semaphore, watch},
    time::timeout,
};

const USUAL_CACHE: Duration = Duration::from_secs(60);
/// Questions that the service gets at once, and that may wait for their turn.
const MAX_ASKING: usize = 256;
const MAX_WAITING: usize = 4096;
/// Addresses are spread over this many lanes. One lane may have half of those questions, so a
/// client that guesses keys leaves room for the others.
const LANES: u64 = 1024;
/// Requests that wait for an answer hold memory. While that is short, a lane keeps so many, and
/// its others give up after this long.
const ALWAYS_WAITING: usize = 16;
const PATIENCE: Duration = Duration::from_millis(500);
/// A service that is silent for this long counts as down, for a key that `--auth-stale` covers.
const SILENCE: Duration = Duration::from_secs(1);
const MAX_KEY_BYTES: usize = 4096;
const MAX_ANSWER_BYTES: usize = 64 << 10;

pub(super) struct KeyService {
    url: Uri,
    client: Client<Empty<Bytes>>,
    timeout: Duration,
    answers: Answers,
    /// Questions under way. Everyone with the same key waits for the same answer.
    pending: Mutex<HashMap<KeyId, Awaited>>,
    turns: Semaphore,
    lanes: Vec<Lane>,
    lane_hasher: RandomState,
    /// By account, what the service has ever given.
    given: Mutex<HashMap<String, Given>>,
    /// Only read for metrics, so Relaxed.
    questions: [AtomicU64; 3],
    unknown_plans: AtomicU64,
    failures: Throttle,
    plan_warnings: Throttle,
    store: Store,
    memory: &'static Memory,
    log: Option<&'static Log>,
}

/// Where an answer will come. Its sender is dropped if the service fails.
type Awaited = watch::Receiver<Option<Caller>>;

struct Lane {
    turns: Semaphore,
    places: Semaphore,
    waiters: Semaphore,
}

/// What the service never gives is left to the admin routes. What it stops giving is cleared,
/// so that a customer who leaves a plan does not keep it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Given {
    plan: bool,
    spend: bool,
    rpm: bool,
}

impl KeyService {
    /// It lasts until the process ends.
    pub(super) fn new(
        url: &Uri,
        args: &Args,
        store: Store,
        memory: &'static Memory,
        log: Option<&'static Log>,
    ) -> Result<&'static KeyService> {
        let lane = |_| Lane {
            turns: Semaphore::new(MAX_ASKING / 2),
            places: Semaphore::new(MAX_WAITING / 2),
            waiters: Semaphore::new(ALWAYS_WAITING),
        };
        Ok(Box::leak(Box::new(KeyService {
            url: url.clone(),
            client: net::client(url, Protocol::Http1)?,
            timeout: args.timeout,
            answers: Answers::new(
                args.auth_cache.unwrap_or(USUAL_CACHE),
                args.auth_stale.unwrap_or_default(),
            ),
            pending: Mutex::default(),
            turns: Semaphore::new(MAX_ASKING),
            lanes: (0..LANES).map(lane).collect(),
            lane_hasher: RandomState::new(),
            given: Mutex::default(),
            questions: Default::default(),
            unknown_plans: AtomicU64::new(0),
            failures: Throttle::default(),
            plan_warnings: Throttle::once_a_minute(),
            store,
            memory,
            log,
        })))
    }

    /// How often the service was asked, by what came of it.
    pub(super) fn questions(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let counts = self.questions.iter().map(|count| count.load(Relaxed));
        ["known", "unknown", "failed"].into_iter().zip(counts)
    }

    /// How many answers named a plan that the policy lacks.
    pub(super) fn unknown_plans(&self) -> u64 {
        self.unknown_plans.load(Relaxed)
    }

    pub(super) fn resolve(
        &'static self,
        key: Option<&str>,
        client: IpAddr,
    ) -> impl Future<Output = Caller> + use<> {
        let found = key.map_or(Ok(Caller::unknown()), |key| self.find(key, client));
        async move {
            match found {
                Ok(caller) => caller,
                Err((id, answer)) => {
                    let caller = Box::pin(self.wait_for(id, answer, client)).await;
                    let caller = caller.or_else(|| self.answers.fall_back(id));
                    caller.unwrap_or_else(Caller::unavailable)
                }
            }
        }
    }

    async fn wait_for(&self, id: KeyId, mut answer: Awaited, client: IpAddr) -> Option<Caller> {
        if let Some(caller) = self.answers.while_failing(id) {
            return Some(caller);
        }
        let began = Instant::now();
        let may_stay = self.lane_of(client).waiters.try_acquire();
        loop {
            if let Ok(answer) = timeout(PATIENCE, answer.wait_for(Option::is_some)).await {
                return answer.ok()?.clone();
            }
            if began.elapsed() >= SILENCE
                && let Some(caller) = self.answers.fall_back(id)
            {
                return Some(caller);
            }
            if may_stay.is_err() && self.memory.is_tight() {
                (self.failures).warn(|| "too many requests wait for the key service".into());
                return None;
            }
        }
    }

    /// The answer, or where it will come.
    fn find(&'static self, key: &str, client: IpAddr) -> Result<Caller, (KeyId, Awaited)> {
        let id = KeyId::of(key);
        if let Some(caller) = self.answers.fresh(id) {
            return Ok(caller);
        }
        // The service would see another key if this one did not fit a header as it is.
        let fits = key.len() <= MAX_KEY_BYTES && key.trim_ascii() == key;
        let Some(key) = HeaderValue::from_bytes(key.as_bytes())
            .ok()
            .filter(|_| fits)
        else {
            return Ok(Caller::unknown());
        };
        let mut pending = lock(&self.pending);
        if let Some(answer) = pending.get(&id) {
            return Err((id, answer.clone()));
        } else if let Some(caller) = self.answers.fresh(id) {
            return Ok(caller);
        }
        let lane = self.lane_of(client);
        let place = lane.places.try_acquire().ok();
        let Some(place) = place.filter(|_| pending.len() < MAX_WAITING) else {
            (self.failures).warn(|| "too many keys wait for the key service".into());
            return Ok((self.answers.fall_back(id)).unwrap_or_else(Caller::unavailable));
        };
        let (tell, answer) = watch::channel(None);
        pending.insert(id, answer.clone());
        // A task of its own, so that the answer comes though its first asker has left.
        tokio::spawn(async move {
            let caller = self.learn(id, key, lane).await;
            drop(place);
            lock(&self.pending).remove(&id);
            tell.send_replace(caller);
        });
        Err((id, answer))
    }

    fn lane_of(&self, client: IpAddr) -> &Lane {
        let network = match client.to_canonical() {
            IpAddr::V4(address) => address.to_bits().into(),
            IpAddr::V6(address) => address.to_bits() >> 64,
        };
        &self.lanes[(self.lane_hasher.hash_one(network) % LANES) as usize]
    }

    async fn learn(&self, id: KeyId, key: HeaderValue, lane: &Lane) -> Option<Caller> {
        let answer = timeout(self.timeout, self.ask(key, lane)).await;
        let (column, caller) = match answer.context("it did not answer in time").flatten() {
            Ok(Some(caller)) => {
                self.answers.add_known(id, caller.clone());
                (0, Some(caller))
            }
            Ok(None) => {
                self.answers.add_unknown(id);
                (1, Some(Caller::unknown()))
            }
            Err(error) => {
                (self.failures).warn(|| format!("the key service failed: {error:#}"));
                (2, None)
            }
        };
        self.questions[column].fetch_add(1, Relaxed);
        caller
    }

    /// `None` for an unknown key. No error repeats the answer, which may hold the key.
    async fn ask(&self, key: HeaderValue, lane: &Lane) -> Result<Option<Caller>> {
        let _turns = (lane.turns.acquire().await?, self.turns.acquire().await?);
        let request = Request::get(&self.url).header("x-api-key", key);
        let answer = self.client.request(request.body(Empty::new())?);
        let (head, body) = answer.await?.into_parts();
        let body = Limited::new(body, MAX_ANSWER_BYTES).collect().await;
        match head.status {
            StatusCode::OK => {}
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
                return Ok(None);
            }
            status => bail!("it answered {status}"),
        }
        let body = body.map_err(|error| anyhow!(error))?.to_bytes();
        Ok(Some(self.caller(Answer::parse(&body)?)))
    }

    fn caller(&self, answer: Answer) -> Caller {
        let Answer {
            account,
            plan,
            spend,
            rpm,
        } = answer;
        if let Some(plan) = &plan
            && self.store.policy().plan(plan).is_none()
        {
            self.unknown_plans.fetch_add(1, Relaxed);
            self.plan_warnings.warn(|| {
                format!("the key service puts {account:?} on the plan \"{plan:.64}\", which the policy lacks")
            });
        }
        let mut all = lock(&self.given);
        let before = all.get(&account).copied().unwrap_or_default();
        let given = Given {
            plan: before.plan || plan.is_some(),
            spend: before.spend || spend.is_some(),
            rpm: before.rpm || rpm.is_some(),
        };
        if given != before {
            all.insert(account.clone(), given);
        }
        drop(all);
        let log = |op, field, value: Value| {
            if let Some(log) = self.log {
                log.change(&account, op, field, value);
            }
        };
        let mut caller = Caller::named(&account);
        if given.spend {
            let total = spend.unwrap_or_default();
            log("total", "amount", total.to_string().into());
            caller = caller.with_spend(total);
        }
        if given.plan {
            log("plan", "plan", plan.as_deref().into());
            caller = caller.with_plan(plan.as_deref());
        }
        if given.rpm {
            log("override", "rpm", rpm.into());
            caller = caller.with_override(rpm);
        }
        caller
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
