//! Where a limiter's time comes from, and how it goes on after a restart.

use super::{
    clock::{Clock, ManualClock, wall_clock},
    system::SystemClock,
};
use std::{any::Any, time::Duration};

/// What a builder was asked for.
#[derive(Default)]
pub(crate) enum ClockChoice {
    #[default]
    System,
    Ticking,
    Host(Source),
}

impl ClockChoice {
    pub(crate) fn of(clock: impl Clock) -> ClockChoice {
        ClockChoice::Host(match (&clock as &dyn Any).downcast_ref::<ManualClock>() {
            Some(manual) => Source::Manual(manual.clone()),
            None => Source::Injected(Box::new(clock)),
        })
    }

    #[cfg(feature = "wait")]
    pub(crate) fn manual_clock(&self) -> Option<&ManualClock> {
        match self {
            ClockChoice::Host(Source::Manual(clock)) => Some(clock),
            _ => None,
        }
    }

    pub(super) fn into_source(self) -> Source {
        match self {
            ClockChoice::System => Source::System(SystemClock::new()),
            ClockChoice::Ticking => Source::Ticking(SystemClock::new()),
            ClockChoice::Host(source) => source,
        }
    }
}

#[repr(u8)]
pub(crate) enum Source {
    System(SystemClock),
    /// The system's, read by a thread as each tenth of a second begins, or for buckets each millisecond.
    Ticking(SystemClock),
    /// Apart from the others, since it is read without a call.
    Manual(ManualClock),
    Injected(Box<dyn Clock>),
}

impl Source {
    pub(super) fn read(&self) -> Duration {
        match self {
            Source::System(clock) | Source::Ticking(clock) => clock.exact(),
            Source::Manual(clock) => clock.now(),
            Source::Injected(clock) => clock.now(),
        }
    }

    #[inline]
    pub(super) fn unix_time(&self) -> Duration {
        match self {
            Source::System(clock) | Source::Ticking(clock) => clock.unix_time(),
            Source::Manual(clock) => clock.unix_time(),
            Source::Injected(clock) => clock.unix_time(),
        }
    }

    pub(super) fn is_the_hosts(&self) -> bool {
        matches!(self, Source::Manual(_) | Source::Injected(_))
    }
}

/// When a limiter's windows were saved. The timer of the next goes on from there, so that its
/// ticks begin where the old ones would have.
#[derive(Clone, Copy)]
pub(crate) struct Moment {
    /// The timer's own time.
    pub(crate) own: Duration,
    /// Since the Unix epoch.
    pub(crate) wall: Duration,
    /// What the host's clock read, if there is one.
    pub(crate) host: Option<Duration>,
}

impl Moment {
    /// The timer's own time by now. A clock that has gone back counts as having stood still.
    pub(super) fn resumed(self, host: Option<Duration>) -> Duration {
        let (then, now) = self.host.zip(host).unwrap_or((self.wall, wall_clock()));
        self.own.saturating_add(now.saturating_sub(then))
    }
}
