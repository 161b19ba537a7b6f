//! From a request's charges to their windows, and back to answers.

use super::{
    HomedPolicy, MemoryStore, OwnId, OwnWindows, Windows,
    list::{Charged, InTable, Item, Receipt, charge_all},
};
use crate::{
    By, Policy,
    policy::{Charge, Grant, Resolved, RuleId},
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
    fn hear(&mut self, policy: &Policy, rule: RuleId, answer: LayerAnswer);

    /// For each amount that an admitted request has reserved.
    #[inline(always)]
    fn hold(&mut self, _: Held) {}
}

impl HomedPolicy {
    #[inline(always)]
    fn ticks(&self, rule: RuleId) -> Ticks {
        match rule {
            RuleId::Limit(at) => self.limits[at as usize].ticks,
            _ => Ticks::of_minute(self.policy.is_strict()),
        }
    }
}

#[inline(always)]
fn in_table<'a>(table: &'a Table, key: Key, ticks: Ticks, charge: Charge, now: Now) -> Item<'a> {
    let request = ticks.request(now, charge.limit, charge.amount);
    Item::in_table(InTable { table, key, column: 0 }, table.find(key), request)
}

#[inline(always)]
fn in_account<'a>(own: &'a OwnWindows, id: OwnId, ticks: Ticks, charge: Charge, now: Now) -> Item<'a> {
    let request = ticks.request(now, charge.limit, charge.amount);
    Item::own(own.get_or_insert(id), own.in_own_time(id, request))
}

impl MemoryStore {
    /// Step 1. `None` if the address is exempt.
    #[inline(always)]
    pub(crate) fn charge_address(&self, homed: &HomedPolicy, address: &IpAddr) -> Option<LayerAnswer> {
        let charge = homed.policy.address_charge(address)?;
        let (ticks, now) = (homed.ticks(charge.rule), self.timer.read(Grain::Second));
        let mut items = [in_table(&self.addresses, self.address_key(address), ticks, charge, now)];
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
        let charges = request.charges(payer.map(|payer| payer.grant));
        if IS_SHORT {
            if let Some((charge, payer)) = charges.account.zip(payer) {
                let (rule, now) = (RuleId::Account, self.timer.read(Grain::Second));
                let mut items = [in_account(payer.windows, OwnId::ACCOUNT, homed.ticks(rule), charge, now)];
                self.charge_items(homed, &[rule], &mut items, now, listener);
            }
            return;
        }
        let now = self.timer.read(homed.grain);
        let mut rules = SmallVec::<[RuleId; INLINE_CHARGES]>::new();
        let mut items = SmallVec::<[Item<'_>; INLINE_CHARGES]>::new();
        charges.for_each(
            &request,
            #[inline(always)]
            |charge| {
                if let Some(item) = self.item(homed, &request, payer, charge, now) {
                    rules.push(charge.rule);
                    items.push(item);
                }
            },
        );
        self.charge_items(homed, &rules, &mut items, now, listener);
    }

    /// The window of a charge. The request has whatever its rule needs.
    #[inline(always)]
    fn item<'a>(
        &'a self,
        homed: &'a HomedPolicy,
        request: &Resolved<'_>,
        payer: Option<Payer<'a>>,
        charge: Charge,
        now: Now,
    ) -> Option<Item<'a>> {
        let ticks = homed.ticks(charge.rule);
        let id = match charge.rule {
            RuleId::Address => return None,
            RuleId::Account => OwnId::ACCOUNT,
            RuleId::Action(at) => homed.actions[at as usize],
            RuleId::Limit(at) => match &homed.limits[at as usize].windows {
                Windows::InAccounts(id) => *id,
                Windows::InTable(table) => {
                    let key = self.key(request, at as usize, payer.map_or("", |it| it.name.as_str()));
                    return Some(in_table(table, key, ticks, charge, now));
                }
            },
        };
        Some(in_account(payer?.windows, id, ticks, charge, now))
    }

    fn key(&self, request: &Resolved<'_>, limit: usize, account: &str) -> Key {
        match (request.policy().limits()[limit].keys(), &request.request.address) {
            ([], _) => Key::of_hash(0),
            ([By::Address], Some(address)) => self.address_key(address),
            _ => {
                let mut hasher = self.hasher.start();
                request.write_key(limit, account, |bytes| hasher.write(bytes));
                Key::of_hash(hasher.finish128().as_u128())
            }
        }
    }

    /// `rules` are those of the items.
    #[inline(always)]
    fn charge_items(
        &self,
        homed: &HomedPolicy,
        rules: &[RuleId],
        items: &mut [Item<'_>],
        now: Now,
        listener: &mut impl Listener,
    ) {
        let is_admitted = charge_all(items, &self.timer) == Charged::All;
        for (&rule, item) in rules.iter().zip(&*items) {
            let answer = homed.ticks(rule).in_seconds(item.answer, item.request, now);
            listener.hear(&homed.policy, rule, answer);
            if let RuleId::Limit(at) = rule
                && is_admitted
                && homed.policy.limits()[at as usize].amount().is_some()
            {
                let (serial, receipt) = (homed.limits[at as usize].serial, item.receipt());
                listener.hold(Held { serial, receipt });
            }
        }
    }

    /// Brings each charge to its true amount, unless a swap has dropped its limit.
    pub(crate) fn settle(&self, own: Option<&OwnWindows>, held: &[Held], amounts: &[(&str, u64)]) {
        let homed = self.policy();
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
                    receipt.settle_in(own.get_or_insert(*id), own.in_own_time(*id, present), amount);
                }
                (Windows::InAccounts(_), None) => {}
            }
        }
    }
}
