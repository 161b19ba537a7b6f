//! The layer, embedded in a host.

mod addresses;
mod bodies;
mod decisions;
pub mod frameworks;
mod kinds;
mod limits;
mod nesting;
mod parameters;
mod protocols;
mod settling;
mod supply;
mod usage;
