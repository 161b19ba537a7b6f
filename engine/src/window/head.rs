//! The one word on which a window's decisions are made. Pure: no atomics here.

use super::{
    arithmetic::{Total, WindowRequest},
    light::{self, Light},
};
use crate::{
    MAX_QUOTA,
    sync::size::{MAX_INLINE_COUNT, MAX_NARROW_SUM, WINDOW},
};
use std::hint::select_unpredictable;

/// The newest tick (the upper 32 bits), a seal (1 bit), and a number whose range is the [`Form`].
///
/// The tick never falls, and within a tick the form only widens.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Head(pub(super) u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    /// The whole window: the newest tick's count (6 bits), and two entries for earlier ticks,
    /// newer first. An entry is a count (6 bits) below its age (6), or 0.
    Inline,
    /// A narrow window of small counts, whose head holds more: see [`Light`].
    Light,
    /// The whole window's sum (20 bits) above the age of its oldest count (6). The earlier
    /// ticks' counts are in the ring and have never changed, and the newest has the rest.
    Narrow,
    /// The newest tick's count. The earlier ones are in the ring, of any size, and may fall.
    Wide,
}

/// A sealed head's counts are settled, and are being copied to the ring. Any other is open.
const SEALED: u32 = 1 << 31;
const WIDE: u32 = 1 << 30;
/// No inline head reaches this, since its highest field is an age.
const LIGHT: u32 = WIDE - (1 << light::BITS);
const NARROW: u32 = SEALED - (1 << 26);
/// Two values for a table's slot that holds no window.
const VACANT: u32 = u32::MAX;
const PENDING: u32 = VACANT - 1;

/// Where a tick's count saturates.
const MAX_COUNT: u32 = NARROW - WIDE - 1;

const FIELD_BITS: u32 = 6;
const FIELD: u32 = (1 << FIELD_BITS) - 1;

const _: () = assert!(MAX_QUOTA < MAX_COUNT && WINDOW <= FIELD && MAX_INLINE_COUNT <= FIELD);
const _: () = assert!((WINDOW + 1) << (4 * FIELD_BITS) <= LIGHT);
const _: () = assert!(NARROW + (MAX_NARROW_SUM << FIELD_BITS) + WINDOW < PENDING - 1 - SEALED);

/// A head stays narrow with `cost` more if it is less than this above the lowest narrow one.
#[inline(always)]
fn narrow_room(cost: u32) -> u32 {
    (MAX_NARROW_SUM + 1).saturating_sub(cost) << FIELD_BITS
}

impl Head {
    #[inline]
    fn new(tick: u32, low: u32) -> Head {
        Head((u64::from(tick) << 32) + u64::from(low))
    }

    #[inline]
    fn low(self) -> u32 {
        self.0 as u32
    }

    #[inline]
    pub(crate) fn tick(self) -> u32 {
        (self.0 >> 32) as u32
    }

    pub(crate) fn vacant(tick: u32) -> Head {
        Head::new(tick, VACANT)
    }

    #[inline]
    pub(crate) fn pending(tick: u32) -> Head {
        Head::new(tick, PENDING)
    }

    #[inline]
    pub(crate) fn is_vacant(self) -> bool {
        self.low() == VACANT
    }

    /// Neither vacant nor pending. The methods below are for such heads only, but for those that
    /// ask for an open head: the other two look sealed.
    #[inline]
    pub(crate) fn is_window(self) -> bool {
        self.low() < PENDING
    }

    /// A window that holds only this count.
    #[inline]
    pub(crate) fn first(tick: u32, count: u32) -> Head {
        match count {
            ..=MAX_INLINE_COUNT => Head::new(tick, count),
            _ => Head::of_ring(Form::Narrow, tick, Total::empty(tick), count),
        }
    }

    /// A window with a ring, in a form at least as wide as `form`. `count` is that of the tick.
    #[inline]
    pub(super) fn of_ring(form: Form, tick: u32, closed: Total, count: u32) -> Head {
        let Total { sum, oldest } = closed.plus(count);
        if form == Form::Light
            && let Some(light) = Light::new(tick, closed, count)
        {
            Head::of_light(light)
        } else if form != Form::Wide && sum <= MAX_NARROW_SUM.into() {
            Head::new(
                tick,
                NARROW + ((sum as u32) << FIELD_BITS) + (tick - oldest),
            )
        } else {
            Head::new(tick, WIDE + count.min(MAX_COUNT))
        }
    }

