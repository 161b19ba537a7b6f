//! Every primitive that a decision shares between threads. Under `--cfg ringlimit_loom` they
//! are loom's, so the model checker runs the shipped code with the shipped orderings.

pub(crate) mod size;

pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

#[cfg(not(ringlimit_loom))]
pub(crate) use {
    arc_swap::ArcSwap,
    once_cell::race::OnceBox,
    std::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64},
    std::sync::{Mutex, RwLock},
    std::thread_local,
};

#[cfg(ringlimit_loom)]
mod preempt;
#[cfg(ringlimit_loom)]
mod shim;
#[cfg(ringlimit_loom)]
pub(crate) use {
    loom::sync::{Mutex, RwLock},
    loom::thread_local,
    preempt::{AtomicBool, AtomicU8, AtomicU32, AtomicU64},
    shim::{ArcSwap, OnceBox},
};

/// A hasher with a secret key, since clients choose their addresses. A model must repeat.
pub(crate) fn keyed_hasher() -> ahash::RandomState {
    if cfg!(ringlimit_loom) {
        ahash::RandomState::with_seeds(1, 2, 3, 4)
    } else {
        ahash::RandomState::new()
    }
}
