//! One policy, as the scripts are told it.

use super::{
    drops::Drops,
    refused::RefusedAddresses,
    rolling::Rolling,
    shape::Shape,
    terms::Granted,
    window::{Owner, WindowCharge, WindowCharges, WindowRule},
    wire::Writer,
};
use crate::{
    By, HeaderStyle, Limit, Policy,
    policy::{Grant, Resolved, RuleId},
    redis::{clock::StoreClock, names},
    value::terms::Terms,
};
use sha2::{Digest, Sha256};
use std::net::IpAddr;

pub(crate) struct StorePolicy {
    pub(crate) policy: Policy,
    /// Whether an account's stored terms come before those that the host brings.
    pub(crate) is_stored_first: bool,
    /// The halves of each tier's minimum, and its limit.
    pub(super) tiers: Vec<u8>,
    address: WindowRule,
    pub(crate) account: WindowRule,
    /// In the order of [`Policy::actions`].
    pub(crate) actions: Vec<WindowRule>,
    /// In the order of [`Policy::limits`].
    pub(crate) limits: Vec<WindowRule>,
    /// That of an account which meets every rule.
    widest_grant: Grant,
    drops: Drops,
    pub(crate) refused: RefusedAddresses,
}

/// Half of a SHA-256, which no client can make two texts share.
pub(crate) fn digest(write: impl FnOnce(&mut Sha256)) -> u128 {
    let mut hasher = Sha256::new();
    write(&mut hasher);
    let hash = hasher.finalize();
    u128::from_be_bytes(std::array::from_fn(|at| hash[at]))
}

fn tells_millis(policy: &Policy) -> bool {
    policy.styles().has(HeaderStyle::Sdk)
}

fn rule_of_limit(policy: &Policy, at: u32, limit: &Limit) -> WindowRule {
    let shape = Shape::new(
        limit.kind(),
        limit.limit(),
        policy.is_strict(),
        tells_millis(policy),
    );
    let owner = match limit.is_by_account() {
        true => Owner::Account,
        false => Owner::Anybody,
    };
    let identity = digest(|hash| hash.update(policy.identity(at as usize))) as u64;
    let suffix = names::limit_suffix(limit.name(), identity);
    let mut rule = WindowRule::new(
        policy,
        RuleId::Limit(at),
        (shape, limit.limit()),
        owner,
        suffix,
    );
    rule.has_parts = limit.keys().iter().any(|part| *part != By::Account);
    rule
}

impl StorePolicy {
    pub(crate) fn new(policy: Policy, is_stored_first: bool) -> StorePolicy {
        StorePolicy::with_drops(policy, is_stored_first, Drops::default())
    }

    pub(crate) fn followed_by(&self, policy: Policy, clock: &StoreClock) -> StorePolicy {
        let drops = self.drops.after_swap(&self.policy, &policy, clock);
        StorePolicy::with_drops(policy, self.is_stored_first, drops)
    }

    fn with_drops(policy: Policy, is_stored_first: bool, drops: Drops) -> StorePolicy {
        let mut tiers = Writer::default();
        for (minimum, limit) in policy.tiers() {
            tiers.halves(minimum.units()).number(limit);
        }
        let built_in = |id, dropped, limit: u32, owner, suffix| {
            let mut minute = Rolling::built_in(policy.is_strict(), tells_millis(&policy));
            minute.dropped = dropped;
            WindowRule::new(
                &policy,
                id,
                (Shape::Rolling(minute), limit.into()),
                owner,
                suffix,
            )
        };
        let action = |(at, (name, limit))| {
            let suffix = names::action_suffix(name);
            built_in(
                RuleId::Action(at),
                drops.of(name),
                limit,
                Owner::Account,
                suffix,
            )
        };
        let limits = (0..).zip(policy.limits());
        let (ip_limit, suffix) = (policy.ip_limit(), names::WINDOW.into());
        StorePolicy {
            is_stored_first,
            tiers: tiers.0,
            address: built_in(
                RuleId::Address,
                None,
                ip_limit,
                Owner::Address,
                String::new(),
            ),
            account: built_in(RuleId::Account, None, 0, Owner::AccountItself, suffix),
            actions: (0..).zip(policy.actions()).map(action).collect(),
            limits: limits
                .map(|(at, it)| rule_of_limit(&policy, at, it))
                .collect(),
            widest_grant: policy.grant(Terms {
                custom: Some(0),
                ..Terms::default()
            }),
            refused: RefusedAddresses::new(),
            drops,
            policy,
        }
    }

    /// The charge of the IP layer. `None` if the address is exempt.
    #[inline]
    pub(crate) fn of_address(&self, address: IpAddr) -> Option<WindowCharge<'_>> {
        let part = match self.policy.client(address)? {
            IpAddr::V4(v4) => v4.to_ipv6_mapped().to_bits(),
            IpAddr::V6(v6) => v6.to_bits(),
        };
        Some(self.address.charge_part(part, 1))
    }

    /// The named limit that has this [id](WindowRule::id), unless a swap has dropped it.
    pub(crate) fn find_limit(&self, id: u64) -> Option<(&WindowRule, &Limit)> {
        let mut limits = self.limits.iter().zip(self.policy.limits());
        limits.find(|(rule, _)| rule.id == id)
    }

    /// Each action's window, that of each limit by the account alone, and then the account's own.
    pub(crate) fn windows_of_account(&self) -> WindowCharges<'_> {
        let limits = self
            .limits
            .iter()
            .filter(|rule| rule.is_of_account() && !rule.has_parts);
        let rules = self.actions.iter().chain(limits).chain([&self.account]);
        rules.map(|rule| rule.charge(1)).collect()
    }

    /// Lists the charges of a request's last step. Only the script knows an account's terms, so
    /// these are for one that meets the account layer. [`met_by`](super::window::met_by) cuts them
    /// to the true ones.
    #[inline]
    pub(crate) fn list_charges<'a>(
        &'a self,
        request: &Resolved<'_>,
        has_account: bool,
        windows: &mut WindowCharges<'a>,
    ) {
        request.for_each_charge(has_account.then_some(self.widest_grant), |charge| {
            let (rule, part) = match charge.rule.id {
                RuleId::Address => (&self.address, 0),
                RuleId::Account => (&self.account, 0),
                RuleId::Action(at) => (&self.actions[at as usize], 0),
                RuleId::Limit(at) => {
                    let (rule, at) = (&self.limits[at as usize], at as usize);
                    let part = || digest(|hash| request.write_key(at, "", |it| hash.update(it)));
                    (rule, if rule.has_parts { part() } else { 0 })
                }
            };
            windows.push(rule.charge_part(part, charge.amount));
        });
    }

    /// As `decide.lua` finds it. A window that is not met has no limit.
    #[inline]
    pub(crate) fn limit_of(&self, rule: &WindowRule, granted: Option<&Granted>) -> u64 {
        let grant = granted.map(|it| it.grant);
        match rule.in_policy.id {
            RuleId::Limit(at) => (rule.own_value(granted))
                .unwrap_or_else(|| self.policy.value_of(at as usize, grant)),
            RuleId::Account => (grant.and_then(|it| it.requests_per_minute))
                .unwrap_or(u32::MAX)
                .into(),
            RuleId::Address | RuleId::Action(_) => rule.limit,
        }
    }
}
