//! The steps that apply the arithmetic to a window that threads share.

use super::{
    arithmetic::{Total, WindowAnswer, WindowRequest},
    head::{Form, Head},
    history::{History, Note},
    ring::Ring,
};
use crate::sync::{AcqRel, Acquire, AtomicU64, OnceBox, Relaxed};

/// Each charge is in exactly one word: the head, or a bucket of the ring. To move counts from
/// the one to the other, a thread seals the head, copies them, and swaps in the next head. Any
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
    pub(super) note: Note,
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
            note: Note::default(),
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
        self.retry(|seen| self.try_charge(seen, request))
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
            Form::Wide if is_open => self.try_charge_wide(seen, request),
            _ => self.try_charge_rare(seen, request),
        }
    }

    /// A copy of the steps to itself, so that the narrow one has none of its branches.
    #[inline(never)]
    fn try_charge_wide(&self, seen: Head, request: WindowRequest) -> Option<WindowAnswer> {
        self.try_charge_ring(seen, request)
    }

    /// The window is idle, sealed, or inline with no room for the cost.
    #[inline(never)]
    fn try_charge_rare(&self, seen: Head, request: WindowRequest) -> Option<WindowAnswer> {
        let answer = self.try_look(seen, request)?;
        if !answer.fits() {
            return Some(answer);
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
        let (_, total) = self.read(seen, request)?;
        if request.limit != WindowRequest::NO_LIMIT && !request.fits(total.sum) {
            return self.try_look(seen, request).filter(|answer| !answer.fits());
        }
        let charged = if request.now == seen.tick() {
            let count = seen.count() + request.cost;
            self.swap(seen, Head::of_ring(seen.form(), request.now, count))
        } else {
            self.seal_and_roll(seen, seen.form(), request, total)
        };
        charged.then(|| WindowAnswer::charged(request, total.plus(request.cost)))
    }

    /// A window with a ring, and what counts in it at the time of the request.
    #[inline(always)]
    fn read(&self, seen: Head, request: WindowRequest) -> Option<(History<'_>, Total)> {
        let history = History::new(seen, &self.note, self.ring.get());
        let closed = match history.noted {
            Some(closed) => closed,
            None => {
                let closed = history.add_up(request);
                // Under a later head the ring may have turned, and a wrong sum must not be noted.
                (self.head() == seen).then(|| history.note(closed))?;
                closed
            }
        };
        let total = closed.plus(seen.count());
        Some((history, total.at(request, history.counts(total.oldest))))
    }

    /// Charges the cost in a later tick than the head's. `total` is what then counts beside it.
    #[inline(always)]
    pub(super) fn seal_and_roll(
        &self,
        seen: Head,
        form: Form,
        request: WindowRequest,
        total: Total,
    ) -> bool {
        self.swap(seen, seen.sealed()) && self.roll(seen, form, request, total)
    }

    /// Closes the tick of a head that has since been sealed, and opens that of the request. `form`
    /// is the head's, which some callers know without looking.
    #[inline(always)]
    fn roll(&self, head: Head, form: Form, request: WindowRequest, total: Total) -> bool {
        let ring = self.ring.get_or_init(Box::default);
        match form {
            Form::Wide => ring.widened().close(head.tick(), head.count_as(form)),
            _ => ring.close_narrow(head.tick(), head.count_as(form)),
        }
        let next = Head::of_ring(form, request.now, request.cost);
        let rolled = self.swap(head.sealed(), next);
        // A wide total may still hold an amount that is being given back, so it is not carried on.
        if rolled && form != Form::Wide {
            self.note.set(request.now, total);
        }
        rolled
    }

    /// Does what the thread that sealed the head set out to do, but for its charge.
    #[cold]
    fn unseal(&self, sealed: Head, request: WindowRequest) {
        let (tick, count) = (sealed.tick(), sealed.count());
        if sealed.form() == Form::Inline {
            let closed = sealed.inline_counts().filter(|&(it, _)| it < tick);
            for (closed, count) in closed.clone() {
                let ring = self.ring.get_or_init(Box::default);
                ring.close_narrow(closed, count);
            }
            if self.swap(sealed, Head::of_ring(Form::Narrow, tick, count)) {
                self.note.set(tick, Total::of(closed, tick));
            }
            return;
        }
        // The seal shows that someone has read a later tick, even if this caller has not.
        let request = WindowRequest {
            cost: 0,
            ..request.not_before(tick + 1)
        };
        if let Some((_, total)) = self.read(sealed, request) {
            self.roll(sealed, sealed.form(), request, total);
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
            let (history, total) = self.read(seen, request)?;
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
            let history = History::new(seen, &self.note, self.ring.get());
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
        if tick == seen.tick() || seen.form() == Form::Inline {
            return self.swap(seen, seen.minus(tick, amount)).then_some(());
        }
        // Decisions under a narrow head trust that no closed tick changes.
        let wide = Head::of_ring(Form::Wide, seen.tick(), seen.count());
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
