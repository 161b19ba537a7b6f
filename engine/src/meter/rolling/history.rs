//! The counts of a window that has outgrown its head.

use super::{
    arithmetic::{Total, WindowRequest},
    head::{Form, Head},
    light::Light,
    ring::Ring,
    wide::{Stamp, WideRing},
};

/// A window with a ring, as one head shows it. Its fields are true of that head. Its `total`
/// and `counts` are, only if the head is then found to be the same.
#[derive(Clone, Copy)]
pub(super) struct History<'a> {
    ring: Option<&'a Ring>,
    /// Only under a wide head.
    wide: Option<&'a WideRing>,
    tick: u32,
    /// What the closed ticks add up to in the head's tick, and that tick's own count.
    closed: Total,
    pub(super) count: u32,
}

impl<'a> History<'a> {
    /// `None` if the ring had to be summed, and the head `is_current` no more.
    #[inline(always)]
    pub(super) fn read(
        head: Head,
        ring: Option<&'a Ring>,
        span: u32,
        is_current: impl FnOnce() -> bool,
    ) -> Option<History<'a>> {
        if head.form() == Form::Light {
            return Some(History::of_light(head.light(), ring?));
        }
        let (tick, is_wide) = (head.tick(), head.form() == Form::Wide);
        let ring = ring.filter(|_| is_wide || head.narrow_total().oldest < tick);
        let (noted, stamp) = match ring {
            Some(ring) if is_wide => ring.noted_wide(tick),
            Some(ring) => (ring.note.get(tick), Stamp::default()),
            None => (Some(Total::empty(tick)), Stamp::default()),
        };
        // Read second, so that it is there if the note was its own.
        let wide = ring.filter(|_| is_wide).and_then(Ring::wide);
        let closed = noted.or_else(|| {
            let closed = add_up(ring?, wide, tick, span);
            // Under a later head the ring may have turned, and a wrong sum must not be used.
            is_current().then_some(())?;
            match wide {
                Some(wide) => wide.note(tick, stamp, closed),
                None if is_wide => {}
                None => ring?.note.set(tick, closed),
            }
            Some(closed)
        })?;
        Some(History {
            ring,
            wide,
            tick,
            closed,
            count: head.count_beside(closed),
        })
    }

    /// It completes the ring, so that the other steps can treat the window as a narrow one.
    #[inline]
    fn of_light(light: Light, ring: &'a Ring) -> History<'a> {
        ring.complete(light);
        History {
            ring: Some(ring),
            wide: None,
            tick: light.tick,
            closed: light.total().minus(light.count()),
            count: light.count(),
        }
    }

    /// The head with another count in its tick, in a form at least as wide as `form`.
    #[inline]
    pub(super) fn head(self, form: Form, count: u32) -> Head {
        Head::of_ring(form, self.tick, self.closed, count)
    }

    /// What counts at the time of the request.
    #[inline(always)]
    pub(super) fn total(self, request: WindowRequest) -> Total {
        let total = self.closed.plus(self.count);
        let split = |gone| {
            let split = self
                .ring
                .filter(|_| self.wide.is_none())?
                .sum_and_next(gone);
            split.filter(|&(_, next)| next < self.tick)
        };
        (total.at_once(request, split))
            .unwrap_or_else(|| total.at(request, self.counts(total.oldest)))
    }

    /// The counts from this tick on, the head's own last.
    #[inline(always)]
    pub(super) fn counts(self, from: u32) -> impl Iterator<Item = (u32, u32)> + Clone + use<'a> {
        let (newest, mut from) = (self.tick, from);
        std::iter::from_fn(move || {
            let closed = (self.ring).and_then(|ring| ring.first_in(from..newest, self.wide));
            let own = (from <= newest && self.count > 0).then_some((newest, self.count));
            closed.or(own).inspect(|&(tick, _)| from = tick + 1)
        })
    }
}

/// What the closed ticks add up to in this tick, from the ring itself.
#[inline(never)]
fn add_up(ring: &Ring, wide: Option<&WideRing>, tick: u32, span: u32) -> Total {
    let from = (tick + 1).saturating_sub(span).max(ring.floor());
    let first = ring.first_in(from..tick, wide);
    let next = |&(closed, _): &(u32, u32)| ring.first_in(closed + 1..tick, wide);
    Total::of(std::iter::successors(first, next), tick)
}
