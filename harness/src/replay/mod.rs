//! Runs recorded traffic through a limiter on a simulated clock.
//!
//! [`input`] reads files into a [`timeline`]. [`run`] gives each record to a back end, and has a
//! [`profile`] take notes, which the [`report`] shows.

mod backend;
mod counts;
pub mod input;
pub mod profile;
pub mod report;
mod run;
pub mod timeline;

#[cfg(feature = "server")]
pub use backend::Redis;
pub use backend::{Applied, Backend, Local};
pub use counts::{Counts, Denied};
pub use run::{Replayed, Wanted, run};
