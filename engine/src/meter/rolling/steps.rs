//! The atomic steps that apply a head's transitions to a window that threads share.

use super::{
    Head, Window, WindowAnswer, WindowRequest,
    arithmetic::Total,
    head::Form,
    history::History,
    ring::{MAX_NARROW_COUNT, Ring},
};
use crate::sync::{AcqRel, Acquire, Relaxed, size::LOW_BITS};

/// A window as one owner sees it. Its head is stored with the owner's salt added, so a swap that
/// was meant for an earlier owner fails.
///
/// A charge is made in the head, and moves to the ring after its tick has closed. To move it, a
/// thread seals the head, copies the count, and swaps in the next head. Any thread that finds a
/// seal does the rest itself, so nobody waits.
///
/// The `try_` methods start from a head that the caller has loaded, and knows to be this owner's.
/// They give `None` if the head has changed since, which means that some thread made progress,
/// and the caller starts again.
#[derive(Clone, Copy)]
pub(crate) struct Salted<'a> {
    pub(super) window: &'a Window,
    pub(super) salt: u64,
}

/// A change of a head that has been worked out, and not made yet.
#[derive(Clone, Copy)]
pub(crate) struct Swap<'a> {
    window: &'a Window,
    seen: u64,
    next: u64,
}

impl Swap<'_> {
    /// Whether the head is still the one that it was worked out for.
    pub(crate) fn is_current(self) -> bool {
        self.window.salted(0).head() == Head(self.seen)
    }

    /// False if another thread came between.
    #[inline(always)]
    #[must_use]
    pub(crate) fn make(self) -> bool {
        // AcqRel: pairs with the Acquire in `Salted::head`, and with other swaps.
        (self
            .window
            .head
            .compare_exchange(self.seen, self.next, AcqRel, Relaxed))
        .is_ok()
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Offer<'a, Answer = WindowAnswer> {
    /// The cost fits, and this is the answer once the swap is made.
    Room(Answer, Swap<'a>),
    Full(Answer),
}

impl<'a> Salted<'a> {
    #[inline]
    pub(crate) fn head(self) -> Head {
        // Acquire: pairs with the Release in `Swap::make`.
        Head(self.window.head.load(Acquire).wrapping_sub(self.salt))
    }

    #[inline(always)]
    #[must_use]
    pub(crate) fn swap(self, seen: Head, next: Head) -> bool {
        self.swap_of(seen, next).make()
    }

    #[inline]
    pub(crate) fn swap_of(self, seen: Head, next: Head) -> Swap<'a> {
        Swap {
            window: self.window,
            seen: seen.0.wrapping_add(self.salt),
            next: next.0.wrapping_add(self.salt),
        }
    }

    #[inline]
    fn ring(self) -> Option<&'a Ring> {
        self.window.ring.get()
    }

    #[inline]
    fn make_ring(self) -> &'a Ring {
        self.window.ring.get_or_init(Box::default)
    }

    /// What the head alone says to a request. `None` if it takes the ring to tell, or to charge.
    #[inline(always)]
    pub(crate) fn offer(self, seen: Head, request: WindowRequest) -> Option<Offer<'a>> {
        // The arms do the same. The first is compiled for the usual state of a busy window.
        match seen.tick() {
            now if seen.is_open_and_narrow() && request.now <= now => {
                self.offer_in_time(seen, WindowRequest { now, ..request })
            }
            tick => self.offer_in_time(seen, request.not_before(tick)),
        }
    }

    #[inline(always)]
    fn offer_in_time(self, seen: Head, request: WindowRequest) -> Option<Offer<'a>> {
        let tick = seen.tick();
        let noted = || (self.ring()).map_or(Some(Total::empty(tick)), |it| it.noted_wide(tick).0);
        let total = seen.total(request, noted)?;
        if request.fits(total.sum) {
            let answer = WindowAnswer::charged(request, total.plus(request.cost));
            return Some(Offer::Room(answer, self.swap_of(seen, seen.plus(request)?)));
        }
        let refusal = WindowAnswer::if_just_full(request, total)?;
        // A wide head's total comes from the ring, which may have turned.
        (self.head() == seen).then_some(Offer::Full(refusal))
    }

    /// For a charge that the head alone cannot decide or hold.
    #[inline(always)]
    pub(crate) fn try_charge_by_ring(
        self,
        seen: Head,
        request: WindowRequest,
    ) -> Option<WindowAnswer> {
        let request = request.not_before(seen.tick());
        let WindowRequest {
            now, limit, cost, ..
        } = request;
        let is_idle = !request.counts(seen.tick());
        if is_idle || seen.is_sealed() || seen.form() == Form::Inline {
            let answer = self.try_look(seen, request)?;
            if !answer.fits() {
                return Some(answer);
            }
            if is_idle {
                let answer = WindowAnswer::charged(request, Total::empty(now).plus(cost));
                return self.swap(seen, Head::first(now, cost)).then_some(answer);
            }
            if self.swap(seen, seen.sealed()) {
                self.move_to_ring(seen.sealed());
            }
            return None;
        }
        let history = self.read(seen, request)?;
        let total = history.total(request);
        if limit != WindowRequest::NO_LIMIT && !request.fits(total.sum) {
            let refusal = WindowAnswer::uncharged(request, total, history.counts(total.oldest));
            return (self.head() == seen).then_some(refusal);
        }
        let charged = if now == seen.tick() {
            self.swap(seen, history.head(seen.form(), history.count + cost))
        } else {
            self.swap(seen, seen.sealed()) && self.roll(seen, history.count, request, total)
        };
        charged.then(|| WindowAnswer::charged(request, total.plus(cost)))
    }

    /// For a head that is not inline.
    #[inline]
    fn read(self, seen: Head, request: WindowRequest) -> Option<History<'a>> {
        History::read(seen, self.ring(), request.span, || self.head() == seen)
    }

    /// Closes the tick of a head that has since been sealed, with this count. It opens the tick of
    /// the request, in which `total` counts beside the cost.
    #[inline(always)]
    fn roll(self, head: Head, count: u32, request: WindowRequest, total: Total) -> bool {
        let ring = self.make_ring();
        let form = match count {
            ..=MAX_NARROW_COUNT => head.form(),
            _ => Form::Wide,
        };
        match form {
            Form::Wide => ring.widened().close(head.tick(), count),
            _ => ring.close_narrow(head.tick(), count),
        }
        let next = Head::of_ring(form, request.now, total, request.cost);
        let rolled = self.swap(head.sealed(), next);
        // A wide total may still hold an amount that is being given back, so it is not carried on.
        if rolled && form != Form::Wide {
            ring.note.set(request.now, total);
        }
        rolled
    }

    /// Does what the thread that sealed the head set out to do, but for its charge.
    #[cold]
    fn unseal(self, sealed: Head, request: WindowRequest) {
        if sealed.form() == Form::Inline {
            return self.move_to_ring(sealed);
        }
        // The seal shows that someone has read a later tick, even if this caller has not.
        let request = WindowRequest {
            cost: 0,
            ..request.not_before(sealed.tick() + 1)
        };
        if let Some(history) = self.read(sealed, request) {
            self.roll(sealed, history.count, request, history.total(request));
        }
    }

    /// For a sealed inline head. With counts in its newest tick only, it needs no ring yet.
    fn move_to_ring(self, sealed: Head) {
        let (tick, mut ring) = (sealed.tick(), None);
        let earlier = sealed.inline_counts().filter(|&(it, _)| it < tick);
        for (earlier, count) in earlier.clone() {
            (ring.insert(self.make_ring())).close_narrow(earlier, count);
        }
        let closed = Total::of(earlier, tick);
        // Then no closed tick has a high digit.
        let is_small = (1..1 << LOW_BITS).contains(&closed.sum);
        let form = if is_small { Form::Light } else { Form::Narrow };
        let next = Head::of_ring(form, tick, closed, sealed.count_beside(closed));
        if let (true, Some(ring)) = (self.swap(sealed, next), ring) {
            ring.note.set(tick, closed);
        }
    }

    /// What a charge would say, charging nothing.
    #[inline(never)]
    pub(crate) fn try_look(self, seen: Head, request: WindowRequest) -> Option<WindowAnswer> {
        let request = request.not_before(seen.tick());
        let answer = if !request.counts(seen.tick()) {
            WindowAnswer::of_empty(request)
        } else if seen.is_sealed() {
            self.unseal(seen, request);
            return None;
        } else if seen.form() == Form::Inline {
            WindowAnswer::of_counts(request, false, seen.inline_counts())
        } else {
            let history = self.read(seen, request)?;
            let total = history.total(request);
            WindowAnswer::uncharged(request, total, history.counts(total.oldest))
        };
        (self.head() == seen).then_some(answer)
    }

    /// Each tick that counts, with its count, oldest first.
    pub(crate) fn try_counts(self, seen: Head, request: WindowRequest) -> Option<Vec<(u32, u32)>> {
        let request = request.not_before(seen.tick());
        let counts = if seen.is_idle(request) {
            Vec::new()
        } else if seen.form() == Form::Inline {
            let counts = seen.inline_counts();
            counts.filter(|&(tick, _)| request.counts(tick)).collect()
        } else {
            let history = self.read(seen, request)?;
            history.counts(history.total(request).oldest).collect()
        };
        (self.head() == seen).then_some(counts)
    }

    /// Takes up to `amount` out of the tick in which it was charged, if that still counts.
    #[inline(never)]
    pub(crate) fn try_give_back(
        self,
        seen: Head,
        request: WindowRequest,
        tick: u32,
        amount: u32,
    ) -> Option<()> {
        if amount == 0 || tick > seen.tick() || !request.not_before(seen.tick()).counts(tick) {
            return Some(());
        }
        if seen.is_sealed() {
            self.unseal(seen, request);
            return None;
        }
        if seen.form() == Form::Inline {
            return (self.swap(seen, seen.inline_minus(tick, amount))).then_some(());
        }
        let history = self.read(seen, request)?;
        if tick == seen.tick() {
            let next = history.head(seen.form(), history.count.saturating_sub(amount));
            return self.swap(seen, next).then_some(());
        }
        // Decisions under a narrow head trust that no closed tick changes.
        let wide = history.head(Form::Wide, history.count);
        if seen != wide && !self.swap(seen, wide) {
            return None;
        }
        if let Some(ring) = self.ring() {
            let wide = ring.widened();
            wide.close(tick, ring.narrow_count(tick));
            wide.give_back(tick, amount);
        }
        Some(())
    }

    /// Moves a window in which nothing counts to the request's tick. That fails every swap of a
    /// thread that has read its head before. False if something counts.
    #[inline]
    pub(crate) fn try_fence_off(self, seen: Head, request: WindowRequest) -> bool {
        seen.is_idle(request) && self.swap(seen, Head::first(request.now, 0))
    }

    /// Empties the window for a new owner with this salt, whatever it counts. `latest` gives a
    /// request at the latest time that any thread has read.
    #[inline]
    pub(crate) fn restart(self, salt: u64, latest: impl Fn() -> WindowRequest) {
        loop {
            // The time is read second, so that every tick which the old owner closes is before it.
            let (seen, request) = (self.head(), latest());
            let first = Head::first(request.now, 0).0;
            if !self.swap(seen, Head(first.wrapping_add(salt).wrapping_sub(self.salt))) {
                continue;
            }
            // Whoever has sealed a head may yet make a ring, and write to it.
            if !seen.is_idle(request) && (seen.is_sealed() || self.ring().is_some()) {
                self.make_ring().disown_before(request.now);
            }
            return;
        }
    }
}
