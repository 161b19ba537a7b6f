//! A rolling window of any period, shared by threads without a lock.
//!
//! A window with few requests is wholly inside its head word. A busier one keeps the ticks before
//! its newest in a ring. `docs/internals.md` argues each race.

mod answer;
mod arithmetic;
mod digits;
mod head;
mod history;
mod light;
mod ring;
mod steps;
#[cfg(all(test, not(ringlimit_loom)))]
mod tests;
mod ticks;
mod wide;
mod window;

pub(crate) use answer::WindowAnswer;
pub(crate) use arithmetic::WindowRequest;
pub(crate) use head::Head;
pub(crate) use steps::{Offer, Salted, Swap};
pub(crate) use ticks::{Precision, Ticks};
pub(crate) use window::Window;

/// A value in one word with the time that it belongs to. Later times compare greater.
#[inline]
fn dated(time: u32, value: u32) -> u64 {
    (u64::from(time) << 32) + u64::from(value)
}

#[inline]
fn value_at(word: u64, time: u32) -> Option<u32> {
    ((word >> 32) as u32 == time).then_some(word as u32)
}
