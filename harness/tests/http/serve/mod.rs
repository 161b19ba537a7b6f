//! `ringlimit serve`, as its own process.

pub mod admin;
mod crashes;
mod flags;
mod proxy;
#[cfg(unix)]
mod signals;
#[cfg(unix)]
mod walk;
