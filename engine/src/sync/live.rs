//! A value that is swapped whole, and read without a write to anything that threads share.
//!
//! Each thread keeps the versions that it used last. A [`Lease`] takes one out of that cache and
//! puts it back when it is dropped, so the common read changes no count.

use super::{Acquire, ArcSwap, AtomicU64, Release};
use std::{
    cell::Cell,
    ops::Deref,
    sync::{
        Arc,
        atomic::{self, AtomicBool, Ordering::Relaxed},
    },
    thread,
};

/// How many values of one type a thread can use in turn, at best, without loading any anew.
const PLACES: usize = 16;

/// Rises when a version that is costly to keep goes out of force while some thread has it. Every
/// thread then clears its cache. Relaxed: a thread that hears late only lets go later.
static RETIREMENTS: atomic::AtomicU64 = atomic::AtomicU64::new(0);

/// A type that a [`Live`] can hold.
pub(crate) trait Cached: Sized + Send + Sync + 'static {
    /// Runs `visit` on this thread's cache, unless the thread is ending. See [`thread_cache`].
    fn with_cache<R>(visit: impl FnOnce(&Cache<Self>) -> R) -> Option<R>;

    /// Whether it may hold more memory than a request should wait to free.
    fn is_large(&self) -> bool;
}

/// Writes [`Cached::with_cache`].
macro_rules! thread_cache {
    ($value:ty) => {
        #[inline(always)]
        fn with_cache<R>(visit: impl FnOnce(&$crate::sync::live::Cache<Self>) -> R) -> Option<R> {
            use $crate::sync::live::Cache;
            #[cfg(not(ringlimit_loom))]
            std::thread_local!(static CACHE: Cache<$value> = const { Cache::new() });
            #[cfg(ringlimit_loom)]
            loom::thread_local!(static CACHE: Cache<$value> = Cache::new());
            CACHE.try_with(visit).ok()
        }
    };
}
pub(crate) use thread_cache;

struct Version<T> {
    /// No other version in the process has the same.
    stamp: u64,
    /// Where threads cache it. All versions of one value have the same.
    place: usize,
    is_retired: AtomicBool,
    value: T,
}

/// The versions that one thread used last.
pub(crate) struct Cache<T> {
    /// [`RETIREMENTS`] when it was last cleared of retired versions.
    retirements: Cell<u64>,
    versions: [Cell<Option<Arc<Version<T>>>>; PLACES],
}

impl<T: Cached> Cache<T> {
    pub(crate) const fn new() -> Self {
        Cache {
            retirements: Cell::new(0),
            versions: [const { Cell::new(None) }; PLACES],
        }
    }

    #[inline]
    fn place(&self, place: usize) -> &Cell<Option<Arc<Version<T>>>> {
        &self.versions[place % PLACES]
    }

    #[cold]
    fn let_go_of_retired(&self) {
        self.retirements
            .set(RETIREMENTS.load(atomic::Ordering::Acquire));
        for place in &self.versions {
            match place.take() {
                Some(version) if version.is_retired.load(Relaxed) => let_go(version),
                other => place.set(other),
            }
        }
    }
}

/// Drops a version in the middle of a request. A large one is freed by a thread of its own.
#[cold]
fn let_go<T: Cached>(version: Arc<Version<T>>) {
    if let Some(last) = Arc::into_inner(version)
        && last.value.is_large()
        && !cfg!(ringlimit_loom)
    {
        // If no thread can start, it is freed here.
        let _ = (thread::Builder::new().name("ringlimit-free".into())).spawn(move || drop(last));
    }
}

#[inline(always)]
fn put_back<T: Cached>(place: usize, mut version: Option<Arc<Version<T>>>) {
    T::with_cache(|cache| version = cache.place(place).replace(version.take()));
    if let Some(displaced) = version {
        let_go(displaced);
    }
}

/// The version that was in force when the lease was taken. It may be kept, and sent to another
/// thread.
pub(crate) struct Lease<T: Cached>(Option<Arc<Version<T>>>);

