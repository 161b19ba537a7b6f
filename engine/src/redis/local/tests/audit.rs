//! What was truly admitted, and the promises that are held against it.

use crate::redis::counting::reading::Reading;
use std::collections::{BTreeMap, BTreeSet};

/// Each promise that was broken, with its first example.
pub(super) type Broken = BTreeMap<&'static str, String>;

/// How much of the hard cases the runs have met.
#[derive(Debug, Default)]
pub(super) struct Seen {
    pub(super) local: u32,
    pub(super) refused: u32,
    pub(super) stops: u32,
    pub(super) repeats: u32,
    pub(super) refused_from_memory: u32,
    pub(super) most_over: u32,
}

pub(super) struct Charge {
    /// The store's, in milliseconds.
    pub(super) time: u64,
    /// A second, or a calendar's day.
    pub(super) tick: u64,
    pub(super) reserved: u32,
    pub(super) settled: u32,
    /// The process that admitted it. `None` if Redis did.
    pub(super) process: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Counting {
    /// Over so many seconds.
    Rolling(u64),
    /// So many units come back in a second, and the limit is its size.
    Bucket(u64),
    Daily,
}

/// In seconds.
pub(super) const DAY: u64 = 86_400;

/// Every charge of one window.
pub(super) struct Book {
    pub(super) limit: u32,
    pub(super) counting: Counting,
    pub(super) charges: Vec<Charge>,
}

pub(super) fn check(
    broken: &mut Broken,
    holds: bool,
    promise: &'static str,
    example: impl FnOnce() -> String,
) {
    if !holds {
        broken.entry(promise).or_insert_with(example);
    }
}

impl Book {
    fn span(&self) -> u64 {
        match self.counting {
            Counting::Rolling(seconds) => seconds,
            _ => 1,
        }
    }

    /// The tick of a time in milliseconds.
    fn tick_at(&self, time: u64) -> u64 {
        time / 1000
            / if self.counting == Counting::Daily {
                DAY
            } else {
                1
            }
    }

    pub(super) fn tick_of(&self, mark: u64) -> u64 {
        if self.counting == Counting::Daily {
            mark / DAY - 1
        } else {
            mark
        }
    }

    fn counts(&self, reading: &Reading) -> Vec<(u64, u32)> {
        match self.counting {
            Counting::Daily => vec![(self.tick_of(reading.mark), reading.used as u32)],
            _ => reading.counts.to_vec(),
        }
    }

    /// What a plain bucket with these amounts lacks at `time`, in thousandths of a unit, and how
    /// many processes have admitted any since it was last full.
    fn debt(&self, rate: u64, time: u64, amount: impl Fn(&Charge) -> u32) -> (u64, u32) {
        let (mut debt, mut last, mut processes) = (0_u64, 0, BTreeSet::new());
        for charge in &self.charges {
            debt = debt.saturating_sub((charge.time - last) * rate);
            if debt == 0 {
                processes.clear();
            }
            processes.extend(charge.process);
            (debt, last) = (debt + 1000 * u64::from(amount(charge)), charge.time);
        }
        (
            debt.saturating_sub((time - last) * rate),
            processes.len() as u32,
        )
    }

    /// Redis has found no room for `cost` in a bucket.
    pub(super) fn check_refusal(&self, cost: u32, time: u64, broken: &mut Broken) {
        if let Counting::Bucket(rate) = self.counting {
            // Its charges may count from a few milliseconds before, and its rate is rounded.
            let needed = self.debt(rate, time, |it| it.reserved).0 + 1000 * u64::from(cost);
            let holds = needed + 10 > 1000 * u64::from(self.limit);
            check(
                broken,
                holds,
                "a bucket refuses only what a true one would",
                || format!("{needed} at {time}"),
            );
        }
    }

    /// Adds a charge, and gives by how much it leaves the window over its limit.
    pub(super) fn add(&mut self, charge: Charge, broken: &mut Broken) -> u32 {
        let (tick, time, now) = (charge.tick, charge.time, self.tick_at(charge.time));
        self.charges.push(charge);
        if let Counting::Bucket(rate) = self.counting {
            let (debt, processes) = self.debt(rate, time, |it| it.settled);
            let (held, bound) = (
                (debt / 1000) as u32,
                self.limit + processes * (self.limit / 20),
            );
            check(
                broken,
                held <= bound,
                "a window stays within the bound",
                || format!("{held} of {bound} at {time}"),
            );
            return held.saturating_sub(self.limit);
        }
        check(
            broken,
            (self.tick_at(time - 2000)..=now).contains(&tick),
            "a charge counts from its own tick or just before",
            || format!("{tick} in {now}"),
        );
        let over = (tick..=now).map(|last| {
            let counting = self
                .charges
                .iter()
                .filter(|it| it.tick <= last && last < it.tick + self.span());
            let processes: BTreeSet<_> = counting.clone().filter_map(|it| it.process).collect();
            let held: u32 = counting.map(|it| it.settled).sum();
            let bound = self.limit + processes.len() as u32 * (self.limit / 20);
            check(
                broken,
                held <= bound,
                "a window stays within the bound",
                || format!("{held} of {bound} in {last}"),
            );
            held.saturating_sub(self.limit)
        });
        over.max().unwrap_or(0)
    }

    fn in_tick(&self, tick: u64, amount: impl Fn(&Charge) -> u32) -> u32 {
        self.charges
            .iter()
            .filter(|it| it.tick == tick)
            .map(amount)
            .sum()
    }

    pub(super) fn check_reading(&self, reading: &Reading, broken: &mut Broken) {
        // A batch reaches back a few seconds, and the last check reads the rest.
        for &(tick, count) in self.counts(reading).iter().rev().take(3) {
            let most = self.in_tick(tick, |it| it.reserved);
            check(broken, count <= most, "no charge counts twice", || {
                format!("{count} of {most} in {tick}")
            });
        }
    }

    /// Once every running process has delivered all it had.
    pub(super) fn check_last_reading(
        &self,
        reading: &Reading,
        has_stopped: impl Fn(usize) -> bool,
        broken: &mut Broken,
    ) {
        let is_in_doubt = |charge: &Charge| charge.process.is_some_and(&has_stopped);
        let (counts, last) = (self.counts(reading), self.tick_of(reading.mark));
        // A bucket has forgotten what it has refilled.
        let ticks = (last + 1 - self.span()..=last)
            .filter(|_| !matches!(self.counting, Counting::Bucket(_)));
        for tick in ticks {
            let count = counts.iter().find(|it| it.0 == tick).map_or(0, |it| it.1);
            let least = self.in_tick(tick, |it| if is_in_doubt(it) { 0 } else { it.settled });
            let most = self.in_tick(tick, |it| {
                if is_in_doubt(it) {
                    it.reserved
                } else {
                    it.settled
                }
            });
            check(broken, count >= least, "no charge is lost", || {
                format!("{count} of {least} in {tick}")
            });
            check(broken, count <= most, "no charge counts twice", || {
                format!("{count} of {most} in {tick}")
            });
        }
    }
}
