//! Every primitive that a decision shares between threads. Under `--cfg ringlimit_loom` they
//! are loom's, so the model checker runs the shipped code with the shipped orderings.

pub(crate) mod live;
pub(crate) mod map;
pub(crate) mod size;

pub(crate) use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

#[cfg(not(ringlimit_loom))]
pub(crate) use {
    arc_swap::ArcSwap,
    once_cell::race::OnceBox,
    std::sync::Mutex,
    std::sync::atomic::{AtomicU32, AtomicU64},
};

#[cfg(ringlimit_loom)]
pub(crate) mod preempt;
#[cfg(ringlimit_loom)]
mod shim;
#[cfg(ringlimit_loom)]
pub(crate) use {
    loom::sync::Mutex,
    preempt::{AtomicU8, AtomicU32, AtomicU64},
    shim::{ArcSwap, OnceBox},
};

#[cfg(feature = "wait")]
pub(crate) use std::sync::atomic::Ordering::SeqCst;
#[cfg(all(feature = "wait", not(ringlimit_loom)))]
pub(crate) use {futures_timer::Delay, std::sync::atomic::fence};
#[cfg(all(feature = "wait", ringlimit_loom))]
pub(crate) use {loom::sync::atomic::fence, shim::Delay};

/// What [`ArcSwap::load`] gives.
#[cfg(not(ringlimit_loom))]
pub(crate) type Guard<T> = arc_swap::Guard<std::sync::Arc<T>>;
#[cfg(ringlimit_loom)]
pub(crate) type Guard<T> = Box<std::sync::Arc<T>>;

/// Has the compiler lay out the other branch straight, and keep its values in registers.
#[cold]
#[inline]
pub(crate) fn cold_path() {}

/// A hasher with a secret key, since clients choose what is hashed. A model must repeat, so
/// there the key is `model_seed`.
pub(crate) fn keyed_hasher(model_seed: u64) -> ahash::RandomState {
    if cfg!(ringlimit_loom) {
        ahash::RandomState::with_seeds(1 + model_seed, 2, 3, 4)
    } else {
        ahash::RandomState::new()
    }
}
