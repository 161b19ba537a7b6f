//! What the limiter promises one thread, checked through its public API.

#![cfg(not(ringlimit_loom))]

#[path = "../model/mod.rs"]
mod model;

mod accounts;
mod addresses;
mod busy;
mod case;
mod counting;
mod floods;
mod keyed;
#[cfg(feature = "axum")]
mod layer;
mod limits;
#[cfg(feature = "toml")]
mod manual;
mod periods;
mod plans;
#[cfg(feature = "toml")]
mod policy_file;
#[cfg(feature = "toml")]
mod policy_sections;
mod properties;
mod restarts;
mod rig;
mod routes;
mod settling;
mod swaps;
mod table;
mod time;
mod values;
mod without_tiers;
