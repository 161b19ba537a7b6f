//! The window of an address or an account. Its charges are final, so its head never repeats.

use super::{AtomicHead, Head, LazyRing, Ring, counting, counts, reaching, total};
use crate::verdict::{Ask, Verdict};

/// The head's sum is everything that counted at its second, and its age is exact. Admitting is
/// one swap of the head. Refusing writes nothing.
///
/// The `try_` methods start from a head that the caller has loaded, and give `None` if another
/// thread has changed it since: that thread made progress, and the caller starts again.
#[derive(Clone, Copy)]
pub(crate) struct Window<'a> {
    pub(crate) head: &'a AtomicHead,
    pub(crate) ring: &'a LazyRing,
}

impl Window<'_> {
    #[inline]
    pub(crate) fn charge(self, ask: Ask) -> Verdict {
        loop {
            if let Some(verdict) = self.try_charge(self.head.load(), ask) {
                return verdict;
            }
        }
    }

    pub(crate) fn look(self, ask: Ask) -> Verdict {
        loop {
            if let Some(verdict) = self.try_look(self.head.load(), ask) {
                return verdict;
            }
        }
    }

    #[inline]
    pub(crate) fn try_charge(self, seen: Head, ask: Ask) -> Option<Verdict> {
        self.try_charge_on_head(seen, ask)
            .or_else(|| self.try_charge_with_ring(seen, ask))
    }

    /// The two common cases, in which the head tells all: room in the current second, and a
    /// full window that waits for its oldest charge. Also `None` in any other case.
    #[inline(always)]
    pub(crate) fn try_charge_on_head(self, seen: Head, ask: Ask) -> Option<Verdict> {
        if ask.fits(seen.sum()) {
            let charged = seen.plus(ask.cost);
            (ask.now <= seen.second() && self.head.swap(seen, charged))
                .then(|| admitted(charged, ask))
        } else {
            let left = (seen.oldest() + ask.span).saturating_sub(ask.now.max(seen.second()));
            (seen.sum() == ask.limit && ask.cost == 1 && left > 0 && self.head.load() == seen)
                .then(|| Verdict::uncharged(ask.limit, ask.limit, 1, |_| left))
        }
    }

    #[inline(never)]
    fn try_charge_with_ring(self, seen: Head, ask: Ask) -> Option<Verdict> {
        let now = ask.now.max(seen.second());
        let (used, oldest) = self.remainder(seen, now, ask.span);
        if !ask.fits(used) {
            return self.try_look(seen, ask).filter(|verdict| !verdict.fits());
        }
        if now == seen.second() {
            return None;
        }
        let rolled = Head::new(now, seen.tag(), now - oldest, used + ask.cost);
        if used == 0 {
            return self.head.swap(seen, rolled).then(|| admitted(rolled, ask));
        }

        let ring = self.ring.get_or_init(Ring::boxed);
        let carry = match seen.age() {
            0 => 0,
            _ => ring
                .carry(seen.second())
                .unwrap_or_else(|| total(counts(Some(ring), seen.oldest()..seen.second()))),
        };
        // Under a later head the ring may have turned, and a wrong count must not be closed.
        if self.head.load() != seen {
            return None;
        }
        ring.close_rising(seen.second(), seen.sum() - carry);
        self.head.swap(seen, rolled).then(|| {
            ring.note_carry(now, used);
            admitted(rolled, ask)
        })
    }

    pub(crate) fn try_look(self, seen: Head, ask: Ask) -> Option<Verdict> {
        let now = ask.now.max(seen.second());
        let (used, oldest) = self.remainder(seen, now, ask.span);
        let verdict = Verdict::uncharged(ask.limit, used, ask.cost, |amount| {
            let second = match amount {
                1 => oldest,
                _ => reaching(counts(self.ring.get(), oldest..seen.second()), amount)
                    .unwrap_or(seen.second()),
            };
            (second + ask.span).saturating_sub(now)
        });
        (self.head.load() == seen).then_some(verdict)
    }

    /// What still counts at `now`, and the oldest second of that, or `now` if nothing does.
    fn remainder(self, seen: Head, now: u32, span: u32) -> (u32, u32) {
        if seen.sum() == 0 || seen.is_idle(now, span) {
            return (0, now);
        }
        let counting = counting(seen, now, span);
        if counting.start == seen.oldest() {
            return (seen.sum(), seen.oldest());
        }
        // The newest second is never empty, because only a charge rolls the head.
        let ring = self.ring.get();
        let expired = total(counts(ring, seen.oldest()..counting.start));
        let oldest = reaching(counts(ring, counting), 1).unwrap_or(seen.second());
        (seen.sum().saturating_sub(expired), oldest)
    }
}

#[inline]
fn admitted(head: Head, ask: Ask) -> Verdict {
    Verdict::charged(ask.limit, head.sum(), ask.span - head.age())
}
