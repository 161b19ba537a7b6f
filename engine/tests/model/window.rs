//! A window as a list of charges.

use super::op::Usage;
use std::time::Duration;

/// How long a request must wait. Longer waits compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wait {
    None,
    Seconds(u64),
    Endless,
}

#[derive(Clone, Copy, Debug)]
struct Charge {
    leaves: Duration,
    cost: u64,
}

/// Oldest charge first.
#[derive(Clone, Debug, Default)]
pub struct Window(Vec<Charge>);

impl Window {
    /// A charge made during second `s` counts until second `s + span` begins.
    pub fn charge(&mut self, now: Duration, span: u64, cost: u64) {
        self.0.retain(|charge| now < charge.leaves);
        let leaves = Duration::from_secs(now.as_secs() + span);
        self.0.push(Charge { leaves, cost });
    }

    pub fn used(&self, now: Duration) -> u64 {
        self.counting(now).map(|charge| charge.cost).sum()
    }

    /// `resting_reset` is the reset where `remaining` cannot rise.
    pub fn usage(&self, now: Duration, limit: u64, resting_reset: u64) -> Usage {
        let used = self.used(now);
        let remaining = limit.saturating_sub(used);
        let rises = self.seconds_until(now, |used| limit.saturating_sub(used) > remaining);
        Usage {
            limit,
            used,
            remaining,
            reset: rises.unwrap_or(resting_reset),
        }
    }

    pub fn wait(&self, now: Duration, limit: u64, cost: u64) -> Wait {
        let fits = |used: u64| used.saturating_add(cost) <= limit;
        if fits(self.used(now)) {
            return Wait::None;
        }
        self.seconds_until(now, fits)
            .map_or(Wait::Endless, Wait::Seconds)
    }

    fn counting(&self, now: Duration) -> impl Iterator<Item = &Charge> {
        self.0.iter().filter(move |charge| now < charge.leaves)
    }

    /// The seconds, rounded up, until enough has left for `enough` to hold of what is used.
    fn seconds_until(&self, now: Duration, enough: impl Fn(u64) -> bool) -> Option<u64> {
        let mut used = self.used(now);
        let last_to_leave = self.counting(now).find(|charge| {
            used -= charge.cost;
            enough(used)
        })?;
        let nanos = (last_to_leave.leaves - now).as_nanos();
        Some(nanos.div_ceil(1_000_000_000) as u64)
    }
}
