//! The windows of one rule, and what a request asks of one of them.

use super::{rules::digest, shape::Shape, terms::Granted};
use crate::{
    Plan, Policy,
    policy::{Rule, RuleId},
    redis::{ceiling::Room, names::Names},
};
use sha2::Digest;
use smallvec::SmallVec;
use std::{net::Ipv6Addr, sync::Arc};

/// Whose window it is, which decides where its key is and what may change its limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Owner {
    /// The IP layer's.
    Address,
    /// A named limit's that is not by the account.
    Anybody,
    /// An action's, or a named limit's that is by the account.
    Account,
    /// The account's requests a minute.
    AccountItself,
}

/// The windows of one layer, action or named limit.
pub(crate) struct WindowRule {
    /// The same in every policy under which these are the same windows.
    pub(crate) id: u64,
    pub(crate) shape: Arc<Shape>,
    pub(crate) owner: Owner,
    /// Whether there are several for one owner, which their `part` tells apart.
    pub(crate) has_parts: bool,
    /// What follows the owner in a key's name.
    suffix: String,
    pub(crate) limit: u64,
    /// Its [limits under](Self::limits_under) all plans.
    pub(super) plan_limits: String,
    pub(crate) in_policy: Rule,
}

/// What a request asks of one window.
#[derive(Clone, Copy)]
pub(crate) struct WindowCharge<'a> {
    pub(crate) rule: &'a WindowRule,
    /// An address, or a hash of what a named limit is by, but for the account.
    pub(crate) part: u128,
    pub(crate) cost: u64,
    /// The weight that the node keeps of the window, which counts beside what Redis has.
    pub(crate) in_node: u64,
    /// So do the costs of the node's other requests that it may have to keep.
    pub(crate) pending: u64,
    pub(crate) room: Room,
}

pub(crate) type WindowCharges<'a> = SmallVec<[WindowCharge<'a>; 4]>;

impl WindowRule {
    pub(super) fn new(
        policy: &Policy,
        in_policy: RuleId,
        (shape, limit): (Shape, u64),
        owner: Owner,
        suffix: String,
    ) -> WindowRule {
        let stamp = match &shape {
            Shape::Rolling(rolling) => rolling.dropped.map_or(0, |dropped| dropped.stamp),
            _ => 0,
        };
        let mut rule = WindowRule {
            id: digest(|hash| hash.update(format!("{suffix} {stamp}"))) as u64,
            has_parts: owner == Owner::Address,
            plan_limits: String::new(),
            in_policy: policy.rule(in_policy),
            shape: Arc::new(shape),
            owner,
            suffix,
            limit,
        };
        if !matches!(in_policy, RuleId::Action(_)) {
            rule.plan_limits = rule.limits_under(policy, policy.plans());
        }
        rule
    }

    /// What these plans grant, as `decide.lua` reads it: " plan=limit plan=limit".
    pub(super) fn limits_under<'a>(
        &self,
        policy: &Policy,
        plans: impl IntoIterator<Item = &'a Plan>,
    ) -> String {
        let limit_of = |plan: &Plan| match self.in_policy.id {
            RuleId::Limit(at) => plan.limit_of(policy.limits()[at as usize].name()),
            RuleId::Account => plan.requests_per_minute().map(u64::from),
            RuleId::Address | RuleId::Action(_) => None,
        };
        let entry = |plan: &Plan| Some(format!(" {}={}", plan.name(), limit_of(plan)?));
        plans.into_iter().filter_map(entry).collect()
    }

    #[inline]
    pub(super) fn own_value(&self, granted: Option<&Granted>) -> Option<u64> {
        match self.in_policy.id {
            RuleId::Limit(at) => granted?.own_value(at as usize),
            _ => None,
        }
    }

    #[inline]
    pub(crate) fn is_of_account(&self) -> bool {
        matches!(self.owner, Owner::Account | Owner::AccountItself)
    }

    #[inline]
    pub(crate) fn is_shadow(&self) -> bool {
        self.in_policy.is_shadow
    }

    /// Whether any client can make up new windows of it that outlast the request.
    #[inline]
    pub(crate) fn has_ceiling(&self) -> bool {
        self.has_parts && !self.shape.is_in_flight()
    }

    /// A charge of a window that has no parts.
    #[inline]
    pub(crate) fn charge(&self, cost: u64) -> WindowCharge<'_> {
        self.charge_part(0, cost)
    }

    #[inline]
    pub(crate) fn charge_part(&self, part: u128, cost: u64) -> WindowCharge<'_> {
        WindowCharge {
            rule: self,
            part,
            cost,
            in_node: 0,
            pending: 0,
            room: Room::Plenty,
        }
    }
}

impl WindowCharge<'_> {
    pub(crate) fn pending_weight(&self, limit: u64) -> u64 {
        match self.pending {
            0 => 0,
            costs => self.rule.shape.weight(limit, costs),
        }
    }

    /// The name of the window's key. That of an account's window follows the name of its record.
    pub(in crate::redis) fn name(&self, names: &Names) -> String {
        let WindowRule {
            suffix,
            owner,
            has_parts,
            ..
        } = self.rule;
        let name = match has_parts {
            _ if *owner == Owner::Address => {
                return names.address(Ipv6Addr::from_bits(self.part).to_canonical());
            }
            true => format!("{suffix}:{:032x}", self.part),
            false => suffix.clone(),
        };
        if *owner == Owner::Anybody {
            names.of_anybody(&name)
        } else {
            name
        }
    }

    /// The whole name of the window's key.
    pub(in crate::redis) fn key(&self, names: &Names, account: &str) -> String {
        match self.rule.is_of_account() {
            true => names.of_account(account, &self.name(names)),
            false => self.name(names),
        }
    }
}

/// The windows of a list that such an account meets: all but its own, which comes last, if
/// nothing limits its requests a minute.
#[inline]
pub(crate) fn met_by<'a, 'b>(
    windows: &'a [WindowCharge<'b>],
    granted: Option<&Granted>,
) -> &'a [WindowCharge<'b>] {
    let is_unlimited = granted.is_some_and(|it| it.grant.requests_per_minute.is_none());
    match windows.split_last() {
        Some((last, others)) if is_unlimited && last.rule.owner == Owner::AccountItself => others,
        _ => windows,
    }
}
