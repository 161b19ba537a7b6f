//! What decides a replay's requests.

mod local;
#[cfg(feature = "server")]
mod redis;

pub use local::Local;
#[cfg(feature = "server")]
pub use redis::Redis;

use super::Counts;
use crate::record::{Op, Request};
use anyhow::Result;
use ringlimit::{Decision, Layer, Outcome};
use std::time::Duration;

/// A limiter on a simulated clock. It starts empty, at time zero. An error ends the replay.
pub trait Backend {
    /// Moves the clock, never back and at most to 100 years.
    fn set_time(&mut self, t: Duration) -> Result<()>;

    /// Decides a request once, whatever its `repeat`. An account exists from its first mention.
    fn decide(&mut self, request: &Request<&str>) -> Result<Decision>;

    fn apply(&mut self, op: &Op) -> Result<Applied>;

    /// Ends a replay that went well, and gives what the user should be warned of.
    fn finish(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// Decides a request `repeat` times, and gives the last decision too. `charges_address` is
    /// false if it has no address or an exempt one.
    fn decide_repeats(
        &mut self,
        request: &Request<&str>,
        charges_address: bool,
    ) -> Result<(Counts, Decision)> {
        let mut counts = Counts::default();
        loop {
            let decision = self.decide(request)?;
            let charged = match decision.outcome() {
                Outcome::Denied(Layer::Ip) => false,
                Outcome::Admitted => decision.limit().is_some(),
                _ => charges_address,
            };
            // What changed no window will be decided the same way again.
            let left = u64::from(request.repeat) - counts.requests;
            counts.add(decision.outcome(), if charged { 1 } else { left });
            if counts.requests == u64::from(request.repeat) {
                return Ok((counts, decision));
            }
        }
    }
}

/// What became of an operation.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Applied {
    Done,
    /// Nothing changed, for this reason, in which keys are masked. The replay goes on.
    Refused(String),
}
