//! loom's atomics, made to try more schedules.
//!
//! loom remembers only the last access to an atomic. A thread that loads and then swaps hides
//! another thread's earlier load, and the schedules that put the swap first are never tried. So
//! each load first writes a twin, with Relaxed, which orders nothing but shows the conflict.

use std::sync::atomic::Ordering;

macro_rules! preemptible {
    ($($name:ident: $value:ty),*) => {$(
        #[derive(Default)]
        pub(crate) struct $name {
            atomic: loom::sync::atomic::$name,
            twin: loom::sync::atomic::AtomicU8,
        }

        impl $name {
            pub(crate) fn new(value: $value) -> Self {
                Self { atomic: loom::sync::atomic::$name::new(value), twin: Default::default() }
            }

            pub(crate) fn load(&self, order: Ordering) -> $value {
                self.twin.store(0, Ordering::Relaxed);
                self.atomic.load(order)
            }

            #[allow(dead_code, reason = "not every width needs it")]
            pub(crate) fn fetch_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                self.twin.store(0, Ordering::Relaxed);
                self.atomic.fetch_update(set, fetch, update)
            }
        }

        impl std::ops::Deref for $name {
            type Target = loom::sync::atomic::$name;

            fn deref(&self) -> &Self::Target {
                &self.atomic
            }
        }
    )*};
}

preemptible!(AtomicU8: u8, AtomicU32: u32, AtomicU64: u64);
