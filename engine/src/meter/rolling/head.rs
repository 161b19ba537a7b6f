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
/// For one owner the tick never falls, and within a tick the form only widens:
///
/// ```text
///            seal, copy the counts to the ring           a larger count or sum
///   Inline ────────────────────────────────────► Light ────► Narrow ────► Wide
///     ▲                                            │           │           │
///     │                                            └─ seal, copy the newest count, open a
///     └──────── nothing counts any more ────────────  later tick in the same or a wider form
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Head(pub(crate) u64);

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
/// Where a tick's count saturates.
const MAX_COUNT: u32 = NARROW - WIDE - 1;

const FIELD_BITS: u32 = 6;
const FIELD: u32 = (1 << FIELD_BITS) - 1;

const _: () = assert!(MAX_QUOTA < MAX_COUNT as u64 && WINDOW <= FIELD && MAX_INLINE_COUNT <= FIELD);
const _: () = assert!((WINDOW + 1) << (4 * FIELD_BITS) <= LIGHT);
const _: () = assert!(NARROW + (MAX_NARROW_SUM << FIELD_BITS) + WINDOW < SEALED);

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

    /// Whether nothing in the window can count at the time of the request.
    #[inline]
    pub(crate) fn is_idle(self, request: WindowRequest) -> bool {
        !request.counts(self.tick())
    }

    /// A window that holds only this count.
    #[inline]
    pub(super) fn first(tick: u32, count: u32) -> Head {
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
    pub(super) fn is_open_and_narrow(self) -> bool {
        (NARROW..SEALED).contains(&self.low())
    }

    #[inline]
    pub(super) fn is_sealed(self) -> bool {
        self.low() & SEALED != 0
    }

    #[inline]
    fn of_light(light: Light) -> Head {
        Head::new(light.tick, LIGHT + light.fields)
    }

    /// For a head of that form.
    #[inline]
    pub(super) fn light(self) -> Light {
        Light {
            tick: self.tick(),
            fields: self.number() - LIGHT,
        }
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

    /// What a narrow window adds up to in its newest tick.
    #[inline]
    pub(super) fn narrow_total(self) -> Total {
        Total {
            sum: ((self.number() - NARROW) >> FIELD_BITS).into(),
            oldest: self.tick() - (self.low() & FIELD),
        }
    }

    /// True only if the cost fits, since the window's sum can only have fallen since the head's tick.
    #[inline]
    pub(crate) fn is_sure_to_fit(self, request: WindowRequest) -> bool {
        request.fits(match self.form() {
            _ if self.is_idle(request) => 0,
            Form::Narrow => self.narrow_total().sum,
            Form::Inline => self.inline_total(request).sum,
            Form::Light => self.light().total().sum,
            Form::Wide => return false,
        })
    }

    /// What counts at the time of a request that is not before this head's own. `None` if it is
    /// sealed, or counts have left that only the ring knows. `noted` gives a wide head's closed ticks.
    #[inline(always)]
    pub(super) fn total(
        self,
        request: WindowRequest,
        noted: impl FnOnce() -> Option<Total>,
    ) -> Option<Total> {
        let total = match self.low() {
            NARROW..SEALED => self.narrow_total(),
            ..LIGHT => return Some(self.inline_at(request).inline_total(request)),
            LIGHT..WIDE => return self.light().total().if_all_counts(request),
            WIDE..NARROW => noted()?.plus(self.low() - WIDE),
            SEALED.. => return None,
        };
        match request.now == self.tick() {
            true => Some(total),
            false => total.if_all_counts(request),
        }
    }

    /// The head with the cost charged, for a request that has a [`total`](Self::total). `None` if
    /// that would take the ring, or a wider form.
    #[inline(always)]
    pub(super) fn plus(self, request: WindowRequest) -> Option<Head> {
        let cost = request.cost;
        // These two forms must roll to reach a later tick.
        let add = |has_room: bool, amount: u64| {
            (request.now == self.tick() && has_room).then(|| Head(self.0 + amount))
        };
        match self.low() {
            NARROW.. => add(
                self.narrow_total().plus(cost).sum <= MAX_NARROW_SUM.into(),
                u64::from(cost) << FIELD_BITS,
            ),
            ..LIGHT => self.inline_at(request).inline_plus(request),
            LIGHT..WIDE => self.light().plus(request).map(Head::of_light),
            WIDE..NARROW => add(self.low() - WIDE + cost <= MAX_COUNT, cost.into()),
        }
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

    /// An inline head without the counts that have left by the time of the request.
    #[inline(always)]
    fn inline_at(self, request: WindowRequest) -> Head {
        let counts = |entry: u32| request.counts(self.tick() - (entry >> FIELD_BITS));
        let [newer, older] = self.entries();
        if counts(newer.max(older)) {
            return self;
        }
        let kept = |entry| select_unpredictable(counts(entry), entry, 0);
        Head::inline(
            self.tick(),
            kept(self.low() & FIELD),
            [kept(newer), kept(older)],
        )
    }

    /// For an inline head of which everything counts.
    #[inline(always)]
    fn inline_total(self, request: WindowRequest) -> Total {
        let [newer, older] = self.entries();
        let sum = (self.low() & FIELD) + (newer & FIELD) + (older & FIELD);
        let oldest = self.tick() - (newer.max(older) >> FIELD_BITS);
        Total {
            sum: sum.into(),
            oldest: select_unpredictable(sum == 0, request.now, oldest),
        }
    }

    /// Likewise. Most requests of real traffic come here, in no order that a processor could
    /// predict, so it does not branch on which ticks the window holds.
    #[inline(always)]
    fn inline_plus(self, request: WindowRequest) -> Option<Head> {
        let passed = (request.now - self.tick()).min(request.span);
        let aged = |entry: u32| select_unpredictable(entry != 0, entry + (passed << FIELD_BITS), 0);
        let ([newer, older], newest) = (self.entries(), self.low() & FIELD);
        let kept = select_unpredictable(passed == 0, newest, 0);
        let [closed, newer, older] = [aged(newest - kept), aged(newer), aged(older)];
        let count = kept + request.cost;
        let too_many = (closed != 0) & (newer != 0) & (older != 0);
        if too_many | (count > MAX_INLINE_COUNT) {
            return (closed | newer | older == 0).then(|| Head::first(request.now, count));
        }
        let entries = [
            select_unpredictable(closed != 0, closed, newer),
            select_unpredictable((closed != 0) & (newer != 0), newer, older),
        ];
        Some(Head::inline(request.now, count, entries))
    }
}
