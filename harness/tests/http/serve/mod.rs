//! `ringlimit serve`, as its own process.

pub mod admin;
mod api;
#[cfg(unix)]
mod containers;
mod crashes;
mod decide;
#[cfg(target_os = "linux")]
mod disks;
mod flags;
#[cfg(target_os = "linux")]
mod floods;
#[cfg(target_os = "linux")]
mod gateways;
#[cfg(target_os = "linux")]
mod http2_floods;
mod identity;
pub mod limits;
pub mod manual;
mod protocol;
mod proxy;
mod rate_limit_service;
mod report;
mod rest;
#[cfg(unix)]
mod restarts;
mod settling;
#[cfg(unix)]
mod signals;
mod tickets;
#[cfg(unix)]
mod walk;
