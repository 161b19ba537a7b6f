//! How many connections a listener has room for, and how much memory.

use super::{Lease, Memory, weight};
use crate::serve::{answer::Failure, stderr::Throttle};
use http::HeaderMap;
use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};
use tokio::{
    sync::{Notify, Semaphore, SemaphorePermit},
    time::timeout,
};

/// One part in so many of the memory is for [`Capacity::heads`].
const HEADS_SHARE: usize = 10;
/// How long a new connection waits for an idle one to close.
const EVICTION: Duration = Duration::from_millis(100);

/// What the connections of one listener share.
pub(in crate::serve) struct Capacity {
    /// For requests under way.
    pub(in crate::serve) memory: &'static Memory,
    /// For heads that arrive slowly, and for streams that wait or are refused.
    pub(super) heads: &'static Memory,
    /// What a request's connection to the upstream adds to its lease.
    pub(super) upstream_weight: u32,
    pub(super) timeout: Duration,
    /// Tells the connection that has been idle for longest to close.
    pub(super) crowded: Notify,
    seats: Semaphore,
    max_connections: usize,
    /// Only read for metrics, so Relaxed.
    shed: AtomicU64,
    /// It publishes nothing else, so it is Relaxed.
    is_draining: AtomicBool,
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
            upstream_weight,
            timeout,
            crowded: Notify::new(),
            seats: Semaphore::new(max_connections),
            max_connections,
            shed: AtomicU64::new(0),
            is_draining: AtomicBool::new(false),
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

    /// From now on each answer over HTTP/1 ends its connection. A client then moves to another
    /// node by itself, and sends no request just as an idle connection is closed.
    pub(in crate::serve) fn begin_to_drain(&self) {
        self.is_draining.store(true, Relaxed);
    }

    pub(in crate::serve) fn is_draining(&self) -> bool {
        self.is_draining.load(Relaxed)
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

    /// What an HTTP/1 request needs beyond its connection's lease.
    pub(super) fn lease_for(&self, headers: &HeaderMap) -> Result<Option<Lease>, Failure> {
        const USUAL_LINES: usize = 32;
        if headers.len() <= USUAL_LINES {
            return Ok(None);
        }
        let lease = self.memory.take(lines_weight(headers)).map(Some);
        lease.ok_or_else(|| self.overloaded())
    }

    /// For a request that is under way, and needs more.
    pub(in crate::serve) async fn wait_for(&self, kib: u32) -> Result<Lease, Failure> {
        let lease = self.memory.wait_for(kib).await;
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

/// In KiB, the lines in a header map, and in the map's copy for a second try.
pub(super) fn lines_weight(headers: &HeaderMap) -> u32 {
    const LINE: usize = 256;
    (headers.len() * LINE).div_ceil(1 << 10) as u32
}
