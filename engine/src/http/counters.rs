//! Requests by outcome, counted where threads do not meet.

use super::Refusal;
use crate::{
    Layer, Report,
    value::name::{Name, NameMap},
};
use crossbeam_utils::CachePadded;
use http::StatusCode;
use std::{
    array,
    collections::BTreeSet,
    num::NonZero,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

#[derive(Clone, Copy)]
enum Column {
    Admitted,
    Unauthorized,
    Blocked,
    Ip,
    Account,
    Action,
    Limit,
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
            Layer::Limit => Column::Limit,
        }
    }

    fn of_refusal(refusal: &Refusal) -> Column {
        match (refusal.denied_by(), refusal.status()) {
            (Some(layer), _) => Column::of_layer(layer),
            (_, StatusCode::UNAUTHORIZED) => Column::Unauthorized,
            (_, StatusCode::FORBIDDEN) => Column::Blocked,
            (_, status) if status.is_client_error() => Column::Invalid,
            _ => Column::Unavailable,
        }
    }
}

/// One padded row for each thread, as far as there are rows. The counts publish nothing else,
/// so they are Relaxed.
struct Rows<const N: usize>(Box<[CachePadded<[AtomicU64; N]>]>);

impl<const N: usize> Rows<N> {
    fn new(rows: usize) -> Self {
        let row = |_| CachePadded::new([const { AtomicU64::new(0) }; N]);
        Rows((0..rows).map(row).collect())
    }

    #[inline]
    fn count(&self, column: usize) {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static THREAD: usize = THREADS.fetch_add(1, Relaxed));
        let row = THREAD.with(|thread| thread & (self.0.len() - 1));
        self.0[row][column].fetch_add(1, Relaxed);
    }

    fn read(&self) -> [u64; N] {
        array::from_fn(|column| self.0.iter().map(|row| row[column].load(Relaxed)).sum())
    }
}

pub(super) struct Tally {
    outcomes: Rows<COLUMNS>,
    /// Admitted, denied, and admitted though a shadow would deny.
    limits: NameMap<Rows<3>>,
    /// The names in `limits`. It is locked when one is first counted.
    names: Mutex<BTreeSet<Name>>,
    pub(super) lapses: Arc<Lapses>,
}

/// Answers that left an amount as reserved. The counts publish nothing else, so they are Relaxed.
#[derive(Default)]
pub(super) struct Lapses {
    pub(super) unreadable: AtomicU64,
    pub(super) untold: AtomicU64,
}

impl Tally {
    pub(super) fn new() -> Tally {
        let threads = thread::available_parallelism().map_or(1, NonZero::get);
        Tally {
            outcomes: Rows::new((2 * threads).next_power_of_two()),
            limits: NameMap::new(),
            names: Mutex::default(),
            lapses: Arc::default(),
        }
    }

    #[inline]
    pub(super) fn count(&self, refusal: Option<&Refusal>, report: &Report) {
        let column = refusal.map_or(Column::Admitted, Column::of_refusal);
        self.outcomes.count(column as usize);
        match column {
            Column::Admitted => {
                (report.limit_ids()).for_each(|name| self.of_limit(name).count(0));
                (report.would_deny_ids().iter()).for_each(|&name| self.of_limit(name).count(2));
            }
            Column::Limit => (report.decision().limit_name().into_iter())
                .for_each(|name| self.of_limit(name).count(1)),
            _ => {}
        }
    }

    fn of_limit(&self, name: Name) -> &Rows<3> {
        self.limits.get_or_insert(name, || {
            self.names
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(name);
            Rows::new(self.outcomes.0.len())
        })
    }

    pub(super) fn read(&self) -> Counters {
        Counters {
            outcomes: self.outcomes.read(),
            unreadable_settlements: self.lapses.unreadable.load(Relaxed),
            untold_usage: self.lapses.untold.load(Relaxed),
        }
    }

    /// These limits and all that have been counted, sorted by name.
    pub(super) fn read_limits(&self, in_force: Vec<Name>) -> Vec<LimitCounters> {
        let mut names = self
            .names
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        names.extend(in_force);
        let read = |name| {
            let [admitted, denied, would_deny] = self.limits.get(name).map_or([0; 3], Rows::read);
            LimitCounters {
                name: name.as_str(),
                admitted,
                denied,
                would_deny,
            }
        };
        let mut all = Vec::from_iter(names.into_iter().map(read));
        all.sort_unstable_by_key(LimitCounters::name);
        all
    }
}

/// How many requests one named limit has decided, in a layer and its clones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LimitCounters {
    name: &'static str,
    admitted: u64,
    denied: u64,
    would_deny: u64,
}

impl LimitCounters {
    /// The limit's name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// Admitted, and charged to this limit.
    pub fn admitted(&self) -> u64 {
        self.admitted
    }

    /// Answered with a 429 that names this limit.
    pub fn denied(&self) -> u64 {
        self.denied
    }

    /// Admitted, though this [shadow](crate::Limit::shadow) had no room. A shadow counts nothing else.
    pub fn would_deny(&self) -> u64 {
        self.would_deny
    }
}

/// How many requests a layer and its clones have decided. Each is counted once; in shadow mode,
/// under what would have become of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counters {
    outcomes: [u64; COLUMNS],
    unreadable_settlements: u64,
    untold_usage: u64,
}

impl Counters {
    /// Admitted, with an account or without.
    pub fn admitted(&self) -> u64 {
        self.outcomes[Column::Admitted as usize]
    }

    /// Answered with a 401.
    pub fn unauthorized(&self) -> u64 {
        self.outcomes[Column::Unauthorized as usize]
    }

    /// Answered with a 403, because the policy blocks the address.
    pub fn blocked(&self) -> u64 {
        self.outcomes[Column::Blocked as usize]
    }

    /// Answered with a 429 by this layer. [`Layer::Limit`] sums the named limits.
    pub fn denied(&self, layer: Layer) -> u64 {
        self.outcomes[Column::of_layer(layer) as usize]
    }

    /// Answered with a 400, 408, 413 or 415, because the request could not be read.
    pub fn invalid(&self) -> u64 {
        self.outcomes[Column::Invalid as usize]
    }

    /// Answered with a 503, or with a 500 because the layer is set up wrongly.
    pub fn unavailable(&self) -> u64 {
        self.outcomes[Column::Unavailable as usize]
    }

    /// Not requests, but answers whose `X-RateLimit-Settle` left an amount as reserved, beside an
    /// item with another name or without a number.
    pub fn unreadable_settlements(&self) -> u64 {
        self.unreadable_settlements
    }

    /// Not requests, but answers on routes with `usage` that never told it, or were cut off first.
    pub fn untold_usage(&self) -> u64 {
        self.untold_usage
    }
}
