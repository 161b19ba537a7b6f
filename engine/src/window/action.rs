//! The window of a limited action, whose charge is given back if the account then refuses.

use super::{AtomicHead, Carry, Closed, Head, counting, ring::Ring};
use crate::{
    sync::OnceBox,
    value::verdict::{Ask, Verdict},
};

const OPEN: u8 = 0;
/// The second is over and its count is settled, but may not have reached the ring yet.
const SEALED: u8 = 1;

/// The head's sum is the count of its own second only, so a charge is always in exactly one
/// word and one swap gives it back. Closed seconds only fall, so a stale reading of them errs
/// toward refusing, and only by charges that were still to be given back.
#[derive(Default)]
pub(crate) struct ActionWindow {
    head: AtomicHead,
    carry: Carry,
    ring: OnceBox<Ring>,
}

/// A charge that can still be given back.
pub(crate) struct Receipt {
    second: u32,
    cost: u32,
}

impl Closed for ActionWindow {
    #[inline]
    fn count(&self, second: u32) -> Option<u32> {
        self.ring.get()?.count(second)
    }
}

impl ActionWindow {
    #[inline]
    pub(crate) fn charge(&self, ask: Ask) -> Result<Receipt, Verdict> {
        loop {
            let seen = self.head.load();
            if seen.tag() == SEALED || seen.second() < ask.now {
                self.roll(seen, ask);
                continue;
            }
            // The carry knows nothing of later give-backs, so it can admit but not refuse.
            if !self
                .carry
                .of(seen)
                .is_some_and(|carry| ask.fits(carry + seen.sum()))
            {
                match self.try_look(seen, ask) {
                    Some(verdict) if verdict.fits() => {}
                    Some(refusal) => return Err(refusal),
                    None => continue,
                }
            }
            if self.head.swap(seen, seen.plus(ask.cost)) {
                return Ok(Receipt {
                    second: seen.second(),
                    cost: ask.cost,
                });
            }
        }
    }

    #[cold]
    pub(crate) fn give_back(&self, Receipt { second, cost }: Receipt) {
        loop {
            let seen = self.head.load();
            if seen.second() != second {
                break;
            }
            if seen.tag() == SEALED {
                self.close(seen);
                break;
            }
            if self.head.swap(seen, seen.minus(cost)) {
                return;
            }
        }
        if let Some(ring) = self.ring.get() {
            ring.give_back(second, cost);
        }
    }

    pub(crate) fn look(&self, ask: Ask) -> Verdict {
        loop {
            if let Some(verdict) = self.try_look(self.head.load(), ask) {
                return verdict;
            }
        }
    }

    #[inline(never)]
    fn try_look(&self, seen: Head, ask: Ask) -> Option<Verdict> {
        let now = ask.now.max(seen.second());
        if seen.is_idle(now, ask.span) {
            return Some(Verdict::of_empty(ask));
        }
        let closed = counting(seen, now, ask.span);
        let used = self.total(closed.clone()) + self.count(seen.second()).unwrap_or(seen.sum());
        let verdict = Verdict::uncharged(ask.limit, used, ask.cost, |amount| {
            self.reaching(closed.clone(), amount) + ask.span - now
        });
        (self.head.load() == seen).then_some(verdict)
    }

    /// Takes the head one step toward a later second. Any thread can take either step.
    #[inline(never)]
    fn roll(&self, seen: Head, ask: Ask) {
        // A sealed head shows that someone has read a later second, even if this caller has not.
        let now = ask.now.max(seen.second() + 1);
        if seen.is_idle(now, ask.span) || (seen.sum() == 0 && seen.age() == 0) {
            let _ = self.head.swap(seen, Head::new(now, OPEN, 0, 0));
        } else if seen.tag() == OPEN {
            let _ = self.head.swap(
                seen,
                Head::new(seen.second(), SEALED, seen.age(), seen.sum()),
            );
        } else {
            self.close(seen);
            let closed = counting(seen, now, ask.span).start..seen.second() + 1;
            let (carry, oldest) = (self.total(closed.clone()), self.reaching(closed, 1));
            if self.head.swap(seen, Head::new(now, OPEN, now - oldest, 0)) {
                self.carry.note(now, carry);
            }
        }
    }

    fn close(&self, sealed: Head) {
        self.ring
            .get_or_init(Ring::boxed)
            .close_once(sealed.second(), sealed.sum());
    }
}
