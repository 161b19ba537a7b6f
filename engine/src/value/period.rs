//! How long a window is, and the ticks that it is cut into.

use crate::{Error, sync::size::WINDOW};
use std::time::Duration;

/// The longest period, in seconds.
pub(crate) const LONGEST_PERIOD: u32 = 31 * 24 * 60 * 60;

/// Whole seconds up to 60, or whole minutes up to 31 days.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Period {
    seconds: u32,
    /// The length of a tick. 0 for a tenth of a second.
    tick_seconds: u32,
}

impl Period {
    /// That of the three built-in layers.
    pub(crate) const MINUTE: Period = Period::of_seconds(60);

    const fn of_seconds(seconds: u32) -> Period {
        let tick_seconds = match seconds {
            ..=6 => 0,
            7..=60 => 1,
            longer => longer / 60,
        };
        Period {
            seconds,
            tick_seconds,
        }
    }

    pub(crate) fn new(period: Duration) -> Result<Period, Error> {
        let seconds = period.as_secs();
        let whole = period.subsec_nanos() == 0 && (seconds <= 60 || seconds.is_multiple_of(60));
        if whole && (1..=LONGEST_PERIOD.into()).contains(&seconds) {
            return Ok(Period::of_seconds(seconds as u32));
        }
        Err(Error::invalid(format!(
            "a period is whole seconds from 1 to 60, or whole minutes up to 31 days, not {period:?}"
        )))
    }

    #[inline]
    pub(crate) fn seconds(self) -> u32 {
        self.seconds
    }

    /// The length of a tick, unless that is a tenth of a second.
    #[inline]
    pub(crate) fn tick_seconds(self) -> Option<u32> {
        (self.tick_seconds > 0).then_some(self.tick_seconds)
    }

    /// The length of a tick, in tenths of a second.
    #[inline]
    pub(crate) fn tick_tenths(self) -> u32 {
        (10 * self.tick_seconds).max(1)
    }

    /// The seconds, rounded up, until so many ticks have ended, when `spent` whole seconds of the
    /// first have passed.
    #[inline]
    pub(crate) fn seconds_in(self, ticks: u32, spent: u32) -> u32 {
        match self.tick_seconds() {
            Some(length) => (ticks * length).saturating_sub(spent),
            None => ticks.div_ceil(10),
        }
    }

    /// The ticks for which a charge counts.
    #[inline]
    pub(crate) fn span(self, strict: bool) -> u32 {
        (self.seconds * 10 / self.tick_tenths()).min(WINDOW) + u32::from(strict)
    }
}
