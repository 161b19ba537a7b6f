//! A rolling window of any period, shared by threads without a lock.
//!
//! The quietest are wholly inside their head word. A busier one keeps the ticks before its newest
//! in a ring. `docs/internals.md` argues each race.

mod arithmetic;
mod atomic;
mod digits;
mod head;
mod history;
mod light;
mod quiet;
mod ring;
mod shortcuts;
#[cfg(all(test, not(ringlimit_loom)))]
mod tests;
mod wide;

pub(crate) use arithmetic::{Settlement, WindowAnswer, WindowRequest};
pub(crate) use atomic::Window;
pub(crate) use head::Head;

/// A value in one word with the time that it belongs to. Later times compare greater.
#[inline]
fn dated(time: u32, value: u32) -> u64 {
    (u64::from(time) << 32) + u64::from(value)
}

#[inline]
fn value_at(word: u64, time: u32) -> Option<u32> {
    ((word >> 32) as u32 == time).then_some(word as u32)
}
