//! The kinds of limit as the scripts are told them. Each has a file of Lua, which only adds and
//! compares. Rates, sizes and dates come from the meters that count in process.

use super::{
    calendar::{Billing, Periods},
    reading::{Outcome, Reading},
    rolling::Rolling,
    wire::{Reader, Writer},
};
use crate::{
    Kind,
    meter::bucket::Bucket,
    redis::places::Place,
    value::{
        kind::{LONGEST_REFILL, MAX_CALENDAR},
        period::Period,
        usage::{SECOND, bounded_cost},
    },
};
use std::time::Duration;

/// Stands for the store's current tick, since a later one counts as that.
const CURRENT_TICK: u64 = (1 << 48) - 1;
/// How far a node's estimate of the store's time may be behind.
const LAG: u64 = 2 * SECOND;

/// How the windows of one rule count.
pub(crate) enum Shape {
    Rolling(Rolling),
    Bucket(Bucket),
    Calendar(Periods),
    InFlight { max_hold: Option<Duration> },
}

/// One charge, with all that any kind must know of it.
pub(crate) struct Asked<'a> {
    /// A bucket's is final. The script may find another for the other kinds.
    pub(crate) limit: u64,
    pub(crate) cost: u64,
    /// The weight that counts beside what Redis has.
    pub(crate) in_node: u64,
    /// The store's time, as far as the node knows.
    pub(crate) time: u64,
    pub(crate) billing: &'a Billing,
    pub(crate) place: &'a Place,
    /// False if the window is only read.
    pub(crate) charges: bool,
}

impl Shape {
    /// For a kind and a limit that have been checked. A rolling window tells its waits in whole
    /// seconds unless it `is_precise`.
    pub(crate) fn new(kind: Kind, limit: u64, is_strict: bool, is_precise: bool) -> Shape {
        match kind {
            Kind::Rolling { per } => {
                let period = Period::new(per).expect("it has been checked");
                Shape::Rolling(Rolling::named(period, is_strict, is_precise))
            }
            Kind::Bucket { per, burst } => Shape::Bucket(Bucket::new(per, limit, burst)),
            Kind::Calendar { resets, zone } => Shape::Calendar(Periods::new(resets, zone)),
            Kind::InFlight { max_hold } => Shape::InFlight { max_hold },
        }
    }

    /// Its place in the tables of `charge.lua`.
    pub(crate) fn number(&self) -> u8 {
        match self {
            Shape::Rolling(_) => 1,
            Shape::Bucket(_) => 2,
            Shape::Calendar(_) => 3,
            Shape::InFlight { .. } => 4,
        }
    }

    #[inline]
    pub(crate) fn is_in_flight(&self) -> bool {
        matches!(self, Shape::InFlight { .. })
    }

    /// What a cost adds to a window: itself, a place, or the nanoseconds that a bucket takes to
    /// refill it.
    #[inline]
    pub(crate) fn weight(&self, limit: u64, cost: u64) -> u64 {
        match self {
            Shape::Rolling(_) => bounded_cost(cost).into(),
            Shape::Bucket(it) => it.refill_at(limit).nanos_of(cost).min(2 * LONGEST_REFILL),
            Shape::Calendar(_) => cost.min(MAX_CALENDAR + 1),
            Shape::InFlight { .. } => 1,
        }
    }

    /// The limit that headers show, and the weight of that.
    #[inline]
    pub(crate) fn size(&self, limit: u64) -> (u64, u64) {
        match self {
            Shape::Bucket(it) => {
                let refill = it.refill_at(limit);
                (refill.size(), refill.nanos_within(refill.size()))
            }
            _ => (limit, limit),
        }
    }

    /// Where an excess saturates.
    pub(super) fn most_weight(&self) -> u64 {
        match self {
            Shape::Bucket(_) => LONGEST_REFILL,
            _ => MAX_CALENDAR,
        }
    }

