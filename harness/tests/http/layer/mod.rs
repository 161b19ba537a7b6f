//! The layer, embedded in a host.

mod addresses;
mod bodies;
mod decisions;
pub mod frameworks;
mod parameters;
