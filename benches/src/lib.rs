//! The workloads and limiters that the benchmarks share.

#[cfg(feature = "peers")]
pub mod limiters;
pub mod policies;
#[cfg(feature = "redis")]
pub mod redis_server;
#[cfg(feature = "peers")]
pub mod simulated;
pub mod visits;
#[cfg(feature = "peers")]
pub mod workload;
