//! Stops one thread in the middle of a decision, for as long as a test likes.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    sync::atomic::{AtomicBool, Ordering::SeqCst, compiler_fence},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

/// After this a parked thread is taken to be holding up the test, and lets it go on to fail.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Place {
    /// Just after reading the time.
    Clock,
    KeyLookup,
    Allocator,
}

#[derive(Default)]
struct Brake {
    parked: AtomicBool,
    resume: AtomicBool,
    /// The test wants nothing more of the thread.
    dismissed: AtomicBool,
    gave_up: AtomicBool,
}

impl Brake {
    fn assert_patient(&self) {
        assert!(!self.gave_up.load(SeqCst), "a parked thread held up others");
    }
}

thread_local! {
    static BRAKE: Cell<Option<&'static Brake>> = const { Cell::new(None) };
    /// Where the thread parks next, and how often it passes there first.
    static PLAN: Cell<Option<(Place, usize)>> = const { Cell::new(None) };
    static IN_ALLOCATOR: Cell<bool> = const { Cell::new(false) };
}

/// Takes no lock and does not allocate, so the allocator and a signal handler may call it.
fn wait_until(done: impl Fn() -> bool) -> bool {
    let start = Instant::now();
    while start.elapsed() < PATIENCE {
        if done() {
            return true;
        }
        thread::sleep(Duration::from_micros(20));
    }
    false
}

fn park() {
    if let Some(brake) = BRAKE.get() {
        brake.parked.store(true, SeqCst);
        if !wait_until(|| brake.resume.load(SeqCst) || brake.dismissed.load(SeqCst)) {
            brake.gave_up.store(true, SeqCst);
        }
        brake.parked.store(false, SeqCst);
        brake.resume.store(false, SeqCst);
    }
}

/// Has this thread park once at the place, after it has passed it `passes` times.
pub fn plan(place: Place, passes: usize) {
    PLAN.set(Some((place, passes)));
}

pub fn drop_plan() {
    PLAN.set(None);
}

pub fn pass(place: Place) {
    if let Some((_, passes)) = PLAN.get().filter(|&(planned, _)| planned == place) {
        PLAN.set(passes.checked_sub(1).map(|passes| (place, passes)));
        if passes == 0 {
            park();
        }
    }
}

pub fn is_dismissed() -> bool {
    BRAKE.get().is_none_or(|brake| brake.dismissed.load(SeqCst))
}

/// Dismisses the thread also when the test panics.
struct Leash(&'static Brake);

impl Drop for Leash {
    fn drop(&mut self) {
        self.0.dismissed.store(true, SeqCst);
    }
}

/// A thread that can be parked.
pub struct Victim<T> {
    leash: Leash,
    thread: JoinHandle<T>,
}

impl<T: Send + 'static> Victim<T> {
    pub fn spawn(work: impl FnOnce() -> T + Send + 'static) -> Victim<T> {
        let brake: &Brake = Box::leak(Box::default());
        let thread = thread::spawn(move || {
            BRAKE.set(Some(brake));
            work()
        });
        Victim {
            leash: Leash(brake),
            thread,
        }
    }

    /// Waits for the thread to park. False if it ends instead.
    pub fn parks(&self) -> bool {
        let parked = || self.leash.0.parked.load(SeqCst);
        assert!(wait_until(|| parked() || self.thread.is_finished()));
        parked()
    }

    pub fn resume(&self) {
        let brake = self.leash.0;
        brake.assert_patient();
        brake.resume.store(true, SeqCst);
        assert!(wait_until(|| !brake.resume.load(SeqCst)));
    }

    /// Lets the thread run to its end, without parking again.
    pub fn finish(self) -> T {
        self.leash.0.assert_patient();
        drop(self.leash);
        self.thread.join().unwrap()
    }

    /// Has the thread park at whatever instruction it has reached.
    #[cfg(unix)]
    pub fn interrupt(&self) {
        use std::os::unix::thread::JoinHandleExt;

        extern "C" fn on_signal(_: libc::c_int) {
            // The system's allocator may hold a lock, so the thread first leaves it.
            if IN_ALLOCATOR.get() {
                plan(Place::Allocator, 0);
            } else {
                park();
            }
        }
        let handler = on_signal as extern "C" fn(libc::c_int) as libc::sighandler_t;
        // SAFETY: the handler only sleeps and uses atomics and plain thread-locals. The thread
        // has not been joined, so its id is valid.
        unsafe {
            libc::signal(libc::SIGUSR1, handler);
            libc::pthread_kill(self.thread.as_pthread_t() as libc::pthread_t, libc::SIGUSR1);
        }
    }
}

struct ParkingAllocator;

#[global_allocator]
static ALLOCATOR: ParkingAllocator = ParkingAllocator;

fn in_allocator<T>(call: impl FnOnce() -> T) -> T {
    // The fences keep the flag true, for a signal handler, throughout the call.
    IN_ALLOCATOR.set(true);
    compiler_fence(SeqCst);
    let result = call();
    compiler_fence(SeqCst);
    IN_ALLOCATOR.set(false);
    compiler_fence(SeqCst);
    pass(Place::Allocator);
    result
}

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for ParkingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        in_allocator(|| unsafe { System.alloc(layout) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        in_allocator(|| unsafe { System.dealloc(pointer, layout) })
    }
}
