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
    note: Note,
    ring: OnceBox<Ring>,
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

    /// True only if the cost fits. It is false too if finding out would take more than a glance.
    #[inline]
    pub(crate) fn plainly_fits(&self, request: WindowRequest) -> bool {
        let seen = self.head();
        let quiet = || seen.inline_plus(request.not_before(seen.tick()));
        match self.glance(seen, request.cost) {
            Some(total) => request.fits(total.sum),
            None => quiet().is_some_and(|(_, total)| total.sum <= request.limit.into()),
        }
    }

    /// The total of a busy window in its head's tick, if it is at hand.
    #[inline(always)]
    fn glance(&self, seen: Head, cost: u32) -> Option<Total> {
        let count = seen.narrow_count_with_room(cost)?;
        Some(self.note.get(seen.tick())?.plus(count))
    }

    /// A busy window's two common cases need no more than its own cache line: room in the
    /// current tick, and a full window that waits for its oldest charge.
    #[inline(always)]
    pub(crate) fn try_charge(&self, seen: Head, request: WindowRequest) -> Option<WindowAnswer> {
        let WindowRequest {
            now,
            span,
            limit,
            cost,
        } = request;
        if let Some(total) = self.glance(seen, cost) {
            if !request.fits(total.sum) {
                let request = request.not_before(seen.tick());
                if let Some(refusal) = WindowAnswer::if_just_full(request, total) {
                    return (self.head() == seen).then_some(refusal);
                }
            } else if now == seen.tick() {
                let answer = WindowAnswer::charged(request, total.plus(cost));
                return self.swap(seen, seen.plus(cost)).then_some(answer);
            }
        }
        self.try_charge_quiet(seen, now, span, limit, cost)
    }

    /// Takes the request apart, so that the cases above can keep it in registers.
    #[inline(never)]
    fn try_charge_quiet(
        &self,
        seen: Head,
        now: u32,
        span: u32,
        limit: u32,
        cost: u32,
    ) -> Option<WindowAnswer> {
        let request = WindowRequest {
            now: now.max(seen.tick()),
            span,
            limit,
            cost,
        };
        // A flood fills a small limit within one tick.
        if let Some(total) = seen.total_if_only(limit)
            && let Some(refusal) = WindowAnswer::if_just_full(request, total)
        {
            return (self.head() == seen).then_some(refusal);
        }
        if !seen.is_sealed() && seen.form() != Form::Inline && request.counts(seen.tick()) {
            return match seen.form() {
                Form::Narrow => self.try_charge_ring(seen, request),
                _ => self.try_charge_wide(seen, request),
            };
        }
        if let Some((next, total)) = seen.inline_plus(request) {
            if total.sum <= limit.into() {
                let answer = WindowAnswer::charged(request, total);
                return self.swap(seen, next).then_some(answer);
            }
            if let Some(refusal) = WindowAnswer::if_just_full(request, total.minus(cost)) {
                return (self.head() == seen).then_some(refusal);
            }
        }
        self.try_charge_rare(seen, request)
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
        let (history, total) = self.read(seen, request)?;
        if request.limit != WindowRequest::NO_LIMIT && !request.fits(total.sum) {
            return self.try_look(seen, request).filter(|answer| !answer.fits());
        }
        let charged = if request.now == seen.tick() {
            let count = seen.count() + request.cost;
            self.swap(seen, Head::of_ring(seen.form(), request.now, count))
        } else {
            self.swap(seen, seen.sealed()) && self.roll(history, seen.sealed(), request, total)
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
                (self.head() == seen).then(|| history.note(seen.tick(), closed))?;
                closed
            }
        };
        let total = closed.plus(seen.count());
        Some((history, total.at(request, history.counts(total.oldest))))
    }

    /// Closes a sealed tick, and opens that of the request with its cost. `total` is what then
    /// counts beside that.
    #[inline(always)]
    fn roll(
        &self,
        history: History<'_>,
        sealed: Head,
        request: WindowRequest,
        total: Total,
    ) -> bool {
        let ring = self.ring.get_or_init(Box::default);
        match sealed.form() {
            Form::Wide => ring.widened().close(sealed.tick(), sealed.count()),
            _ => ring.close_narrow(sealed.tick(), sealed.count()),
        }
        let rolled = self.swap(
            sealed,
            Head::of_ring(sealed.form(), request.now, request.cost),
        );
        // A wide total may still hold an amount that is being given back, so it is not carried on.
        if rolled && sealed.form() != Form::Wide {
            history.note(request.now, total);
        }
        rolled
    }

    /// Does what the thread that sealed the head set out to do, but for its charge.
    #[cold]
    fn unseal(&self, sealed: Head, request: WindowRequest) {
        let (tick, count) = (sealed.tick(), sealed.count());
        if sealed.form() == Form::Inline {
            for (closed, count) in sealed.inline_counts().filter(|&(it, _)| it < tick) {
                let ring = self.ring.get_or_init(Box::default);
                ring.close_narrow(closed, count);
            }
            let _ = self.swap(sealed, Head::of_ring(Form::Narrow, tick, count));
            return;
        }
        // The seal shows that someone has read a later tick, even if this caller has not.
        let request = WindowRequest {
            cost: 0,
            ..request.not_before(tick + 1)
        };
        if let Some((history, total)) = self.read(sealed, request) {
            self.roll(history, sealed, request, total);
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
