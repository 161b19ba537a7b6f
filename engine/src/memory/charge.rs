//! From a request's charges to their windows, and back to answers.

use super::{
    HomedPolicy, MemoryStore, OwnId, OwnWindows, Windows,
    list::{Charged, InTable, Item, Receipt, charge_all},
};
use crate::{
    By,
    policy::{Charge, Grant, Resolved, Rule, RuleId},
    table::Key,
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

#[inline(always)]
fn in_account<'a>(own: &'a OwnWindows, id: OwnId, ticks: &Ticks, charge: Charge<'_>, now: Now) -> Item<'a> {
    let request = ticks.request(now, charge.limit, charge.amount);
    Item::own(own.get_or_insert(id), own.in_own_time(id, request))
}

impl MemoryStore {
    /// Step 1. `None` if the address is exempt.
    #[inline(always)]
    pub(crate) fn charge_address(&self, homed: &HomedPolicy, address: &IpAddr) -> Option<LayerAnswer> {
        let charge = homed.policy.address_charge(address)?;
        let (table, key) = (&self.addresses, self.address_key(address));
        // The clock is read second, while the key's record is on its way from memory.
        let (found, now) = (table.find(key), self.timer.read(Grain::Second));
        let ticks = Ticks::of_minute(homed.policy.is_strict());
        let request = ticks.request(now, charge.limit, charge.amount);
        let mut items = [Item::in_table(InTable { table, key, column: 0 }, found, request)];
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
        if IS_SHORT {
            if let Some(payer) = payer
                && let Some(charge) = request.account_charge(payer.grant)
            {
                let (ticks, now) = (&Ticks::of_minute(homed.policy.is_strict()), self.timer.read(Grain::Second));
                let mut items = [in_account(payer.windows, OwnId::ACCOUNT, ticks, charge, now)];
                let (rule, serial) = (charge.rule, 0);
                self.charge_items(&[Label { rule, ticks, serial }], &mut items, now, listener);
            }
            return;
        }
        let (minute, now) = (&Ticks::of_minute(homed.policy.is_strict()), self.timer.read(homed.grain));
        let mut labels = SmallVec::<[Label<'_>; INLINE_CHARGES]>::new();
        let mut items = SmallVec::<[Item<'_>; INLINE_CHARGES]>::new();
        request.for_each_charge(
            payer.map(|payer| payer.grant),
            #[inline(always)]
            |charge| {
                let rule = charge.rule;
                let own = |id, ticks| {
                    let payer = payer.expect("a rule by the account applies only with one");
                    in_account(payer.windows, id, ticks, charge, now)
                };
                let (item, ticks, serial) = match rule.id {
                    RuleId::Address | RuleId::Account => (own(OwnId::ACCOUNT, minute), minute, 0),
                    RuleId::Action(at) => (own(homed.actions[at as usize], minute), minute, 0),
                    RuleId::Limit(at) => {
                        let home = &homed.limits[at as usize];
                        let item = match &home.windows {
                            Windows::InAccounts(id) => own(*id, &home.ticks),
                            Windows::InTable(table) => {
                                let key = self.key(&request, at as usize, payer.map_or("", |it| it.name.as_str()));
                                let request = home.ticks.request(now, charge.limit, charge.amount);
                                Item::in_table(InTable { table, key, column: 0 }, table.find(key), request)
                            }
                        };
                        (item, &home.ticks, home.serial)
                    }
                };
                items.push(item);
                labels.push(Label { rule, ticks, serial });
            },
        );
        self.charge_items(&labels, &mut items, now, listener);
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

    #[inline(always)]
    fn charge_items(&self, labels: &[Label<'_>], items: &mut [Item<'_>], now: Now, listener: &mut impl Listener) {
        let is_admitted = charge_all(items, &self.timer) == Charged::All;
        for (&Label { rule, ticks, serial }, item) in labels.iter().zip(&*items) {
            listener.hear(rule, ticks.in_seconds(item.answer, item.request, now));
            if is_admitted && rule.amount.is_some() {
                let receipt = item.receipt();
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
