//! From a request's charges to their windows, and back to answers.

use super::{
    HomedPolicy, MemoryStore, OwnId, OwnWindows, Windows,
    list::{Charged, InTable, Item, Receipt, charge_all},
};
use crate::{
    By,
    policy::{Charge, Grant, Resolved, Rule, RuleId},
    table::{Key, Table},
    time::{
        ticks::{Now, Ticks},
        timer::Grain,
    },
    value::{id::Id, usage::LayerAnswer},
};
use siphasher::sip128::Hasher128;
use smallvec::SmallVec;
use std::{hash::Hasher, net::IpAddr};

/// A list this long takes no allocation: 32 named limits, the action and the account.
const INLINE_CHARGES: usize = 34;

/// The account that step 3 charges.
#[derive(Clone, Copy)]
pub(crate) struct Payer<'a> {
    pub(crate) name: &'a Id,
    pub(crate) windows: &'a OwnWindows,
    pub(crate) grant: Grant,
}

/// An amount that one named limit has reserved.
#[derive(Clone, Copy)]
pub(crate) struct Held {
    /// That of the limit's home.
    serial: u32,
    receipt: Receipt,
}

/// Hears of each charge of a list in turn, after the decision.
pub(crate) trait Listener {
    fn hear(&mut self, rule: &Rule, answer: LayerAnswer);

    /// For each shadow that an admitted request did not fit.
    #[allow(dead_code)]
    fn would_deny(&mut self, _: &Rule) {}

    /// For each amount that an admitted request has reserved.
    #[inline(always)]
    fn hold(&mut self, _: Held) {}
}

/// What an item of a list stands for.
#[derive(Clone, Copy)]
struct Label<'a> {
    rule: &'a Rule,
    ticks: &'a Ticks,
    /// That of a named limit's home.
    serial: u32,
}

impl<'a> Label<'a> {
    #[inline(always)]
    fn new(Charge { rule, .. }: Charge<'a>, ticks: &'a Ticks, serial: u32) -> Label<'a> {
        Label {
            rule,
            ticks,
            serial,
        }
    }

    #[inline(always)]
    fn in_account(
        self,
        own: &'a OwnWindows,
        id: OwnId,
        charge: Charge<'_>,
        now: Now,
    ) -> Item<'a, Label<'a>> {
        let request = self.ticks.request(now, charge.limit, charge.amount);
        Item::own(own.get_or_insert(id), own.in_own_time(id, request)).with_label(self)
    }

    #[inline(always)]
    fn in_table(
        self,
        table: &'a Table,
        key: Key,
        charge: Charge<'_>,
        now: Now,
    ) -> Item<'a, Label<'a>> {
        let request = self.ticks.request(now, charge.limit, charge.amount);
        Item::in_table(
            InTable {
                table,
                key,
                column: 0,
            },
            table.glance(key),
            request,
        )
        .with_label(self)
    }
}

#[inline(always)]
fn tell(listener: &mut impl Listener, items: &[Item<'_, Label<'_>>], charged: Charged, now: Now) {
    for item in items {
        let (label, serial) = (item.label, item.label.serial);
        listener.hear(
            label.rule,
            label.ticks.in_seconds(item.answer, item.request, now),
        );
        if charged == Charged::All && label.rule.amount.is_some() {
            let receipt = item.receipt();
            listener.hold(Held { serial, receipt });
        }
    }
}

impl MemoryStore {
    /// Step 1. `None` if the address is exempt.
    #[inline(always)]
    pub(crate) fn charge_address(
        &self,
        homed: &HomedPolicy,
        address: &IpAddr,
    ) -> Option<LayerAnswer> {
        let charge = homed.policy.address_charge(address)?;
        let now = self.timer.read(Grain::Second);
        let (table, key) = (&self.addresses, self.address_key(address));
        let found = table.glance(key);
        let ticks = Ticks::of_minute(homed.policy.is_strict());
        let request = ticks.request(now, charge.limit, charge.amount);
        let mut items = [Item::in_table(
            InTable {
                table,
                key,
                column: 0,
            },
            found,
            request,
        )];
        charge_all(&mut items, &self.timer);
        Some(ticks.in_seconds(items[0].answer, items[0].request, now))
    }

