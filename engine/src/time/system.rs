//! The system's monotonic clock, and two cheaper ones that follow it.

use super::{clock::wall_clock, fine::FineClock};
use std::time::{Duration, Instant};

/// Linux's coarse clock is several times cheaper to read than any precise one, but is a kernel
/// tick or two behind.
#[derive(Clone, Copy)]
pub(super) struct Coarse(Duration);

impl Coarse {
    /// `None` on other systems.
    #[inline(always)]
    pub(super) fn read() -> Option<u64> {
        #[cfg(all(target_os = "linux", not(ringlimit_loom)))]
        {
            let time = rustix::time::clock_gettime(rustix::time::ClockId::MonotonicCoarse);
            Some(
                (time.tv_sec as u64)
                    .wrapping_mul(1_000_000_000)
                    .wrapping_add(time.tv_nsec as u64),
            )
        }
        #[cfg(not(all(target_os = "linux", not(ringlimit_loom))))]
        None
    }

    fn new() -> Coarse {
        #[cfg(target_os = "linux")]
        let tick = rustix::time::clock_getres(rustix::time::ClockId::MonotonicCoarse).try_into();
        #[cfg(not(target_os = "linux"))]
        let tick = Err::<Duration, ()>(());
        let tick = tick.unwrap_or(Duration::from_millis(10));
        Coarse((3 * tick).max(Duration::from_millis(10)))
    }

    /// How far behind it is taken to be at most: three kernel ticks, and at least 10 ms.
    pub(super) fn lag(self) -> Duration {
        self.0
    }
}

/// Counts from when it was made.
pub(crate) struct SystemClock {
    started: Instant,
    pub(super) fine: FineClock,
    pub(super) coarse: Coarse,
}

impl SystemClock {
    pub(super) fn new() -> SystemClock {
        // The first in a process calibrates the counter, which takes a moment.
        let counter = quanta::Clock::new();
        SystemClock {
            started: Instant::now(),
            fine: FineClock::new(counter),
            coarse: Coarse::new(),
        }
    }

    pub(super) fn exact(&self) -> Duration {
        self.started.elapsed()
    }

    /// Its whole seconds are right. The rest may lag as the coarse clock does.
    #[inline]
    pub(super) fn unix_time(&self) -> Duration {
        #[cfg(target_os = "linux")]
        {
            let time = rustix::time::clock_gettime(rustix::time::ClockId::RealtimeCoarse);
            if let Ok(time) = Duration::try_from(time)
                && time.subsec_nanos() + self.coarse.lag().subsec_nanos() < 1_000_000_000
            {
                return time;
            }
        }
        wall_clock()
    }
}
