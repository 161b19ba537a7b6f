//! loom models of the shipped code, with a window of 2 ticks, a ring of 3 and buckets of 2 entries.
//!
//! A model names what each thread does and what is read afterwards. It fails on an outcome that
//! is forbidden, and also if an outcome that must be possible is never reached.

mod account;
mod address;
mod eviction;
mod gate;
mod index;
mod keyed;
mod lease;
mod limits;
mod overrides;
mod places;
mod plain;
mod race;
mod registry;
mod reuse;
mod table;
#[cfg(feature = "wait")]
mod waiters;
mod window;
mod words;

use crate::{Clock, Decision, Limiter, Policy, Refused, Usage};
use race::{Race, in_two_passes, read_stale_only_once, search_in};
use std::{cell::Cell, time::Duration};

loom::thread_local! {
    static READING: Cell<u64> = Cell::new(0);
}

/// Each thread reads the second that it was last given, as cores that disagree would.
struct ThreadClock;

impl Clock for ThreadClock {
    fn now(&self) -> Duration {
        Duration::from_secs(READING.with(Cell::get))
    }

    fn unix_time(&self) -> Duration {
        self.now()
    }
}

fn at(second: u64) {
    READING.with(|reading| reading.set(second));
}

fn limiter(policy: Policy, ceiling: usize) -> Limiter {
    Limiter::builder()
        .policy(policy)
        .max_addresses(ceiling)
        .clock(ThreadClock)
        .build()
        .unwrap()
}

/// What a step at the public API saw.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Saw {
    Admitted {
        remaining: u64,
    },
    Denied(crate::Layer),
    /// By a keyed limiter, or a table.
    Full,
    Unauthorized,
    Used(u64),
    Count(u64),
    Done,
}

impl From<Decision> for Saw {
    fn from(decision: Decision) -> Saw {
        match (decision.denied_by(), decision.remaining()) {
            (Some(layer), _) => Saw::Denied(layer),
            (None, Some(remaining)) => Saw::Admitted { remaining },
            (None, None) => Saw::Unauthorized,
        }
    }
}

impl From<Usage> for Saw {
    fn from(usage: Usage) -> Saw {
        Saw::Used(usage.used())
    }
}

impl From<Result<Usage, Refused>> for Saw {
    fn from(result: Result<Usage, Refused>) -> Saw {
        result.map_or(Saw::Full, |usage| Saw::Admitted {
            remaining: usage.remaining(),
        })
    }
}

fn admitted(seen: &[Saw]) -> u64 {
    seen.iter()
        .filter(|saw| matches!(saw, Saw::Admitted { .. }))
        .count() as u64
}
