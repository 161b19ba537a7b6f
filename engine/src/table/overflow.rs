//! The windows shared by addresses that find no room.

use crate::{
    sync::size::OVERFLOW_WINDOWS,
    sync::{AtomicU64, OnceBox, Relaxed},
    value::verdict::{Ask, Verdict},
    window::Window,
};
use crossbeam_utils::CachePadded;

#[derive(Default)]
struct Shared {
    window: Window,
    requests: AtomicU64,
}

pub(super) struct Overflow(Box<[OnceBox<CachePadded<Shared>>]>);

impl Overflow {
    pub(super) fn new() -> Overflow {
        Overflow((0..OVERFLOW_WINDOWS).map(|_| OnceBox::default()).collect())
    }

    pub(super) fn charge(&self, hash: u64, ask: Ask) -> Verdict {
        let shared = self.0[hash as usize % OVERFLOW_WINDOWS].get_or_init(Box::default);
        shared.requests.fetch_add(1, Relaxed);
        shared.window.charge(ask)
    }

    pub(super) fn requests(&self) -> u64 {
        self.0
            .iter()
            .filter_map(OnceBox::get)
            .map(|shared| shared.requests.load(Relaxed))
            .sum()
    }
}
