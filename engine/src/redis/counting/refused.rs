//! The addresses that Redis has just refused under one policy. No charge leaves a window before
//! the store's second ends, so the answer holds until then, however the node counts.

use crate::{
    redis::clock::{MILLISECOND, StoreClock},
    value::usage::{LayerAnswer, Wait, nanos},
};
use quick_cache::sync::Cache;
use std::time::{Duration, Instant};

const MOST_ADDRESSES: usize = 50_000;

/// Each answer, with the time from when it was asked for until it ceases to hold.
pub(crate) struct RefusedAddresses(Cache<u128, (LayerAnswer, Instant, Instant)>);

impl RefusedAddresses {
    pub(super) fn new() -> RefusedAddresses {
        RefusedAddresses(Cache::new(MOST_ADDRESSES))
    }

    /// The store answered at `time` what was asked at `sent`.
    pub(crate) fn note(
        &self,
        address: u128,
        answer: LayerAnswer,
        (time, sent): (u64, Instant),
        clock: &StoreClock,
    ) {
        let rest_of_second = Duration::from_millis(999 - time / MILLISECOND % 1000);
        if let Some(until) = clock.instant_after(sent, rest_of_second) {
            self.0.insert(address, (answer, sent, until));
        }
    }

    pub(crate) fn repeat(&self, address: u128) -> Option<LayerAnswer> {
        let ((answer, sent, until), now) = (self.0.get(&address)?, Instant::now());
        let left = |_| Wait(answer.wait.0.saturating_sub(nanos(now - sent)).max(1));
        let wait = answer.wait.finite().map_or(answer.wait, left);
        (now < until).then_some(LayerAnswer { wait, ..answer })
    }
}
