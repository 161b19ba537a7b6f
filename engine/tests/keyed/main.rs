//! The keyed limiter where programs use it: as middleware, for pacing, and in governor's place.

#![cfg(not(ringlimit_loom))]

#[cfg(all(feature = "actix", feature = "axum"))]
mod actix;
#[cfg(all(feature = "actix", feature = "axum", feature = "wait"))]
mod examples;
mod governor;
#[cfg(feature = "axum")]
mod layer;
#[cfg(feature = "wait")]
mod pacing;
#[cfg(all(feature = "actix", feature = "axum"))]
mod servers;

use ringlimit::{KeyedLimiter, ManualClock, Quota};

fn limiter(quotas: &[Quota]) -> (KeyedLimiter, ManualClock) {
    let clock = ManualClock::new();
    let builder = (quotas.iter()).fold(KeyedLimiter::builder(), |all, &one| all.quota(one));
    (builder.clock(clock.clone()).build().unwrap(), clock)
}
