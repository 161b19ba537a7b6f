//! Step 3 under a policy with named limits, and the settling of what they reserved.

use crate::{
    Account, By, Decision, Limit, Plan,
    account::Context,
    policy::{
        Applying, Extras, Resolved,
        limit_windows::{Home, LimitWindows},
        rules::Rules,
    },
    table::{Key, Part, Place, Receipt, charge_all},
    time::timer::Now,
    value::{
        address::Address,
        usage::{LayerAnswer, bounded_cost},
    },
    window::Settlement,
};
use siphasher::sip128::Hasher128;
use smallvec::SmallVec;
use std::hash::Hasher;

/// Up to this many limits apply to one request with no allocation.
const INLINE_LIMITS: usize = 32;

/// An amount that one limit has reserved.
#[derive(Clone, Copy)]
pub(crate) struct Held {
    /// That of the limit's [`LimitWindows`].
    serial: u32,
    charge: Charged,
}

#[derive(Clone, Copy)]
enum Charged {
    InAccount { tick: u32, amount: u32 },
    InTable(Receipt),
}

impl Context {
    /// Charges the account, its action and each limit that applies, all or nothing. `each` hears
    /// of those limits in order.
    #[inline]
    pub(crate) fn charge_with_limits(
        &self,
        rules: &Rules,
        request: &Resolved<'_>,
        account: Option<&Account>,
        address_step: Decision,
        mut each: impl FnMut(&Limit, LayerAnswer, Option<Held>),
    ) -> Decision {
        let state = account.map(|account| &*account.0);
        let granted = match state.map(|state| state.granted(rules)) {
            Some(None) => return Decision::UNAUTHORIZED,
            granted => granted.flatten(),
        };
        let plan = granted.and_then(|granted| rules.policy.plan_by_id(granted.plan()?));
        let (now, cost) = (self.now_for(rules), bounded_cost(request.cost()));

        let mut parts = SmallVec::<[Part<'_>; INLINE_LIMITS + 2]>::new();
        let mut indexes = SmallVec::<[u8; INLINE_LIMITS]>::new();
        for applying in request.limits(account.is_some()) {
            let windows = &rules.limits[applying.index()];
            let limit = Plan::value_of(plan, applying.limit());
            let asked = (windows.ticks).request(now, limit, bounded_cost(applying.amount()));
            parts.push(match (&windows.home, state) {
                (Home::Accounts(id), Some(state)) => {
                    let (window, asked) = state.limit_window(*id, asked);
                    Part::new(Place::Own(window), asked)
                }
                (Home::Accounts(_), None) => continue,
                (Home::Table(table), _) => {
                    let key = self.key(&applying, account.map_or("", Account::name));
                    Part::new(Place::InTable(table, key), asked)
                }
            });
            indexes.push(applying.index() as u8);
        }

        let mut decision = match state.zip(granted) {
            None => {
                charge_all(&mut parts, &self.timer);
                address_step
            }
            Some((state, granted)) => {
                let action = request.action().and_then(|name| rules.action(name));
                if parts.is_empty() {
                    return state.charge(now.second(), granted, action, cost);
                }
                // The account goes last, so that a refused request never holds its slots.
                let own = state.own_part(now.second(), granted.limit, cost);
                parts.extend(action.map(|rule| state.action_part(rule, own.request)));
                parts.push(own);
                charge_all(&mut parts, &self.timer);
                let answer = |at: usize| parts[at].answer.of_seconds();
                let action = action.map(|_| answer(indexes.len()));
                Decision::of_account(granted, answer(parts.len() - 1), action)
            }
        };
        for (&index, part) in indexes.iter().zip(&parts) {
            let index = usize::from(index);
            let (limit, windows) = (&rules.policy.limits()[index], &rules.limits[index]);
            let answer = windows.ticks.in_seconds(part.answer, part.request, now);
            decision.weigh_limit(limit.name_id(), answer);
            each(
                limit,
                answer,
                limit.amount().map(|_| Held::of(windows, part)),
            );
        }
        decision
    }

    /// The time to the second needs the precise clock less often, and is enough for longer ticks.
    #[inline]
    fn now_for(&self, rules: &Rules) -> Now {
        if rules.summary.has_any(Extras::TENTHS) {
            return self.timer.now();
        }
        self.timer.second();
        self.timer.latest()
    }

    #[inline]
    fn key(&self, applying: &Applying<'_>, account: &str) -> Key {
        match (applying.limit().keys(), applying.client()) {
            ([], _) => Key::of_hash(0),
            ([By::Address], Some((client, prefix))) => {
                Key::of_address(Address::new(&client), prefix)
            }
            _ => {
                let mut hasher = self.hasher.start();
                applying.write_key(account, |bytes| hasher.write(bytes));
                Key::of_hash(hasher.finish128().as_u128())
            }
        }
    }

    /// Brings each charge to its true amount, unless a swap has dropped its limit.
    pub(crate) fn settle(&self, account: Option<&Account>, held: &[Held], amounts: &[(&str, u64)]) {
        self.rules.with(|rules| {
            for Held { serial, charge } in held {
                let found = rules.named().find(|(_, it)| it.serial == *serial);
                if let Some((limit, windows)) = found
                    && let Some(&(_, amount)) =
                        amounts.iter().find(|it| Some(it.0) == limit.amount())
                {
                    self.settle_one(account, windows, *charge, amount);
                }
            }
        });
    }

    fn settle_one(
        &self,
        account: Option<&Account>,
        windows: &LimitWindows,
        charge: Charged,
        true_amount: u64,
    ) {
        match (&windows.home, charge, account) {
            (Home::Table(table), Charged::InTable(receipt), _) => {
                table.settle(receipt, true_amount, &self.timer);
            }
            (Home::Accounts(id), Charged::InAccount { tick, amount }, Some(account)) => {
                let present = windows.ticks.request(self.timer.now(), 0, 1);
                let (window, present) = account.0.limit_window(*id, present);
                match present.settlement(amount, true_amount) {
                    Settlement::GiveBack(amount) => window.give_back(present, tick, amount),
                    Settlement::Charge(excess) => _ = window.charge(excess),
                }
            }
            _ => {}
        }
    }
}

impl Held {
    /// It is good only if the request was admitted.
    fn of(windows: &LimitWindows, part: &Part<'_>) -> Held {
        let in_account = Charged::InAccount {
            tick: part.answer.tick(),
            amount: part.request.cost,
        };
        Held {
            serial: windows.serial,
            charge: part.receipt.map_or(in_account, Charged::InTable),
        }
    }
}
