//! The account and action layers, account by account.

use super::{Activity, rolling::Rolling};
use crate::replay::timeline::Name;
use indexmap::IndexSet;
use std::collections::HashMap;
use string_interner::Symbol;

/// One record's requests that reached an account.
pub(super) struct Call {
    pub(super) account: Name,
    /// Its place in the replay.
    pub(super) order: u32,
    pub(super) second: u32,
    pub(super) requests: u32,
    pub(super) refused: u32,
    /// The action's limit or a named one refused them.
    pub(super) by_other_limit: bool,
    /// An index into the [`Charges`].
    pub(super) charge: u32,
}

/// What a request cost, and the limits that it met. Few are distinct.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Charge {
    pub(super) cost: u64,
    pub(super) limit: u32,
    pub(super) action: Option<ActionRule>,
}

pub(super) type Charges = IndexSet<Charge, string_interner::DefaultHashBuilder>;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ActionRule {
    /// The same for as long as the action keeps its usage.
    pub(super) window: u64,
    pub(super) limit: u32,
}

/// Gives `visit` each account, what it did, and the lowest limit that never refuses it where
/// the policy has no named limits.
pub(super) fn study(
    mut calls: Vec<Call>,
    charges: &Charges,
    strict: bool,
    mut visit: impl FnMut(Name, Activity, u128),
) {
    calls.sort_unstable_by_key(|call| {
        (call.account.to_usize() as u64) << 32 | u64::from(call.order)
    });
    let mut asked = Rolling::of_a_minute(strict);
    let mut unlimited = Unlimited {
        account: Rolling::of_a_minute(strict),
        actions: HashMap::new(),
        strict,
    };
    for calls in calls.chunk_by(|a, b| a.account == b.account) {
        let (mut activity, mut needed) = (Activity::default(), 0);
        asked.clear();
        unlimited.account.clear();
        unlimited.actions.clear();
        for call in calls {
            let charge = charges[call.charge as usize];
            let asked = asked.add(
                call.second.into(),
                u128::from(call.requests) * u128::from(charge.cost),
            );
            activity.add(
                call.second,
                call.requests,
                call.refused,
                asked,
                charge.limit,
            );
            activity.refused_by_others += u64::from(call.refused) * u64::from(call.by_other_limit);
            needed = needed.max(unlimited.limit_needed(call, charge));
        }
        visit(calls[0].account, activity, needed);
    }
}

/// An account's windows as they would be if only its actions had limits.
struct Unlimited {
    account: Rolling,
    actions: HashMap<u64, Rolling>,
    strict: bool,
}

impl Unlimited {
    /// Charges a call, and gives the lowest limit under which the account's layer would have
    /// refused none of its requests.
    fn limit_needed(&mut self, call: &Call, charge: Charge) -> u128 {
        let (requests, cost) = (u128::from(call.requests), u128::from(charge.cost));
        let Some(rule) = charge.action else {
            return self.account.add(call.second.into(), requests * cost);
        };
        let limit = u128::from(rule.limit);
        let action = self
            .actions
            .entry(rule.window)
            .or_insert_with(|| Rolling::of_a_minute(self.strict));
        let admitted = requests.min(limit.saturating_sub(action.add(call.second.into(), 0)) / cost);
        action.add(call.second.into(), admitted * cost);
        let used = self.account.add(call.second.into(), admitted * cost);

        // What the action refuses is reported as the account's refusal if that waits longer.
        let room = limit.checked_sub(cost).filter(|_| admitted < requests);
        match room.and_then(|room| action.when_down_to(room)) {
            Some(retry) => used.max(self.account.left_at(retry) + cost),
            None => used,
        }
    }
}
