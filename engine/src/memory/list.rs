//! Charges a list of windows, all or nothing. Every decision in this process ends here.

use crate::{
    meter::rolling::{Settlement, Window, WindowAnswer, WindowRequest},
    sync::cold_path,
    table::{Found, Holding, Key, Slot, Table},
    time::timer::Timer,
};

/// One key's window in one column of a table.
#[derive(Clone, Copy)]
pub(crate) struct InTable<'a> {
    pub(crate) table: &'a Table,
    pub(crate) key: Key,
    pub(crate) column: usize,
}

#[derive(Clone, Copy)]
enum Place<'a> {
    Own(&'a Window),
    /// With the key's window, if it had one when the list was made.
    InTable(InTable<'a>, Option<Slot<'a>>),
}

/// One of the windows that a request must fit.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a> {
    place: Place<'a>,
    pub(crate) request: WindowRequest,
    /// After [`charge_all`], the window's state after the decision.
    pub(crate) answer: WindowAnswer,
    /// The record that was charged, in a table.
    holding: Option<Holding>,
}

/// Where and when a charge was made, so that it can be changed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Receipt {
    tick: u32,
    amount: u32,
    /// In a table.
    record: Option<(Key, Holding)>,
}

/// What became of a list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Charged {
    All,
    Nothing,
    /// Nothing in the end, but some charges stood for a moment, and may have refused others.
    GivenBack,
}

impl<'a> Item<'a> {
    #[inline(always)]
    fn new(place: Place<'a>, request: WindowRequest) -> Item<'a> {
        Item {
            place,
            request,
            answer: WindowAnswer::NONE_YET,
            holding: None,
        }
    }

    #[inline(always)]
    pub(crate) fn own(window: &'a Window, request: WindowRequest) -> Item<'a> {
        Item::new(Place::Own(window), request)
    }

    /// `found` is what the table has found for the key.
    #[inline(always)]
    pub(crate) fn in_table(at: InTable<'a>, found: Option<Found<'a>>, request: WindowRequest) -> Item<'a> {
        Item::new(Place::InTable(at, found.map(|it| it.slot(at.column))), request)
    }

    /// Whether the cost fits. It charges nothing.
    #[inline(never)]
    pub(crate) fn look(&mut self) -> bool {
        self.answer = match self.place {
            Place::Own(window) => window.look(self.request),
            Place::InTable(at, slot) => (slot.and_then(|slot| slot.look(self.request)))
                .unwrap_or_else(|| at.table.look(at.key, at.column, self.request)),
        };
        self.answer.fits()
    }

    /// Like `look`, but may leave the answer as it is if the cost fits.
    #[inline(always)]
    fn fits(&mut self) -> bool {
        let open = match self.place {
            Place::Own(window) => Some((window.salted(0), window.salted(0).head())),
            Place::InTable(_, slot) => slot.and_then(Slot::open),
        };
        let has_room = open.map_or(self.request.fits(0), |(it, seen)| it.has_room(seen, self.request));
        has_room || self.look()
    }

    #[inline(always)]
    fn charge(&mut self, timer: &Timer) -> bool {
        let request = self.request;
        (self.answer, self.holding) = match self.place {
            Place::Own(window) => (window.charge(request), None),
            Place::InTable(InTable { table, key, column }, slot) => {
                if let Some(slot) = slot
                    && let Some(answer) = slot.try_charge(request)
                {
                    (answer, Some(slot.holding()))
                } else {
                    cold_path();
                    table.charge(key, column, WindowRequest::of_pairs(request.times(), request.amounts()), timer)
                }
            }
        };
        self.answer.fits()
    }

    /// It is good only if the list was charged.
    #[inline(always)]
    pub(crate) fn receipt(&self) -> Receipt {
        Receipt {
            tick: self.answer.tick(),
            amount: self.request.cost,
            record: match self.place {
                Place::Own(_) => None,
                Place::InTable(at, _) => self.holding.map(|holding| (at.key, holding)),
            },
        }
    }

    #[cold]
    fn give_back(&self, timer: &Timer) {
        match self.place {
            Place::Own(window) => self.receipt().settle_in(window, self.request, 0),
            Place::InTable(at, _) => {
                self.receipt().settle_in_table((at.table, at.column), self.request, 0, timer);
            }
        }
    }
}

/// Charges every item or none. After a refusal, some item's answer is one.
///
/// All are looked at first, so a charge is given back only if another thread came between.
#[inline(always)]
pub(crate) fn charge_all(items: &mut [Item<'_>], timer: &Timer) -> Charged {
    if let [only] = items {
        return if only.charge(timer) { Charged::All } else { Charged::Nothing };
    }
    // The first one's charge is its look.
    for at in 1..items.len() {
        if !items[at].fits() {
            return refuse(items, at, 0, timer);
        }
    }
    for at in 0..items.len() {
        if !items[at].charge(timer) {
            return refuse(items, at, at, timer);
        }
    }
    Charged::All
}

/// Gives back the first items, which have been charged, and has all but the refusing one answer.
#[inline(never)]
fn refuse(items: &mut [Item<'_>], refusing: usize, charged: usize, timer: &Timer) -> Charged {
    items[..charged].iter().for_each(|item| item.give_back(timer));
    for (_, item) in items.iter_mut().enumerate().filter(|&(at, _)| at != refusing) {
        item.look();
    }
    if charged == 0 { Charged::Nothing } else { Charged::GivenBack }
}

impl Receipt {
    /// Brings a charge in an account's window to its true amount. `present` gives the time.
    #[inline]
    pub(crate) fn settle_in(self, window: &Window, present: WindowRequest, amount: u64) {
        match present.settlement(self.amount, amount) {
            Settlement::GiveBack(surplus) => window.give_back(present, self.tick, surplus),
            Settlement::Charge(excess) => _ = window.charge(excess),
        }
    }

    /// The same in a column of a table. Nothing is given back to a key that has left its record.
    #[inline]
    pub(crate) fn settle_in_table(
        self,
        (table, column): (&Table, usize),
        present: WindowRequest,
        amount: u64,
        timer: &Timer,
    ) {
        let Some((key, holding)) = self.record else { return };
        match present.settlement(self.amount, amount) {
            Settlement::GiveBack(surplus) => table.give_back((holding, column), present, self.tick, surplus),
            Settlement::Charge(excess) => _ = table.charge(key, column, excess, timer),
        }
    }
}
