//! `--auth-url`: keys that live in the operator's own service.

mod cache;

use super::{
    Args,
    connection::Memory,
    given::{Given, Givens},
    stderr::Throttle,
};
use crate::net::{self, Client, Protocol};
use anyhow::{Context, Result, anyhow, bail};
use axum::body::Bytes;
use cache::{Answer, Answers};
use http::{HeaderValue, Request, StatusCode, Uri};
use http_body_util::{BodyExt, Empty, Limited};
use ringlimit::{Caller, store::KeyId};
use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    net::IpAddr,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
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
    /// Only read for metrics, so Relaxed.
    questions: [AtomicU64; 3],
    failures: Throttle,
    givens: &'static Givens,
    memory: &'static Memory,
}

/// Where an answer will come. Its sender is dropped if the service fails.
type Awaited = watch::Receiver<Option<Answer>>;

struct Lane {
    turns: Semaphore,
    places: Semaphore,
    waiters: Semaphore,
}

impl KeyService {
    /// It lasts until the process ends.
    pub(super) fn new(
        url: &Uri,
        args: &Args,
        givens: &'static Givens,
        memory: &'static Memory,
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
            questions: Default::default(),
            failures: Throttle::default(),
            givens,
            memory,
        })))
    }

    /// How often the service was asked, by what came of it.
    pub(super) fn questions(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let counts = self.questions.iter().map(|count| count.load(Relaxed));
        ["known", "unknown", "failed"].into_iter().zip(counts)
    }

    pub(super) fn resolve(
        &'static self,
        key: Option<&str>,
        client: IpAddr,
    ) -> impl Future<Output = Caller> + use<> {
        let found = key.map_or(Ok(Some(Answer::Unknown)), |key| self.find(key, client));
        async move {
            let answer = match found {
                Ok(answer) => answer,
                Err((id, awaited)) => {
                    let answer = Box::pin(self.wait_for(id, awaited, client)).await;
                    answer.or_else(|| self.answers.fall_back(id))
                }
            };
            match answer {
                Some(Answer::Known(given)) => self.givens.caller_as_heard(&given),
                Some(Answer::Unknown) => Caller::unknown(),
                None => Caller::unavailable(),
            }
        }
    }

    async fn wait_for(&self, id: KeyId, mut answer: Awaited, client: IpAddr) -> Option<Answer> {
        if let Some(said) = self.answers.while_failing(id) {
            return Some(said);
        }
        let began = Instant::now();
        let may_stay = self.lane_of(client).waiters.try_acquire();
        loop {
            if let Ok(answer) = timeout(PATIENCE, answer.wait_for(Option::is_some)).await {
                return answer.ok()?.clone();
            }
            if began.elapsed() >= SILENCE
                && let Some(said) = self.answers.fall_back(id)
            {
                return Some(said);
            }
            if may_stay.is_err() && self.memory.is_tight() {
                (self.failures).warn(|| "too many requests wait for the key service".into());
                return None;
            }
        }
    }

    /// The answer, or where it will come. There is none if the service cannot be asked.
    fn find(&'static self, key: &str, client: IpAddr) -> Result<Option<Answer>, (KeyId, Awaited)> {
        let id = KeyId::of(key);
        if let Some(said) = self.answers.fresh(id) {
            return Ok(Some(said));
        }
        // The service would see another key if this one did not fit a header as it is.
        let fits = key.len() <= MAX_KEY_BYTES && key.trim_ascii() == key;
        let Some(key) = HeaderValue::from_bytes(key.as_bytes())
            .ok()
            .filter(|_| fits)
        else {
            return Ok(Some(Answer::Unknown));
        };
        let mut pending = lock(&self.pending);
        if let Some(answer) = pending.get(&id) {
            return Err((id, answer.clone()));
        } else if let Some(said) = self.answers.fresh(id) {
            return Ok(Some(said));
        }
        let lane = self.lane_of(client);
        let place = lane.places.try_acquire().ok();
        let Some(place) = place.filter(|_| pending.len() < MAX_WAITING) else {
            (self.failures).warn(|| "too many keys wait for the key service".into());
            return Ok(self.answers.fall_back(id));
        };
        let (tell, answer) = watch::channel(None);
        pending.insert(id, answer.clone());
        // A task of its own, so that the answer comes though its first asker has left.
        tokio::spawn(async move {
            let said = self.learn(id, key, lane).await;
            drop(place);
            lock(&self.pending).remove(&id);
            tell.send_replace(said);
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

    async fn learn(&self, id: KeyId, key: HeaderValue, lane: &Lane) -> Option<Answer> {
        let answer = timeout(self.timeout, self.ask(key, lane)).await;
        let (column, said) = match answer.context("it did not answer in time").flatten() {
            Ok(Some(given)) => {
                let given = Arc::new(given);
                self.answers.add_known(id, given.clone());
                (0, Some(Answer::Known(given)))
            }
            Ok(None) => {
                self.answers.add_unknown(id);
                (1, Some(Answer::Unknown))
            }
            Err(error) => {
                (self.failures).warn(|| format!("the key service failed: {error:#}"));
                (2, None)
            }
        };
        self.questions[column].fetch_add(1, Relaxed);
        said
    }

    /// `None` for an unknown key. No error repeats the answer, which may hold the key.
    async fn ask(&self, key: HeaderValue, lane: &Lane) -> Result<Option<Given>> {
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
        let given = Given::parse(&body).context("its answer cannot be used")?;
        self.givens.hear(&given).await;
        Ok(Some(given))
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
