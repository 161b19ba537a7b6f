//! A window as a list of charges.

use super::op::Usage;
use std::time::Duration;

const TENTH: Duration = Duration::from_millis(100);

/// A period in seconds, and whether it is strict.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period(pub u64, pub bool);

impl Period {
    pub fn length(self) -> Duration {
        Duration::from_secs(self.0)
    }

    pub fn tick(self) -> Duration {
        match self.0 {
            1..=6 => TENTH,
            7..=60 => Duration::from_secs(1),
            _ => self.length() / 60,
        }
    }

    /// A charge counts until one period after its tick began, and if strict one tick longer.
    pub fn leaves(self, now: Duration) -> Duration {
        let spent = Duration::from_nanos((now.as_nanos() % self.tick().as_nanos()) as u64);
        now - spent + self.length() + self.tick() * u32::from(self.1)
    }
}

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
        self.charge_until(now, Duration::from_secs(now.as_secs() + span), cost);
    }

    pub fn charge_until(&mut self, now: Duration, leaves: Duration, cost: u64) {
        self.0.retain(|charge| now < charge.leaves);
        match self.0.last_mut() {
            Some(last) if last.leaves == leaves => last.cost += cost,
            _ => self.0.push(Charge { leaves, cost }),
        }
    }

    /// Takes an amount from what was charged to leave at this time, unless it has left.
    pub fn give_back(&mut self, leaves: Duration, amount: u64) {
        if let Some(charge) = self.0.iter_mut().find(|charge| charge.leaves == leaves) {
            charge.cost -= amount;
        }
    }

    pub fn leaving_at(&self, leaves: Duration) -> u64 {
        let charge = self.0.iter().find(|charge| charge.leaves == leaves);
        charge.map_or(0, |charge| charge.cost)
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

    /// The wait of a cost that does not fit, rounded up to a tenth. `None` if it is endless.
    pub fn wait_in_tenths(&self, now: Duration, limit: u64, cost: u64) -> Option<Duration> {
        let wait = self.time_until(now, |used| used.saturating_add(cost) <= limit)?;
        Some(TENTH * wait.as_nanos().div_ceil(TENTH.as_nanos()) as u32)
    }

    fn counting(&self, now: Duration) -> impl Iterator<Item = &Charge> {
        self.0.iter().filter(move |charge| now < charge.leaves)
    }

    fn seconds_until(&self, now: Duration, enough: impl Fn(u64) -> bool) -> Option<u64> {
        let nanos = self.time_until(now, enough)?.as_nanos();
        Some(nanos.div_ceil(1_000_000_000) as u64)
    }

    /// Until enough has left for `enough` to hold of what is used.
    fn time_until(&self, now: Duration, enough: impl Fn(u64) -> bool) -> Option<Duration> {
        let mut used = self.used(now);
        let last_to_leave = self.counting(now).find(|charge| {
            used -= charge.cost;
            enough(used)
        })?;
        Some(last_to_leave.leaves - now)
    }
}
