//! One policy, as the scripts are told it.

use super::{
    window::{Dropped, Shape},
    wire::Writer,
};
use crate::{
    By, Limit, Money, Plan, Policy,
    policy::{Applying, Resolved},
    redis::{
        clock::StoreClock,
        names::{self, Names},
    },
    value::{
        packed::EffectiveLimit,
        period::Period,
        usage::{LayerAnswer, bounded_cost},
    },
};
use quick_cache::sync::Cache;
use sha2::{Digest, Sha256};
use smallvec::SmallVec;
use smol_str::SmolStr;
use std::{
    collections::HashMap,
    net::{IpAddr, Ipv6Addr},
    time::{Duration, Instant, SystemTime},
};

const REFUSED_ADDRESSES: usize = 50_000;
/// Longer than any charge of an action counts.
const DROP_MATTERS_FOR: Duration = Duration::from_secs(62);
/// Where `money.lua` cuts an amount in two.
const HALF: u64 = 1_000_000_000;

/// What decides an account's limits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct AccountRecord {
    /// `None` if the account was never written.
    pub(crate) spend: Option<Money>,
    pub(crate) custom: Option<u32>,
    pub(crate) plan: Option<SmolStr>,
}

/// What a policy grants an account.
#[derive(Clone, Copy)]
pub(crate) struct Grant<'a> {
    pub(crate) effective: EffectiveLimit,
    plan: Option<&'a Plan>,
}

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
    pub(crate) id: u128,
    pub(crate) shape: Shape,
    pub(crate) owner: Owner,
    /// Whether there are several for one owner, which their `part` tells apart.
    pub(crate) has_parts: bool,
    /// What follows the owner in a key's name.
    suffix: String,
    pub(crate) limit: u32,
    /// Its [limits under](Self::limits_under) all plans.
    pub(super) plan_limits: String,
    /// Its place among the policy's named limits.
    pub(crate) index: Option<usize>,
}

/// What a request asks of one window.
#[derive(Clone, Copy)]
pub(crate) struct WindowCharge<'a> {
    pub(crate) rule: &'a WindowRule,
    /// An address, or a hash of what a named limit is by, but for the account.
    pub(crate) part: u128,
    pub(crate) cost: u32,
}

pub(crate) type WindowCharges<'a> = SmallVec<[WindowCharge<'a>; 4]>;

pub(crate) struct StorePolicy {
    pub(crate) policy: Policy,
    /// The halves of each tier's minimum, and its limit.
    pub(super) tiers: Vec<u8>,
    address: WindowRule,
    pub(crate) account: WindowRule,
    /// In the order of [`Policy::actions`].
    pub(crate) actions: Vec<WindowRule>,
    /// In the order of [`Policy::limits`].
    pub(crate) limits: Vec<WindowRule>,
    dropped: HashMap<String, Dropped>,
    /// Addresses whose answer cannot change before the given time, under this policy.
    pub(crate) refused: Cache<u128, (Instant, LayerAnswer)>,
}

/// Half of a SHA-256, which no client can make two texts share.
pub(crate) fn digest(write: impl FnOnce(&mut Sha256)) -> u128 {
    let mut hasher = Sha256::new();
    write(&mut hasher);
    let hash = hasher.finalize();
    u128::from_be_bytes(std::array::from_fn(|at| hash[at]))
}

impl WindowRule {
    fn new(shape: Shape, owner: Owner, suffix: String, limit: u32) -> WindowRule {
        let stamp = shape.dropped.map_or(0, |dropped| dropped.stamp);
        WindowRule {
            id: digest(|hash| hash.update(format!("{suffix} {stamp}"))),
            has_parts: owner == Owner::Address,
            plan_limits: String::new(),
            index: None,
            shape,
            owner,
            suffix,
            limit,
        }
    }

    fn with_plans(mut self, policy: &Policy) -> Self {
        self.plan_limits = self.limits_under(policy, policy.plans());
        self
    }

    /// What these plans grant, as `decide.lua` reads it: " plan=limit plan=limit".
    pub(super) fn limits_under<'a>(
        &self,
        policy: &Policy,
        plans: impl IntoIterator<Item = &'a Plan>,
    ) -> String {
        let limit_of = |plan: &Plan| match self.index {
            Some(index) => plan.limit_of(policy.limits()[index].name()),
            None => plan
                .requests_per_minute()
                .filter(|_| self.owner == Owner::AccountItself),
        };
        let entry = |plan: &Plan| Some(format!(" {}={}", plan.name(), limit_of(plan)?));
        plans.into_iter().filter_map(entry).collect()
    }

    pub(crate) fn is_of_account(&self) -> bool {
        matches!(self.owner, Owner::Account | Owner::AccountItself)
    }

    /// A charge of a window that has no parts.
    pub(crate) fn charge(&self, cost: u32) -> WindowCharge<'_> {
        WindowCharge {
            rule: self,
            part: 0,
            cost,
        }
    }
}

impl WindowCharge<'_> {
    /// The name of the window's key. That of an account's window follows the name of its record.
    pub(super) fn name(&self, names: &Names) -> String {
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
    pub(crate) fn key(&self, names: &Names, account: &str) -> String {
        match self.rule.is_of_account() {
            true => names.of_account(account, &self.name(names)),
            false => self.name(names),
        }
    }
}

impl StorePolicy {
    pub(crate) fn new(policy: Policy) -> StorePolicy {
        StorePolicy::with_drops(policy, HashMap::new())
    }

