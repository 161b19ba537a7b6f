//! The memory of an HTTP/2 connection's streams.
//!
//! A stream holds memory from its head until the last byte of its answer is written, which can be
//! long after hyper has dropped the answer. So does one that is refused. Each has a lease for all
//! of that time, and a connection whose stream gets none is closed.

use super::{
    Activity, Capacity, Lease, MAX_HEAD_BYTES, MAX_HEADERS, Underway, activity::Flag,
    capacity::lines_weight, weight,
};
use crate::serve::answer::Failure;
use axum::body::Bytes;
use http::{Request, StatusCode};
use http_body::{Body, Frame, SizeHint};
use hyper::body::Incoming;
use std::{
    pin::Pin,
    sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError},
    task::{Context, Poll, ready},
};

/// A part of an answer up to this size is within [`weight::STREAM`].
const SMALL_PART: usize = 8 << 10;

/// A connection's tasks all run on one thread, so nothing waits for its locks.
#[derive(Clone)]
pub(super) struct Streams(Arc<Shared>);

struct Shared {
    capacity: &'static Capacity,
    activity: Arc<Activity>,
    /// Each stream has a clone, which counts them.
    token: Arc<()>,
    /// hyper's tables never shrink, so the most streams that were open at once keep a place each.
    /// The connection's own lease covers the first.
    places: Mutex<Vec<Lease>>,
    /// Answers that have ended, and may still be in hyper's queue.
    unwritten: Mutex<Vec<Arc<Held>>>,
    is_overrun: Flag,
}

/// What one stream holds.
pub(super) struct Held {
    _token: Arc<()>,
    pub(super) lease: Option<Lease>,
    /// From when only the client keeps the answer from being written.
    waiting: OnceLock<Underway>,
}

/// What is to become of a request.
pub(super) enum Verdict {
    Serve,
    /// Once it has a lease of so many KiB.
    Wait(u32),
    Refuse(Failure),
}

impl Streams {
    pub(super) fn new(capacity: &'static Capacity, activity: Arc<Activity>) -> Streams {
        Streams(Arc::new(Shared {
            capacity,
            activity,
            token: Arc::default(),
            places: Mutex::default(),
            unwritten: Mutex::default(),
            is_overrun: Flag::default(),
        }))
    }

    pub(super) fn open(&self, request: &Request<Incoming>) -> (Held, Verdict) {
        let Shared {
            capacity, token, ..
        } = &*self.0;
        let (others, mut places) = (Arc::strong_count(token) - 1, lock(&self.0.places));
        let place = u32::from(others > places.len()) * weight::PLACE;
        let received = received_weight(request);
        let stream = weight::STREAM + capacity.upstream_weight;
        let served = received.and_then(|kib| {
            let lease = capacity.memory.take(place + stream + kib)?;
            Some((lease, Verdict::Serve))
        });
        // As in HTTP/1, one request of a connection may wait for memory.
        let waiting = || {
            let kib = received.filter(|_| others == 0)?;
            let lease = capacity.heads.take(weight::REFUSAL + kib)?;
            Some((lease, Verdict::Wait(stream + kib)))
        };
        let (mut lease, verdict) = match served.or_else(waiting) {
            Some((lease, verdict)) => (Some(lease), verdict),
            None => {
                let too_large = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
                let failure = match received {
                    Some(_) => capacity.overloaded(),
                    None => Failure::new(too_large, "the request's head is too large"),
                };
                // The connection's own lease covers one refusal.
                let lease = capacity.heads.take_spare(place + weight::REFUSAL);
                if lease.is_none() && others > 0 {
                    self.0.is_overrun.set(true);
                }
                (lease, Verdict::Refuse(failure))
            }
        };
        if place > 0 {
            places.extend(lease.as_mut().and_then(|it| it.split(place as usize)));
        }
        let held = Held {
            _token: token.clone(),
            lease,
            waiting: OnceLock::new(),
        };
        (held, verdict)
    }

    /// Whether there was no room even to refuse a request.
    pub(super) fn is_overrun(&self) -> bool {
        self.0.is_overrun.get()
    }

    /// To be called whenever hyper has written what it could. What flow control still holds back
    /// keeps its lease as a [`Part`].
    pub(super) fn release_written(&self) {
        if !self.0.activity.is_blocked.get() {
            lock(&self.0.unwritten).clear();
        }
    }

    pub(super) fn answer<B>(self, held: Held, body: B) -> Answer<B> {
        Answer {
            body,
            held: Arc::new(held),
            streams: self,
        }
    }
}

/// In KiB, the head and the part of the body that may come unasked. `None` if the head is too large.
fn received_weight(request: &Request<Incoming>) -> Option<u32> {
    let (headers, target) = (request.headers(), request.uri().path_and_query());
    let lines = (headers.iter()).map(|(name, value)| name.as_str().len() + value.len() + 4);
    let bytes = lines.sum::<usize>() + target.map_or(0, |it| it.as_str().len());
    let window = u32::from(!request.body().is_end_stream()) * weight::WINDOW;
    (headers.len() <= MAX_HEADERS && bytes <= MAX_HEAD_BYTES)
        .then(|| lines_weight(headers) + window + (2 * bytes).div_ceil(1 << 10) as u32)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// An answer's body, whose parts carry the stream's lease into hyper's queue.
pub(super) struct Answer<B> {
    body: B,
    held: Arc<Held>,
    streams: Streams,
}

struct Part {
    bytes: Bytes,
    _held: Arc<Held>,
    _lease: Option<Lease>,
}

impl AsRef<[u8]> for Part {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl<B: Body<Data = Bytes> + Unpin> Body for Answer<B> {
    type Data = Bytes;
    type Error = B::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, B::Error>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(cx));
        let hold = |bytes: Bytes| {
            // It is in memory already. Counting it keeps the next parts small.
            let (memory, kib) = (self.streams.0.capacity.memory, bytes.len() >> 10);
            let lease = (bytes.len() > SMALL_PART).then(|| memory.take(kib as u32));
            Bytes::from_owner(Part {
                bytes,
                _held: self.held.clone(),
                _lease: lease.flatten(),
            })
        };
        Poll::Ready(frame.map(|frame| Ok(frame?.map_data(hold))))
    }

    fn is_end_stream(&self) -> bool {
        self.body.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

impl<B> Drop for Answer<B> {
    fn drop(&mut self) {
        let shared = &self.streams.0;
        (self.held.waiting).get_or_init(|| shared.activity.waiting_for_client());
        lock(&shared.unwritten).push(self.held.clone());
    }
}
