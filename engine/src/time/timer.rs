//! The limiter's current second, as cheaply as it can be had without a thread.
//!
//! Linux's coarse clock is several times cheaper to read than a precise one, but is a kernel tick
//! or two behind. So it only vouches that the cached second has not ended; near that end,
//! and on other systems, every decision reads quanta.

use crate::{
    Clock,
    sync::{Acquire, AtomicU32, AtomicU64, Relaxed, Release},
};
use std::time::{Duration, Instant};

/// Three of the longest kernel ticks.
const MARGIN: Duration = Duration::from_millis(30);
/// How far quanta may fall behind the kernel before it is overruled.
const DRIFT: Duration = Duration::from_secs(1);
/// Later than the second 0 of an untouched slot.
const FIRST_SECOND: u32 = 1;
/// 101 years. The seconds above are left for windows whose time has been moved on.
pub(crate) const LAST_SECOND: u32 = 3_187_317_600;

enum Source {
    System {
        clock: quanta::Clock,
        origin: u64,
        started: Instant,
    },
    Injected(Box<dyn Clock>),
}

pub(crate) struct Timer {
    /// The latest second that any thread has read. Never falls.
    second: AtomicU32,
    /// `second` is current while the coarse clock is below this.
    trusted_until: AtomicU64,
    source: Source,
}

/// Seconds and nanoseconds, packed so that they compare as time does.
#[inline]
fn pack(seconds: u64, nanos: u32) -> u64 {
    seconds << 30 | u64::from(nanos)
}

#[inline]
fn coarse() -> Option<(u64, u32)> {
    #[cfg(all(target_os = "linux", not(ringlimit_loom)))]
    {
        let time = rustix::time::clock_gettime(rustix::time::ClockId::MonotonicCoarse);
        Some((time.tv_sec as u64, time.tv_nsec as u32))
    }
    #[cfg(not(all(target_os = "linux", not(ringlimit_loom))))]
    None
}

impl Timer {
    pub(crate) fn new(injected: Option<Box<dyn Clock>>) -> Timer {
        let source = injected.map(Source::Injected).unwrap_or_else(|| {
            let clock = quanta::Clock::new();
            Source::System {
                origin: clock.raw(),
                clock,
                started: Instant::now(),
            }
        });
        Timer {
            second: AtomicU32::new(FIRST_SECOND),
            trusted_until: AtomicU64::new(0),
            source,
        }
    }

    #[inline]
    pub(crate) fn now(&self) -> u32 {
        Timer::now_of(|| self)
    }

    /// Finds the timer only after the coarse clock is read, in case that takes a cache miss.
    #[inline(always)]
    pub(crate) fn now_of<'a>(find: impl FnOnce() -> &'a Timer) -> u32 {
        let (coarse, timer) = (coarse(), find());
        // Acquire: pairs with the Release in `trust`, so `latest` is at least the trusted second.
        let trusted = coarse.is_some_and(|(seconds, nanos)| {
            pack(seconds, nanos) < timer.trusted_until.load(Acquire)
        });
        if trusted {
            timer.latest()
        } else {
            timer.read_source()
        }
    }

    /// At least every second that a thread had read before it wrote something this one has seen.
    #[inline]
    pub(crate) fn latest(&self) -> u32 {
        self.second.load(Relaxed)
    }

    #[cold]
    fn read_source(&self) -> u32 {
        match &self.source {
            Source::Injected(clock) => self.raise(clock.now()),
            Source::System {
                clock,
                origin,
                started,
            } => {
                // Read first, so that a stall between the readings shortens the trust.
                let before = coarse();
                let counted = clock.delta(*origin, clock.raw());
                let Some((seconds, nanos)) = before else {
                    return self.raise(counted);
                };
                // quanta stands still if the processor's counter is reset, as by a VM's restore.
                let elapsed = counted.max(started.elapsed().saturating_sub(DRIFT));
                let second = self.raise(elapsed);
                self.trust(Duration::new(seconds, nanos), elapsed);
                second
            }
        }
    }

    fn raise(&self, elapsed: Duration) -> u32 {
        let read =
            elapsed.as_secs().min(u64::from(LAST_SECOND - FIRST_SECOND)) as u32 + FIRST_SECOND;
        match self.latest() {
            latest if latest >= read => latest,
            _ => self.second.fetch_max(read, Relaxed).max(read),
        }
    }

    fn trust(&self, coarse: Duration, elapsed: Duration) {
        let spent = Duration::new(0, elapsed.subsec_nanos()) + MARGIN;
        if let Some(left) = Duration::from_secs(1).checked_sub(spent) {
            let until = coarse + left;
            // Release: pairs with the Acquire in `now`.
            self.trusted_until
                .fetch_max(pack(until.as_secs(), until.subsec_nanos()), Release);
        }
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;

    fn trusted_until(coarse_millis: u64, elapsed_millis: u64) -> u64 {
        let timer = Timer::new(None);
        timer.trust(
            Duration::from_millis(coarse_millis),
            Duration::from_millis(elapsed_millis),
        );
        timer.trusted_until.load(Relaxed)
    }

    #[test]
    fn a_second_is_trusted_until_30_ms_before_its_end() {
        assert_eq!(trusted_until(500_000, 7_000), pack(500, 970_000_000));
        assert_eq!(trusted_until(500_900, 7_300), pack(501, 570_000_000));
        assert_eq!(trusted_until(500_900, 7_971), 0);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn time_goes_on_after_the_processors_counter_is_reset() {
        let source = Source::System {
            clock: quanta::Clock::new(),
            origin: u64::MAX,
            started: Instant::now() - Duration::from_secs(5),
        };
        assert!(
            Timer {
                source,
                ..Timer::new(None)
            }
            .now()
                >= FIRST_SECOND + 4
        );
    }

    #[test]
    fn packed_times_compare_as_times_do() {
        assert!(pack(500, 999_999_999) < pack(501, 0) && pack(501, 0) < pack(501, 1));
    }
}
