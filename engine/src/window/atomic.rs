//! The steps that apply the arithmetic to a window that threads share.

use super::{
    arithmetic::{Total, WindowAnswer, WindowRequest},
    head::{Form, Head},
    history::History,
    ring::{MAX_NARROW_COUNT, Ring},
};
use crate::sync::{AcqRel, Acquire, AtomicU64, OnceBox, Relaxed, prefetch_ends, size::LOW_BITS};
use std::{convert::identity, hint::select_unpredictable, slice};

/// A charge is made in the head, and moves to the ring after its tick has closed. To move it,
/// a thread seals the head, copies the count, and swaps in the next head. Any
/// thread that finds a seal does the rest itself, so nobody waits.
///
/// The `try_` methods start from a head that the caller has loaded. They give `None` if the
/// head has changed since, which means that some thread made progress, and the caller starts
/// again.
#[repr(C)]
pub(crate) struct Window {
    /// Swaps are AcqRel and loads Acquire, and pair with each other: whoever sees a head also
    /// sees the ticks that were closed, and the key that was written, before it.
    head: AtomicU64,
    pub(super) ring: OnceBox<Ring>,
}

impl Default for Window {
    fn default() -> Window {
        Window::with_head(Head::first(0, 0))
    }
}

impl Window {
    pub(crate) fn with_head(head: Head) -> Window {
        Window {
            head: AtomicU64::new(head.0),
            ring: OnceBox::default(),
        }
    }

    #[inline]
    pub(crate) fn head(&self) -> Head {
        Head(self.head.load(Acquire))
    }

    #[inline]
    #[must_use]
    pub(crate) fn swap(&self, seen: Head, next: Head) -> bool {
        let swapped = self.head.compare_exchange(seen.0, next.0, AcqRel, Relaxed);
        swapped.is_ok()
    }

    /// Otherwise it asks for the head, which is at hand. A branch would often be guessed wrongly.
    #[inline(always)]
    pub(super) fn prefetch_ring_if(&self, wanted: bool) {
        if let Some(ring) = self.ring.get() {
            let at_hand = slice::from_ref(&self.head);
            prefetch_ends(select_unpredictable(wanted, ring.low_words(), at_hand));
        }
    }

    #[inline(always)]
    fn retry<T>(&self, step: impl Fn(Head) -> Option<T>) -> T {
        loop {
            if let Some(result) = step(self.head()) {
                return result;
            }
        }
    }

    /// Charges the cost if it fits.
    #[inline(always)]
    pub(crate) fn charge(&self, request: WindowRequest) -> WindowAnswer {
        self.charge_as(request, identity)
    }

    /// `charge`, with a copy of `present` for each common case. That must have no effects, since
    /// it also runs for an attempt that fails.
    #[inline(always)]
    pub(crate) fn charge_as<T>(
        &self,
        request: WindowRequest,
        present: impl Fn(WindowAnswer) -> T,
    ) -> T {
        let again = || self.charge_again(request.now, request.span, request.limit, request.cost);
        match self.try_charge_as(self.head(), request, &present) {
            Some(presented) => presented,
            None => present(again()),
        }
    }

    /// Apart, since a loop would have the first attempt prepare for all its cases.
    #[cold]
    #[inline(never)]
    fn charge_again(&self, now: u32, span: u32, limit: u32, cost: u32) -> WindowAnswer {
        self.retry(|seen| self.try_charge(seen, WindowRequest::new(now, span, limit, cost)))
    }

    /// What `charge` would say, charging nothing.
    pub(crate) fn look(&self, request: WindowRequest) -> WindowAnswer {
        self.retry(|seen| self.try_look(seen, request))
    }

    /// Each tick that counts, with its count, oldest first.
    pub(crate) fn counts(&self, request: WindowRequest) -> Vec<(u32, u32)> {
        self.retry(|seen| self.try_counts(seen, request))
    }

    /// Takes up to `amount` out of the tick in which it was charged, if that still counts.
    pub(crate) fn give_back(&self, request: WindowRequest, tick: u32, amount: u32) {
        self.retry(|seen| self.try_give_back(seen, request, tick, amount));
    }

    /// The steps that serve every case, for a time that is not before the head's. `None` too for
    /// the head of a slot with no window, whose key the table then seeks anew.
    #[inline(never)]
    pub(super) fn try_charge_any(
        &self,
        seen: Head,
        now: u32,
        span: u32,
        limit: u32,
        cost: u32,
    ) -> Option<WindowAnswer> {
        let request = WindowRequest::new(now, span, limit, cost);
        if !seen.is_window() {
            return None;
        }
        let is_open = !seen.is_sealed() && request.counts(seen.tick());
        match seen.form() {
            Form::Narrow if is_open => self.try_charge_ring(seen, request),
            Form::Light | Form::Wide if is_open => self.try_charge_other_ring(seen, request),
            _ => self.try_charge_rare(seen, request),
        }
    }

