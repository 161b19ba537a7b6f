//! The windows shared by keys that find no room.

use super::levels::group_among;
use crate::{
    sync::{AtomicU64, OnceBox, Relaxed, size::OVERFLOW_WINDOWS},
    window::{Window, WindowAnswer, WindowRequest},
};
use crossbeam_utils::CachePadded;
use std::array;

#[derive(Default)]
struct Shared {
    window: Window,
    requests: AtomicU64,
}

#[derive(Default)]
pub(super) struct Overflow(OnceBox<[OnceBox<CachePadded<Shared>>; OVERFLOW_WINDOWS]>);

impl Overflow {
    fn shared(&self, hash: u64) -> &Shared {
        let all = (self.0).get_or_init(|| Box::new(array::from_fn(|_| OnceBox::default())));
        all[group_among(OVERFLOW_WINDOWS, hash)].get_or_init(Box::default)
    }

    pub(super) fn window(&self, hash: u64) -> &Window {
        &self.shared(hash).window
    }

    /// No call sees the request whole, which would take it out of its caller's registers.
    #[inline(always)]
    pub(super) fn charge(&self, hash: u64, request: WindowRequest) -> WindowAnswer {
        self.count_request(hash).charge(request)
    }

    #[cold]
    fn count_request(&self, hash: u64) -> &Window {
        let shared = self.shared(hash);
        shared.requests.fetch_add(1, Relaxed);
        &shared.window
    }

    pub(super) fn requests(&self) -> u64 {
        let all = self.0.get().into_iter().flatten().filter_map(OnceBox::get);
        all.map(|shared| shared.requests.load(Relaxed)).sum()
    }
}
