//! From a request's charges to their windows, and back to answers.

use super::{
    Held, HeldPlace, HomedPolicy, InTable, Item, ListItem, MemoryStore, NoWords, OwnId, OwnWindows,
    Windows, WordItem, WordItems,
    homes::LimitHome,
    list::{Charged, Listed, charge_all},
};
use crate::{
    By, HeaderStyle, OwnLimit,
    meter::{
        Ask, Meter,
        rolling::{Precision, Ticks},
    },
    policy::{Charge, Grant, Resolved, Rule, RuleId},
    table::Key,
    time::{ticks::Now, timer::Grain},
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
    pub(crate) own_limits: &'a [OwnLimit],
}

/// Hears of each charge of a list in turn, after the decision.
pub(crate) trait Listener {
    /// Says that the account layer will be heard of, which spares weighing the others that fit.
    fn expect_the_account(&mut self);

    /// For each but the shadows.
    fn hear(&mut self, rule: &Rule, answer: LayerAnswer);

    /// For each shadow that an admitted request did not fit.
    fn would_deny(&mut self, _: &Rule) {}

    /// For each amount that an admitted request has reserved.
    #[inline(always)]
    fn hold(&mut self, _: Held) {}

    /// For each place that an admitted request has taken. One that is given back is freed at once.
    fn occupy(&mut self, place: HeldPlace) -> Option<HeldPlace> {
        Some(place)
    }
}

/// What an item of a list stands for.
#[derive(Clone, Copy)]
struct Label<'a> {
    rule: &'a Rule,
    /// That of a named limit which keeps something of an admitted request.
    keeping: Option<&'a LimitHome>,
}

/// One request in step 3.
struct Charging<'a> {
    store: &'a MemoryStore,
    homed: &'a HomedPolicy,
    request: &'a Resolved<'a>,
    payer: Option<Payer<'a>>,
    now: Now,
    /// The account's, before any charge.
    clears: u32,
}

impl<'a> Charging<'a> {
    /// `last_key` spares a second hash for a limit that is keyed like the one before.
    #[inline(always)]
    fn item<W: WordItems<'a>>(
        &self,
        charge: Charge<'a>,
        last_key: &mut Option<(u8, Key)>,
    ) -> ListItem<'a, Label<'a>, W> {
        let Charge {
            rule,
            limit,
            amount,
        } = charge;
        let mut label = Label {
            rule,
            keeping: None,
        };
        let mut ask = Ask::new(&self.store.timer, limit, amount);
        let minute = Meter::Rolling(&self.homed.minute);
        let (meter, id) = match rule.id {
            RuleId::Address | RuleId::Account => (minute, OwnId::ACCOUNT),
            RuleId::Action(at) => (minute, self.homed.actions[at as usize]),
            RuleId::Limit(at) => {
                let home = &self.homed.limits[at as usize];
                label.keeping = (rule.amount.is_some()
                    || W::ARE_POSSIBLE && home.metering.is_in_flight())
                .then_some(home);
                if let Some(payer) = &self.payer {
                    ask.billing = W::ARE_POSSIBLE.then_some(&payer.windows.billing);
                    if !payer.own_limits.is_empty() {
                        ask.limit = self
                            .homed
                            .policy
                            .own_value(at as usize, payer.own_limits)
                            .unwrap_or(limit);
                    }
                }
                match &home.windows {
                    Windows::InAccounts(id) => (home.metering.meter(), *id),
                    Windows::InTable(table) => {
                        let key = match *last_key {
                            Some((like, key)) if like == rule.keyed_like => key,
                            _ => last_key.insert((rule.keyed_like, self.key(at as usize))).1,
                        };
                        let at = (
                            InTable {
                                table,
                                key,
                                column: 0,
                            },
                            table.glance(key),
                        );
                        return ListItem::in_table(label, home.metering.meter(), at, ask, self.now);
                    }
                }
            }
        };
        let own = self
            .payer
            .expect("a rule by the account applies only with one")
            .windows;
        ListItem::own(
            label,
            meter,
            (own.get_or_insert(id), own.skew(id)),
            ask,
            self.now,
        )
    }

    fn key(&self, limit: usize) -> Key {
        match (
            self.homed.policy.limits()[limit].keys(),
            &self.request.request.address,
        ) {
            ([], _) => Key::of_hash(0),
            ([By::Address], Some(address)) => self.store.address_key(address),
            _ => {
                let mut hasher = self.store.hasher.start();
                let account = self.payer.map_or("", |it| it.name.as_str());
                self.request
                    .write_key(limit, account, |bytes| hasher.write(bytes));
                Key::of_hash(hasher.finish128().as_u128())
            }
        }
    }

    /// For an item that has been charged.
    #[inline(always)]
    fn hand_over<W: WordItems<'a>>(
        &self,
        item: &ListItem<'a, Label<'a>, W>,
        listener: &mut impl Listener,
    ) {
        let (Some(home), own) = (item.label.keeping, self.payer.map(|it| it.windows)) else {
            return;
        };
        if W::ARE_POSSIBLE && home.metering.is_in_flight() {
            let place = HeldPlace::new(home, item.receipt());
            return listener.occupy(place).map_or((), |it| it.free(own));
        }
        listener.hold(Held {
            serial: home.serial,
            clears: self.clears,
            receipt: item.receipt(),
        });
    }

    #[inline(always)]
    fn charge_list<W: WordItems<'a>>(&self, listener: &mut impl Listener) {
        let (grant, timer) = (self.payer.map(|payer| payer.grant), &self.store.timer);
        let mut items = SmallVec::<[_; INLINE_CHARGES]>::new();
        let (mut last_key, mut has_shadows) = (None, false);
        self.request.for_each_charge(
            grant,
            #[inline(always)]
            |charge| match W::ARE_POSSIBLE && charge.rule.is_shadow {
                true => has_shadows = true,
                false => items.push(self.item::<W>(charge, &mut last_key)),
            },
        );
        let items = items.as_mut_slice();
        let is_admitted = charge_all(items, timer) == Charged::All;
        let precision = self.store.precision(self.homed);
        if grant.is_some_and(|it| it.requests_per_minute.is_some()) {
            listener.expect_the_account();
        }
        for item in items {
            if is_admitted {
                self.hand_over(item, listener);
            } else if matches!(item.label.rule.id, RuleId::Limit(_)) {
                // A report shows each named limit, also those that had room.
                item.look();
            }
            listener.hear(item.label.rule, item.report(self.now, precision));
        }
        if has_shadows && is_admitted {
            self.charge_shadows(listener);
        }
    }

    #[inline(never)]
    fn charge_any_kinds(self, listener: &mut impl Listener) {
        self.charge_list::<WordItem<'a>>(listener);
    }

    /// Each is a list of its own.
    #[inline(never)]
    fn charge_shadows(&self, listener: &mut impl Listener) {
        let grant = self.payer.map(|payer| payer.grant);
        self.request.for_each_charge(grant, |charge| {
            if charge.rule.is_shadow {
                let mut item = self.item::<WordItem<'a>>(charge, &mut None);
                match item.charge(&self.store.timer) {
                    true => self.hand_over(&item, listener),
                    false => listener.would_deny(charge.rule),
                }
            }
        });
    }
}

