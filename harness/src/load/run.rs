//! Sending each request when it is due, and again when the server says so.

use super::report::{Report, Sample};
use crate::net::{self, Client, Protocol, causes};
use anyhow::Result;
use axum::body::Bytes;
use http::{HeaderMap, HeaderValue, Method, Request, StatusCode, Uri, header::RETRY_AFTER};
use http_body_util::{BodyExt, Full};
use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, SystemTime},
};
use tokio::{
    task::JoinSet,
    time::{Instant, sleep_until, timeout},
};

pub(super) struct Plan {
    pub(super) url: Uri,
    pub(super) method: Method,
    pub(super) headers: HeaderMap,
    pub(super) body: Bytes,
    pub(super) rate: f64,
    pub(super) requests: u64,
    pub(super) duration: Duration,
    pub(super) concurrency: u16,
    /// `None` to pay no heed to `Retry-After`.
    pub(super) retries: Option<u32>,
    pub(super) timeout: Duration,
}

struct Run {
    plan: Plan,
    client: Client<Full<Bytes>>,
    /// Keeps this run's idempotency keys apart from those of other runs.
    id: String,
    start: Instant,
    state: Mutex<State>,
}

struct State {
    next: u64,
    /// A `Retry-After` holds back every request, since they all meet the same windows.
    held_until: Instant,
    report: Report,
}

impl Plan {
    pub(super) async fn run(self) -> Result<Report> {
        let client = net::client(&self.url, Protocol::Http1)?;
        let start = Instant::now();
        let run = Arc::new(Run {
            client,
            id: format!("{:016x}", RandomState::new().hash_one(SystemTime::now())),
            start,
            state: Mutex::new(State {
                next: 0,
                held_until: start,
                report: Report::new(self.requests),
            }),
            plan: self,
        });
        let workers = (0..run.plan.concurrency).map(|_| run.clone().work());
        workers.collect::<JoinSet<()>>().join_all().await;
        let mut report = run.state().report.clone();
        report.finish(start.elapsed());
        Ok(report)
    }
}

impl Run {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn work(self: Arc<Self>) {
        while let Some(number) = self.take_number() {
            let due = Duration::from_secs_f64(number as f64 / self.plan.rate);
            if due >= self.plan.duration || !self.wait_until(self.start + due).await {
                return;
            }
            let admitted = self.deliver(number).await;
            // From when it was due, so that a server cannot look fast by holding the sender up.
            let latency = (self.start + due).elapsed();
            self.state().report.close(admitted, latency);
        }
    }

    fn take_number(&self) -> Option<u64> {
        let mut state = self.state();
        state.next += 1;
        (state.next <= self.plan.requests).then(|| state.next - 1)
    }

    /// Waits out any hold too. False if the run would be over by then.
    async fn wait_until(&self, due: Instant) -> bool {
        loop {
            let (until, now) = (due.max(self.state().held_until), Instant::now());
            if until.max(now) > self.start + self.plan.duration {
                return false;
            } else if until <= now {
                return true;
            }
            sleep_until(until).await;
        }
    }

    /// Whether the last answer was a success; `None` if there was no answer.
    async fn deliver(&self, number: u64) -> Option<bool> {
        let mut retries = self.plan.retries;
        loop {
            let sent = timeout(self.plan.timeout, self.send(number)).await;
            let (sample, wait) = match sent.unwrap_or_else(|_| Err("timed out".into())) {
                Ok(answer) => answer,
                Err(cause) => {
                    self.state().report.count_error(cause);
                    return None;
                }
            };
            let succeeded = sample.status < 400;
            self.state().report.count(sample);
            let (Some(wait), Some(left)) = (wait, retries) else {
                return Some(succeeded);
            };
            self.hold(wait);
            retries = left.checked_sub(1);
            if retries.is_none() || !self.wait_until(self.start).await {
                return Some(succeeded);
            }
            self.state().report.count_retry();
        }
    }

    fn hold(&self, wait: Duration) {
        // Any longer wait ends the run just the same.
        let until = Instant::now() + wait.min(2 * self.plan.duration);
        let mut state = self.state();
        state.held_until = state.held_until.max(until);
    }

    async fn send(&self, number: u64) -> Result<(Sample, Option<Duration>), String> {
        let mut request = Request::new(Full::new(self.plan.body.clone()));
        *request.method_mut() = self.plan.method.clone();
        *request.uri_mut() = self.plan.url.clone();
        *request.headers_mut() = self.plan.headers.clone();
        let key = HeaderValue::try_from(format!("{}-{number}", self.id)).expect("ASCII");
        (request.headers_mut().entry("idempotency-key")).or_insert(key);

        let response = self.client.request(request).await;
        let (head, mut body) = response.map_err(|error| causes(&error))?.into_parts();
        while let Some(frame) = body.frame().await {
            frame.map_err(|error| causes(&error))?;
        }
        let text = |name: &str| head.headers.get(name)?.to_str().ok();
        let wait = match head.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                text(RETRY_AFTER.as_str()).and_then(parse_wait)
            }
            _ => None,
        };
        let sample = Sample::new(head.status, text("x-ratelimit-deniedby"));
        Ok((sample, wait))
    }
}

/// `Retry-After` gives seconds or a date.
fn parse_wait(text: &str) -> Option<Duration> {
    text.parse().ok().map(Duration::from_secs).or_else(|| {
        let date = httpdate::parse_http_date(text).ok()?;
        Some(date.duration_since(SystemTime::now()).unwrap_or_default())
    })
}