    #[inline]
    pub(super) fn form(self) -> Form {
        match self.low() & !SEALED {
            ..LIGHT => Form::Inline,
            LIGHT..WIDE => Form::Light,
            WIDE..NARROW => Form::Wide,
            NARROW.. => Form::Narrow,
        }
    }

    #[inline]
    pub(super) fn is_sealed(self) -> bool {
        self.low() & SEALED != 0
    }

    #[inline]
    pub(super) fn is_open_inline(self) -> bool {
        self.low() < LIGHT
    }

    #[inline(always)]
    pub(super) fn of_light(light: Light) -> Head {
        Head::new(light.tick, LIGHT + light.fields)
    }

    /// For a head of that form.
    #[inline(always)]
    pub(super) fn light(self) -> Light {
        Light {
            tick: self.tick(),
            fields: self.number() - LIGHT,
        }
    }

    #[inline(always)]
    pub(super) fn open_light(self) -> Option<Light> {
        let (tick, fields) = (self.tick(), self.low().wrapping_sub(LIGHT));
        (fields < 1 << light::BITS).then_some(Light { tick, fields })
    }

    #[inline]
    pub(super) fn sealed(self) -> Head {
        Head(self.0 | u64::from(SEALED))
    }

    #[inline]
    fn number(self) -> u32 {
        self.low() & !SEALED
    }

    /// The count of the newest tick, given what the earlier ones add up to.
    #[inline]
    pub(super) fn count_beside(self, closed: Total) -> u32 {
        match self.form() {
            Form::Inline => self.number() & FIELD,
            Form::Light => self.light().count(),
            Form::Narrow => (self.narrow_total().sum - closed.sum) as u32,
            Form::Wide => self.number() - WIDE,
        }
    }

    /// True only if the window holds a count at the time of the request.
    pub(crate) fn plainly_counts(self, request: WindowRequest) -> bool {
        let total = match self.form() {
            Form::Light => self.light().total(),
            Form::Narrow => self.narrow_total(),
            _ => Total::empty(self.tick()).plus(self.count_beside(Total::empty(self.tick()))),
        };
        total.sum > 0 && request.counts(total.oldest)
    }

    /// What a narrow window adds up to in its newest tick.
    #[inline]
    pub(super) fn narrow_total(self) -> Total {
        self.narrow_total_of(((self.number() - NARROW) >> FIELD_BITS).into())
    }

    /// The sum of a head that is narrow and open, and stays so with `cost` more.
    #[inline(always)]
    pub(super) fn narrow_sum_with_room(self, cost: u32) -> Option<u64> {
        let fields = self.low().wrapping_sub(NARROW);
        (fields < narrow_room(cost)).then_some((fields >> FIELD_BITS).into())
    }

    /// The same, for a head that must be of this tick too. It is quicker if all of that holds.
    #[inline(always)]
    pub(super) fn narrow_sum_with_room_in(self, tick: u32, cost: u32) -> Option<u64> {
        // Another tick, another form and a seal each put this out of range.
        let fields = self.0.wrapping_sub(Head::new(tick, NARROW).0);
        (fields < narrow_room(cost).into()).then_some((fields as u32 >> FIELD_BITS).into())
    }

    /// `narrow_total`, for a caller that has the sum.
    #[inline(always)]
    pub(super) fn narrow_total_of(self, sum: u64) -> Total {
        let oldest = self.tick() - (self.low() & FIELD);
        Total { sum, oldest }
    }

    /// The total of an open inline head that holds just this count, all in its newest tick.
    #[inline]
    pub(super) fn total_if_only(self, count: u32) -> Option<Total> {
        let is_it = self.low() == count && count <= MAX_INLINE_COUNT;
        is_it.then_some(Total::empty(self.tick()).plus(count))
    }

    /// An open narrow head of the request's tick after its charge, with its total. `None` unless the
    /// charge fits the limit. `sum` is the head's, and has room for it.
    #[inline(always)]
    pub(super) fn narrow_plus(self, sum: u64, request: WindowRequest) -> Option<(Head, Total)> {
        if !request.fits(sum) {
            return None;
        }
        let next = Head(self.0 + (u64::from(request.cost) << FIELD_BITS));
        let oldest = request.now - (self.low() & FIELD);
        Some((next, Total { sum, oldest }.plus(request.cost)))
    }

