//! The limiter's time, as cheaply as it can be had.
//!
//! Only the source's own clock moves the time on. Cheaper ones vouch that the time last read is
//! still current: Linux's coarse clock until shortly before that ends, and then the fine clock.

use super::{
    clock::wall_clock,
    source::{ClockChoice, Moment, Source},
    system::{Coarse, SystemClock},
    ticks::{LAST_TICK, Now, TENTH},
};
use crate::{
    sync::{Acquire, AtomicU64, Relaxed, Release, cold_path},
    value::{
        period::{LONGEST_PERIOD, Period},
        usage::{SECOND, nanos},
    },
};
use std::{sync::atomic, time::Duration};

/// How long before its start a timer's numbering begins: longer than any restored charge counts.
const LEAD: u64 = LONGEST_PERIOD as u64 * 32 / 31;

/// How finely a caller needs the time. The second needs a precise clock less often.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Grain {
    Tenth,
    Second,
}

impl Grain {
    pub(crate) fn for_period(period: Period) -> Grain {
        match period.tick_tenths() {
            1 => Grain::Tenth,
            _ => Grain::Second,
        }
    }

    /// What is left of the tenth or the second that `elapsed` is in.
    fn left(self, elapsed: Duration) -> Duration {
        let length = match self {
            Grain::Tenth => 100_000_000,
            Grain::Second => 1_000_000_000,
        };
        Duration::new(0, length - elapsed.subsec_nanos() % length)
    }
}

#[repr(C)]
pub(crate) struct Timer {
    /// The latest [`Now`] that any thread has read. It never falls. Relaxed: a thread that has seen
    /// a window's tick, with Acquire, reads no earlier time here.
    latest: AtomicU64,
    /// For each [`Grain`], `latest` is current while the coarse or the manual clock is below this.
    holds_until: [AtomicU64; 2],
    source: Source,
    /// As `latest`, in nanoseconds.
    latest_nanos: atomic::AtomicU64,
    /// Whether a ticking clock is to keep milliseconds. Relaxed: its thread may hear late.
    serves_buckets: atomic::AtomicBool,
    /// What the source read at the start.
    first_reading: Duration,
    /// How long after the numbering begins that was.
    at_start: Duration,
    /// Where the numbering begins, in whole seconds of the timer's own time. That is the clock's,
    /// unless it goes on from a [`Moment`].
    base: Duration,
}

impl Timer {
    /// Until [`ticker::start`](super::ticker::start), its latest time is before any that counts.
    pub(crate) fn new(choice: ClockChoice, after: Option<Moment>) -> Timer {
        let source = choice.into_source();
        let host = source.is_the_hosts().then(|| source.read());
        let start = after.map_or(host.unwrap_or_default(), |moment| moment.resumed(host));
        let base = Duration::from_secs(start.as_secs().saturating_sub(LEAD));
        Timer {
            latest: AtomicU64::new(Now::at(Duration::ZERO).0),
            holds_until: [AtomicU64::new(0), AtomicU64::new(0)],
            source,
            latest_nanos: atomic::AtomicU64::new(0),
            serves_buckets: atomic::AtomicBool::new(false),
            first_reading: host.unwrap_or_default(),
            at_start: start - base,
            base,
        }
    }

    pub(super) fn begin(&self) {
        self.raise(self.at_start);
    }

    pub(super) fn is_ticking(&self) -> bool {
        matches!(self.source, Source::Ticking(_))
    }

    /// Reads the source, and gives the time until it should be read again.
    pub(super) fn tick(&self) -> Duration {
        let elapsed = self.elapsed_at(self.source.read());
        self.raise(elapsed);
        match self.serves_buckets.load(Relaxed) {
            true => Duration::from_millis(1),
            false => Grain::Tenth.left(elapsed),
        }
    }

    /// Says that [`nanos`](Self::nanos) will be read.
    pub(crate) fn serve_buckets(&self) {
        self.serves_buckets.store(true, Relaxed);
    }

    pub(crate) fn at_start(&self) -> Now {
        Now::at(self.at_start)
    }

    /// Reads the source, so that [`latest`](Self::latest) is no earlier.
    pub(crate) fn moment(&self) -> Moment {
        let reading = self.source.read();
        let elapsed = self.elapsed_at(reading);
        Moment {
            own: (self.base).saturating_add(elapsed.max(self.raise(elapsed).elapsed())),
            wall: wall_clock(),
            host: self.source.is_the_hosts().then_some(reading),
        }
    }

