//! Runs recorded traffic through a limiter on a simulated clock.
//!
//! [`input`] reads files into a [`timeline`]. [`run`] has a player give each record to a back end,
//! counts what becomes of it, and has a [`profile`] take notes, which the [`report`] shows.

mod backend;
mod clock;
mod comparison;
mod counts;
mod coverage;
mod decisions;
pub mod input;
mod lift;
mod player;
pub mod profile;
mod refusals;
pub mod report;
mod run;
pub mod timeline;

#[cfg(feature = "server")]
pub use backend::Redis;
pub use backend::{Backend, Local};
pub use clock::Clock;
pub use comparison::Comparison;
pub use counts::{Counts, Denied};
pub use coverage::Written;
pub use refusals::Refused;
pub use run::{Replayed, Wanted, run};
