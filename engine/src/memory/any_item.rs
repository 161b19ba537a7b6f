//! An item of a list in which windows of different kinds may stand together.

use super::{
    item::{InTable, Item},
    list::Listed,
    receipt::Receipt,
};
use crate::{
    meter::{
        Ask, Meter, WordRequest,
        rolling::{Precision, Ticks, Window, WindowRequest},
    },
    table::Found,
    time::{ticks::Now, timer::Timer},
    value::usage::LayerAnswer,
};

enum OfKind<'a> {
    Rolling(Item<'a, WindowRequest>, &'a Ticks),
    Word(Item<'a, WordRequest<'a>>),
}

pub(crate) struct AnyItem<'a, Label> {
    /// What it stands for, to whoever made the list.
    pub(crate) label: Label,
    item: OfKind<'a>,
}

macro_rules! of_either {
    ($any:expr, |$item:ident| $step:expr) => {
        match $any {
            OfKind::Rolling($item, _) => $step,
            OfKind::Word($item) => $step,
        }
    };
}

impl<'a, Label> AnyItem<'a, Label> {
    /// `skew` is added to a rolling window's time.
    #[inline(always)]
    pub(crate) fn own(
        label: Label,
        meter: Meter<'a>,
        (window, skew): (&'a Window, u32),
        ask: Ask<'a>,
        now: Now,
    ) -> Self {
        let item = match meter {
            Meter::Rolling(ticks) => {
                let request = ticks.request(now, ask.limit, ask.cost).later_by(skew);
                OfKind::Rolling(Item::own(window, request), ticks)
            }
            Meter::Word(meter) => OfKind::Word(Item::own(window, WordRequest::new(meter, ask))),
        };
        AnyItem { label, item }
    }

    #[inline(always)]
    pub(crate) fn in_table(
        label: Label,
        meter: Meter<'a>,
        (at, found): (InTable<'a>, Option<Found<'a>>),
        ask: Ask<'a>,
        now: Now,
    ) -> Self {
        let item = match meter {
            Meter::Rolling(ticks) => {
                let request = ticks.request(now, ask.limit, ask.cost);
                OfKind::Rolling(Item::in_table(at, found, request), ticks)
            }
            Meter::Word(meter) => {
                OfKind::Word(Item::in_table(at, found, WordRequest::new(meter, ask)))
            }
        };
        AnyItem { label, item }
    }

    /// `now` is the time with which it was made.
    #[inline(always)]
    pub(crate) fn report(&self, now: Now, precision: Precision<'_>) -> LayerAnswer {
        match &self.item {
            OfKind::Rolling(item, ticks) => ticks.report(item.answer, item.request, now, precision),
            OfKind::Word(item) => item.request.report(item.answer),
        }
    }

    #[inline(always)]
    pub(crate) fn receipt(&self) -> Receipt {
        of_either!(&self.item, |item| item.receipt())
    }
}

impl<Label> Listed for AnyItem<'_, Label> {
    #[inline(always)]
    fn fits(&mut self) -> bool {
        of_either!(&mut self.item, |item| item.fits())
    }

    #[inline(always)]
    fn charge(&mut self, timer: &Timer) -> bool {
        of_either!(&mut self.item, |item| item.charge(timer))
    }

    fn give_back(&mut self, timer: &Timer) {
        of_either!(&mut self.item, |item| item.give_back(timer));
    }

    #[inline]
    fn look(&mut self) {
        of_either!(&mut self.item, |item| item.look());
    }

    #[inline]
    fn look_again(&mut self) {
        of_either!(&mut self.item, |item| item.look_again());
    }
}
