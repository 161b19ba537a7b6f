//! Whether an HTTP/2 connection still moves. Its client can hold back every answer by flow
//! control while it reads the socket and answers pings, which no other time limit sees.

use std::{
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};
use tokio::time::sleep;

/// Relaxed throughout: it is only sampled, and publishes nothing.
#[derive(Default)]
pub(super) struct Flow {
    is_http2: AtomicBool,
    has_moved: AtomicBool,
    unanswered: AtomicUsize,
}

/// A request that has no answer yet, and so is under other time limits.
pub(super) struct Unanswered<'a>(&'a Flow);

impl Flow {
    pub(super) fn begin(&self, version: http::Version) -> Unanswered<'_> {
        self.is_http2
            .store(version == http::Version::HTTP_2, Relaxed);
        self.unanswered.fetch_add(1, Relaxed);
        Unanswered(self)
    }

    pub(super) fn moved(&self) {
        self.has_moved.store(true, Relaxed);
    }

    /// Returns once no answer has moved for twice the longest pause that an upstream may make.
    pub(super) async fn stuck(&self, timeout: Duration) {
        loop {
            self.has_moved.store(false, Relaxed);
            sleep(timeout.saturating_mul(2)).await;
            let is_busy = self.unanswered.load(Relaxed) > 0 || self.has_moved.load(Relaxed);
            if self.is_http2.load(Relaxed) && !is_busy {
                return;
            }
        }
    }
}

impl Drop for Unanswered<'_> {
    fn drop(&mut self) {
        self.0.moved();
        self.0.unanswered.fetch_sub(1, Relaxed);
    }
}
