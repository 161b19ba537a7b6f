//! The closed ticks of a window that has outgrown its head. It grows only as its counts need.

use super::{
    arithmetic::Total,
    dated,
    digits::{Digits, words},
    light::Light,
    value_at,
    wide::{Stamp, WideRing},
};
use crate::sync::{
    AtomicU32, AtomicU64, OnceBox, Relaxed,
    size::{HIGH_BITS, HIGH_PER_WORD, LOW_BITS, LOW_PER_WORD},
};
use std::ops::Range;

type LowDigits = Digits<LOW_BITS, LOW_PER_WORD, { words(LOW_PER_WORD) }>;
type HighDigits = Digits<HIGH_BITS, HIGH_PER_WORD, { words(HIGH_PER_WORD) }>;

/// The highest count that a low and a high digit hold.
pub(super) const MAX_NARROW_COUNT: u32 = (1 << (LOW_BITS + HIGH_BITS)) - 1;

/// The total of a narrow window's closed ticks: the tick that it is of (32 bits), the sum (24)
/// and the age of the oldest (8).
///
/// It only spares a walk over the ring. Narrow counts never change and it names its tick, so it
/// is Relaxed, and a late write only makes it go missing.
#[derive(Default)]
pub(super) struct Note(AtomicU64);

impl Note {
    #[inline]
    pub(super) fn get(&self, tick: u32) -> Option<Total> {
        value_at(self.0.load(Relaxed), tick).map(|noted| Total {
            sum: (noted >> 8).into(),
            oldest: tick - (noted & 0xff),
        })
    }

    #[inline]
    pub(super) fn set(&self, tick: u32, total: Total) {
        let noted = ((total.sum as u32) << 8) + (tick - total.oldest);
        self.0.store(dated(tick, noted), Relaxed);
    }
}

/// A narrow count is a low and a high digit. Where the wide ring has a tick, that holds instead.
#[derive(Default)]
#[repr(C)]
pub(super) struct Ring {
    pub(super) note: Note,
    high: OnceBox<HighDigits>,
    low: LowDigits,
    wide: OnceBox<WideRing>,
    /// The ticks before this one are an earlier owner's. Relaxed: it is set before anyone can find
    /// the window's new key.
    floor: AtomicU32,
}

#[cfg(all(target_pointer_width = "64", not(ringlimit_loom)))]
const _: () = assert!(size_of::<Ring>() == 96 && size_of::<HighDigits>() == 168);

impl Ring {
    pub(super) fn disown_before(&self, tick: u32) {
        self.floor.store(tick, Relaxed);
    }

    /// The first tick whose count may be the present owner's.
    #[inline]
    pub(super) fn floor(&self) -> u32 {
        self.floor.load(Relaxed)
    }

    /// The total of the ticks before that of a wide head, if one is noted that is still true, and
    /// the stamp for one that is worked out from here on.
    #[inline]
    pub(super) fn noted_wide(&self, tick: u32) -> (Option<Total>, Stamp) {
        let (noted, stamp) = match self.wide() {
            Some(wide) => wide.noted(tick),
            None => (self.note.get(tick), Stamp::default()),
        };
        (noted.filter(|total| total.oldest >= self.floor()), stamp)
    }

    #[inline]
    pub(super) fn wide(&self) -> Option<&WideRing> {
        self.wide.get()
    }

    pub(super) fn widened(&self) -> &WideRing {
        self.wide.get_or_init(WideRing::boxed)
    }

    #[inline]
    pub(super) fn close_narrow(&self, tick: u32, count: u32) {
        if count >> LOW_BITS > 0 {
            self.close_high(tick, count >> LOW_BITS);
        }
        self.low.set(tick, count % (1 << LOW_BITS));
    }

    /// Copies the closed ticks of a light head's log. They are settled, so any thread may.
    #[inline]
    pub(super) fn complete(&self, light: Light) {
        let closed = light.digits() & (u64::MAX >> LOW_BITS);
        self.low.set_back_from(light.tick, closed);
    }

    #[cold]
    fn close_high(&self, tick: u32, digit: u32) {
        self.high.get_or_init(Box::default).set(tick, digit);
    }

    /// [`Digits::sum_and_next`], if every narrow count is its low digit alone.
    #[inline(always)]
    pub(super) fn sum_and_next(&self, ticks: Range<u32>) -> Option<(u32, u32)> {
        match self.high.get() {
            None => self.low.sum_and_next(ticks),
            Some(_) => None,
        }
    }

    pub(super) fn narrow_count(&self, tick: u32) -> u32 {
        self.low.get(tick) + (self.high.get().map_or(0, |high| high.get(tick)) << LOW_BITS)
    }

    /// The first of these ticks that has a count, with that count.
    #[inline]
    pub(super) fn first_in(
        &self,
        ticks: Range<u32>,
        wide: Option<&WideRing>,
    ) -> Option<(u32, u32)> {
        match (wide, self.high.get()) {
            (None, None) => self.low.first_in(ticks),
            _ => self.first_large_in(ticks, wide),
        }
    }

    #[inline(never)]
    fn first_large_in(&self, ticks: Range<u32>, wide: Option<&WideRing>) -> Option<(u32, u32)> {
        let count = |tick| {
            let wide = wide.and_then(|wide| wide.count(tick));
            (tick, wide.unwrap_or_else(|| self.narrow_count(tick)))
        };
        ticks.map(count).find(|&(_, count)| count > 0)
    }
}