    /// A copy of the steps to itself, so that the narrow one has none of its branches.
    #[inline(never)]
    fn try_charge_other_ring(&self, seen: Head, request: WindowRequest) -> Option<WindowAnswer> {
        self.try_charge_ring(seen, request)
    }

    /// The window is idle, sealed, or inline with no room for the cost.
    #[inline(never)]
    fn try_charge_rare(&self, seen: Head, request: WindowRequest) -> Option<WindowAnswer> {
        let all = || Total::of(seen.inline_counts(), seen.tick());
        if !(seen.is_open_inline() && request.fits(all().sum)) {
            let answer = self.try_look(seen, request)?;
            if !answer.fits() {
                return Some(answer);
            }
        }
        if !request.counts(seen.tick()) {
            return self.try_start(seen, request);
        }
        if self.swap(seen, seen.sealed()) {
            self.unseal(seen.sealed(), request);
        }
        None
    }

    /// Makes a cost that fits the only charge of a window that counts nothing.
    #[inline]
    pub(crate) fn try_start(&self, seen: Head, request: WindowRequest) -> Option<WindowAnswer> {
        let request = request.not_before(seen.tick());
        let started = self.swap(seen, Head::first(request.now, request.cost));
        started
            .then(|| WindowAnswer::charged(request, Total::empty(request.now).plus(request.cost)))
    }

    #[inline(always)]
    fn try_charge_ring(&self, seen: Head, request: WindowRequest) -> Option<WindowAnswer> {
        let history = self.read(seen, request)?;
        let total = history.total(request);
        if request.limit != WindowRequest::NO_LIMIT && !request.fits(total.sum) {
            return self.try_look(seen, request).filter(|answer| !answer.fits());
        }
        let charged = if request.now == seen.tick() {
            self.swap(
                seen,
                history.head(seen.form(), history.count + request.cost),
            )
        } else {
            let closing = (seen, seen.form(), history.count);
            self.swap(seen, seen.sealed()) && self.roll(self.make_ring(), closing, request, total)
        };
        charged.then(|| WindowAnswer::charged(request, total.plus(request.cost)))
    }

    #[inline(always)]
    fn make_ring(&self) -> &Ring {
        self.ring.get_or_init(Box::default)
    }

    /// For a head that is not inline.
    #[inline(always)]
    fn read(&self, seen: Head, request: WindowRequest) -> Option<History<'_>> {
        History::read(seen, self.ring.get(), request, || self.head() == seen)
    }

    /// Closes the tick of a head that has since been sealed, and opens that of the request, in which
    /// `total` counts beside the cost. `form` is the head's, which some callers know without looking.
    #[inline(always)]
    pub(super) fn roll(
        &self,
        ring: &Ring,
        (head, form, count): (Head, Form, u32),
        request: WindowRequest,
        total: Total,
    ) -> bool {
        let form = if count > MAX_NARROW_COUNT {
            Form::Wide
        } else {
            form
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
    fn unseal(&self, sealed: Head, request: WindowRequest) {
        if sealed.form() == Form::Inline {
            return self.move_to_ring(sealed);
        }
        // The seal shows that someone has read a later tick, even if this caller has not.
        let request = WindowRequest {
            cost: 0,
            ..request.not_before(sealed.tick() + 1)
        };
        if let Some(history) = self.read(sealed, request) {
            let total = history.total(request);
            self.roll(
                self.make_ring(),
                (sealed, sealed.form(), history.count),
                request,
                total,
            );
        }
    }

    /// For a sealed inline head. With counts in its newest tick only, it needs no ring yet.
    fn move_to_ring(&self, sealed: Head) {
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

    #[inline(never)]
    pub(crate) fn try_look(&self, seen: Head, request: WindowRequest) -> Option<WindowAnswer> {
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

    pub(crate) fn try_counts(&self, seen: Head, request: WindowRequest) -> Option<Vec<(u32, u32)>> {
        let request = request.not_before(seen.tick());
        let counts = if seen.form() == Form::Inline {
            let counts = seen.inline_counts();
            counts.filter(|&(tick, _)| request.counts(tick)).collect()
        } else {
            let history = self.read(seen, request)?;
            let first = (request.now + 1).saturating_sub(request.span);
            history.counts(first).collect()
        };
        (self.head() == seen).then_some(counts)
    }

    #[inline(never)]
    pub(crate) fn try_give_back(
        &self,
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
            return self
                .swap(seen, seen.inline_minus(tick, amount))
                .then_some(());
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
        if let Some(ring) = self.ring.get() {
            let wide = ring.widened();
            wide.close(tick, ring.narrow_count(tick));
            wide.give_back(tick, amount);
        }
        Some(())
    }
}
