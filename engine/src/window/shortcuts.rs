//! The common charges, each in as few instructions as it can take. The others go on to `atomic`.
//!
//! A request is passed to a call in pieces, because those stay in registers. Its time is then
//! not before the head's.

use super::{
    arithmetic::{WindowAnswer, WindowRequest},
    atomic::Window,
    head::{Form, Head},
    ring::MAX_NARROW_COUNT,
};
use std::convert::identity;

/// A charge that fitted a busy window in its current tick, and has not been made yet.
pub(crate) struct Room<'a> {
    window: &'a Window,
    seen: Head,
    next: Head,
    answer: WindowAnswer,
}

impl Room<'_> {
    /// `None` if another thread came between.
    #[inline(always)]
    pub(crate) fn take(self) -> Option<WindowAnswer> {
        (self.window.swap(self.seen, self.next)).then_some(self.answer)
    }
}

impl Window {
    /// `None` in every other case, whether or not the cost fits.
    #[inline(always)]
    pub(crate) fn room(&self, seen: Head, request: WindowRequest) -> Option<Room<'_>> {
        let (next, total) = seen.narrow_plus(request)?;
        Some(Room {
            window: self,
            seen,
            next,
            answer: WindowAnswer::charged(request, total),
        })
    }

    /// True only if the cost fits. It is false too if finding out would take more than a glance.
    #[inline]
    pub(crate) fn plainly_fits(&self, request: WindowRequest) -> bool {
        let seen = self.head();
        let quiet = || seen.inline_plus(request.not_before(seen.tick()));
        let light = || seen.open_light().map(|light| light.total().sum);
        match seen.narrow_sum_with_room(request.cost).or_else(light) {
            Some(sum) => request.fits(sum),
            None => quiet().is_some_and(|(_, total)| total.sum <= request.limit.into()),
        }
    }

    /// Also `None` if the head is that of a slot with no window.
    #[inline(always)]
    pub(crate) fn try_charge(&self, seen: Head, request: WindowRequest) -> Option<WindowAnswer> {
        self.try_charge_as(seen, request, identity)
    }

    /// A busy window's two common cases need no more than its head: room in the
    /// current tick, and a full window that waits for its oldest charge. Each gets a copy of
    /// `present`, most of which the compiler can then work out.
    #[inline(always)]
    pub(crate) fn try_charge_as<T>(
        &self,
        seen: Head,
        request: WindowRequest,
        present: impl Fn(WindowAnswer) -> T,
    ) -> Option<T> {
        if let Some(room) = self.room(seen, request) {
            return Some(present(room.take()?));
        }
        if let Some(sum) = seen.narrow_sum_with_room(request.cost)
            && request.now >= seen.tick()
            && let Some(refusal) = WindowAnswer::if_just_full(request, seen.narrow_total_of(sum))
        {
            return (self.head() == seen).then_some(present(refusal));
        }
        let charge = match seen.is_open_inline() {
            true => Window::try_charge_inline,
            false => Window::try_add_light,
        };
        let now = request.now.max(seen.tick());
        charge(self, seen, now, request.span, request.limit, request.cost).map(present)
    }

    /// For a window that is wholly inside its head.
    #[inline(never)]
    fn try_charge_inline(
        &self,
        seen: Head,
        now: u32,
        span: u32,
        limit: u32,
        cost: u32,
    ) -> Option<WindowAnswer> {
        let request = WindowRequest::new(now, span, limit, cost);
        // A flood fills a small limit within one tick.
        if let Some(total) = seen.total_if_only(limit)
            && let Some(refusal) = WindowAnswer::if_just_full(request, total)
        {
            return (self.head() == seen).then_some(refusal);
        }
        self.try_add_inline(seen, now, span, limit, cost)
    }

    /// Apart, so that a flood saves no registers for it.
    #[inline(never)]
    fn try_add_inline(
        &self,
        seen: Head,
        now: u32,
        span: u32,
        limit: u32,
        cost: u32,
    ) -> Option<WindowAnswer> {
        let request = WindowRequest::new(now, span, limit, cost);
        if let Some((next, total)) = seen.inline_plus(request) {
            if total.sum <= limit.into() {
                let answer = WindowAnswer::charged(request, total);
                return self.swap(seen, next).then_some(answer);
            }
            if let Some(refusal) = WindowAnswer::if_just_full(request, total.minus(cost)) {
                return (self.head() == seen).then_some(refusal);
            }
        }
        self.try_charge_any(seen, now, span, limit, cost)
    }

    /// For the commonest request of real traffic: one that a light head has room for. The other
    /// forms with a ring only pass through.
    #[inline(never)]
    fn try_add_light(
        &self,
        seen: Head,
        now: u32,
        span: u32,
        limit: u32,
        cost: u32,
    ) -> Option<WindowAnswer> {
        let request = WindowRequest::new(now, span, limit, cost);
        let Some(light) = seen.open_light() else {
            return self.try_charge_rolling(seen, now, span, limit, cost);
        };
        let Some((next, total)) = light.plus(request) else {
            return self.try_roll_light(seen, now, span, limit, cost);
        };
        let answer = WindowAnswer::charged(request, total);
        self.swap(seen, Head::of_light(next)).then_some(answer)
    }

    /// For a light window whose log or sum is full, or from which a count has left.
    #[inline(never)]
    fn try_roll_light(
        &self,
        seen: Head,
        now: u32,
        span: u32,
        limit: u32,
        cost: u32,
    ) -> Option<WindowAnswer> {
        let (request, light) = (WindowRequest::new(now, span, limit, cost), seen.light());
        if now > light.tick && request.counts(light.tick) && request.fits(light.total().sum) {
            let ring = self.ring.get()?;
            self.swap(seen, seen.sealed()).then_some(())?;
            ring.close_light(light);
            // If that takes a walk, the next attempt finds the seal and makes it.
            let split = |gone| ring.light_sum_and_next(gone, light);
            let total = light.total().at_once(request, split)?;
            let next = Head::of_ring(Form::Light, now, total, cost);
            let answer = WindowAnswer::charged(request, total.plus(cost));
            return self.swap(seen.sealed(), next).then_some(answer);
        }
        if let Some(refusal) = WindowAnswer::if_just_full(request, light.total()) {
            return (self.head() == seen).then_some(refusal);
        }
        self.try_charge_any(seen, now, span, limit, cost)
    }

    /// For a client's first request in a new tick, in a narrow window. Whatever else is neither
    /// inline nor light only passes through.
    #[inline(never)]
    fn try_charge_rolling(
        &self,
        seen: Head,
        now: u32,
        span: u32,
        limit: u32,
        cost: u32,
    ) -> Option<WindowAnswer> {
        let request = WindowRequest::new(now, span, limit, cost);
        // The ring comes first, since it is the slowest to arrive.
        if let Some(ring) = self.ring.get()
            && let Some(closed) = ring.note.get(seen.tick())
            && now > seen.tick()
            && let Some(sum) = seen.narrow_sum_with_room(cost)
            && let count @ ..=MAX_NARROW_COUNT = (sum - closed.sum) as u32
            && let Some(total) =
                (seen.narrow_total_of(sum)).at_once(request, |gone| ring.sum_and_next(gone))
            && request.fits(total.sum)
        {
            let rolled = self.swap(seen, seen.sealed())
                && self.roll(ring, (seen, Form::Narrow, count), request, total);
            return rolled.then_some(WindowAnswer::charged(request, total.plus(cost)));
        }
        self.try_charge_any(seen, now, span, limit, cost)
    }
}
