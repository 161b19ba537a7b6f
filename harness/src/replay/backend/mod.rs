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
use ringlimit::{Limiter, Outcome, Places, Policy, Report, Reservation};
use std::{cell::RefCell, time::Duration};

/// A limiter on a simulated clock. It starts empty. An error ends the replay.
pub trait Backend {
    /// Moves the clock, never back. Places that have been dropped are free from then on.
    fn set_time(&mut self, t: Duration);

    /// Decides a request `repeat` times, and gives the last answer too.
    fn decide(&mut self, call: &Call<'_>) -> Result<(Outcomes, Report)>;

    fn settle(&mut self, reservation: Reservation, amounts: &[(&str, u64)]) -> Result<()>;

    /// Holds the accounts' spend, overrides, plans and own limits, on the simulated clock.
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
    pub may_meet_shadows: bool,
    /// It has a duration. Otherwise each repeat frees its places before the next.
    pub lasts: bool,
    pub leftovers: &'a RefCell<Leftovers>,
}

/// What the admitted repeats leave for the host.
#[derive(Default)]
pub struct Leftovers {
    pub(super) places: Vec<Places>,
    /// How many of them each shadow would have refused.
    pub(super) would_deny: Vec<(&'static str, u32)>,
}

impl Leftovers {
    fn take_from(&mut self, report: &mut Report, lasts: bool) {
        if lasts {
            self.places.extend(report.take_places());
        }
        for shadow in report.would_deny() {
            match self.would_deny.iter_mut().find(|(name, _)| *name == shadow) {
                Some((_, count)) => *count += 1,
                None => self.would_deny.push((shadow, 1)),
            }
        }
    }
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
            let mut report = decide_once()?;
            if self.lasts || self.may_meet_shadows {
                self.leftovers
                    .borrow_mut()
                    .take_from(&mut report, self.lasts);
            }
            if self.repeat == 1 {
                outcomes.add(&report, 1);
                return Ok((outcomes, report));
            }
            let changed_a_window = match report.is_admitted() {
                true => report.decision().limit().is_some() || self.may_meet_shadows,
                false if report.decision().outcome() == Outcome::Blocked => false,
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
