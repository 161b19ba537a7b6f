//! A charge that has been made, and the ways to change it.

use crate::{
    meter::{
        Ask, Meter, MeterRequest, Stub, WordRequest, in_flight,
        rolling::{Head, Salted, Window},
    },
    table::{Holding, Key, Table},
    time::{ticks::Now, timer::Timer},
};

/// Where and when a charge was made.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Receipt {
    pub(super) stub: Stub,
    /// In a table.
    pub(super) record: Option<(Key, Holding)>,
}

/// What holds the window of a receipt.
#[derive(Clone, Copy)]
pub(crate) enum Keeper<'a> {
    /// With what is added to a rolling window's time.
    Account(&'a Window, u32),
    /// With the column.
    Table(&'a Table, usize),
}

impl Receipt {
    /// Brings a charge in an account's window to its true amount. `present` gives the time.
    #[inline]
    pub(super) fn settle_in(self, window: &Window, present: impl MeterRequest, amount: u64) {
        match self.stub.amount.checked_sub(amount) {
            Some(surplus) => window.give_back(present, self.stub.mark, surplus),
            None => _ = window.charge(present.excess(amount - self.stub.amount)),
        }
    }

    /// The same, but it gives nothing back if the charge `is_gone` once the head has been read.
    pub(super) fn settle_unless(
        self,
        is_gone: impl Fn() -> bool,
        window: &Window,
        present: impl MeterRequest,
        amount: u64,
    ) {
        let Some(surplus) = self.stub.amount.checked_sub(amount) else {
            return self.settle_in(window, present, amount);
        };
        window.retry(|window, seen| match is_gone() {
            true => Some(()),
            false => present.try_give_back(window, seen, self.stub.mark, surplus),
        });
    }

    /// As `settle_in`, in a column of a table. Nothing is given back to a key that has left its record.
    #[inline]
    pub(super) fn settle_in_table(
        self,
        (table, column): (&Table, usize),
        present: impl MeterRequest,
        amount: u64,
        timer: &Timer,
    ) {
        let Some((key, holding)) = self.record else {
            return;
        };
        match self.stub.amount.checked_sub(amount) {
            Some(surplus) => table.revisit(holding, column, |window, seen| {
                present.try_give_back(window, seen, self.stub.mark, surplus)
            }),
            None => {
                _ = table.charge(
                    key,
                    column,
                    present.excess(amount - self.stub.amount),
                    timer,
                )
            }
        }
    }

    /// What to ask of the window, so that a bucket settles at the rate of the charge.
    #[inline]
    pub(crate) fn ask(self, timer: &Timer) -> Ask<'_> {
        Ask::new(timer, self.stub.limit, 1)
    }

    /// Brings a charge of any kind to its true amount.
    #[inline(always)]
    pub(crate) fn settle(
        self,
        meter: Meter<'_>,
        keeper: Keeper<'_>,
        ask: Ask<'_>,
        now: Now,
        amount: u64,
    ) {
        match (meter, keeper) {
            (Meter::Rolling(ticks), Keeper::Account(window, skew)) => {
                self.settle_in(window, ticks.present(now).later_by(skew), amount);
            }
            (Meter::Rolling(ticks), Keeper::Table(table, column)) => {
                self.settle_in_table((table, column), ticks.present(now), amount, ask.timer);
            }
            (Meter::Word(meter), Keeper::Account(window, _)) => {
                self.settle_in(window, WordRequest::new(meter, ask), amount);
            }
            (Meter::Word(meter), Keeper::Table(table, column)) => {
                self.settle_in_table(
                    (table, column),
                    WordRequest::new(meter, ask),
                    amount,
                    ask.timer,
                );
            }
        }
    }

    /// Frees the place of a request in flight.
    #[inline]
    pub(crate) fn free(self, keeper: Keeper<'_>) {
        let free = |window: Salted<'_>, seen: Head| in_flight::try_free(window, seen);
        match (keeper, self.record) {
            (Keeper::Account(window, _), _) => window.retry(free),
            (Keeper::Table(table, column), Some((_, holding))) => {
                table.revisit(holding, column, free)
            }
            (Keeper::Table(..), None) => {}
        }
    }
}
