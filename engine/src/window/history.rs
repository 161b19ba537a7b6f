//! The ticks before a head's own: their counts, and a note of their total.

use super::{
    arithmetic::{Total, WindowRequest},
    dated,
    head::{Form, Head},
    ring::Ring,
    value_at,
    wide::{Stamp, WideRing},
};
use crate::sync::{AtomicU64, Relaxed};

/// The total of a narrow window's closed ticks: the tick that it is of (32 bits), the sum (24)
/// and the age of the oldest (8).
///
/// It only spares a walk over the ring. Narrow counts never change and it names its tick, so it
/// is Relaxed, and a late write only makes it go missing.
#[derive(Default)]
pub(super) struct Note(AtomicU64);

impl Note {
    #[inline]
    pub(super) fn get(&self, tick: u32) -> Option<Total> {
        value_at(self.0.load(Relaxed), tick).map(|noted| Total {
            sum: (noted >> 8).into(),
            oldest: tick - (noted & 0xff),
        })
    }

    #[inline]
    pub(super) fn set(&self, tick: u32, total: Total) {
        let noted = ((total.sum as u32) << 8) + (tick - total.oldest);
        self.0.store(dated(tick, noted), Relaxed);
    }
}

/// A window with a ring, as one head shows it. What is read through it is consistent only if
/// the head is then found to be the same.
#[derive(Clone, Copy)]
pub(super) struct History<'a> {
    head: Head,
    note: &'a Note,
    ring: Option<&'a Ring>,
    /// Only under a wide head. Its own note then takes the place of the other.
    wide: Option<&'a WideRing>,
    stamp: Stamp,
    /// What the closed ticks added up to in the head's tick, if that was noted.
    pub(super) noted: Option<Total>,
}

impl<'a> History<'a> {
    #[inline(always)]
    pub(super) fn new(head: Head, note: &'a Note, ring: Option<&'a Ring>) -> History<'a> {
        let wide = ring.filter(|_| head.form() == Form::Wide);
        let wide = wide.and_then(Ring::wide);
        let (noted, stamp) = match wide {
            Some(wide) => wide.noted(head.tick()),
            None => (note.get(head.tick()), Stamp::default()),
        };
        History {
            head,
            note,
            ring,
            wide,
            stamp,
            noted,
        }
    }

    /// The counts from this tick on, the head's own last.
    #[inline(always)]
    pub(super) fn counts(self, from: u32) -> impl Iterator<Item = (u32, u32)> + Clone + use<'a> {
        let (newest, mut from) = (self.head.tick(), from);
        std::iter::from_fn(move || {
            let closed = (self.ring).and_then(|ring| ring.first_in(from..newest, self.wide));
            let own =
                (from <= newest && self.head.count() > 0).then(|| (newest, self.head.count()));
            closed.or(own).inspect(|&(tick, _)| from = tick + 1)
        })
    }

    /// What the closed ticks added up to in the head's tick, from the ring itself.
    #[inline(never)]
    pub(super) fn add_up(self, request: WindowRequest) -> Total {
        let newest = self.head.tick();
        let counts = self.counts((newest + 1).saturating_sub(request.span));
        Total::of(counts.take_while(|&(tick, _)| tick < newest), newest)
    }

    /// Notes what `add_up` found.
    #[inline(always)]
    pub(super) fn note(self, closed: Total) {
        let tick = self.head.tick();
        match self.wide {
            Some(wide) => wide.note(tick, self.stamp, closed),
            None if self.head.form() == Form::Narrow => self.note.set(tick, closed),
            None => {}
        }
    }
}
