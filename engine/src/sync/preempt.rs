//! loom's atomics, made to try more schedules, and if asked fewer stale values.
//!
//! loom remembers only the last access to an atomic. A thread that loads and then swaps hides
//! another thread's earlier load, and the schedules that put the swap first are never tried. So
//! each load first writes a twin, with Relaxed, which orders nothing but shows the conflict.

use std::{
    cell::Cell,
    ops::BitOr,
    sync::atomic::Ordering::{self, Relaxed},
};

thread_local! {
    /// loom runs all the threads of a model on that of its test.
    static MOST_STALE_READS: Cell<usize> = const { Cell::new(usize::MAX) };
    static IS_ALONE: Cell<bool> = const { Cell::new(false) };
}

loom::thread_local! {
    static STALE_READS: Cell<usize> = Cell::new(0);
}

/// For the rest of this test, a thread that has read so many overwritten values reads only the
/// newest. loom would try every combination, and long steps have too many.
#[cfg(test)]
pub(crate) fn limit_stale_reads(most: usize) {
    MOST_STALE_READS.set(most);
}

/// For steps before and after a race, when there is no other thread. Their loads go past loom.
#[cfg(test)]
pub(crate) fn alone<T>(steps: impl FnOnce() -> T) -> T {
    IS_ALONE.set(true);
    let result = steps();
    IS_ALONE.set(false);
    result
}

pub(super) fn is_alone() -> bool {
    IS_ALONE.get()
}

pub(super) fn may_read_stale() -> bool {
    STALE_READS.with(Cell::get) < MOST_STALE_READS.get()
}

macro_rules! preemptible {
    ($($name:ident: $value:ty),*) => {$(
        #[derive(Default)]
        pub(crate) struct $name {
            atomic: loom::sync::atomic::$name,
            twin: loom::sync::atomic::AtomicU8,
            /// What was written last, where loom does not see it.
            newest: std::sync::atomic::$name,
        }

        #[allow(dead_code, reason = "not every width needs every method")]
        impl $name {
            pub(crate) fn new(value: $value) -> Self {
                let atomic = loom::sync::atomic::$name::new(value);
                Self { atomic, twin: Default::default(), newest: value.into() }
            }

            pub(crate) fn load(&self, order: Ordering) -> $value {
                if is_alone() {
                    return self.newest.load(Relaxed);
                }
                if !may_read_stale() {
                    // A swap that fails reads the newest value, and orders no more than a load.
                    // The value that it expects is one that no model stores.
                    const NEVER: $value = <$value>::MAX - 2;
                    return self.atomic.compare_exchange(NEVER, NEVER, order, order).unwrap_err();
                }
                self.twin.store(0, Relaxed);
                let value = self.atomic.load(order);
                if value != self.newest.load(Relaxed) {
                    STALE_READS.with(|reads| reads.set(reads.get() + 1));
                }
                value
            }

            pub(crate) fn store(&self, value: $value, order: Ordering) {
                self.atomic.store(value, order);
                self.newest.store(value, Relaxed);
            }

            pub(crate) fn swap(&self, value: $value, order: Ordering) -> $value {
                let old = self.atomic.swap(value, order);
                self.newest.store(value, Relaxed);
                old
            }

            pub(crate) fn compare_exchange(
                &self,
                old: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                let result = self.atomic.compare_exchange(old, new, success, failure);
                result.inspect(|_| self.newest.store(new, Relaxed))
            }

            pub(crate) fn fetch_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                mut update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                let mut old = self.load(fetch);
                loop {
                    match self.compare_exchange(old, update(old).ok_or(old)?, set, fetch) {
                        Err(found) => old = found,
                        updated => return updated,
                    }
                }
            }

            updates!($value: fetch_add by wrapping_add, fetch_sub by wrapping_sub, fetch_max by max);
            updates!($value: fetch_or by bitor);
        }
    )*};
}

macro_rules! updates {
    ($value:ty: $($method:ident by $operation:ident),*) => {$(
        pub(crate) fn $method(&self, value: $value, order: Ordering) -> $value {
            let old = self.atomic.$method(value, order);
            self.newest.store(old.$operation(value), Relaxed);
            old
        }
    )*};
}

preemptible!(AtomicU8: u8, AtomicU32: u32, AtomicU64: u64);
