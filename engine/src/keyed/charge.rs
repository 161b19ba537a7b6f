//! One key's windows under every quota.

use super::{
    Refused, Shared,
    quotas::{Counted, Quotas},
};
use crate::{
    Kind, Usage,
    memory::{
        InTable, Item, Keeper, ListItem, NoWords, Receipt, WordItem, WordItems,
        list::{Charged, Listed, charge_all},
    },
    meter::{Ask, Metering, Size, WordMeter, WordRequest, in_flight::InFlight, rolling::Precision},
    sync::live::Lease,
    table::{Found, Key},
    time::{ticks::Now, timer::Grain},
    value::{
        choice::Choice,
        usage::{LayerAnswer, Wait},
    },
};
use smallvec::SmallVec;
use std::sync::Arc;

type Listing<'a, W = WordItem<'a>> = ListItem<'a, &'a Counted, W>;
/// Both are in the order of the quotas.
type Items<'a, W> = SmallVec<[Listing<'a, W>; 4]>;
pub(super) type Receipts = SmallVec<[Receipt; 2]>;

/// Who asks for a charge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Asker {
    Anyone,
    /// What it gives back it would only hear of itself, and ask again without end.
    #[cfg(feature = "wait")]
    FirstWaiter,
}

impl Counted {
    #[inline(always)]
    fn reported(&self, answer: LayerAnswer, pause: Wait) -> Reported {
        let result = Refused::unless_it_fits(answer, self.period, pause);
        (result, self.seconds)
    }

    /// For a quota in the first column of its table.
    #[inline(always)]
    fn window_of(&self, key: Key) -> (InTable<'_>, Option<Found<'_>>) {
        let (table, column) = (&*self.table, 0);
        (InTable { table, key, column }, table.glance(key))
    }
}

/// The window that is reported, which is a refusal if there is one, and its length in seconds.
pub(super) type Reported = (Result<Usage, Refused>, u32);

/// For what a call has written to memory. The paths without a call can then keep theirs in registers.
#[inline(always)]
fn by_fields((result, seconds): &Reported) -> Reported {
    let result = match result {
        Ok(usage) => Ok(Usage { ..*usage }),
        Err(refused) => Err(refused.by_fields()),
    };
    (result, *seconds)
}

