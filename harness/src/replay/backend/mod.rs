//! Where a replay's windows are counted: in this process, or in Redis. The order of the steps is
//! the engine's.

mod local;
#[cfg(feature = "server")]
mod redis;

pub use local::Local;
#[cfg(feature = "server")]
pub use redis::Redis;

use super::counts::{IP, Outcomes};
use anyhow::Result;
use ringlimit::{Limiter, Policy, Report, Reservation};
use std::time::Duration;

/// A limiter on a simulated clock. It starts empty. An error ends the replay.
pub trait Backend {
    /// Moves the clock, never back.
    fn set_time(&mut self, t: Duration);

    /// Decides a request `repeat` times, and gives the last answer too.
    fn decide(&mut self, call: &Call<'_>) -> Result<(Outcomes, Report)>;

    fn settle(&mut self, reservation: Reservation, amounts: &[(&str, u64)]) -> Result<()>;

    /// Holds the accounts' spend, overrides and plans.
    fn books(&self) -> &Limiter;

    /// The inner error is the engine's refusal of the swap.
    fn set_policy(&mut self, policy: &Policy) -> Result<Result<(), ringlimit::Error>>;

    /// What the user should be warned of, after a replay that went well.
    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

pub struct Call<'a> {
    pub request: &'a ringlimit::Request<'a>,
    pub sender: Sender<'a>,
    pub repeat: u32,
    /// It has an address that is not exempt.
    pub meets_ip_layer: bool,
}

impl Call<'_> {
    /// Decides every repeat, and gives the last answer too.
    #[inline]
    fn decide_repeats(
        &self,
        mut decide_once: impl FnMut() -> Result<Report>,
    ) -> Result<(Outcomes, Report)> {
        let mut outcomes = Outcomes::default();
        loop {
            let report = decide_once()?;
            let changed_a_window = match report.is_admitted() {
                true => report.decision().limit().is_some(),
                false => self.meets_ip_layer && report.denied_by() != Some(IP),
            };
            // What changed no window will be decided the same way again.
            let left = self.repeat - outcomes.requests();
            outcomes.add(&report, if changed_a_window { 1 } else { left });
            if outcomes.requests() == self.repeat {
                return Ok((outcomes, report));
            }
        }
    }
}

/// Who a request is from, once its key has been looked up.
#[derive(Clone, Copy)]
pub enum Sender<'a> {
    Anonymous,
    Unknown,
    /// An account exists from its first mention.
    Account(&'a str),
}
