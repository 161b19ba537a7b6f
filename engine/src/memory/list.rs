//! Charges a list of windows, all or nothing. Every decision in this process ends here.

use crate::time::timer::Timer;

/// One of the windows that a request must fit.
pub(crate) trait Listed {
    /// If it does not fit, its answer is then the window's own.
    fn fits(&mut self) -> bool;

    /// Charges the cost if it fits. Either way its answer is then the window's own.
    fn charge(&mut self, timer: &Timer) -> bool;

    /// Undoes `charge`.
    fn give_back(&mut self, timer: &Timer);

    /// Makes its answer the window's own, charging nothing.
    fn look(&mut self);

    /// Asks a window that had room once more, if it may have changed.
    fn look_again(&mut self);
}

/// What became of a list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Charged {
    All,
    Nothing,
    /// Nothing in the end, but some charges stood for a moment, and may have refused others.
    GivenBack,
}

/// Charges every item or none. After a refusal, some item's answer is one.
///
/// All are looked at first, so a charge is given back only if another thread came between.
#[inline(always)]
pub(crate) fn charge_all(items: &mut [impl Listed], timer: &Timer) -> Charged {
    if let [only] = items {
        return if only.charge(timer) {
            Charged::All
        } else {
            Charged::Nothing
        };
    }
    // Each is asked, since the refusal with the longest wait is the one to report.
    let mut last_refusing = None;
    for (at, item) in items.iter_mut().enumerate() {
        if !item.fits() {
            last_refusing = Some(at);
        }
    }
    if let Some(refusing) = last_refusing {
        // The request that filled this window may have filled an earlier one after it was read.
        items[..refusing].iter_mut().for_each(Listed::look_again);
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
fn give_up(items: &mut [impl Listed], refusing: usize, timer: &Timer) -> Charged {
    items[..refusing]
        .iter_mut()
        .for_each(|item| item.give_back(timer));
    items.iter_mut().for_each(Listed::look);
    if refusing == 0 {
        Charged::Nothing
    } else {
        Charged::GivenBack
    }
}
