//! The common charges of windows with few requests, and a busy one's first in a tick. The others
//! go on to `atomic`.
//!
//! A request is passed to a call in pieces, because those stay in registers. Its time is then
//! not before the head's.

use super::{
    arithmetic::{WindowAnswer, WindowRequest},
    atomic::Window,
    head::{Form, Head},
    light::Light,
    ring::MAX_NARROW_COUNT,
};
use std::convert::identity;

impl Window {
    /// For callers that are short of registers.
    #[inline(never)]
    pub(super) fn try_charge_quiet_apart(
        &self,
        seen: Head,
        now: u32,
        span: u32,
        limit: u32,
        cost: u32,
    ) -> Option<WindowAnswer> {
        self.try_charge_quiet(seen, WindowRequest::new(now, span, limit, cost), identity)
    }

    /// It serves any window, and is quickest for one with few requests.
    #[inline(always)]
    pub(crate) fn try_charge_quiet<T>(
        &self,
        seen: Head,
        request: WindowRequest,
        present: impl Fn(WindowAnswer) -> T,
    ) -> Option<T> {
        let request = request.not_before(seen.tick());
        if let Some(light) = seen.open_light() {
            return self.try_charge_light((seen, light), request, present);
        }
        let WindowRequest {
            now,
            span,
            limit,
            cost,
        } = request;
        // A flood fills a small limit within one tick.
        if let Some(total) = seen.total_if_only(limit)
            && let Some(refusal) = WindowAnswer::if_just_full(request, total)
        {
            return (self.head() == seen).then_some(present(refusal));
        }
        let charge = match seen.is_open_inline() {
            true => Window::try_charge_inline,
            false => Window::try_charge_rolling,
        };
        charge(self, seen, now, span, limit, cost).map(present)
    }

    /// The commonest request of real traffic is one that a light head has room for.
    #[inline(always)]
    fn try_charge_light<T>(
        &self,
        (seen, light): (Head, Light),
        request: WindowRequest,
        present: impl Fn(WindowAnswer) -> T,
    ) -> Option<T> {
        // Asked for now, since the processor is slow to find out whether this is a roll. Within a
        // tick the ring is seldom needed, and would crowd the cache.
        self.prefetch_ring_if(request.now > light.tick);
        let Some((next, total)) = light.plus(request) else {
            let WindowRequest {
                now,
                span,
                limit,
                cost,
            } = request;
            return (self.try_roll_light(seen, now, span, limit, cost)).map(present);
        };
        let answer = WindowAnswer::charged(request, total);
        self.swap(seen, Head::of_light(next))
            .then(|| present(answer))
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
