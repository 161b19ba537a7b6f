//! A lock-free rate limiter for API servers.
//!
//! To limit anything that can be hashed, start at [`KeyedLimiter`]:
//!
//! ```
//! use ringlimit::{KeyedLimiter, Quota};
//!
//! let limiter = KeyedLimiter::new(Quota::per_minute(100))?;
//! assert_eq!(limiter.check("alice")?.remaining(), 99);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! For a paid API, start at [`Limiter`]. Each request passes rolling 60-second windows for its IP
//! address, its account and actions such as `cancel`, and any named limits of the [`Policy`].
//!
//! ```
//! use ringlimit::{Limiter, Policy};
//! use std::{collections::HashMap, net::IpAddr};
//!
//! let limiter = Limiter::new(Policy::default());
//! let acme = limiter.account("acme");
//! acme.record_delivery("12.50".parse()?)?;
//! let keys = HashMap::from([("secret", acme)]);
//!
//! // The key is looked up only once the IP layer has admitted the request.
//! let peer: IpAddr = "203.0.113.7".parse()?;
//! let decision = limiter.check(peer, Some("cancel"), || keys.get("secret"));
//! assert!(decision.is_admitted());
//! assert_eq!(decision.remaining(), Some(299));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

#![forbid(unsafe_code)]
#![warn(missing_docs, missing_debug_implementations, unreachable_pub)]
// The model checker has tables of size 1.
#![cfg_attr(ringlimit_loom, allow(clippy::modulo_one))]

mod account;
// Parts of it serve only the layer or a shared store.
#[cfg_attr(
    not(all(feature = "redis", feature = "tower")),
    allow(dead_code, unused_imports)
)]
mod decide;
#[cfg(feature = "tower")]
pub mod http;
mod keyed;
mod limiter;
mod memory;
mod meter;
#[cfg(all(test, ringlimit_loom))]
mod models;
mod policy;
#[cfg(feature = "redis")]
pub mod redis;
mod saved;
#[cfg(feature = "sqlite")]
pub mod sqlite;
#[cfg(any(feature = "sqlite", feature = "redis"))]
pub mod store;
mod sync;
mod table;
mod time;
mod value;
mod wire;

pub use account::{Account, AccountRef, AccountStatus, AccountWindow};
pub use decide::{Caller, Places, Report, Reservation, Settling};
#[cfg(feature = "wait")]
pub use keyed::Waiting;
pub use keyed::{KeyedLimiter, KeyedLimiterBuilder, KeyedReservation, Refused};
pub use limiter::{IpAdmitted, Limiter, LimiterBuilder};
pub use policy::{
    Applying, AttributeSource, By, Limit, MAX_LIMIT, Plan, Policy, PolicyBuilder, Resolved, Route,
};
pub use saved::SavedWindows;
pub use time::clock::{Clock, ManualClock};
pub use value::{
    address::Network,
    decision::Decision,
    error::{Error, ErrorKind},
    headers::{HEADER_NAMES, HeaderValue},
    kind::{Kind, Resets},
    money::Money,
    outcome::{Layer, Outcome, Source},
    own_limit::OwnLimit,
    quota::Quota,
    request::Request,
    style::HeaderStyle,
    usage::{MAX_QUOTA, Usage},
    zone::TimeZone,
};
pub use wire::{forwarded::forwarded_client, params::Params};
