//! The charges that a node keeps because Redis has no room for them.

use crate::{
    redis::counting::{reading::Reading, shape::Shape},
    value::{kind::MAX_CALENDAR, usage::SECOND},
};
use std::collections::HashMap;

/// A new key in a full set takes the place of the one that has used least.
const KEYS_IN_A_SET: usize = 16;
/// How long an entry is kept for a cost that Redis is being asked about.
const ASKING: u64 = 10 * SECOND;

struct Entry {
    key: u128,
    /// The store's time from which nothing of it counts.
    ends: u64,
    /// How full it was after its last charge, where 2<sup>32</sup> is its limit.
    fullness: u64,
    /// The costs that Redis is being asked about.
    pending: u64,
    kept: Reading,
}

pub(super) struct Table {
    sets: HashMap<u64, Vec<Entry>>,
    most_sets: u64,
    /// The latest of any entry.
    ends: u64,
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

    /// The key's entry, which lasts at least until `ends`.
    fn entry(&mut self, key: u128, time: u64, ends: u64) -> &mut Entry {
        self.ends = self.ends.max(ends);
        let set = self.sets.entry(key as u64 % self.most_sets).or_default();
        let at = set.iter().position(|it| it.key == key).unwrap_or_else(|| {
            set.retain(|it| it.ends > time && (it.kept.used > 0 || it.pending > 0));
            if set.len() == KEYS_IN_A_SET
                && let Some(least) = (0..set.len()).min_by_key(|&at| set[at].fullness)
            {
                set.remove(least);
            }
            set.push(Entry {
                key,
                ends,
                fullness: 0,
                pending: 0,
                kept: Reading::empty(0),
            });
            set.len() - 1
        });
        set[at].ends = set[at].ends.max(ends);
        &mut set[at]
    }

    /// What counts at `time`, and the costs that are held.
    pub(super) fn read(&mut self, key: u128, shape: &Shape, time: u64) -> (Reading, u64) {
        self.find(key).map_or((Reading::empty(time), 0), |entry| {
            shape.advance(&mut entry.kept, time);
            (entry.kept.clone(), entry.pending)
        })
    }

    /// Holds a cost until it is [released](Self::release), and gives how much that is.
    pub(super) fn hold(&mut self, key: u128, cost: u64, time: u64) -> u64 {
        // One that is above every limit will not be admitted.
        let cost = if cost <= MAX_CALENDAR { cost } else { 0 };
        self.entry(key, time, time + ASKING).pending += cost;
        cost
    }

    pub(super) fn release(&mut self, key: u128, cost: u64) {
        if let Some(entry) = self.find(key) {
            entry.pending = entry.pending.saturating_sub(cost);
        }
    }

    /// Of the mark, only a calendar's is needed: the end of its period.
    pub(super) fn add(
        &mut self,
        key: u128,
        (shape, limit): (&Shape, u64),
        (time, mark): (u64, u64),
        weight: u64,
    ) {
        let entry = self.entry(key, time, 0);
        shape.advance(&mut entry.kept, time);
        if shape.is_over(&entry.kept, time) {
            entry.kept.mark = mark;
        }
        shape.add(&mut entry.kept, weight);
        let fullness = (u128::from(entry.kept.used) << 32) / u128::from(shape.size(limit).1.max(1));
        entry.fullness = fullness.try_into().unwrap_or(u64::MAX);
        entry.ends = entry.ends.max(shape.end_of(&entry.kept));
        self.ends = entry.ends.max(self.ends);
    }

    pub(super) fn give_back(
        &mut self,
        key: u128,
        shape: &Shape,
        (time, mark): (u64, u64),
        weight: u64,
    ) {
        if let Some(entry) = self.find(key) {
            shape.advance(&mut entry.kept, time);
            shape.take(&mut entry.kept, mark, weight);
        }
    }
}