    /// An inline head with up to `amount` less in this tick.
    pub(super) fn inline_minus(self, tick: u32, amount: u32) -> Head {
        let count = self.low() & FIELD;
        if tick == self.tick() {
            return Head(self.0 - u64::from(amount.min(count)));
        }
        let reduced = |entry: u32| match entry & FIELD {
            _ if self.tick() - (entry >> FIELD_BITS) != tick => entry,
            count if count > amount => entry - amount,
            _ => 0,
        };
        Head::inline(self.tick(), count, self.entries().map(reduced))
    }

    #[inline]
    fn inline(tick: u32, count: u32, [newer, older]: [u32; 2]) -> Head {
        let entries = newer + (older << (2 * FIELD_BITS));
        Head::new(tick, count + (entries << FIELD_BITS))
    }

    #[inline]
    fn entries(self) -> [u32; 2] {
        [1, 3].map(|field| (self.low() >> (field * FIELD_BITS)) % (1 << (2 * FIELD_BITS)))
    }

    /// The counts of an inline head, the newest last.
    pub(super) fn inline_counts(self) -> impl Iterator<Item = (u32, u32)> + Clone {
        let [newer, older] = self.entries();
        let counted = [older, newer, self.low() & FIELD].into_iter();
        (counted.filter(|&entry| entry != 0))
            .map(move |entry| (self.tick() - (entry >> FIELD_BITS), entry & FIELD))
    }

    /// An inline head after the request's charge, with its total. `None` if this head is not
    /// inline and open, or if the result would not be inline.
    ///
    /// Most requests of real traffic come here, in no order that a processor could predict, so
    /// it does not branch on what the window holds.
    #[inline]
    pub(super) fn inline_plus(self, request: WindowRequest) -> Option<(Head, Total)> {
        let passed = (request.now - self.tick()).min(request.span);
        let aged = |entry: u32| {
            let aged = entry + (passed << FIELD_BITS);
            select_unpredictable((entry != 0) & (aged < request.span << FIELD_BITS), aged, 0)
        };
        let ([newer, older], newest) = (self.entries().map(aged), self.low() & FIELD);
        let kept = select_unpredictable(passed == 0, newest, 0);
        let closed = aged(newest - kept);
        let count = kept + request.cost;
        let too_many = (closed != 0) & (newer != 0) & (older != 0);
        if !self.is_open_inline() | too_many | (count > MAX_INLINE_COUNT) {
            return None;
        }
        let entries @ [newer, older] = [
            select_unpredictable(closed != 0, closed, newer),
            select_unpredictable((closed != 0) & (newer != 0), newer, older),
        ];
        let total = Total {
            sum: (count + (newer & FIELD) + (older & FIELD)).into(),
            oldest: request.now - (newer.max(older) >> FIELD_BITS),
        };
        Some((Head::inline(request.now, count, entries), total))
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;

    #[test]
    fn only_an_open_narrow_head_of_the_tick_has_room_in_it() {
        let narrow = |sum: u32| NARROW + (sum << FIELD_BITS);
        let nearly_full = narrow(MAX_NARROW_SUM - 1) + WINDOW;
        let others = [0, LIGHT, WIDE, NARROW - 1, PENDING, VACANT];
        let ticks = [0, 1, 7, 8, u32::MAX];
        for (tick, now) in ticks.iter().flat_map(|&it| ticks.map(|now| (it, now))) {
            let sum = |low, cost| Head::new(tick, low).narrow_sum_with_room_in(now, cost);
            let if_now = |sum: u32| (tick == now).then_some(u64::from(sum));
            assert_eq!(sum(narrow(0), MAX_NARROW_SUM), if_now(0));
            assert_eq!(sum(nearly_full, 1), if_now(MAX_NARROW_SUM - 1));
            assert_eq!(sum(nearly_full, 2), None);
            assert_eq!(sum(narrow(MAX_NARROW_SUM), 1), None);
            assert_eq!(sum(narrow(0), u32::MAX), None);
            for low in others {
                assert_eq!((sum(low, 1), sum(low | SEALED, 0)), (None, None));
            }
            assert_eq!(sum(narrow(1) | SEALED, 1), None);
        }
    }
}
