//! The cases and limiters that the benchmarks share.

#[cfg(feature = "governor")]
pub mod cases;
#[cfg(feature = "proxy")]
pub mod exchange;
pub mod instructions;
#[cfg(feature = "governor")]
pub mod limiters;
#[cfg(feature = "governor")]
mod original;
pub mod policies;
#[cfg(feature = "governor")]
pub mod prepare;
#[cfg(feature = "redis")]
pub mod redis_server;
#[cfg(feature = "proxy")]
pub mod servers;
#[cfg(feature = "governor")]
mod simulated;
#[cfg(feature = "governor")]
pub mod timing;
#[cfg(feature = "governor")]
pub mod traffic;
pub mod visits;