    /// The weight that brings a reserved amount to the true one, under the limit that it had.
    pub(crate) fn settlement(&self, limit: u64, reserved: u64, amount: u64) -> i64 {
        match (amount.checked_sub(reserved), self) {
            (Some(0), _) => 0,
            (Some(excess), _) => self.weight(limit, excess) as i64,
            (None, Shape::Bucket(it)) => {
                -(it.refill_at(limit).nanos_within(reserved - amount) as i64)
            }
            (None, _) => -(self.weight(limit, reserved - amount) as i64),
        }
    }

    /// The mark for an [adjustment](super::adjust::Changes) that is to count when it arrives.
    pub(crate) fn present_mark(&self, time: u64, billing_day: u8) -> u64 {
        match self {
            // While the stored period lasts, it takes what is meant for the next.
            Shape::Calendar(it) => it.span_at(time + LAG, billing_day).end,
            Shape::Bucket(_) => u64::MAX,
            _ => CURRENT_TICK,
        }
    }

    /// The part of a charge that this kind's Lua reads.
    pub(crate) fn write_charge(&self, out: &mut Writer, asked: &Asked<'_>) {
        let weight = self.weight(asked.limit, asked.cost);
        match self {
            Shape::Rolling(it) => {
                it.write(out);
                out.float(weight as f64).float(asked.in_node as f64);
            }
            Shape::Bucket(it) => {
                let most = it.refill_at(asked.limit).most_debt_for(asked.cost);
                match most.and_then(|most| most.checked_sub(asked.in_node)) {
                    Some(most) => out.halves(weight).halves(most),
                    None => out.halves(0).float(-1.0).float(0.0),
                };
            }
            Shape::Calendar(it) => {
                out.number(it.spare_ttl())
                    .float(weight as f64)
                    .float(asked.in_node as f64)
                    .byte(asked.charges.into());
                it.write_ends(out, asked.time, asked.billing);
            }
            Shape::InFlight { .. } => asked.place.write(out),
        }
    }

    pub(super) fn write_changes(&self, out: &mut Writer, changes: &[(u64, i64)]) {
        out.byte(self.number());
        match self {
            Shape::Rolling(it) => {
                it.write(out);
                out.number(changes.len() as u32);
                for &(tick, weight) in changes.iter().rev() {
                    out.tick(tick).float(weight as f64);
                }
            }
            Shape::Bucket(_) => {
                out.number(changes.len() as u32);
                for &(mark, weight) in changes {
                    out.byte((weight > 0).into())
                        .halves(mark)
                        .halves(weight.unsigned_abs());
                }
            }
            Shape::Calendar(it) => {
                out.number(it.spare_ttl()).number(changes.len() as u32);
                for &(end, weight) in changes {
                    out.float(end as f64).float(weight as f64);
                }
            }
            Shape::InFlight { .. } => {}
        }
    }

    /// Reads what this kind's Lua gave for a charge at `time`.
    pub(crate) fn read(&self, reply: &mut Reader<'_>, time: u64) -> Option<Reading> {
        let outcomes = [Outcome::NotMade, Outcome::Stored, Outcome::LeftToNode];
        let outcome = *outcomes.get(reply.unsigned(1)? as usize)?;
        let (mark, used) = match self {
            Shape::Rolling(it) => {
                return (it.read(reply, time)).map(|reading| Reading { outcome, ..reading });
            }
            Shape::Bucket(_) => {
                let debt = (reply.whole()?.checked_mul(SECOND)?).checked_add(reply.whole()?)?;
                (time.checked_add(debt)?, debt)
            }
            Shape::Calendar(_) | Shape::InFlight { .. } => (reply.whole()?, reply.whole()?),
        };
        Some(Reading {
            mark,
            used,
            outcome,
            ..Reading::empty(time)
        })
    }

    /// Reads the two parts that it gave for an adjustment.
    pub(super) fn read_adjusted(&self, value: &[u8], rest: &[u8], time: u64) -> Option<Reading> {
        match self {
            Shape::Rolling(it) => it.read_adjusted(value, rest, time),
            _ => self.read(&mut Reader(rest), time),
        }
    }
}
