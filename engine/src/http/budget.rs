//! One total for the memory of all bodies that are searched.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

const LARGE_BODY: usize = 64 << 10;

/// The bytes in use. The count publishes nothing else, so it is Relaxed.
#[derive(Default)]
pub(super) struct Budget(AtomicUsize);

/// One body's bytes, which count against the budget until they are dropped.
pub(super) struct Buffer {
    bytes: Vec<u8>,
    taken: usize,
    budget: Arc<Budget>,
    total: usize,
    has_good_key: bool,
}

impl Buffer {
    pub(super) fn new(budget: Arc<Budget>, total: usize, has_good_key: bool) -> Buffer {
        Buffer {
            bytes: Vec::new(),
            taken: 0,
            budget,
            total,
            has_good_key,
        }
    }

    /// Appends `data` if there is room. The body has from `least` to `most` bytes in all, but
    /// room is taken only as they come: the client may never send them.
    pub(super) fn append(&mut self, data: &[u8], least: usize, most: usize) -> bool {
        let needed = self.bytes.len() + data.len();
        if needed > self.taken {
            let size = self.taken.saturating_mul(2).min(most).max(needed);
            let (more, ceiling) = (size - self.taken, self.ceiling(least.max(needed)));
            let take = |used: usize| used.checked_add(more).filter(|&used| used <= ceiling);
            if self.budget.0.fetch_update(Relaxed, Relaxed, take).is_err() {
                return false;
            }
            self.taken = size;
            self.bytes.reserve_exact(size - self.bytes.len());
        }
        self.bytes.extend_from_slice(data);
        true
    }

    /// Large bodies and those of strangers stop short of the total, so that a flood of them
    /// leaves room for the others.
    fn ceiling(&self, length: usize) -> usize {
        let eighths_kept = match (self.has_good_key, length > LARGE_BODY) {
            (true, false) => 0,
            (true, true) => 1,
            (false, false) => 2,
            (false, true) => 4,
        };
        self.total - self.total / 8 * eighths_kept
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.budget.0.fetch_sub(self.taken, Relaxed);
    }
}
