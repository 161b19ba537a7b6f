//! The common charges, each in as few instructions as it can take. The others go on to `atomic`.
//!
//! A request is passed to a call in pieces, because those stay in registers. Its time is then
//! not before the head's.

use super::{
    arithmetic::{Total, WindowAnswer, WindowRequest},
    atomic::Window,
    head::{Form, Head},
};
use std::convert::identity;

impl Window {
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

    /// Also `None` if the head is that of a slot with no window.
    #[inline(always)]
    pub(crate) fn try_charge(&self, seen: Head, request: WindowRequest) -> Option<WindowAnswer> {
        self.try_charge_as(seen, request, identity)
    }

    /// A busy window's two common cases need no more than its own cache line: room in the
    /// current tick, and a full window that waits for its oldest charge. Each gets a copy of
    /// `present`, most of which the compiler can then work out.
    #[inline(always)]
    pub(crate) fn try_charge_as<T>(
        &self,
        seen: Head,
        request: WindowRequest,
        present: impl Fn(WindowAnswer) -> T,
    ) -> Option<T> {
        if let Some(total) = self.glance(seen, request.cost) {
            if request.fits(total.sum) {
                if request.now == seen.tick() {
                    let charged = self.swap(seen, seen.plus(request.cost));
                    let answer = WindowAnswer::charged(request, total.plus(request.cost));
                    return charged.then_some(present(answer));
                }
            } else if request.now >= seen.tick()
                && let Some(refusal) = WindowAnswer::if_just_full(request, total)
            {
                return (self.head() == seen).then_some(present(refusal));
            }
        }
        let charge = match seen.is_open_inline() {
            true => Window::try_charge_inline,
            false => Window::try_charge_rolling,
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

    /// For the commonest request of real traffic: a client's first in a new tick, in a narrow
    /// window. Whatever else is not inline only passes through.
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
        if now > seen.tick()
            && let Some(total) = self.glance(seen, cost)
            && let Some(total) = total.at_once(request, |gone| self.ring.get()?.sum_and_next(gone))
            && request.fits(total.sum)
        {
            let rolled = self.seal_and_roll(seen, Form::Narrow, request, total);
            return rolled.then_some(WindowAnswer::charged(request, total.plus(cost)));
        }
        self.try_charge_any(seen, now, span, limit, cost)
    }
}
