//! A total for buffers. Whatever may hold one takes a lease of its worst case first.

use std::time::Duration;
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::timeout,
};

/// What each thing can hold, in KiB. These follow hyper's buffers, which begin at 8 KiB each way.
pub(in crate::serve) mod weight {
    /// A client's HTTP/1 connection with a request under way. The head keeps one read buffer,
    /// and the body takes another.
    pub const CLIENT: u32 = 40;
    /// An HTTP/1 connection to the upstream.
    pub const UPSTREAM: u32 = 24;
    /// Beyond that, buffers that have grown for a large head or a fast stream.
    pub const GROWN: u32 = 192;
    /// An HTTP/2 connection without its streams.
    pub const HTTP2: u32 = 64;
    /// One of its streams, without the head.
    pub const STREAM: u32 = 32;
    /// One that is only refused.
    pub const REFUSAL: u32 = 8;
    /// A stream's place in its connection's tables.
    pub const PLACE: u32 = 2;
    /// A head of several frames, which can hold more lines than a request may have.
    pub const LONG_HEAD: u32 = 384;
    /// The part of a stream's body that has arrived and is not yet read.
    pub const WINDOW: u32 = 64;
    /// Beyond the connection, TLS.
    pub const TLS: u32 = 32;
    /// An open WebSocket.
    pub const TUNNEL: u32 = 12;
}

/// How long a request waits for memory, in the kernel's buffers, before it is refused.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

pub(in crate::serve) type Lease = SemaphorePermit<'static>;

pub(in crate::serve) struct Memory {
    /// A permit is a KiB.
    free: Semaphore,
    total: usize,
}

impl Memory {
    /// It lasts until the process ends.
    pub(in crate::serve) fn new(bytes: usize) -> &'static Memory {
        let total = bytes >> 10;
        let free = Semaphore::new(total);
        Box::leak(Box::new(Memory { free, total }))
    }

    /// For a connection's next request. Those that wait are served in order.
    pub(super) async fn wait_for(&'static self, kib: u32) -> Option<Lease> {
        let lease = timeout(LONGEST_WAIT, self.free.acquire_many(kib)).await;
        lease.ok()?.ok()
    }

    /// For what cannot wait. It leaves an eighth of the total to plain requests.
    pub(in crate::serve) fn take(&'static self, kib: u32) -> Option<Lease> {
        self.take_leaving(kib, self.total / 8)
    }

    /// For what can be done without. It leaves half.
    pub(in crate::serve) fn take_spare(&'static self, kib: u32) -> Option<Lease> {
        self.take_leaving(kib, self.total / 2)
    }

    fn take_leaving(&'static self, kib: u32, left: usize) -> Option<Lease> {
        let has_room = self.free.available_permits() >= left + kib as usize;
        has_room.then(|| self.free.try_acquire_many(kib).ok())?
    }

    /// Whether buffers that have grown may stay large.
    pub(super) fn has_spare(&self) -> bool {
        self.free.available_permits() >= self.total / 2
    }

    /// Whether what holds memory and only waits should make room.
    pub(in crate::serve) fn is_tight(&self) -> bool {
        self.free.available_permits() < self.total / 4
    }

    pub(super) fn leased_bytes(&self) -> usize {
        (self.total - self.free.available_permits()) << 10
    }
}
