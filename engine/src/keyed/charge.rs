//! One key's windows under every quota.

use super::{
    Refused, Shared,
    quotas::{Counted, Quotas},
};
use crate::{
    Usage,
    memory::list::{Charged, InTable, Item, Receipt, charge_all},
    sync::live::Lease,
    table::{Found, Key},
    time::{ticks::Now, timer::Grain},
    value::choice::Choice,
};
use smallvec::SmallVec;
use std::sync::Arc;

/// In the order of the quotas.
type Items<'a> = SmallVec<[Item<'a>; 4]>;
pub(super) type Receipts = SmallVec<[Receipt; 2]>;

/// Who asks for a charge.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Asker {
    Anyone,
    /// What it gives back it would only hear of itself, and ask again without end.
    #[cfg(feature = "wait")]
    FirstWaiter,
}

/// The window that is reported, which is a refusal if there is one.
#[inline(always)]
fn reported(quotas: &[Counted], items: &[Item<'_>], now: Now) -> Result<Usage, Refused> {
    let (quota, item) = match (quotas, items) {
        ([quota], [item]) => (quota, item),
        _ => {
            let mut choice = Choice::new(0);
            for (at, (quota, item)) in quotas.iter().zip(items).enumerate() {
                let room = item.request.limit.saturating_sub(item.answer.used());
                choice.offer(
                    room.into(),
                    quota.ticks.wait_in_tenths(item.answer, item.request, now),
                    false,
                    at,
                );
            }
            (&quotas[choice.chosen], &items[choice.chosen])
        }
    };
    let usage = quota.ticks.in_seconds(item.answer, item.request, now).usage;
    if item.answer.fits() {
        return Ok(usage);
    }
    Err(Refused {
        wait: quota.ticks.wait_in_tenths(item.answer, item.request, now),
        period_seconds: quota.ticks.period().seconds(),
        usage,
    })
}

impl Quotas {
    #[inline(always)]
    fn now(&self) -> Now {
        self.common.timer.read(Grain::Tenth)
    }

    /// Adds an item for each quota.
    #[inline(always)]
    fn list<'a>(&'a self, key: Key, cost: u32, now: Now, items: &mut Items<'a>) {
        let mut last: Option<(&Counted, Option<Found<'_>>)> = None;
        for quota in &self.list {
            let found = match last {
                Some((before, found)) if Arc::ptr_eq(&before.table, &quota.table) => found,
                _ => last.insert((quota, quota.table.glance(key))).1,
            };
            let own = self
                .own_limits()
                .and_then(|own| own.get(key, quota.ticks.period()));
            let request = quota
                .ticks
                .request(now, own.unwrap_or(quota.quota.limit()), cost.into());
            let (table, column) = (&*quota.table, quota.column);
            items.push(Item::in_table(
                InTable { table, key, column },
                found,
                request,
            ));
        }
    }

    #[inline(always)]
    fn charge_items(
        &self,
        (quotas, items): (&[Counted], &mut [Item<'_>]),
        (key, now, asker): (Key, Now, Asker),
        receipts: Option<&mut Receipts>,
    ) -> Result<Usage, Refused> {
        match charge_all(items, &self.common.timer) {
            Charged::All => receipts
                .into_iter()
                .for_each(|all| items.iter().for_each(|it| all.push(it.receipt()))),
            Charged::GivenBack if asker == Asker::Anyone => self.common.room_was_made(Some(key)),
            _ => {}
        }
        reported(quotas, items, now)
    }
}

impl Shared {
    /// Charges the cost under every quota or none.
    #[inline(always)]
    pub(super) fn check(&self, key: Key, cost: u32, asker: Asker) -> Result<Usage, Refused> {
        self.charge(
            key,
            cost,
            asker,
            None,
            #[inline(always)]
            |result, quotas| {
                self.quotas.end(quotas);
                result
            },
        )
    }

    /// As `check`, and gives `then` the quotas that were in force. `receipts` gets one for each.
    #[inline(always)]
    pub(super) fn charge<T>(
        &self,
        key: Key,
        cost: u32,
        asker: Asker,
        receipts: Option<&mut Receipts>,
        then: impl FnOnce(Result<Usage, Refused>, Lease<Quotas>) -> T,
    ) -> T {
        let lease = self.quotas.lease();
        let quotas: &Quotas = &lease;
        let Some(only) = &quotas.only else {
            return self.charge_any_list(lease, key, cost, asker, receipts, then);
        };
        let (table, column) = (&*only.table, 0);
        let (now, found) = (quotas.now(), table.glance(key));
        let request = only.ticks.request(now, only.quota.limit(), cost.into());
        let mut items = [Item::in_table(
            InTable { table, key, column },
            found,
            request,
        )];
        let list = (std::slice::from_ref(only), &mut items[..]);
        then(
            quotas.charge_items(list, (key, now, asker), receipts),
            lease,
        )
    }

    #[inline(never)]
    fn charge_any_list<T>(
        &self,
        quotas: Lease<Quotas>,
        key: Key,
        cost: u32,
        asker: Asker,
        receipts: Option<&mut Receipts>,
        then: impl FnOnce(Result<Usage, Refused>, Lease<Quotas>) -> T,
    ) -> T {
        let (result, quotas) = self.with_list(quotas, key, cost, |quotas, items, now| {
            quotas.charge_items((&quotas.list, items), (key, now, asker), receipts)
        });
        then(result, quotas)
    }

    /// What each quota would say, and which of them a charge would report. It charges nothing.
    pub(super) fn look(&self, key: Key, cost: u32) -> (Vec<Usage>, Result<Usage, Refused>) {
        let look = |quotas: &Quotas, items: &mut [Item<'_>], now| {
            items.iter_mut().for_each(Item::look);
            let usages = quotas
                .list
                .iter()
                .zip(&*items)
                .map(|(it, item)| it.ticks.in_seconds(item.answer, item.request, now).usage);
            (usages.collect(), reported(&quotas.list, items, now))
        };
        self.with_list(self.quotas.lease(), key, cost, look).0
    }

    #[inline(always)]
    fn with_list<T>(
        &self,
        mut quotas: Lease<Quotas>,
        key: Key,
        cost: u32,
        then: impl FnOnce(&Quotas, &mut [Item<'_>], Now) -> T,
    ) -> (T, Lease<Quotas>) {
        loop {
            let (now, mut items) = (quotas.now(), Items::new());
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
