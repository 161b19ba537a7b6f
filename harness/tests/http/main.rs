//! The layer, `serve` and `load`, over real sockets on loopback.

#[cfg(unix)]
mod fleet;
mod in_flight;
mod layer;
mod load;
#[cfg(unix)]
mod paid_api;
#[cfg(unix)]
mod redis;
mod serve;
mod support;
mod tokens;
