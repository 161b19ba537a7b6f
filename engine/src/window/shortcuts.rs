//! Where a charge begins: the common cases of a busy window, each in as few instructions as it
//! can take. The others go on to `quiet`.

use super::{
    arithmetic::{WindowAnswer, WindowRequest},
    atomic::Window,
    head::Head,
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
        let sum = seen.narrow_sum_with_room_in(request.now, request.cost)?;
        self.room_beside(seen, sum, request)
    }

    #[inline(always)]
    fn room_beside(&self, seen: Head, sum: u64, request: WindowRequest) -> Option<Room<'_>> {
        let (next, total) = seen.narrow_plus(sum, request)?;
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

    /// `try_charge`, with a copy of `present` for each common case of a busy window. The compiler
    /// can then work most of it out.
    #[inline(always)]
    pub(crate) fn try_charge_as<T>(
        &self,
        seen: Head,
        request: WindowRequest,
        present: impl Fn(WindowAnswer) -> T,
    ) -> Option<T> {
        self.try_charge_busy_or(
            seen,
            request,
            present,
            #[inline(always)]
            |present| {
                let WindowRequest {
                    now,
                    span,
                    limit,
                    cost,
                } = request.not_before(seen.tick());
                (self.try_charge_quiet_apart(seen, now, span, limit, cost)).map(present)
            },
        )
    }

    /// `try_charge_as`, with no call for the common cases of a quiet window either.
    #[inline(always)]
    pub(crate) fn try_charge_in_place<T>(
        &self,
        seen: Head,
        request: WindowRequest,
        present: impl Fn(WindowAnswer) -> T,
    ) -> Option<T> {
        self.try_charge_busy_or(
            seen,
            request,
            present,
            #[inline(always)]
            |present| self.try_charge_quiet(seen, request, present),
        )
    }

    /// A busy window's two common cases need no more than its head: room in the current tick, and
    /// a full window that waits for its oldest charge.
    #[inline(always)]
    pub(crate) fn try_charge_busy_or<T, Present: Fn(WindowAnswer) -> T>(
        &self,
        seen: Head,
        request: WindowRequest,
        present: Present,
        otherwise: impl FnOnce(Present) -> Option<T>,
    ) -> Option<T> {
        // Not by `room`: the form comes first here, since most windows are quiet.
        if let Some(sum) = seen.narrow_sum_with_room(request.cost)
            && request.now == seen.tick()
            && let Some(room) = self.room_beside(seen, sum, request)
        {
            return Some(present(room.take()?));
        }
        if let Some(sum) = seen.narrow_sum_with_room(request.cost)
            && request.now >= seen.tick()
            && let Some(refusal) = WindowAnswer::if_just_full(request, seen.narrow_total_of(sum))
        {
            return (self.head() == seen).then_some(present(refusal));
        }
        otherwise(present)
    }
}
