//! A window of any kind at one moment, and what can be worked out from it without Redis.

use super::shape::Shape;
use crate::{
    meter::{calendar, in_flight},
    value::usage::{LayerAnswer, SECOND},
};
use smallvec::SmallVec;

/// Ticks with their counts, oldest first.
pub(crate) type Counts = SmallVec<[(u64, u32); 1]>;

/// What became of a charge. The numbers are those of `charge.lua`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    NotMade = 0,
    Stored = 1,
    /// It was admitted, but Redis has no room for it.
    LeftToNode = 2,
}

#[derive(Clone, Debug)]
pub(crate) struct Reading {
    /// The store's, in nanoseconds.
    pub(crate) time: u64,
    /// What settling must know of a charge that was just made: a rolling window's tick, the time
    /// at which a bucket is full again, or the second at which a calendar's period ends.
    pub(crate) mark: u64,
    /// The [weight](Shape::weight) that it holds.
    pub(crate) used: u64,
    /// Of a rolling window. A brief reading has the whole sum in its oldest tick.
    pub(crate) counts: Counts,
    pub(crate) outcome: Outcome,
}

impl Reading {
    pub(crate) fn empty(time: u64) -> Reading {
        Reading {
            time,
            mark: 0,
            used: 0,
            counts: Counts::new(),
            outcome: Outcome::NotMade,
        }
    }

    pub(crate) fn oldest_tick(&self) -> Option<u64> {
        self.counts.first().map(|&(tick, _)| tick)
    }

    pub(crate) fn is_charged(&self) -> bool {
        self.outcome != Outcome::NotMade
    }
}

impl Shape {
    /// Lets what has expired or been refilled by `time` leave. An earlier time changes nothing.
    #[inline]
    pub(crate) fn advance(&self, reading: &mut Reading, time: u64) {
        let passed = time.saturating_sub(reading.time);
        reading.time += passed;
        match self {
            Shape::Rolling(rolling) => rolling.advance(reading),
            Shape::Bucket(_) => {
                reading.used = reading.used.saturating_sub(passed);
                reading.mark = reading.time + reading.used;
            }
            Shape::Calendar(_) if self.is_over(reading, time) => reading.used = 0,
            Shape::Calendar(_) | Shape::InFlight { .. } => {}
        }
    }

    /// Whether it is of a calendar's period that has ended, and so tells nothing of the present.
    #[inline]
    pub(crate) fn is_over(&self, reading: &Reading, time: u64) -> bool {
        matches!(self, Shape::Calendar(_)) && reading.mark <= time.max(reading.time) / SECOND
    }

    /// The time from which nothing of it counts.
    pub(crate) fn end_of(&self, reading: &Reading) -> u64 {
        match self {
            Shape::Rolling(rolling) => rolling.end_of(reading.mark),
            Shape::Calendar(_) => reading.mark.saturating_mul(SECOND),
            Shape::Bucket(_) | Shape::InFlight { .. } => reading.mark,
        }
    }

    /// The lowest mark of a charge that still counts.
    #[inline]
    pub(crate) fn oldest_mark(&self, reading: &Reading) -> u64 {
        match self {
            Shape::Rolling(rolling) => rolling.first_tick(reading.mark),
            _ => 0,
        }
    }

    /// Adds a charge that is made at the reading's time.
    pub(crate) fn add(&self, reading: &mut Reading, weight: u64) {
        self.add_in(reading, reading.mark, weight);
    }

    fn add_in(&self, reading: &mut Reading, tick: u64, weight: u64) {
        let mut weight = weight.min(self.most_weight().saturating_sub(reading.used));
        match self {
            Shape::Rolling(_) if weight > 0 => {
                let counts = &mut reading.counts;
                let at = counts.binary_search_by_key(&tick, |it| it.0);
                let at = at.unwrap_or_else(|at| {
                    counts.insert(at, (tick, 0));
                    at
                });
                weight = weight.min((u32::MAX - counts[at].1).into());
                counts[at].1 += weight as u32;
            }
            Shape::Bucket(_) => reading.mark += weight,
            _ => {}
        }
        reading.used += weight;
    }

    /// Adds all that another reading of about the same time holds.
    pub(crate) fn add_all(&self, reading: &mut Reading, other: &Reading) {
        let ticks = self.oldest_mark(reading)..=reading.mark;
        for &(tick, count) in &other.counts {
            let tick = tick.clamp(*ticks.start(), *ticks.end());
            self.add_in(reading, tick, count.into());
        }
        if other.counts.is_empty() {
            self.add(reading, other.used);
        }
    }

    /// Gives back a part of the charge with this mark, as far as that still counts.
    pub(crate) fn take(&self, reading: &mut Reading, mark: u64, weight: u64) {
        let weight = self.returnable(mark, weight, reading.time);
        let weight = weight.min(reading.used);
        match self {
            Shape::Rolling(_) => reading.counts.retain(|(tick, count)| {
                if *tick == mark {
                    let taken = weight.min((*count).into());
                    (*count, reading.used) = (*count - taken as u32, reading.used - taken);
                }
                *count > 0
            }),
            Shape::Bucket(_) => {
                (reading.used, reading.mark) = (reading.used - weight, reading.mark - weight);
            }
            _ if mark == reading.mark => reading.used -= weight,
            _ => {}
        }
    }

    /// A bucket gives back no more than it has yet to refill of a charge.
    pub(crate) fn returnable(&self, mark: u64, weight: u64, time: u64) -> u64 {
        match self {
            Shape::Bucket(_) => weight.min(mark.saturating_sub(time)),
            _ => weight,
        }
    }

    /// The mark of a cost that a node has admitted, and what the window then says. `own` is the
    /// weight of the node's charges on top of the reading, and `oldest` the first tick of either.
    #[inline]
    pub(crate) fn admission(
        &self,
        reading: &Reading,
        (oldest, own): (Option<u64>, u64),
        asked: (u64, u64),
    ) -> (u64, LayerAnswer) {
        let (time, mark, used) = (reading.time, reading.mark, reading.used + own);
        if let Shape::Rolling(rolling) = self {
            let counts = [(oldest.unwrap_or(mark), used as u32)];
            return (mark, rolling.answer((time, mark), &counts, asked, true));
        }
        let mut with_own = reading.clone();
        self.add(&mut with_own, own);
        (with_own.mark, self.answer(&with_own, time, asked, true))
    }

    /// What the window says to a cost at `time`, which is not before the reading's. If the cost
    /// `is_charged`, the reading holds it.
    #[inline]
    pub(crate) fn answer(
        &self,
        reading: &Reading,
        time: u64,
        (limit, cost): (u64, u64),
        is_charged: bool,
    ) -> LayerAnswer {
        let Reading { mark, used, .. } = *reading;
        match self {
            Shape::Rolling(it) => {
                it.answer((time, mark), &reading.counts, (limit, cost), is_charged)
            }
            Shape::Bucket(it) => {
                (it.refill_at(limit)).answer(mark.saturating_sub(time), cost, is_charged)
            }
            Shape::Calendar(_) => {
                let left = self.end_of(reading).saturating_sub(time);
                calendar::answer(used, limit, cost, left, is_charged)
            }
            Shape::InFlight { .. } => in_flight::answer(used, limit, is_charged),
        }
    }
}
