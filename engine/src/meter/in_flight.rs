//! Requests in flight. From the top, the word holds the second of the latest request (32 bits),
//! [`NEW`], and how many places are held.

use super::{
    rolling::{Head, Salted},
    word::{Ask, Mended, State, WordMeter},
};
use crate::{
    Usage,
    time::{ticks::Now, timer::Timer},
    value::{
        usage::{LayerAnswer, Wait},
        zone::DAY,
    },
};

/// Its key has only just got its record, and is about to take a place.
const NEW: u64 = 1 << 31;
const HELD: u64 = NEW - 1;

#[derive(Clone, Copy)]
pub(crate) struct InFlight;

/// If the request `has_a_place`, that is among those held.
#[inline]
pub(crate) fn answer(held: u64, limit: u64, has_a_place: bool) -> LayerAnswer {
    let wait = match limit {
        _ if has_a_place || held < limit => Wait::NONE,
        0 => Wait::ENDLESS,
        _ => Wait::of_seconds(1),
    };
    let usage = Usage {
        limit,
        used: held,
        reset: 1,
    };
    LayerAnswer { usage, wait }
}

/// Frees one place. `None` if another thread came between.
#[inline]
pub(crate) fn try_free(window: Salted<'_>, seen: Head) -> Option<()> {
    window.swap(seen, Head(one_less(seen.0))).then_some(())
}

#[inline]
fn one_less(word: u64) -> u64 {
    debug_assert!(word & HELD > 0, "a place is freed only once");
    word - (word & HELD).min(1)
}

#[inline]
fn dated(now: Now) -> u64 {
    u64::from(now.second()) << 32
}

impl WordMeter for InFlight {
    #[inline(always)]
    fn read(&self, word: u64, ask: &Ask<'_>) -> Result<State, Mended> {
        // The second only keeps a key in its table for a while, so any recent one will do.
        let time = dated(ask.timer.latest());
        Ok(State { word, time })
    }

    #[inline(always)]
    fn plus(&self, state: State, ask: &Ask<'_>) -> Option<u64> {
        (state.word & HELD < ask.limit).then(|| self.plus_regardless(state, ask))
    }

    #[inline(always)]
    fn plus_regardless(&self, State { word, time }: State, _: &Ask<'_>) -> u64 {
        (word >> 32 << 32).max(time) + (word & HELD) + 1
    }

    fn minus(&self, state: State, _: &Ask<'_>, _: u64, _: u64) -> u64 {
        one_less(state.word)
    }

    #[inline(always)]
    fn report(&self, state: State, ask: &Ask<'_>, fits: bool) -> LayerAnswer {
        answer(state.word & HELD, ask.limit, fits)
    }

    fn is_idle(&self, word: u64, now: Now, timer: &Timer) -> bool {
        // At the present time even a second that `fenced` has moved on is no reason to keep a key.
        word & (NEW | HELD) == 0 && (word <= dated(now) || now >= timer.latest())
    }

    fn fenced(&self, idle: u64) -> u64 {
        idle.wrapping_add(1 << 32)
    }

    fn first(&self, left: u64, now: Now, _: &Timer) -> u64 {
        // Fences move the second ahead of the time, and no word of the last key may come back.
        dated(now).max(self.fenced(left >> 32 << 32)) + NEW
    }

    fn kept_for(&self) -> u32 {
        DAY as u32
    }

    fn saved(&self, _: u64, _: &Timer) -> Option<u64> {
        None
    }

    fn restored(&self, _: u64, _: &Timer) -> Option<u64> {
        None
    }
}
