//! Charges a list of windows, all or nothing. Every decision in this process ends here.

use crate::{
    meter::rolling::{
        Half, Head, Offer, Salted, Settlement, Swap, Window, WindowAnswer, WindowRequest,
    },
    table::{Found, Holding, Key, Table},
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
    /// With the key's record, if that has been found.
    InTable(InTable<'a>, Option<Holding>),
}

/// How far an item has come.
#[derive(Clone, Copy)]
enum Progress<'a> {
    /// The answer holds once this swap is made.
    Offered(Swap<'a>),
    /// The answer is what the window has said without a charge.
    Looked,
    /// There is no answer yet, since this head alone cannot give one.
    Seen(Salted<'a>, Head),
    Unknown,
}

/// One of the windows that a request must fit.
#[derive(Clone, Copy)]
pub(crate) struct Item<'a, Label = ()> {
    /// What it stands for, to whoever made the list.
    pub(crate) label: Label,
    place: Place<'a>,
    progress: Progress<'a>,
    pub(crate) request: WindowRequest,
    /// After [`charge_all`], the window's state after the decision. In a refused list, that holds
    /// of the windows that fit only after a [`look`](Self::look).
    pub(crate) answer: WindowAnswer,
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
    /// Works out all that the window's head tells, if that is at hand.
    #[inline(always)]
    fn new(place: Place<'a>, open: Option<(Salted<'a>, Head)>, request: WindowRequest) -> Item<'a> {
        let (offer, unanswered) = match open {
            Some((window, seen)) => (window.offer(seen, request), Progress::Seen(window, seen)),
            None => (None, Progress::Unknown),
        };
        let (progress, answer) = match offer {
            Some(Offer::Room(answer, swap)) => (Progress::Offered(swap), answer),
            Some(Offer::Full(refusal)) => (Progress::Looked, refusal),
            None => (unanswered, WindowAnswer::provisional(request)),
        };
        Item {
            label: (),
            place,
            progress,
            request,
            answer,
        }
    }

    #[inline(always)]
    pub(crate) fn own(window: &'a Window, request: WindowRequest) -> Item<'a> {
        Item::new(Place::Own(window), Some(window.open()), request)
    }

    /// `found` is what a [glance](Table::glance) has shown of the key.
    #[inline(always)]
    pub(crate) fn in_table(
        at: InTable<'a>,
        found: Option<Found<'a>>,
        request: WindowRequest,
    ) -> Item<'a> {
        let open = match found {
            Some(found) => found.slot(at.column).open(),
            None => None,
        };
        Item::new(Place::InTable(at, found.map(Found::holding)), open, request)
    }

    #[inline(always)]
    pub(crate) fn with_label<Label>(self, label: Label) -> Item<'a, Label> {
        let Item {
            place,
            progress,
            request,
            answer,
            ..
        } = self;
        Item {
            label,
            place,
            progress,
            request,
            answer,
        }
    }
}

impl<Label> Item<'_, Label> {
    /// Makes the answer the window's own, charging nothing.
    #[inline]
    pub(crate) fn look(&mut self) {
        let request = self.request;
        let anew = || match self.place {
            Place::Own(window) => window.look(request),
            Place::InTable(at, _) => at.table.look(at.key, at.column, request),
        };
        self.answer = match self.progress {
            Progress::Looked => return,
            Progress::Offered(_) => self.answer.without(request.cost),
            Progress::Seen(window, seen) => window.try_look(seen, request).unwrap_or_else(anew),
            Progress::Unknown => anew(),
        };
        self.progress = Progress::Looked;
    }

    /// If it does not fit, the answer is then the window's own.
    #[inline(always)]
    fn fits(&mut self) -> bool {
        match self.progress {
            Progress::Offered(_) => return true,
            Progress::Looked => {}
            Progress::Seen(_, head) if head.is_sure_to_fit(self.request) => return true,
            _ => self.look(),
        }
        self.answer.fits()
    }

    #[inline(always)]
    fn charge(&mut self, timer: &Timer) -> bool {
        let (time, amounts) = self.request.halves();
        match self.progress {
            Progress::Offered(swap) if swap.make() => return true,
            Progress::Looked if !self.answer.fits() => return false,
            Progress::Seen(window, seen) => {
                if let Some(answer) = charge_by_ring(window, seen, time, amounts) {
                    self.answer = answer;
                    return answer.fits();
                }
            }
            _ => {}
        }
        match &mut self.place {
            Place::Own(window) => self.answer = charge_own(window, time, amounts),
            Place::InTable(InTable { table, key, column }, holding) => {
                let (answer, charged) =
                    table.charge_again(*key, *holding, *column, time, amounts, timer);
                (self.answer, *holding) = (answer, charged);
            }
        }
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
                Place::InTable(at, holding) => holding.map(|holding| (at.key, holding)),
            },
        }
    }

    #[cold]
    fn give_back(&mut self, timer: &Timer) {
        match self.place {
            Place::Own(window) => self.receipt().settle_in(window, self.request, 0),
            Place::InTable(at, _) => {
                self.receipt()
                    .settle_in_table((at.table, at.column), self.request, 0, timer);
            }
        }
        self.answer = self.answer.without(self.request.cost);
        self.progress = Progress::Looked;
    }
}

#[cold]
#[inline(never)]
fn charge_by_ring(
    window: Salted<'_>,
    seen: Head,
    time: Half,
    amounts: Half,
) -> Option<WindowAnswer> {
    window.try_charge_by_ring(seen, WindowRequest::of_halves(time, amounts))
}

#[cold]
#[inline(never)]
fn charge_own(window: &Window, time: Half, amounts: Half) -> WindowAnswer {
    window.charge(WindowRequest::of_halves(time, amounts))
}

/// Charges every item or none. After a refusal, some item's answer is one.
///
/// All are looked at first, so a charge is given back only if another thread came between.
#[inline(always)]
pub(crate) fn charge_all<Label>(items: &mut [Item<'_, Label>], timer: &Timer) -> Charged {
    if let [only] = items {
        return if only.charge(timer) {
            Charged::All
        } else {
            Charged::Nothing
        };
    }
    // Each is asked, since the refusal with the longest wait is the one to report.
    let mut all_fit = true;
    for item in &mut *items {
        all_fit &= item.fits();
    }
    if !all_fit {
        return Charged::Nothing;
    }
    for at in 0..items.len() {
        if !items[at].charge(timer) {
            return give_up(items, at, timer);
        }
    }
    Charged::All
}

/// Gives back the charges before the item that has refused after all.
#[cold]
fn give_up<Label>(items: &mut [Item<'_, Label>], refusing: usize, timer: &Timer) -> Charged {
    items[..refusing]
        .iter_mut()
        .for_each(|item| item.give_back(timer));
    items[refusing].progress = Progress::Looked;
    items.iter_mut().for_each(Item::look);
    if refusing == 0 {
        Charged::Nothing
    } else {
        Charged::GivenBack
    }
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
        let Some((key, holding)) = self.record else {
            return;
        };
        match present.settlement(self.amount, amount) {
            Settlement::GiveBack(surplus) => {
                table.give_back((holding, column), present, self.tick, surplus)
            }
            Settlement::Charge(excess) => _ = table.charge(key, column, excess, timer),
        }
    }
}
