//! What a request can do with a meter of any kind.

use super::rolling::{Head, Offer, Salted, Window, WindowAnswer, WindowRequest};
use crate::value::usage::bounded_cost;

/// What it takes to change a charge later.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stub {
    /// When it was made, in the meter's own terms.
    pub(crate) mark: u64,
    pub(crate) amount: u64,
    pub(crate) limit: u64,
}

/// A cost and a limit, as one kind of meter takes them. The `try_` methods are as [`Salted`]'s.
pub(crate) trait MeterRequest: Copy {
    /// Whether the cost fits, and the meter's state afterwards.
    type Answer: Copy;

    /// What the head alone says. `None` if it takes more to tell, or to charge.
    fn offer(self, window: Salted<'_>, seen: Head) -> Option<Offer<'_, Self::Answer>>;

    /// For a head that has made no offer.
    fn try_charge_unoffered(self, window: Salted<'_>, seen: Head) -> Option<Self::Answer>;

    /// Charges the cost if it fits.
    #[inline(always)]
    fn try_charge(self, window: Salted<'_>, seen: Head) -> Option<Self::Answer> {
        match self.offer(window, seen) {
            Some(Offer::Room(answer, swap)) => swap.make().then_some(answer),
            Some(Offer::Full(refusal)) => Some(refusal),
            None => self.try_charge_unoffered(window, seen),
        }
    }

    /// What a charge would say, charging nothing.
    fn try_look(self, window: Salted<'_>, seen: Head) -> Option<Self::Answer>;

    /// Takes up to `amount` out of the charge with this mark, as far as that still counts.
    fn try_give_back(self, window: Salted<'_>, seen: Head, mark: u64, amount: u64) -> Option<()>;

    /// True only if the cost fits.
    fn is_sure_to_fit(self, seen: Head) -> bool;

    /// What a meter that has counted nothing would say.
    fn of_empty(self) -> Self::Answer;

    fn fits_if_empty(self) -> bool;

    /// Stands in for an answer that fits, until the meter has been asked.
    fn provisional(self) -> Self::Answer;

    /// The refusal of a key for which a table has no room.
    fn crowded_out(self) -> Self::Answer;

    fn fits(answer: Self::Answer) -> bool;

    /// For a charge that fitted, and is not made after all.
    fn without(self, answer: Self::Answer) -> Self::Answer;

    /// For a charge that has been made.
    fn stub(self, answer: Self::Answer) -> Stub;

    /// A charge of this amount that is never refused. The meter then saturates.
    fn excess(self, amount: u64) -> Self;

    /// A copy, field by field, for a call that is seldom made. The original can then stay in
    /// registers.
    fn copied(&self) -> Self;
}

impl Window {
    /// Charges the cost if it fits.
    #[inline(never)]
    pub(crate) fn charge<M: MeterRequest>(&self, request: M) -> M::Answer {
        self.retry(|window, seen| request.try_charge(window, seen))
    }

    /// What `charge` would say, charging nothing.
    pub(crate) fn look<M: MeterRequest>(&self, request: M) -> M::Answer {
        self.retry(|window, seen| request.try_look(window, seen))
    }

    #[inline]
    pub(crate) fn give_back<N: Into<u64>>(&self, request: impl MeterRequest, mark: N, amount: N) {
        let (mark, amount) = (mark.into(), amount.into());
        self.retry(|window, seen| request.try_give_back(window, seen, mark, amount));
    }
}

impl MeterRequest for WindowRequest {
    type Answer = WindowAnswer;

    #[inline(always)]
    fn offer(self, window: Salted<'_>, seen: Head) -> Option<Offer<'_>> {
        window.offer(seen, self)
    }

    #[inline(always)]
    fn try_charge_unoffered(self, window: Salted<'_>, seen: Head) -> Option<WindowAnswer> {
        window.try_charge_by_ring(seen, self)
    }

    #[inline]
    fn try_look(self, window: Salted<'_>, seen: Head) -> Option<WindowAnswer> {
        window.try_look(seen, self)
    }

    #[inline]
    fn try_give_back(self, window: Salted<'_>, seen: Head, tick: u64, amount: u64) -> Option<()> {
        window.try_give_back(seen, self, tick as u32, amount as u32)
    }

    #[inline]
    fn is_sure_to_fit(self, seen: Head) -> bool {
        seen.is_sure_to_fit(self)
    }

    fn of_empty(self) -> WindowAnswer {
        WindowAnswer::of_empty(self)
    }

    #[inline]
    fn fits_if_empty(self) -> bool {
        WindowRequest::fits(self, 0)
    }

    #[inline]
    fn provisional(self) -> WindowAnswer {
        WindowAnswer::provisional(self)
    }

    fn crowded_out(self) -> WindowAnswer {
        WindowAnswer::of_counts(self, false, [(self.now, self.limit)].into_iter())
    }

    #[inline(always)]
    fn fits(answer: WindowAnswer) -> bool {
        answer.fits()
    }

    #[inline]
    fn without(self, answer: WindowAnswer) -> WindowAnswer {
        answer.without(self.cost)
    }

    #[inline]
    fn stub(self, answer: WindowAnswer) -> Stub {
        Stub {
            mark: answer.tick().into(),
            amount: self.cost.into(),
            limit: self.limit.into(),
        }
    }

    #[inline]
    fn excess(self, amount: u64) -> WindowRequest {
        let cost = bounded_cost(amount);
        WindowRequest {
            cost,
            ..self.regardless()
        }
    }

    #[inline(always)]
    fn copied(&self) -> WindowRequest {
        WindowRequest { ..*self }
    }
}
