//! The window of an address or an account. Its charges are final, so its head never repeats.

use super::{AtomicHead, Carry, Closed, Head, counting, paired::PairedRing};
use crate::{
    sync::OnceBox,
    value::verdict::{Ask, Verdict},
};

/// The head's sum is everything that counted at its second, and its age is exact. Admitting is
/// one swap of the head. Refusing writes nothing.
///
/// The `try_` methods start from a head that the caller has loaded, and give `None` if another
/// thread has changed it since: that thread made progress, and the caller starts again.
#[derive(Default)]
#[repr(C)]
pub(crate) struct Window {
    pub(crate) head: AtomicHead,
    carry: Carry,
    ring: OnceBox<PairedRing>,
}

impl Closed for Window {
    #[inline]
    fn count(&self, second: u32) -> Option<u32> {
        self.ring.get()?.count(second)
    }
}

impl Window {
    #[inline]
    pub(crate) fn charge(&self, ask: Ask) -> Verdict {
        loop {
            if let Some(verdict) = self.try_charge(self.head.load(), ask) {
                return verdict;
            }
        }
    }

    pub(crate) fn look(&self, ask: Ask) -> Verdict {
        loop {
            if let Some(verdict) = self.try_look(self.head.load(), ask) {
                return verdict;
            }
        }
    }

    /// True only if the cost fits, without a look at the ring: it is false if that would need
    /// old charges to have left.
    #[inline]
    pub(crate) fn plainly_fits(&self, ask: Ask) -> bool {
        ask.fits(self.head.load().sum())
    }

    /// The two common cases need only the head: room in the current second, and a full window
    /// that waits for its oldest charge.
    #[inline(always)]
    pub(crate) fn try_charge(&self, seen: Head, ask: Ask) -> Option<Verdict> {
        if ask.fits(seen.sum()) {
            if ask.now <= seen.second() {
                let charged = seen.plus(ask.cost);
                return self
                    .head
                    .swap(seen, charged)
                    .then(|| admitted(charged, ask));
            }
        } else if seen.sum() == ask.limit
            && ask.cost == 1
            && ask.now < seen.oldest() + ask.span
            && ask.limit > 0
        {
            let left = seen.oldest() + ask.span - ask.now.max(seen.second());
            return (self.head.load() == seen).then(|| Verdict::full(ask.limit, left));
        }
        self.try_roll(seen, ask.now, ask.span, ask.limit, ask.cost)
    }

    /// Takes the request apart, so that the common cases can keep it in registers.
    #[inline(never)]
    fn try_roll(&self, seen: Head, now: u32, span: u32, limit: u32, cost: u32) -> Option<Verdict> {
        let ask = Ask {
            now: now.max(seen.second()),
            span,
            limit,
            cost,
        };
        let (used, oldest) = self.remainder(seen, ask);
        if !ask.fits(used) {
            return self.try_look(seen, ask).filter(|verdict| !verdict.fits());
        }
        if used > 0 {
            let carry = self
                .carry
                .of(seen)
                .unwrap_or_else(|| self.total(seen.oldest()..seen.second()));
            // Under a later head the ring may have turned, and a wrong count must not be closed.
            if self.head.load() != seen {
                return None;
            }
            self.ring
                .get_or_init(PairedRing::boxed)
                .close(seen.second(), seen.sum() - carry);
        }
        let rolled = Head::new(ask.now, seen.tag(), ask.now - oldest, used + cost);
        self.head.swap(seen, rolled).then(|| {
            self.carry.note(ask.now, used);
            admitted(rolled, ask)
        })
    }

    #[inline(never)]
    pub(crate) fn try_look(&self, seen: Head, ask: Ask) -> Option<Verdict> {
        let now = ask.now.max(seen.second());
        let (used, oldest) = self.remainder(seen, Ask { now, ..ask });
        let verdict = Verdict::uncharged(ask.limit, used, ask.cost, |amount| {
            self.reaching(oldest..seen.second(), amount) + ask.span - now
        });
        (self.head.load() == seen).then_some(verdict)
    }

    /// What still counts, and the oldest second of that, or the present one if nothing does.
    #[inline(always)]
    fn remainder(&self, seen: Head, Ask { now, span, .. }: Ask) -> (u32, u32) {
        if seen.sum() == 0 || seen.is_idle(now, span) {
            return (0, now);
        }
        if now < seen.oldest() + span {
            return (seen.sum(), seen.oldest());
        }
        // The newest second is never empty, because only a charge rolls the head.
        let counting = counting(seen, now, span);
        let expired = self.total(seen.oldest()..counting.start);
        (
            seen.sum().saturating_sub(expired),
            self.reaching(counting, 1),
        )
    }
}

#[inline]
fn admitted(head: Head, ask: Ask) -> Verdict {
    Verdict::charged(ask.limit, head.sum(), ask.span - head.age())
}
