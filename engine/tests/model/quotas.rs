//! Several limits of any period over the same keys: all or nothing, with settling.

use super::{
    op::Usage,
    window::{Period, Window},
};
use std::{collections::BTreeMap, time::Duration};

pub type Key = usize;

/// Above this a tick's count may saturate, which the model does not follow.
const HIGHEST_COUNT: u64 = 1_000_000_000;

pub struct Counted {
    /// Tells it from every other that there has been.
    pub serial: usize,
    pub period: Period,
    pub limit: u32,
    windows: BTreeMap<Key, Window>,
    /// How often each key has been cleared.
    clears: BTreeMap<Key, usize>,
}

/// What one limit says of a request.
#[derive(Clone, Copy, Debug)]
pub struct Said {
    pub usage: Usage,
    /// If it refuses, the wait to a tenth of a second; [`Duration::MAX`] if that is endless.
    pub wait: Option<Duration>,
}

pub struct Reserved {
    pub key: Key,
    pub amount: u64,
    /// For each limit's serial: when the charge leaves, and the clears before it.
    charges: BTreeMap<usize, (Duration, Option<usize>)>,
}

#[derive(Default)]
pub struct Quotas {
    pub now: Duration,
    pub all: Vec<Counted>,
    /// By key and the period's seconds.
    pub own_limits: BTreeMap<(Key, u64), u32>,
    serials: usize,
}

impl Quotas {
    /// A period that stays keeps what it has counted.
    pub fn replace(&mut self, limits: &[(Period, u32)]) {
        let mut before = std::mem::take(&mut self.all);
        for &(period, limit) in limits {
            self.serials += 1;
            let kept = before.extract_if(.., |old| old.period == period).next();
            let counted = kept.unwrap_or(Counted {
                serial: self.serials,
                period,
                limit,
                windows: BTreeMap::new(),
                clears: BTreeMap::new(),
            });
            self.all.push(Counted { limit, ..counted });
        }
    }

    /// What each limit would say.
    pub fn look(&self, key: Key, cost: u64) -> Vec<Said> {
        let (now, empty) = (self.now, Window::default());
        let said = |counted: &Counted| {
            let window = counted.windows.get(&key).unwrap_or(&empty);
            let own = self.own_limits.get(&(key, counted.period.0));
            let limit = u64::from(*own.unwrap_or(&counted.limit));
            let mut usage = window.usage(now, limit, counted.period.0);
            let refuses = usage.used.saturating_add(cost) > limit;
            usage.used = usage.used.min(u32::MAX.into());
            let wait = || window.wait_in_tenths(now, limit, cost);
            let wait = refuses.then(|| wait().unwrap_or(Duration::MAX));
            Said { usage, wait }
        };
        self.all.iter().map(said).collect()
    }

    /// Gives each limit's state after the decision.
    pub fn reserve(&mut self, key: Key, amount: u64) -> (Vec<Said>, Option<Reserved>) {
        let before = self.look(key, amount);
        if before.iter().any(|said| said.wait.is_some()) {
            return (before, None);
        }
        let charge = |counted: &mut Counted| {
            let leaves = counted.period.leaves(self.now);
            (counted.windows.entry(key).or_default()).charge_until(self.now, leaves, amount);
            (counted.serial, (leaves, counted.clears.get(&key).copied()))
        };
        let reserved = Reserved {
            key,
            amount,
            charges: self.all.iter_mut().map(charge).collect(),
        };
        (self.look(key, 0), Some(reserved))
    }

    /// The highest true amount that saturates no count.
    pub fn most_to_settle(&self, reserved: &Reserved) -> u64 {
        let in_this_tick = |counted: &Counted| {
            let window = counted.windows.get(&reserved.key)?;
            Some(window.leaving_at(counted.period.leaves(self.now)))
        };
        let fullest = self.all.iter().filter_map(in_this_tick).max();
        reserved.amount + HIGHEST_COUNT - fullest.unwrap_or(0)
    }

    pub fn settle(&mut self, reserved: Reserved, amount: u64) {
        for counted in &mut self.all {
            let Some(&(leaves, clears)) = reserved.charges.get(&counted.serial) else {
                continue;
            };
            let window = counted.windows.entry(reserved.key).or_default();
            if amount > reserved.amount {
                let leaves = counted.period.leaves(self.now);
                window.charge_until(self.now, leaves, amount - reserved.amount);
            } else if clears == counted.clears.get(&reserved.key).copied() {
                window.give_back(leaves, reserved.amount - amount);
            }
        }
    }

    pub fn clear(&mut self, key: Key, is_cleared: impl Fn(&Counted) -> bool) {
        for counted in self.all.iter_mut().filter(|counted| is_cleared(counted)) {
            counted.windows.remove(&key);
            *counted.clears.entry(key).or_default() += 1;
        }
    }

    /// The keys that count anything, under the limit that has the most.
    pub fn tracked(&self) -> usize {
        let in_use = |window: &&Window| window.used(self.now) > 0;
        let tracked = (self.all.iter()).map(|it| it.windows.values().filter(in_use).count());
        tracked.max().unwrap_or(0)
    }
}
