//! Runs recorded traffic through a limiter on a simulated clock.
//!
//! [`input`] reads files into a [`timeline`]. [`run`] has a player give each record to a back end,
//! and counts what becomes of it. [`sizing`] finds what each limit would have to be, and a
//! [`profile`] who was busy and when. The [`report`] shows both.

mod backend;
mod clock;
mod comparison;
mod counts;
mod coverage;
mod decisions;
mod grants;
pub mod input;
mod limits;
mod player;
pub mod profile;
mod refusals;
pub mod report;
mod run;
pub mod sizing;
pub mod timeline;

#[cfg(feature = "server")]
pub use backend::Redis;
pub use backend::{Backend, Local};
pub use clock::Clock;
pub use comparison::Comparison;
pub use counts::{Counts, Denied};
pub use coverage::{Written, only_refusals};
pub use limits::LimitProfile;
pub use refusals::Refused;
pub use run::{Replayed, Wanted, run};

type HashMap<K, V> = std::collections::HashMap<K, V, string_interner::DefaultHashBuilder>;