impl MemoryStore {
    #[inline(always)]
    fn precision(&self, homed: &HomedPolicy) -> Precision<'_> {
        match homed.policy.styles().has(HeaderStyle::Sdk) {
            true => Precision::Exact(&self.timer),
            false => Precision::Second,
        }
    }

    /// Step 1. `None` if the address is exempt.
    #[inline(always)]
    pub(crate) fn charge_address(
        &self,
        homed: &HomedPolicy,
        address: &IpAddr,
    ) -> Option<LayerAnswer> {
        let charge = homed.policy.address_charge(address)?;
        let now = self.timer.read(Grain::Second);
        let (table, key, column) = (&self.addresses, self.address_key(address), 0);
        let found = table.glance(key);
        let ticks = Ticks::of_minute(homed.policy.is_strict());
        let request = ticks.request(now, charge.limit, charge.amount);
        let mut items = [Item::in_table(
            InTable { table, key, column },
            found,
            request,
        )];
        charge_all(&mut items, &self.timer);
        Some(ticks.report(items[0].answer, request, now, self.precision(homed)))
    }

    /// Step 3. The clock is read anew, since finding the account may have taken any time.
    ///
    /// `IS_SHORT` promises that the request meets no rule but the account,
    /// so that its list can stay in registers.
    #[inline(always)]
    pub(crate) fn charge<const IS_SHORT: bool>(
        &self,
        homed: &HomedPolicy,
        request: &Resolved<'_>,
        payer: Option<Payer<'_>>,
        listener: &mut impl Listener,
    ) {
        if IS_SHORT {
            if let Some(Payer { windows, grant, .. }) = payer
                && let Some(Charge {
                    rule,
                    limit,
                    amount,
                }) = request.account_charge(grant)
            {
                let (now, id) = (self.timer.read(Grain::Second), OwnId::ACCOUNT);
                let ticks = Ticks::of_minute(homed.policy.is_strict());
                let request = ticks.request(now, limit, amount).later_by(windows.skew(id));
                let mut items = [Item::own(windows.get_or_insert(id), request)];
                charge_all(&mut items, &self.timer);
                listener.hear(
                    rule,
                    ticks.report(items[0].answer, request, now, self.precision(homed)),
                );
            }
            return;
        }
        let (store, now) = (self, self.timer.read(homed.grain));
        let charging = Charging {
            store,
            homed,
            request,
            payer,
            now,
            clears: payer.map_or(0, |it| it.windows.clears()),
        };
        match homed.only_rolls {
            true => charging.charge_list::<NoWords>(listener),
            false => Charging { ..charging }.charge_any_kinds(listener),
        }
    }
}