    pub(crate) fn followed_by(&self, policy: Policy, clock: &StoreClock) -> StorePolicy {
        let mut dropped = self.dropped.clone();
        let since_1970 = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        for (name, _) in self.policy.actions() {
            if policy.action_index(name).is_none() {
                let least = dropped.get(name).map_or(1, |earlier| earlier.stamp + 1);
                let stamp = least.max(since_1970.as_millis() as u64);
                let matters_until = clock.instant_after(Instant::now(), DROP_MATTERS_FOR);
                dropped.insert(
                    name.to_owned(),
                    Dropped {
                        stamp,
                        matters_until,
                    },
                );
            }
        }
        StorePolicy::with_drops(policy, dropped)
    }

    fn with_drops(policy: Policy, dropped: HashMap<String, Dropped>) -> StorePolicy {
        let mut tiers = Writer::default();
        for (minimum, limit) in policy.tiers() {
            let halves = [minimum.units() / HALF, minimum.units() % HALF];
            tiers
                .float(halves[0] as f64)
                .float(halves[1] as f64)
                .number(limit);
        }
        let minute = Shape {
            period: Period::MINUTE,
            span: Period::MINUTE.span(policy.is_strict()),
            has_wide_ticks: false,
            dropped: None,
        };
        let action = |(name, limit)| {
            let shape = Shape {
                dropped: dropped.get(name).copied(),
                ..minute
            };
            WindowRule::new(shape, Owner::Account, names::action_suffix(name), limit)
        };
        let limit = |(index, limit): (usize, &Limit)| {
            let period = Period::new(limit.period()).expect("a policy has checked its periods");
            let span = period.span(policy.is_strict());
            let shape = Shape {
                period,
                span,
                has_wide_ticks: true,
                ..minute
            };
            let owner = if limit.is_by_account() {
                Owner::Account
            } else {
                Owner::Anybody
            };
            let identity = digest(|hash| hash.update(limit.identity())) as u64;
            let suffix = names::limit_suffix(limit.name(), identity);
            let rule = WindowRule {
                index: Some(index),
                has_parts: limit.keys().iter().any(|part| *part != By::Account),
                ..WindowRule::new(shape, owner, suffix, limit.limit())
            };
            rule.with_plans(&policy)
        };
        let account = WindowRule::new(minute, Owner::AccountItself, names::WINDOW.into(), 0);
        StorePolicy {
            tiers: tiers.0,
            address: WindowRule::new(minute, Owner::Address, String::new(), policy.ip_limit()),
            account: account.with_plans(&policy),
            actions: policy.actions().map(action).collect(),
            limits: policy.limits().iter().enumerate().map(limit).collect(),
            refused: Cache::new(REFUSED_ADDRESSES),
            dropped,
            policy,
        }
    }

    /// The charge of the IP layer. `None` if the address is exempt.
    pub(crate) fn of_address(&self, address: IpAddr) -> Option<WindowCharge<'_>> {
        let part = match self.policy.client(address)? {
            IpAddr::V4(v4) => v4.to_ipv6_mapped().to_bits(),
            IpAddr::V6(v6) => v6.to_bits(),
        };
        Some(WindowCharge {
            part,
            ..self.address.charge(1)
        })
    }

    /// An account's own window, then each action's and that of each limit by the account alone.
    pub(crate) fn windows_of_account(&self) -> WindowCharges<'_> {
        let limits = self
            .limits
            .iter()
            .filter(|rule| rule.is_of_account() && !rule.has_parts);
        let rules = [&self.account]
            .into_iter()
            .chain(&self.actions)
            .chain(limits);
        rules.map(|rule| rule.charge(1)).collect()
    }

    /// The charges of a request's last step: the account's, its action's, and each named limit's.
    pub(crate) fn charges(&self, request: &Resolved<'_>, has_account: bool) -> WindowCharges<'_> {
        let mut charges = WindowCharges::new();
        if has_account {
            let cost = bounded_cost(request.cost());
            let action = request
                .action()
                .and_then(|name| self.policy.action_index(name));
            charges.push(self.account.charge(cost));
            charges.extend(action.map(|at| self.actions[at].charge(cost)));
        }
        charges.extend(
            request
                .limits(has_account)
                .map(|limit| self.of_limit(limit)),
        );
        charges
    }

    fn of_limit(&self, limit: Applying<'_>) -> WindowCharge<'_> {
        let mut charge = self.limits[limit.index()].charge(bounded_cost(limit.amount()));
        if charge.rule.has_parts {
            charge.part = digest(|hash| limit.write_key("", |bytes| hash.update(bytes)));
        }
        charge
    }

    pub(crate) fn grant(&self, record: &AccountRecord) -> Grant<'_> {
        let plan = record.plan.as_ref().and_then(|name| self.policy.plan(name));
        let spend = record.spend.unwrap_or_default();
        let effective = self
            .policy
            .effective_limit(spend, record.custom, plan.map(Plan::name_id));
        Grant { effective, plan }
    }

    /// As `decide.lua` finds it.
    pub(crate) fn limit_of(&self, rule: &WindowRule, grant: Option<Grant<'_>>) -> u32 {
        match (grant, rule.index) {
            (Some(grant), Some(index)) => Plan::value_of(grant.plan, &self.policy.limits()[index]),
            (Some(grant), None) if rule.owner == Owner::AccountItself => grant.effective.limit,
            _ => rule.limit,
        }
    }
}
