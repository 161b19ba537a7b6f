//! The processor's counter, as a clock that is quicker to read than the system's.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How long the counter is trusted after the system's clock has confirmed it, in nanoseconds.
const TRUSTED_FOR: u64 = 1_000_000;

/// Follows a reference clock. The counter may drift, differ between cores, or be reset in a
/// suspend, so a reading counts only if it is within a millisecond after one of the reference.
///
/// Both words are Relaxed: whichever two values a thread pairs, that bound holds.
pub(super) struct FineClock {
    counter: quanta::Clock,
    /// What to add to the counter's nanoseconds, wrapping, for the reference's.
    offset: AtomicU64,
    /// A recent reading of the reference.
    confirmed: AtomicU64,
}

impl FineClock {
    /// It has no reading until it has been confirmed.
    pub(super) fn new(counter: quanta::Clock) -> FineClock {
        FineClock {
            counter,
            offset: AtomicU64::new(0),
            confirmed: AtomicU64::new(1 << 63),
        }
    }

    #[inline]
    fn counted(&self) -> u64 {
        self.counter.delta_as_nanos(0, self.counter.raw())
    }

    /// About what the reference would give, in nanoseconds. `None` if it is time to confirm that.
    #[inline(always)]
    pub(super) fn read(&self) -> Option<u64> {
        let reading = self.counted().wrapping_add(self.offset.load(Relaxed));
        (reading.wrapping_sub(self.confirmed.load(Relaxed)) < TRUSTED_FOR).then_some(reading)
    }

    /// Gives what the reference has read.
    pub(super) fn confirm(&self, reference: impl FnOnce() -> u64) -> u64 {
        // The counter comes first, so that a stall between the two ends the trust early.
        let (counted, nanos) = (self.counted(), reference());
        self.offset.store(nanos.wrapping_sub(counted), Relaxed);
        self.confirmed.store(nanos, Relaxed);
        nanos
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;
    use std::time::Duration;

    const START: Duration = Duration::from_secs(50);

    fn started() -> (FineClock, std::sync::Arc<quanta::Mock>) {
        let (counter, mock) = quanta::Clock::mock();
        mock.increment(Duration::from_secs(7000));
        let clock = FineClock::new(counter);
        assert_eq!(read(&clock, || START), START);
        (clock, mock)
    }

    fn read(clock: &FineClock, reference: impl FnOnce() -> Duration) -> Duration {
        let confirm = || clock.confirm(|| reference().as_nanos() as u64);
        Duration::from_nanos(clock.read().unwrap_or_else(confirm))
    }

    #[test]
    fn the_counter_alone_is_read_for_a_millisecond() {
        let (clock, counter) = started();
        counter.increment(999_999);
        assert_eq!(
            read(&clock, || unreachable!()),
            START + Duration::from_nanos(999_999)
        );
        counter.increment(1);
        assert_eq!(read(&clock, || 2 * START), 2 * START);
    }

    #[test]
    fn a_counter_that_jumps_either_way_is_not_believed() {
        let (clock, counter) = started();
        let (hour, step) = (Duration::from_secs(3600), Duration::from_micros(10));
        counter.increment(hour);
        assert_eq!(read(&clock, || START + step), START + step);
        counter.decrement(2 * hour);
        assert_eq!(read(&clock, || START + 2 * step), START + 2 * step);
        counter.increment(step);
        assert_eq!(read(&clock, || unreachable!()), START + 3 * step);
    }

    #[test]
    fn drift_does_not_add_up() {
        let (clock, counter) = started();
        for step in 1..100_000 {
            let time = START + Duration::from_micros(100) * step;
            counter.increment(Duration::from_micros(99));
            assert!(time - read(&clock, || time) <= Duration::from_micros(10));
        }
    }
}
