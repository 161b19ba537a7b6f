//! Clocks, and the ticks that windows count in.

pub(crate) mod clock;
mod fine;
pub(crate) mod source;
mod system;
pub(crate) mod ticker;
pub(crate) mod ticks;
pub(crate) mod timer;
