//! Charges several windows, all or nothing.

use super::{Key, Receipt, Table};
use crate::{
    time::timer::Timer,
    window::{Window, WindowAnswer, WindowRequest},
};

/// Where a window is.
#[derive(Clone, Copy)]
pub(crate) enum Place<'a> {
    Own(&'a Window),
    InTable(&'a Table, Key),
}

/// One of the windows that a request must fit.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub(crate) place: Place<'a>,
    pub(crate) request: WindowRequest,
    /// What the window said last. After [`charge_all`], its state after the decision.
    pub(crate) answer: WindowAnswer,
    /// Of a charge in a table. One in a window of its own needs only the answer's tick.
    pub(crate) receipt: Option<Receipt>,
    /// Its charge stood for a moment, and may have refused another request.
    pub(crate) given_back: bool,
}

impl<'a> Part<'a> {
    #[inline]
    pub(crate) fn new(place: Place<'a>, request: WindowRequest) -> Part<'a> {
        Part {
            place,
            request,
            answer: WindowAnswer::of_empty(request),
            receipt: None,
            given_back: false,
        }
    }

    pub(crate) fn look(&mut self) -> bool {
        self.answer = match self.place {
            Place::Own(window) => window.look(self.request),
            Place::InTable(table, key) => table.look(key, self.request),
        };
        self.answer.fits()
    }

    /// Like `look`, but may leave the answer as it is if the cost fits.
    #[inline]
    fn fits(&mut self) -> bool {
        let plainly = match self.place {
            Place::Own(window) => window.plainly_fits(self.request),
            Place::InTable(table, key) => table.plainly_fits(key, self.request),
        };
        plainly || self.look()
    }

    #[inline]
    fn charge(&mut self, timer: &Timer) -> bool {
        match self.place {
            Place::Own(window) => self.answer = window.charge(self.request),
            Place::InTable(table, key) => {
                let (answer, receipt) = table.reserve(key, self.request, timer);
                (self.answer, self.receipt) = (answer, Some(receipt));
            }
        }
        self.answer.fits()
    }

    fn give_back(&mut self) {
        let request = self.request;
        self.given_back = true;
        match (self.place, self.receipt.take()) {
            (Place::Own(window), _) => window.give_back(request, self.answer.tick(), request.cost),
            (Place::InTable(table, _), Some(receipt)) => {
                table.give_back(receipt, request, request.cost);
            }
            (Place::InTable(..), None) => {}
        }
    }
}

/// Charges every part or none, and tells which. After a refusal, some part's answer is one.
///
/// All are looked at first, so a charge is given back only if another thread came between.
#[inline]
pub(crate) fn charge_all(parts: &mut [Part<'_>], timer: &Timer) -> bool {
    // The first one's charge is its look.
    let refusing = (1..parts.len()).find(|&at| !parts[at].fits()).or_else(|| {
        let refusing = parts.iter_mut().position(|part| !part.charge(timer))?;
        parts[..refusing].iter_mut().for_each(Part::give_back);
        Some(refusing)
    });
    let Some(refusing) = refusing else {
        return true;
    };
    for at in (0..parts.len()).filter(|&at| at != refusing) {
        parts[at].look();
    }
    false
}
