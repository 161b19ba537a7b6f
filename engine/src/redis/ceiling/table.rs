//! The charges that a node keeps because Redis has no room for them.

use crate::redis::counting::{
    rules::WindowRule,
    window::{Counts, Shape},
};
use std::collections::HashMap;

/// A new key in a full set takes the place of the one that has used least.
const KEYS_IN_A_SET: usize = 16;

struct Entry {
    key: u128,
    limit: u32,
    /// The store's time, in milliseconds, from which nothing of it counts.
    ends: u64,
    counts: Counts,
}

pub(super) struct Table {
    sets: HashMap<u64, Vec<Entry>>,
    most_sets: u64,
    /// The latest of any entry.
    ends: u64,
}

/// Keeps the counts in the order of their ticks.
pub(super) fn add_count(counts: &mut Counts, tick: u64, amount: u32) {
    match counts.binary_search_by_key(&tick, |&(tick, _)| tick) {
        Ok(at) => counts[at].1 = counts[at].1.saturating_add(amount),
        Err(at) => counts.insert(at, (tick, amount)),
    }
}

pub(super) fn sum(counts: &Counts) -> u32 {
    (counts.iter()).fold(0, |sum, &(_, count)| sum.saturating_add(count))
}

impl Table {
    /// With room for one and a half times the ceiling, as a limiter's tables have.
    pub(super) fn new(ceiling: usize) -> Table {
        Table {
            sets: HashMap::new(),
            most_sets: (ceiling + ceiling / 2).div_ceil(KEYS_IN_A_SET) as u64,
            ends: 0,
        }
    }

    /// Hands the memory back once nothing counts, and tells whether that is so.
    pub(super) fn clear_if_idle(&mut self, time: u64) -> bool {
        if self.ends <= time {
            self.sets = HashMap::new();
        }
        self.sets.is_empty()
    }

    fn find(&mut self, key: u128) -> Option<&mut Entry> {
        let set = self.sets.get_mut(&(key as u64 % self.most_sets))?;
        set.iter_mut().find(|entry| entry.key == key)
    }

    /// What counts at `time`.
    pub(super) fn counts(&mut self, key: u128, shape: &Shape, time: u64) -> Counts {
        let first = shape.first_tick(time / shape.tick_millis());
        self.find(key).map_or_else(Counts::new, |entry| {
            entry.counts.retain(|(tick, _)| *tick >= first);
            entry.counts.clone()
        })
    }

    pub(super) fn charge(&mut self, key: u128, rule: &WindowRule, time: u64, amount: u32) {
        self.add(key, (&rule.shape, rule.limit), time, amount);
    }

    pub(super) fn add(&mut self, key: u128, (shape, limit): (&Shape, u32), time: u64, amount: u32) {
        let tick = time / shape.tick_millis();
        let ends = (tick + u64::from(shape.span)) * shape.tick_millis();
        self.ends = self.ends.max(ends);
        if let Some(entry) = self.find(key) {
            entry.ends = entry.ends.max(ends);
            return add_count(&mut entry.counts, tick, amount);
        }
        let set = self.sets.entry(key as u64 % self.most_sets).or_default();
        set.retain(|entry| entry.ends > time && !entry.counts.is_empty());
        let share = |entry: &Entry| (u64::from(sum(&entry.counts)) << 32) / u64::from(entry.limit);
        if set.len() == KEYS_IN_A_SET
            && let Some(least) = (0..set.len()).min_by_key(|&at| share(&set[at]))
        {
            set.remove(least);
        }
        set.push(Entry {
            key,
            limit: limit.max(1),
            ends,
            counts: Counts::from_buf([(tick, amount)]),
        });
    }

    pub(super) fn give_back(&mut self, key: u128, tick: u64, amount: u32) {
        if let Some(entry) = self.find(key) {
            entry.counts.retain(|(counted, count)| {
                if *counted == tick {
                    *count = count.saturating_sub(amount);
                }
                *count > 0
            });
        }
    }
}
