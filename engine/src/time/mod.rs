//! Clocks, and the ticks that windows count in.

pub(crate) mod clock;
pub(crate) mod ticks;
pub(crate) mod timer;