    /// What to add to a time, for one that every later timer would give it too.
    pub(crate) fn base_seconds(&self) -> u64 {
        self.base.as_secs()
    }

    /// At least every time that a thread had read before it wrote something this one has seen.
    #[inline]
    pub(crate) fn latest(&self) -> Now {
        Now(self.latest.load(Relaxed))
    }

    /// The time, which is right to the grain.
    #[inline(always)]
    pub(crate) fn read(&self, grain: Grain) -> Now {
        // Acquire: pairs with the Release in `hold`, and brings `latest` with it.
        let holds = |reading| reading < self.holds_until[grain as usize].load(Acquire);
        let is_current = if let Source::System(_) = self.source {
            Coarse::read().is_some_and(holds)
        } else {
            cold_path();
            match &self.source {
                Source::Manual(clock) => holds(clock.nanos()),
                _ => self.is_ticking(),
            }
        };
        if is_current {
            self.latest()
        } else {
            self.read_anew()
        }
    }

    /// The nanoseconds since the numbering began.
    #[inline(always)]
    pub(crate) fn nanos(&self) -> u64 {
        let at_hand = match &self.source {
            Source::System(clock) => clock.fine.read(),
            Source::Ticking(_) => Some(self.latest_nanos.load(Relaxed)),
            _ => None,
        };
        at_hand.unwrap_or_else(|| {
            self.read_source();
            self.latest_nanos.load(Relaxed)
        })
    }

    /// The wall clock, which may go back.
    #[inline]
    pub(crate) fn unix_time(&self) -> Duration {
        self.source.unix_time()
    }

    #[cold]
    #[inline(never)]
    fn read_anew(&self) -> Now {
        if let Source::System(clock) = &self.source
            && let latest = self.latest()
            && (clock.fine.read()).is_some_and(|about| about < latest.nanos() + TENTH)
        {
            return latest;
        }
        self.read_source()
    }

    #[cold]
    #[inline(never)]
    fn read_source(&self) -> Now {
        if let Source::System(clock) = &self.source {
            return self.read_system(clock);
        }
        let reading = self.source.read();
        let elapsed = self.elapsed_at(reading);
        let now = self.raise(elapsed);
        if let Source::Manual(_) = self.source {
            let until = nanos(reading.saturating_add(Grain::Tenth.left(elapsed)));
            self.holds_until.iter().for_each(|it| hold(it, until));
        }
        now
    }

    fn read_system(&self, clock: &SystemClock) -> Now {
        // Read first, so that a stall between the readings shortens the trust.
        let before = Coarse::read();
        let exact = || bounded_nanos(self.elapsed_at(clock.exact()));
        let elapsed = Duration::from_nanos(clock.fine.confirm(exact));
        let now = self.raise(elapsed);
        before.inspect(|&coarse| self.trust(coarse, clock.coarse.lag(), elapsed));
        now
    }

    fn trust(&self, coarse: u64, lag: Duration, elapsed: Duration) {
        for grain in [Grain::Tenth, Grain::Second] {
            if let Some(left) = grain.left(elapsed).checked_sub(lag) {
                hold(&self.holds_until[grain as usize], coarse + nanos(left));
            }
        }
    }

    #[inline]
    fn elapsed_at(&self, reading: Duration) -> Duration {
        (self.at_start).saturating_add(reading.saturating_sub(self.first_reading))
    }

    fn raise(&self, elapsed: Duration) -> Now {
        if bounded_nanos(elapsed) > self.latest_nanos.load(Relaxed) {
            self.latest_nanos.fetch_max(bounded_nanos(elapsed), Relaxed);
        }
        match (self.latest(), Now::at(elapsed)) {
            // Looking first spares the other threads' caches.
            (latest, read) if latest >= read => latest,
            (_, read) => Now(self.latest.fetch_max(read.0, Relaxed)).max(read),
        }
    }
}

fn bounded_nanos(elapsed: Duration) -> u64 {
    nanos(elapsed).min(u64::from(LAST_TICK) * SECOND)
}

fn hold(holds_until: &AtomicU64, until: u64) {
    if until > holds_until.load(Relaxed) {
        // Release: pairs with the Acquire in `read`.
        holds_until.fetch_max(until, Release);
    }
}

#[cfg(test)]
impl Timer {
    pub(crate) fn started(choice: ClockChoice) -> std::sync::Arc<Timer> {
        let timer = std::sync::Arc::new(Timer::new(choice, None));
        super::ticker::start(&timer, |timer| timer).unwrap();
        timer
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests;
