//! How many connections a listener has room for, and how much memory.

use super::{Lease, MAX_HEAD_BYTES, MAX_HEADERS, Memory, weight};
use crate::serve::{answer::Failure, stderr::Throttle};
use http::{Request, StatusCode, Version};
use http_body::Body;
use hyper::body::Incoming;
use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};
use tokio::{
    sync::{Notify, Semaphore, SemaphorePermit},
    time::timeout,
};

/// One part in so many of the memory is for heads that arrive slowly.
const HEADS_SHARE: usize = 10;
/// How long a new connection waits for an idle one to close.
const EVICTION: Duration = Duration::from_millis(100);

/// What the connections of one listener share.
pub(in crate::serve) struct Capacity {
    /// For requests under way.
    pub(in crate::serve) memory: &'static Memory,
    /// For heads that arrive slowly.
    pub(super) heads: &'static Memory,
    /// The lease of an HTTP/1 request, with its connection to the upstream.
    pub(super) request_weight: u32,
    pub(super) timeout: Duration,
    /// Tells the connection that has been idle for longest to close.
    pub(super) crowded: Notify,
    seats: Semaphore,
    max_connections: usize,
    /// Only read for metrics, so Relaxed.
    shed: AtomicU64,
    pub(super) warnings: Throttle,
}

impl Capacity {
    /// It lasts until the process ends. `upstream_weight` is in KiB.
    pub(in crate::serve) fn new(
        max_connections: usize,
        bytes: usize,
        upstream_weight: u32,
        timeout: Duration,
    ) -> &'static Capacity {
        let for_heads = bytes / HEADS_SHARE;
        Box::leak(Box::new(Capacity {
            memory: Memory::new(bytes - for_heads),
            heads: Memory::new(for_heads),
            request_weight: weight::CLIENT + upstream_weight,
            timeout,
            crowded: Notify::new(),
            seats: Semaphore::new(max_connections),
            max_connections,
            shed: AtomicU64::new(0),
            warnings: Throttle::default(),
        }))
    }

    /// How many HTTP/1 requests can be under way in so many bytes.
    pub(in crate::serve) fn most_requests(bytes: usize, upstream_weight: u32) -> usize {
        ((bytes - bytes / HEADS_SHARE) >> 10) / (weight::CLIENT + upstream_weight) as usize
    }

    pub(in crate::serve) fn connections(&self) -> usize {
        self.max_connections - self.seats.available_permits()
    }

    pub(in crate::serve) fn leased_bytes(&self) -> usize {
        self.memory.leased_bytes() + self.heads.leased_bytes()
    }

    /// Connections and requests that were closed or refused for want of room.
    pub(in crate::serve) fn shed(&self) -> u64 {
        self.shed.load(Relaxed)
    }

    pub(super) fn count_shed(&self, flag: &str) {
        self.shed.fetch_add(1, Relaxed);
        (self.warnings).warn(|| format!("clients are being turned away, since {flag} is reached"));
    }

    /// Counts a request that found no memory, and gives its answer.
    pub(in crate::serve) fn overloaded(&self) -> Failure {
        self.count_shed("--max-memory");
        Failure::overloaded()
    }

    /// What a request needs beyond its connection's lease.
    pub(super) fn lease_for(&self, request: &Request<Incoming>) -> Result<Option<Lease>, Failure> {
        /// A line in a header map, and in the map's copy for a second try.
        const LINE: usize = 256;
        const USUAL_LINES: usize = 32;
        let headers = request.headers();
        let mut kib = (headers.len() * LINE).div_ceil(1 << 10) as u32;
        if request.version() == Version::HTTP_2 {
            let lines = headers
                .iter()
                .map(|(name, value)| name.as_str().len() + value.len() + 4);
            let target = request
                .uri()
                .path_and_query()
                .map_or(0, |it| it.as_str().len());
            let bytes = lines.sum::<usize>() + target;
            if headers.len() > MAX_HEADERS || bytes > MAX_HEAD_BYTES {
                let status = StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE;
                return Err(Failure::new(status, "the request's head is too large"));
            }
            let window = u32::from(!request.body().is_end_stream()) * weight::WINDOW;
            kib += weight::STREAM + window + (2 * bytes).div_ceil(1 << 10) as u32;
        } else if headers.len() <= USUAL_LINES {
            return Ok(None);
        }
        let lease = self.memory.take(kib).map(Some);
        lease.ok_or_else(|| self.overloaded())
    }

    pub(super) async fn seat(&'static self) -> Option<SemaphorePermit<'static>> {
        if let Ok(seat) = self.seats.try_acquire() {
            return Some(seat);
        }
        self.count_shed("--max-connections");
        self.crowded.notify_one();
        timeout(EVICTION, self.seats.acquire()).await.ok()?.ok()
    }
}
