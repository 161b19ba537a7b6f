//! One of the windows that a request must fit, and how far its charge has come.

use super::{list::Listed, receipt::Receipt};
use crate::{
    meter::{
        MeterRequest,
        rolling::{Head, Offer, Salted, Swap, Window},
    },
    sync::cold_path,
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
enum Location<'a> {
    Own(&'a Window),
    /// The fields of an [`InTable`], which would be copied as a block. The processor stalls on a
    /// block whose fields it has only just written.
    InTable {
        table: &'a Table,
        key: Key,
        column: usize,
        /// The key's record, if that has been found.
        holding: Option<Holding>,
    },
}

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

#[derive(Clone, Copy)]
pub(crate) struct Item<'a, M: MeterRequest> {
    location: Location<'a>,
    progress: Progress<'a>,
    pub(crate) request: M,
    /// After [`charge_all`](super::list::charge_all), the window's state after the decision. In a
    /// refused list, that holds of the windows that fit only after a [`look`](Listed::look).
    pub(crate) answer: M::Answer,
}

impl<'a, M: MeterRequest> Item<'a, M> {
    /// Works out all that the window's head tells, if that is at hand.
    #[inline(always)]
    fn new(location: Location<'a>, open: Option<(Salted<'a>, Head)>, request: M) -> Self {
        let (offer, unanswered) = match open {
            Some((window, seen)) => (request.offer(window, seen), Progress::Seen(window, seen)),
            None => (None, Progress::Unknown),
        };
        let (progress, answer) = match offer {
            Some(Offer::Room(answer, swap)) => (Progress::Offered(swap), answer),
            Some(Offer::Full(refusal)) => (Progress::Looked, refusal),
            None => (unanswered, request.provisional()),
        };
        Item {
            location,
            progress,
            request,
            answer,
        }
    }

    #[inline(always)]
    pub(crate) fn own(window: &'a Window, request: M) -> Self {
        Item::new(Location::Own(window), Some(window.open()), request)
    }

    /// `found` is what a [glance](Table::glance) has shown of the key.
    #[inline(always)]
    pub(crate) fn in_table(at: InTable<'a>, found: Option<Found<'a>>, request: M) -> Self {
        let InTable { table, key, column } = at;
        let open = match found {
            Some(found) => found.slot(column).open(),
            None => None,
        };
        let location = Location::InTable {
            table,
            key,
            column,
            holding: found.map(Found::holding),
        };
        Item::new(location, open, request)
    }

    /// It is good only if the list was charged.
    #[inline(always)]
    pub(crate) fn receipt(&self) -> Receipt {
        Receipt {
            stub: self.request.stub(self.answer),
            record: match self.location {
                Location::Own(_) => None,
                Location::InTable { key, holding, .. } => holding.map(|holding| (key, holding)),
            },
        }
    }

    #[inline(always)]
    fn keep(&mut self, answer: M::Answer) -> bool {
        (self.answer, self.progress) = (answer, Progress::Looked);
        M::fits(answer)
    }
}

impl<M: MeterRequest> Listed for Item<'_, M> {
    #[inline]
    fn look(&mut self) {
        let request = self.request;
        let anew = || match self.location {
            Location::Own(window) => window.look(request),
            Location::InTable {
                table, key, column, ..
            } => table.look(key, column, request),
        };
        self.keep(match self.progress {
            Progress::Looked => return,
            Progress::Offered(_) => request.without(self.answer),
            Progress::Seen(window, seen) => request.try_look(window, seen).unwrap_or_else(anew),
            Progress::Unknown => anew(),
        });
    }

    #[inline]
    fn look_again(&mut self) {
        let stands = match self.progress {
            Progress::Offered(swap) => swap.is_current(),
            Progress::Seen(window, seen) => window.head() == seen,
            Progress::Looked => !M::fits(self.answer),
            Progress::Unknown => false,
        };
        if !stands {
            self.progress = Progress::Unknown;
            self.look();
        }
    }

    #[inline(always)]
    fn fits(&mut self) -> bool {
        if let Progress::Offered(_) = self.progress {
            return true;
        }
        cold_path();
        match self.progress {
            Progress::Looked => {}
            Progress::Seen(_, head) if self.request.is_sure_to_fit(head) => return true,
            _ => self.look(),
        }
        M::fits(self.answer)
    }

    #[inline(always)]
    fn charge(&mut self, timer: &Timer) -> bool {
        if let Progress::Offered(swap) = self.progress
            && swap.make()
        {
            return true;
        }
        cold_path();
        let request = self.request;
        match self.progress {
            Progress::Looked if !M::fits(self.answer) => return false,
            Progress::Seen(window, seen) => {
                if let Some(answer) = charge_unoffered(window, seen, request.copied()) {
                    return self.keep(answer);
                }
            }
            _ => {}
        }
        let answer = match &mut self.location {
            Location::Own(window) => charge_own(window, request.copied()),
            Location::InTable {
                table,
                key,
                column,
                holding,
            } => {
                let (answer, charged) =
                    table.charge_again(*key, *holding, *column, request.copied(), timer);
                *holding = charged;
                answer
            }
        };
        self.keep(answer)
    }

    #[cold]
    fn give_back(&mut self, timer: &Timer) {
        match self.location {
            Location::Own(window) => self.receipt().settle_in(window, self.request, 0),
            Location::InTable { table, column, .. } => {
                (self.receipt()).settle_in_table((table, column), self.request, 0, timer);
            }
        }
        self.keep(self.request.without(self.answer));
    }
}

#[cold]
#[inline(never)]
fn charge_unoffered<M: MeterRequest>(
    window: Salted<'_>,
    seen: Head,
    request: M,
) -> Option<M::Answer> {
    request.try_charge_unoffered(window, seen)
}

#[cold]
#[inline(never)]
fn charge_own<M: MeterRequest>(window: &Window, request: M) -> M::Answer {
    window.charge(request)
}
