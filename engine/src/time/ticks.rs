//! A timer's time, in the seconds and tenths that every tick is made of.

use crate::value::usage::SECOND;
use std::time::Duration;

/// In nanoseconds.
pub(crate) const TENTH: u64 = SECOND / 10;

/// 101 years of seconds, where ticks stand still. The numbers above are left for windows whose
/// time has been moved on.
pub(crate) const LAST_TICK: u32 = 3_187_317_600;

/// A time since a timer's numbering began, as the number of its second (the upper half) and of its
/// tenth of a second. Both start above the 0 of an untouched window, and stop at [`LAST_TICK`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Now(pub(crate) u64);

impl Now {
    #[inline]
    pub(super) fn at(elapsed: Duration) -> Now {
        let (last, tenths) = (u64::from(LAST_TICK), elapsed.subsec_nanos() / 100_000_000);
        let second = elapsed.as_secs().min(last - 1) + 1;
        // The last digit stays true after the tenths have run out, since waits are rounded by it.
        Now((second << 32) + (second * 10).min(last - 10) + u64::from(tenths))
    }

    #[inline]
    pub(crate) fn second(self) -> u32 {
        (self.0 >> 32) as u32
    }

    #[inline]
    pub(crate) fn tenth(self) -> u32 {
        self.0 as u32
    }

    /// When its tenth began, as [`Timer::nanos`](super::timer::Timer::nanos) counts.
    #[inline]
    pub(crate) fn nanos(self) -> u64 {
        u64::from(self.second().saturating_sub(1)) * SECOND + u64::from(self.tenth() % 10) * TENTH
    }

    #[inline]
    pub(crate) fn earlier_by(self, seconds: u32) -> Now {
        let second = self.second().saturating_sub(seconds);
        Now((u64::from(second) << 32) + u64::from(self.tenth().saturating_sub(10 * seconds)))
    }

    /// In whole seconds.
    pub(super) fn elapsed(self) -> Duration {
        Duration::from_secs(u64::from(self.second()) - 1)
    }
}
