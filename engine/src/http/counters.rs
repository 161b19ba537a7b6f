//! Requests by outcome, counted where threads do not meet.

use super::Refusal;
use crate::Layer;
use crossbeam_utils::CachePadded;
use http::StatusCode;
use std::{
    array,
    num::NonZero,
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    thread,
};

#[derive(Clone, Copy)]
enum Column {
    Admitted,
    Unauthorized,
    Ip,
    Account,
    Action,
    Invalid,
    Unavailable,
}

const COLUMNS: usize = Column::Unavailable as usize + 1;

impl Column {
    fn of_layer(layer: Layer) -> Column {
        match layer {
            Layer::Ip => Column::Ip,
            Layer::Account => Column::Account,
            Layer::Action => Column::Action,
        }
    }

    fn of_refusal(refusal: &Refusal) -> Column {
        match (refusal.denied_by(), refusal.status()) {
            (Some(layer), _) => Column::of_layer(layer),
            (_, StatusCode::UNAUTHORIZED) => Column::Unauthorized,
            (_, status) if status.is_client_error() => Column::Invalid,
            _ => Column::Unavailable,
        }
    }
}

/// One padded row for each thread, as far as there are rows. The counts publish nothing else,
/// so they are Relaxed.
pub(super) struct Tally(Box<[CachePadded<[AtomicU64; COLUMNS]>]>);

impl Tally {
    pub(super) fn new() -> Tally {
        let threads = thread::available_parallelism().map_or(1, NonZero::get);
        let rows = (2 * threads).next_power_of_two();
        Tally((0..rows).map(|_| CachePadded::default()).collect())
    }

    #[inline]
    pub(super) fn count(&self, refusal: Option<&Refusal>) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        let row = THREAD.with(|thread| thread & (self.0.len() - 1));
        let column = refusal.map_or(Column::Admitted, Column::of_refusal);
        self.0[row][column as usize].fetch_add(1, Relaxed);
    }

    pub(super) fn read(&self) -> Counters {
        Counters(array::from_fn(|column| {
            self.0.iter().map(|row| row[column].load(Relaxed)).sum()
        }))
    }
}

/// How many requests a layer and its clones have decided. Each is counted once; in shadow mode,
/// under what would have become of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counters([u64; COLUMNS]);

impl Counters {
    /// Admitted, with an account or without.
    pub fn admitted(&self) -> u64 {
        self.0[Column::Admitted as usize]
    }

    /// Answered with a 401.
    pub fn unauthorized(&self) -> u64 {
        self.0[Column::Unauthorized as usize]
    }

    /// Answered with a 429 by this layer.
    pub fn denied(&self, layer: Layer) -> u64 {
        self.0[Column::of_layer(layer) as usize]
    }

    /// Answered with a 400, 408, 413 or 415, because the key or the action could not be read.
    pub fn invalid(&self) -> u64 {
        self.0[Column::Invalid as usize]
    }

    /// Answered with a 503, or with a 500 for want of a peer address.
    pub fn unavailable(&self) -> u64 {
        self.0[Column::Unavailable as usize]
    }
}
