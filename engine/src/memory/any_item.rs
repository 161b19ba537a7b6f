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

/// The items of one list whose meters are one word.
pub(crate) trait WordItems<'a>: Listed {
    /// Whether there can be any.
    const ARE_POSSIBLE: bool;

    fn new(make: impl FnOnce() -> WordItem<'a>) -> Self;

    fn get(&self) -> &WordItem<'a>;
}

pub(crate) type WordItem<'a> = Item<'a, WordRequest<'a>>;

impl<'a> WordItems<'a> for WordItem<'a> {
    const ARE_POSSIBLE: bool = true;

    #[inline(always)]
    fn new(make: impl FnOnce() -> Self) -> Self {
        make()
    }

    #[inline(always)]
    fn get(&self) -> &Self {
        self
    }
}

/// For a list in which every window rolls. Its items are smaller, and need not say their kind.
pub(crate) enum NoWords {}

impl<'a> WordItems<'a> for NoWords {
    const ARE_POSSIBLE: bool = false;

    fn new(_: impl FnOnce() -> WordItem<'a>) -> NoWords {
        unreachable!("this list was chosen for rolling windows")
    }

    fn get(&self) -> &WordItem<'a> {
        match *self {}
    }
}

impl Listed for NoWords {
    fn fits(&mut self) -> bool {
        match *self {}
    }

    fn charge(&mut self, _: &Timer) -> bool {
        match *self {}
    }

    fn give_back(&mut self, _: &Timer) {}

    fn look(&mut self) {}

    fn look_again(&mut self) {}
}

enum OfKind<'a, Words> {
    Rolling(Item<'a, WindowRequest>, &'a Ticks),
    Word(Words),
}

pub(crate) struct ListItem<'a, Label, Words> {
    /// What it stands for, to whoever made the list.
    pub(crate) label: Label,
    item: OfKind<'a, Words>,
}

pub(crate) type AnyItem<'a, Label> = ListItem<'a, Label, WordItem<'a>>;

macro_rules! of_either {
    ($any:expr, |$item:ident| $step:expr) => {
        match $any {
            OfKind::Rolling($item, _) => $step,
            OfKind::Word($item) => $step,
        }
    };
}

impl<'a, Label, Words: WordItems<'a>> ListItem<'a, Label, Words> {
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
            Meter::Word(meter) => OfKind::Word(Words::new(|| {
                Item::own(window, WordRequest::new(meter, ask))
            })),
        };
        ListItem { label, item }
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
            Meter::Word(meter) => OfKind::Word(Words::new(|| {
                Item::in_table(at, found, WordRequest::new(meter, ask))
            })),
        };
        ListItem { label, item }
    }

    /// `now` is the time with which it was made.
    #[inline(always)]
    pub(crate) fn report(&self, now: Now, precision: Precision<'_>) -> LayerAnswer {
        match &self.item {
            OfKind::Rolling(item, ticks) => ticks.report(item.answer, item.request, now, precision),
            OfKind::Word(word) => word.get().request.report(word.get().answer),
        }
    }

    #[inline(always)]
    pub(crate) fn receipt(&self) -> Receipt {
        match &self.item {
            OfKind::Rolling(item, _) => item.receipt(),
            OfKind::Word(word) => word.get().receipt(),
        }
    }
}

impl<Label, Words: Listed> Listed for ListItem<'_, Label, Words> {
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