    /// Step 3. The clock is read anew, since finding the account may have taken any time.
    ///
    /// `IS_SHORT` promises that the request meets no rule but the account,
    /// so that its list can stay in registers.
    #[inline(always)]
    pub(crate) fn charge<const IS_SHORT: bool>(
        &self,
        homed: &HomedPolicy,
        request: Resolved<'_>,
        payer: Option<Payer<'_>>,
        listener: &mut impl Listener,
    ) {
        let minute = &Ticks::of_minute(homed.policy.is_strict());
        let grant = payer.map(|payer| payer.grant);
        if IS_SHORT {
            if let Some(payer) = payer
                && let Some(charge) = request.account_charge(payer.grant)
            {
                let (now, label) = (
                    self.timer.read(Grain::Second),
                    Label::new(charge, minute, 0),
                );
                let mut items = [label.in_account(payer.windows, OwnId::ACCOUNT, charge, now)];
                let charged = charge_all(&mut items, &self.timer);
                tell(listener, &items, charged, now);
            }
            return;
        }
        let (now, mut last_key) = (self.timer.read(homed.grain), None);
        let mut key_like = |limit: u8| match last_key {
            Some((of, key)) if of == limit => key,
            _ => {
                last_key
                    .insert((limit, self.key(&request, limit.into(), payer)))
                    .1
            }
        };
        let mut items = SmallVec::<[Item<'_, Label<'_>>; INLINE_CHARGES]>::new();
        request.for_each_charge(
            grant,
            #[inline(always)]
            |charge| {
                let built_in = Label::new(charge, minute, 0);
                let (label, id) = match charge.rule.id {
                    RuleId::Address | RuleId::Account => (built_in, OwnId::ACCOUNT),
                    RuleId::Action(at) => (built_in, homed.actions[at as usize]),
                    RuleId::Limit(at) => {
                        let home = &homed.limits[at as usize];
                        let label = Label::new(charge, &home.ticks, home.serial);
                        match &home.windows {
                            Windows::InAccounts(id) => (label, *id),
                            Windows::InTable(table) => {
                                let key = key_like(charge.rule.keyed_like);
                                return items.push(label.in_table(table, key, charge, now));
                            }
                        }
                    }
                };
                let payer = payer.expect("a rule by the account applies only with one");
                items.push(label.in_account(payer.windows, id, charge, now));
            },
        );
        let charged = charge_all(&mut items, &self.timer);
        if charged != Charged::All {
            // A report shows each named limit, also those that had room.
            let named = items
                .iter_mut()
                .filter(|it| it.label.rule.caption.name().is_some());
            named.for_each(Item::look);
        }
        tell(listener, &items, charged, now);
    }

    fn key(&self, request: &Resolved<'_>, limit: usize, payer: Option<Payer<'_>>) -> Key {
        match (
            request.policy().limits()[limit].keys(),
            &request.request.address,
        ) {
            ([], _) => Key::of_hash(0),
            ([By::Address], Some(address)) => self.address_key(address),
            _ => {
                let mut hasher = self.hasher.start();
                let account = payer.map_or("", |it| it.name.as_str());
                request.write_key(limit, account, |bytes| hasher.write(bytes));
                Key::of_hash(hasher.finish128().as_u128())
            }
        }
    }

    /// Brings each charge to its true amount, unless a swap has dropped its limit.
    pub(crate) fn settle(&self, own: Option<&OwnWindows>, held: &[Held], amounts: &[(&str, u64)]) {
        let lease = self.policy();
        let homed: &HomedPolicy = &lease;
        let now = self.timer.read(homed.grain);
        for &Held { serial, receipt } in held {
            let mut limits = homed.policy.limits().iter().zip(&homed.limits);
            let Some((limit, home)) = limits.find(|(_, home)| home.serial == serial) else {
                continue;
            };
            let Some(&(_, amount)) = amounts.iter().find(|it| Some(it.0) == limit.amount()) else {
                continue;
            };
            let present = home.ticks.present(now);
            match (&home.windows, own) {
                (Windows::InTable(table), _) => {
                    receipt.settle_in_table((table, 0), present, amount, &self.timer);
                }
                (Windows::InAccounts(id), Some(own)) => {
                    receipt.settle_in(
                        own.get_or_insert(*id),
                        own.in_own_time(*id, present),
                        amount,
                    );
                }
                (Windows::InAccounts(_), None) => {}
            }
        }
        self.policy.end(lease);
    }
}
