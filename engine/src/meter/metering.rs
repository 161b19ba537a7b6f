//! How one rule counts on one timer, whatever its kind.

use super::{
    Ask, WordMeter,
    bucket::Bucket,
    calendar::Calendar,
    in_flight::InFlight,
    rolling::{Head, Salted, Ticks, Window},
};
use crate::{
    Kind,
    sync::cold_path,
    time::{
        ticks::Now,
        timer::{Grain, Timer},
    },
    value::period::Period,
};
use std::sync::Arc;

#[derive(Clone)]
#[repr(u8)]
pub(crate) enum Metering {
    Rolling(Ticks),
    Bucket(Bucket),
    Calendar(Arc<Calendar>),
    InFlight,
}

/// The two shapes that a meter has.
#[derive(Clone, Copy)]
pub(crate) enum Meter<'a> {
    Rolling(&'a Ticks),
    Word(&'a (dyn WordMeter + 'static)),
}

impl Metering {
    /// For a kind and a limit that have been checked.
    pub(crate) fn new(kind: Kind, limit: u64, is_strict: bool, timer: &Timer) -> Metering {
        match kind {
            Kind::Rolling { per } => {
                let period = Period::new(per).unwrap_or(Period::MINUTE);
                Metering::Rolling(Ticks::new(period, is_strict, timer.base_seconds()))
            }
            Kind::Bucket { per, burst } => {
                timer.serve_buckets();
                Metering::Bucket(Bucket::new(per, limit, burst))
            }
            Kind::Calendar { resets, zone } => {
                Metering::Calendar(Calendar::new(resets, zone).into())
            }
            Kind::InFlight { .. } => Metering::InFlight,
        }
    }

    #[inline(always)]
    pub(crate) fn meter(&self) -> Meter<'_> {
        if let Metering::Rolling(ticks) = self {
            return Meter::Rolling(ticks);
        }
        // Without this, every list jumps through a table.
        cold_path();
        match self {
            Metering::Rolling(ticks) => Meter::Rolling(ticks),
            Metering::Bucket(bucket) => Meter::Word(bucket),
            Metering::Calendar(calendar) => Meter::Word(&**calendar),
            Metering::InFlight => Meter::Word(&InFlight),
        }
    }

    #[inline]
    pub(crate) fn is_in_flight(&self) -> bool {
        matches!(self, Metering::InFlight)
    }

    /// How finely it needs a [`Now`].
    pub(crate) fn grain(&self) -> Grain {
        match self {
            Metering::Rolling(ticks) => Grain::for_period(ticks.period()),
            _ => Grain::Second,
        }
    }

    /// Whether it may be forgotten, if nothing has been charged since then.
    pub(crate) fn has_expired(&self, since: Now, now: Now) -> bool {
        match self.meter() {
            Meter::Rolling(ticks) => !ticks.present(now).counts(ticks.present(since).now),
            Meter::Word(meter) => now.second().saturating_sub(since.second()) > meter.kept_for(),
        }
    }

    /// Whether the key of this head could be forgotten, with nothing lost.
    #[inline(always)]
    pub(crate) fn is_idle(&self, seen: Head, now: Now, timer: &Timer) -> bool {
        match self.meter() {
            Meter::Rolling(ticks) => seen.is_idle(ticks.present(now)),
            Meter::Word(meter) => meter.is_idle(seen.0, now, timer),
        }
    }

    /// Changes an idle head, which fails the swap of each thread that has read it before.
    #[inline]
    pub(crate) fn try_fence_off(
        &self,
        window: Salted<'_>,
        seen: Head,
        now: Now,
        timer: &Timer,
    ) -> bool {
        match self.meter() {
            Meter::Rolling(ticks) => window.try_fence_off(seen, ticks.present(now)),
            Meter::Word(meter) => {
                meter.is_idle(seen.0, now, timer) && window.swap(seen, Head(meter.fenced(seen.0)))
            }
        }
    }

    /// Empties a window for a new owner, whatever it counts.
    #[inline]
    pub(crate) fn restart(&self, window: &Window, [old_salt, salt]: [u64; 2], timer: &Timer) {
        match self.meter() {
            Meter::Rolling(ticks) => {
                (window.salted(old_salt)).restart(salt, || ticks.present(timer.latest()))
            }
            Meter::Word(meter) => {
                let old = window.salted(old_salt).head();
                let left = old.0.saturating_sub(salt.wrapping_sub(old_salt));
                window.set_word(meter.first(left, timer.latest(), timer), salt);
            }
        }
    }

    /// What a window has used, and the most that it may. `None` if its head has changed.
    pub(crate) fn try_usage(
        &self,
        window: Salted<'_>,
        seen: Head,
        now: Now,
        ask: Ask<'_>,
    ) -> Option<[u64; 2]> {
        Some(match self.meter() {
            Meter::Rolling(ticks) => [
                window.try_look(seen, ticks.present(now))?.used().into(),
                ask.limit,
            ],
            Meter::Word(meter) => meter.usage(seen.0, &ask),
        })
    }
}
