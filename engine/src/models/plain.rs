//! A window as a plain map from tick to count, which judges what racing threads saw.

use super::race::orders;
use std::collections::BTreeMap;

/// Each starts with the tick that its thread has read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    /// With a cost.
    Charge(u32, u32),
    /// An excess, which is charged whether or not it fits.
    Settle(u32, u32),
    /// From a tick, an amount.
    GiveBack(u32, u32, u32),
    Look(u32),
}

impl Step {
    pub(super) fn now(self) -> u32 {
        use Step::*;
        let (Charge(now, _) | Settle(now, _) | GiveBack(now, ..) | Look(now)) = self;
        now
    }

    fn given_back(self) -> u32 {
        match self {
            Step::GiveBack(.., amount) => amount,
            _ => 0,
        }
    }
}

/// A window's answer, in ticks. A give-back has the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Seen {
    pub(super) tick: u32,
    pub(super) fits: bool,
    pub(super) used: u32,
    /// `None` where there is no room to be gained.
    pub(super) reset: Option<u32>,
    pub(super) wait: Option<u32>,
}

#[derive(Clone, Debug)]
pub(super) struct Plain {
    pub(super) span: u32,
    pub(super) limit: u32,
    pub(super) counts: BTreeMap<u32, u32>,
}

impl Plain {
    fn used(&self, now: u32) -> u32 {
        let counting = (self.counts.iter()).filter(|&(tick, _)| now < tick + self.span);
        counting.map(|(_, count)| count).sum()
    }

    fn ticks_until_at_most(&self, now: u32, most: Option<u32>) -> Option<u32> {
        (0..=self.span).find(|ticks| Some(self.used(now + ticks)) <= most)
    }

    /// Takes the step in this tick.
    pub(super) fn apply(&mut self, step: Step, tick: u32) -> Seen {
        let room_for = |cost| self.limit.checked_sub(cost);
        let (charge, wait) = match step {
            Step::Charge(_, cost) => (cost, self.ticks_until_at_most(tick, room_for(cost))),
            Step::Settle(_, cost) => (cost, Some(0)),
            Step::Look(_) => (0, self.ticks_until_at_most(tick, room_for(1))),
            Step::GiveBack(now, from, amount) => {
                if let Some(count) = self.counts.get_mut(&from)
                    && now < from + self.span
                {
                    *count = count.saturating_sub(amount);
                }
                return Seen::default();
            }
        };
        let fits = wait == Some(0);
        if fits && charge > 0 {
            *self.counts.entry(tick).or_default() += charge;
        }
        let used = self.used(tick);
        let held = match step {
            Step::Settle(..) => used,
            _ => used.min(self.limit),
        };
        Seen {
            tick,
            fits,
            used,
            reset: self.ticks_until_at_most(tick, held.checked_sub(1)),
            wait: wait.filter(|_| !fits),
        }
    }

    /// Takes the step, if it could have seen this. `doubt` is what other threads are giving back,
    /// which may make it see more than there is, but never less.
    fn agrees(&mut self, step: Step, seen: Seen, latest: u32, doubt: u32) -> bool {
        if let Step::GiveBack(..) = step {
            return self.apply(step, 0) == seen;
        }
        let newest = self.counts.keys().copied().fold(step.now(), u32::max);
        if !(newest..=latest).contains(&seen.tick) {
            return false;
        }
        if doubt == 0 {
            return self.apply(step, seen.tick) == seen;
        }
        let (right, needed) = match step {
            Step::Charge(_, cost) if !seen.fits => (self.used(seen.tick), cost),
            _ => (self.apply(step, seen.tick).used, 1),
        };
        let is_justified = match step {
            Step::Charge(..) if seen.fits => seen.used <= self.limit,
            Step::Settle(..) => seen.fits,
            _ => seen.fits == (seen.used + needed <= self.limit),
        };
        is_justified && (right..=right + doubt).contains(&seen.used)
    }

    /// Whether some order of the threads' steps, and then the others, explains what was seen.
    /// A step may be taken in a later tick than its thread read, if another thread has read that.
    pub(super) fn explains(&self, threads: &[Vec<Step>], then: &[Step], seen: &[Seen]) -> bool {
        let readings = threads.iter().flatten().map(|step| step.now());
        let latest = readings.chain(self.counts.keys().copied()).max().unwrap();
        let given_back = |steps: &[Step]| steps.iter().map(|step| step.given_back()).sum::<u32>();
        let before = |thread: usize| threads[..thread].iter().map(Vec::len).sum::<usize>();
        orders(threads).into_iter().any(|order| {
            let mut plain = self.clone();
            let raced = order.into_iter().all(|(thread, step)| {
                let doubt = given_back(&threads.concat()) - given_back(&threads[thread]);
                let seen = seen[before(thread) + step];
                plain.agrees(threads[thread][step], seen, latest, doubt)
            });
            let mut after = then.iter().zip(&seen[before(threads.len())..]);
            raced && after.all(|(&step, &seen)| plain.apply(step, step.now()) == seen)
        })
    }
}