#[inline(always)]
fn reported<'a, W: WordItems<'a>>(items: &[Listing<'a, W>], now: Now, pause: Wait) -> Reported {
    let mut choice = Choice::new(&items[0]);
    for item in items {
        let answer = item.report(now, Precision::Tenth);
        choice.offer(answer.usage.remaining(), answer.wait, false, item);
    }
    let answer = choice.chosen.report(now, Precision::Tenth);
    choice.chosen.label.reported(answer, pause)
}

impl Quotas {
    /// What is left of the key's pause.
    #[inline(always)]
    fn pause(&self, key: Key) -> Option<Wait> {
        self.pauses.as_ref()?.left(key, &self.common.timer)
    }

    /// Adds an item for each quota.
    #[inline(always)]
    fn list<'a, W: WordItems<'a>>(
        &'a self,
        key: Key,
        cost: u64,
        now: Now,
        items: &mut Items<'a, W>,
    ) {
        let mut last: Option<(&Counted, Option<Found<'_>>)> = None;
        for counted in &self.list {
            let found = match last {
                Some((before, found)) if Arc::ptr_eq(&before.table, &counted.table) => found,
                _ => last.insert((counted, counted.table.glance(key))).1,
            };
            let mut ask = Ask::new(&self.common.timer, counted.quota.limit(), cost);
            if W::ARE_POSSIBLE
                && let Some(own) =
                    (self.own_limits()).and_then(|own| own.get(key, counted.quota.kind()))
            {
                ask.limit = own.limit();
                if let Kind::Bucket { burst, .. } = own.kind() {
                    ask.size = Size::Own(burst);
                }
            }
            let (table, column) = (&*counted.table, counted.column);
            let at = (InTable { table, key, column }, found);
            items.push(ListItem::in_table(
                counted,
                counted.metering.meter(),
                at,
                ask,
                now,
            ));
        }
    }

    /// Frees the place that a charge has taken under the quota on requests in flight.
    pub(super) fn free_place(&self, in_flight: &Counted, receipt: Receipt, key: Key, asker: Asker) {
        receipt.free(Keeper::Table(&in_flight.table, in_flight.column));
        if asker == Asker::Anyone {
            self.common.room_was_made(Some(key));
        }
    }

    /// For the only quota, if its meter is one word.
    #[inline(always)]
    fn charge_word(
        &self,
        (only, meter): (&Counted, &impl WordMeter),
        (key, cost, asker): (Key, u64, Asker),
        receipts: Option<&mut Receipts>,
    ) -> Reported {
        let (at, found) = only.window_of(key);
        let ask = Ask::new(&self.common.timer, only.quota.limit(), cost);
        let request = WordRequest::new(
            meter,
            Ask {
                size: Size::OfTheRule,
                ..ask
            },
        );
        let mut items = [Item::in_table(at, found, request)];
        if charge_all(&mut items, &self.common.timer) == Charged::All {
            match receipts {
                Some(all) => all.push(items[0].receipt()),
                None if only.metering.is_in_flight() => {
                    self.free_place(only, items[0].receipt(), key, asker)
                }
                None => {}
            }
        }
        only.reported(request.report(items[0].answer), Wait::NONE)
    }

    #[inline(always)]
    fn charge_items<'a, W: WordItems<'a>>(
        &self,
        items: &mut [Listing<'a, W>],
        (key, now, asker): (Key, Now, Asker),
        receipts: Option<&mut Receipts>,
    ) -> Reported {
        if let Some(pause) = self.pause(key) {
            items.iter_mut().for_each(Listed::look);
            return reported(items, now, pause);
        }
        match (
            charge_all(items, &self.common.timer),
            receipts,
            self.in_flight,
        ) {
            (Charged::All, Some(all), _) => items.iter().for_each(|it| all.push(it.receipt())),
            (Charged::All, None, Some(at)) => {
                self.free_place(items[at].label, items[at].receipt(), key, asker)
            }
            (Charged::GivenBack, ..) if asker == Asker::Anyone => {
                self.common.room_was_made(Some(key))
            }
            _ => {}
        }
        reported(items, now, Wait::NONE)
    }

    /// For the only quota, if it is a calendar's or on requests in flight.
    #[inline(never)]
    fn charge_other_kind(
        &self,
        what: (Key, u64, Asker),
        receipts: Option<&mut Receipts>,
    ) -> Reported {
        let only = &self.list[0];
        match &only.metering {
            Metering::Calendar(calendar) => self.charge_word((only, &**calendar), what, receipts),
            _ => self.charge_word((only, &InFlight), what, receipts),
        }
    }

    #[inline(never)]
    fn charge_rolling_list(
        &self,
        (key, cost, asker): (Key, u64, Asker),
        receipts: Option<&mut Receipts>,
    ) -> Reported {
        let (now, mut items) = (
            self.common.timer.read(Grain::Tenth),
            Items::<NoWords>::new(),
        );
        self.list(key, cost, now, &mut items);
        self.charge_items(&mut items, (key, now, asker), receipts)
    }
}

impl Shared {
    /// Charges the cost, which is at least 1, under every quota or none. A place is freed at once.
    #[inline(always)]
    pub(super) fn check(&self, key: Key, cost: u64, asker: Asker) -> Result<Usage, Refused> {
        let ((result, _), quotas) = self.charge(key, cost, asker, None);
        self.quotas.end(quotas);
        result
    }

    /// As `check`, with the quotas that were in force. `receipts` gets one for each quota, and with
    /// that the place.
    #[inline(always)]
    pub(super) fn charge(
        &self,
        key: Key,
        cost: u64,
        asker: Asker,
        receipts: Option<&mut Receipts>,
    ) -> (Reported, Lease<Quotas>) {
        let lease = self.quotas.lease();
        let quotas: &Quotas = &lease;
        let what = (key, cost, asker);
        let reported = match quotas.only.as_ref().map(|only| (only, &only.metering)) {
            Some((only, Metering::Rolling(ticks))) => {
                let timer = &quotas.common.timer;
                let (now, (at, found)) = (timer.read(Grain::Tenth), only.window_of(key));
                let request = ticks.request(now, only.quota.limit(), cost);
                let mut items = [Item::in_table(at, found, request)];
                if let (Charged::All, Some(all)) = (charge_all(&mut items, timer), receipts) {
                    all.push(items[0].receipt());
                }
                let answer = ticks.report(items[0].answer, request, now, Precision::Tenth);
                only.reported(answer, Wait::NONE)
            }
            Some((only, Metering::Bucket(bucket))) => {
                quotas.charge_word((only, bucket), what, receipts)
            }
            Some(_) => by_fields(&quotas.charge_other_kind(what, receipts)),
            None if quotas.only_rolls => by_fields(&quotas.charge_rolling_list(what, receipts)),
            None => {
                let (reported, lease) = self.charge_any_list(lease, what, receipts);
                return (by_fields(&reported), lease);
            }
        };
        (reported, lease)
    }

    #[inline(never)]
    fn charge_any_list(
        &self,
        quotas: Lease<Quotas>,
        (key, cost, asker): (Key, u64, Asker),
        receipts: Option<&mut Receipts>,
    ) -> (Reported, Lease<Quotas>) {
        self.with_list(quotas, key, cost, |quotas, items, now| {
            quotas.charge_items(items, (key, now, asker), receipts)
        })
    }

    /// What each quota would say, and which of them a charge would report but for a pause. It charges
    /// nothing.
    pub(super) fn look(&self, key: Key, cost: u64) -> (Vec<Usage>, Result<Usage, Refused>) {
        let look = |_: &Quotas, items: &mut [Listing<'_>], now| {
            items.iter_mut().for_each(Listed::look);
            let usages = items
                .iter()
                .map(|it| it.report(now, Precision::Tenth).usage);
            (usages.collect(), reported(items, now, Wait::NONE).0)
        };
        self.with_list(self.quotas.lease(), key, cost, look).0
    }

    #[inline(always)]
    fn with_list<T>(
        &self,
        mut quotas: Lease<Quotas>,
        key: Key,
        cost: u64,
        then: impl FnOnce(&Quotas, &mut [Listing<'_>], Now) -> T,
    ) -> (T, Lease<Quotas>) {
        loop {
            let (now, mut items) = (quotas.common.timer.read(Grain::Tenth), Items::new());
            quotas.list(key, cost, now, &mut items);
            // Old quotas without an own limit that has since been removed may never have held.
            if quotas.own_limits().is_none() || self.quotas.is_current(&quotas) {
                let result = then(&quotas, &mut items, now);
                drop(items);
                return (result, quotas);
            }
            drop(items);
            quotas = self.quotas.lease();
        }
    }
}
