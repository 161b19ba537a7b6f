//! How long a window is, and the ticks that it is cut into.

use crate::{Error, sync::size::WINDOW};
use std::time::Duration;

/// The longest period, in seconds.
pub(crate) const LONGEST_PERIOD: u32 = 31 * 24 * 60 * 60;

/// Whole seconds up to 60, or whole minutes up to 31 days.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Period {
    seconds: u32,
    tick_tenths: u32,
}

impl Period {
    /// That of the three built-in layers.
    pub(crate) const MINUTE: Period = Period::of_seconds(60);

    const fn of_seconds(seconds: u32) -> Period {
        let tick_tenths = match seconds {
            ..=6 => 1,
            7..=60 => 10,
            longer => longer / 6,
        };
        Period { seconds, tick_tenths }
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

    /// The length of a tick, in tenths of a second.
    #[inline]
    pub(crate) const fn tick_tenths(self) -> u32 {
        self.tick_tenths
    }

    /// The ticks for which a charge counts.
    #[inline]
    pub(crate) fn span(self, strict: bool) -> u32 {
        (self.seconds * 10 / self.tick_tenths).min(WINDOW) + u32::from(strict)
    }
}