impl<T: Cached> Lease<T> {
    #[inline]
    fn version(&self) -> &Version<T> {
        self.0.as_deref().expect("a lease is empty only at its end")
    }
}

impl<T: Cached> Deref for Lease<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.version().value
    }
}

impl<T: Cached> Drop for Lease<T> {
    fn drop(&mut self) {
        match self.0.take() {
            Some(version) if version.is_retired.load(Relaxed) => let_go(version),
            Some(version) => put_back(version.place, Some(version)),
            None => {}
        }
    }
}

pub(crate) struct Live<T: Cached> {
    /// That of `current`. It is written first, so it is never older than a version that someone
    /// has seen.
    stamp: AtomicU64,
    place: usize,
    current: ArcSwap<Version<T>>,
}

fn version<T>(value: T, place: usize) -> Version<T> {
    static STAMPS: atomic::AtomicU64 = atomic::AtomicU64::new(0);
    Version {
        // Relaxed: the number only has to be new.
        stamp: STAMPS.fetch_add(1, Relaxed),
        place,
        is_retired: AtomicBool::new(false),
        value,
    }
}

impl<T: Cached> Live<T> {
    pub(crate) fn new(value: T) -> Live<T> {
        static PLACED: atomic::AtomicUsize = atomic::AtomicUsize::new(0);
        // A model must repeat.
        let place = if cfg!(ringlimit_loom) {
            0
        } else {
            PLACED.fetch_add(1, Relaxed)
        };
        let first = version(value, place);
        Live {
            stamp: AtomicU64::new(first.stamp),
            place,
            current: ArcSwap::from_pointee(first),
        }
    }

    #[inline(always)]
    pub(crate) fn lease(&self) -> Lease<T> {
        let cached = T::with_cache(|cache| {
            if cache.retirements.get() != RETIREMENTS.load(Relaxed) {
                cache.let_go_of_retired();
            }
            cache.place(self.place).take()
        });
        Lease(Some(match cached.flatten() {
            Some(version) if self.has_in_force(&version) => version,
            other => self.load(other),
        }))
    }

    /// A quicker drop, for a lease that this thread has just taken.
    #[inline(always)]
    pub(crate) fn end(&self, mut lease: Lease<T>) {
        let version = lease.0.take();
        std::mem::forget(lease);
        put_back(self.place, version);
    }

    #[inline]
    fn has_in_force(&self, version: &Version<T>) -> bool {
        // Acquire: pairs with the Release in `store`.
        version.stamp == self.stamp.load(Acquire)
    }

    /// Whether no other version has come into force since the lease was taken.
    pub(crate) fn is_current(&self, lease: &Lease<T>) -> bool {
        std::ptr::eq(lease.version(), &**self.current.load())
    }

    #[cold]
    fn load(&self, stale: Option<Arc<Version<T>>>) -> Arc<Version<T>> {
        stale.into_iter().for_each(let_go);
        self.current.load_full()
    }

    /// Callers must take turns.
    pub(crate) fn store(&self, value: T) {
        let (old, next) = (self.current.load_full(), version(value, self.place));
        // Release: pairs with the Acquire in `has_in_force`.
        self.stamp.store(next.stamp, Release);
        self.current.store(Arc::new(next));
        retire(&old, 1);
    }
}

/// Has all threads let go of a version of which this one holds `owned` counts.
fn retire<T: Cached>(version: &Arc<Version<T>>, owned: usize) {
    // The model checker's caches are gone by the time that a limiter is dropped.
    if cfg!(ringlimit_loom) {
        return;
    }
    version.is_retired.store(true, Relaxed);
    T::with_cache(|cache| {
        let place = cache.place(version.place);
        place.set(place.take().filter(|it| !Arc::ptr_eq(it, version)));
    });
    if Arc::strong_count(version) > owned && version.value.is_large() {
        // Release: pairs with the Acquire in `let_go_of_retired`, and shows it retired.
        RETIREMENTS.fetch_add(1, Release);
    }
}

#[cfg(not(ringlimit_loom))]
impl<T: Cached> Drop for Live<T> {
    fn drop(&mut self) {
        retire(&self.current.load_full(), 2);
    }
}
