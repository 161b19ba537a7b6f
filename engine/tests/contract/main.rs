//! What the limiter promises one thread, checked through its public API.

#![cfg(not(ringlimit_loom))]

#[path = "../model/mod.rs"]
mod model;

mod accounts;
mod addresses;
mod blocked;
mod busy;
mod case;
mod counting;
mod floods;
mod header_styles;
mod keyed;
mod kinds;
#[cfg(feature = "axum")]
mod layer;
mod limits;
#[cfg(feature = "toml")]
mod manual;
mod own_limits;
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
mod shadows;
mod swaps;
mod table;
mod time;
mod values;
mod without_tiers;
