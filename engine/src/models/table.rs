//! A table for the models of its races. It has 3 records at a ceiling of 1, and 8 at one of 4.

use super::{Saw, ThreadClock, at};
use crate::{
    memory::{
        InTable, Item, Keeper, Receipt,
        list::{Charged, charge_all},
    },
    meter::{
        Meter, Metering,
        rolling::{Ticks, WindowRequest},
    },
    sync::size::GATES,
    table::{Key, Sizing, Table},
    time::{
        source::ClockChoice,
        timer::{Grain, Timer},
    },
};
use std::{cell::Cell, sync::Arc};

/// All keys have one home in the index, and differ only in the part that is not in the tag.
/// Neighbours in the alphabet have different gates, so `A`, `C` and `E` share one.
pub(super) const A: usize = 0;
pub(super) const B: usize = 1;
pub(super) const C: usize = 2;
pub(super) const D: usize = 3;
pub(super) const E: usize = 4;
pub(super) const F: usize = 5;

pub(super) type Step = fn(&Subject) -> Saw;

pub(super) const fn left(remaining: u64) -> Saw {
    Saw::Admitted { remaining }
}

pub(super) struct Subject {
    table: Table,
    timer: Arc<Timer>,
    columns: Vec<Ticks>,
    limit: u64,
    keys: [Key; 6],
    /// Of each key's first charge. No step is interrupted while it uses one.
    receipts: [Cell<Option<Receipt>>; 6],
}

impl Subject {
    /// A charge counts for two seconds.
    pub(super) fn new(ceiling: usize, limit: u64) -> Subject {
        Subject::of(&[false], Sizing::as_needed(ceiling), limit)
    }

    /// With a column for each of these. In a strict one a charge counts for three seconds.
    pub(super) fn of(strict: &[bool], sizing: Sizing, limit: u64) -> Subject {
        let columns = Vec::from_iter(strict.iter().map(|&it| Ticks::of_minute(it)));
        let table = Table::new(columns.iter().copied().map(Metering::Rolling), sizing);
        let mut candidates = (0..).map(Key::of_hash);
        let keys = std::array::from_fn(|number| {
            let meets =
                |hash: u64| hash >> 61 == 0 && (hash >> 32) as usize % GATES == number % GATES;
            candidates.find(|&key| meets(table.hash(key))).unwrap()
        });
        Subject {
            table,
            timer: Timer::started(ClockChoice::of(ThreadClock)),
            columns,
            limit,
            keys,
            receipts: Default::default(),
        }
    }

    /// After a charge of 1 to each of these, in second 0.
    pub(super) fn with(self, keys: &[usize]) -> Subject {
        for &key in keys {
            assert_ne!(self.charge(0, key), Saw::Full);
        }
        self
    }

    pub(super) fn after<T>(self, step: impl FnOnce(&Subject) -> T) -> Subject {
        step(&self);
        self
    }

    fn request(&self, second: u64, column: usize, cost: u64) -> WindowRequest {
        at(second);
        let now = self.timer.read(Grain::Second);
        self.columns[column].request(now, self.limit, cost)
    }

    pub(super) fn charge(&self, second: u64, key: usize) -> Saw {
        self.charge_in(0, second, key, 1)
    }

    pub(super) fn charge_in(&self, column: usize, second: u64, number: usize, cost: u64) -> Saw {
        let (table, key) = (&self.table, self.keys[number]);
        let (request, place) = (
            self.request(second, column, cost),
            InTable { table, key, column },
        );
        let mut items = [Item::in_table(place, table.glance(key), request)];
        if charge_all(&mut items, &self.timer) != Charged::All {
            return Saw::Full;
        }
        self.receipts[number].update(|first| first.or(Some(items[0].receipt())));
        left(self.limit - u64::from(items[0].answer.used()))
    }

    /// Brings the key's first charge to this amount.
    pub(super) fn settle(&self, second: u64, key: usize, amount: u64) -> Saw {
        at(second);
        let (receipt, now) = (
            self.receipts[key].get().unwrap(),
            self.timer.read(Grain::Second),
        );
        let (meter, keeper) = (
            Meter::Rolling(&self.columns[0]),
            Keeper::Table(&self.table, 0),
        );
        receipt.settle(meter, keeper, receipt.ask(&self.timer), now, amount);
        Saw::Done
    }

    pub(super) fn clear(&self, key: usize) -> Saw {
        self.table.clear(self.keys[key]);
        Saw::Done
    }

    /// At the latest time that the thread has heard of.
    pub(super) fn used(&self, key: usize) -> Saw {
        self.used_in(0, 0, key)
    }

    pub(super) fn used_in(&self, column: usize, second: u64, key: usize) -> Saw {
        let request = self.request(second, column, 1);
        Saw::Used(
            self.table
                .look(self.keys[key], column, request)
                .used()
                .into(),
        )
    }

    /// What all six keys have used, as decimal digits. No other record may count.
    pub(super) fn all_used(&self) -> Saw {
        let used = [A, B, C, D, E, F].map(|key| match self.used(key) {
            Saw::Used(used) => used,
            other => unreachable!("{other:?}"),
        });
        let tracked = self.table.tracked(0, self.timer.latest(), &self.timer);
        assert_eq!(tracked, used.iter().filter(|&&it| it > 0).count());
        Saw::Count(used.iter().fold(0, |digits, used| 10 * digits + used))
    }

    pub(super) fn evictions(&self) -> Saw {
        Saw::Count(self.table.evictions())
    }
}
