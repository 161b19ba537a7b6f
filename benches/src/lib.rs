//! The workloads and limiters that the benchmarks share.

#[cfg(feature = "peers")]
pub mod limiters;
#[cfg(feature = "peers")]
pub mod simulated;
pub mod visits;
pub mod policies;
#[cfg(feature = "peers")]
pub mod workload;
