//! One policy, as the scripts are told it.

use super::{
    drops::Drops,
    window::{Reading, Shape},
    wire::Writer,
};
use crate::{
    By, Limit, Money, Plan, Policy,
    policy::{Charge, Grant, Resolved, RuleId},
    redis::{
        ceiling::Room,
        clock::StoreClock,
        names::{self, Names},
    },
    value::{
        period::Period,
        terms::Terms,
        usage::{LayerAnswer, bounded_cost},
    },
};
use quick_cache::sync::Cache;
use sha2::{Digest, Sha256};
use smallvec::SmallVec;
use smol_str::SmolStr;
use std::{
    net::{IpAddr, Ipv6Addr},
    time::Instant,
};

const REFUSED_ADDRESSES: usize = 50_000;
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
    pub(crate) in_policy: RuleId,
}

/// What a request asks of one window.
#[derive(Clone, Copy)]
pub(crate) struct WindowCharge<'a> {
    pub(crate) rule: &'a WindowRule,
    /// An address, or a hash of what a named limit is by, but for the account.
    pub(crate) part: u128,
    pub(crate) cost: u32,
    /// What the node keeps of the window, which counts beside what Redis has.
    pub(crate) in_node: u32,
    pub(crate) room: Room,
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
    drops: Drops,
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
    fn new(
        in_policy: RuleId,
        shape: Shape,
        owner: Owner,
        suffix: String,
        limit: u32,
    ) -> WindowRule {
        let stamp = shape.dropped.map_or(0, |dropped| dropped.stamp);
        WindowRule {
            id: digest(|hash| hash.update(format!("{suffix} {stamp}"))),
            has_parts: owner == Owner::Address,
            plan_limits: String::new(),
            in_policy,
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
        let limit_of = |plan: &Plan| match self.in_policy {
            RuleId::Limit(at) => plan.limit_of(policy.limits()[at as usize].name()),
            RuleId::Account => plan.requests_per_minute().map(u64::from),
            RuleId::Address | RuleId::Action(_) => None,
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
            in_node: 0,
            room: Room::Plenty,
        }
    }
}

impl WindowCharge<'_> {
    /// Whether `decide.lua` has stored the charge, if it admitted it and then gave this reading.
    pub(crate) fn is_stored(&self, reading: &Reading) -> bool {
        match self.room {
            Room::Plenty => true,
            Room::Short => !reading.counts.is_empty(),
            Room::Spent => false,
        }
    }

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
    pub(in crate::redis) fn key(&self, names: &Names, account: &str) -> String {
        match self.rule.is_of_account() {
            true => names.of_account(account, &self.name(names)),
            false => self.name(names),
        }
    }
}

impl StorePolicy {
    pub(crate) fn new(policy: Policy) -> StorePolicy {
        StorePolicy::with_drops(policy, Drops::default())
    }

    pub(crate) fn followed_by(&self, policy: Policy, clock: &StoreClock) -> StorePolicy {
        let drops = self.drops.after_swap(&self.policy, &policy, clock);
        StorePolicy::with_drops(policy, drops)
    }

    fn with_drops(policy: Policy, drops: Drops) -> StorePolicy {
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
        let action = |(at, (name, limit))| {
            let shape = Shape {
                dropped: drops.of(name),
                ..minute
            };
            let suffix = names::action_suffix(name);
            WindowRule::new(RuleId::Action(at), shape, Owner::Account, suffix, limit)
        };
        let limit = |(at, limit): (u32, &Limit)| {
            let period = limit.checked_period();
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
            let identity = digest(|hash| hash.update(policy.identity(at as usize))) as u64;
            let suffix = names::limit_suffix(limit.name(), identity);
            let rule = WindowRule {
                has_parts: limit.keys().iter().any(|part| *part != By::Account),
                ..WindowRule::new(
                    RuleId::Limit(at),
                    shape,
                    owner,
                    suffix,
                    limit.limit() as u32,
                )
            };
            rule.with_plans(&policy)
        };
        let account = WindowRule::new(
            RuleId::Account,
            minute,
            Owner::AccountItself,
            names::WINDOW.into(),
            0,
        );
        StorePolicy {
            tiers: tiers.0,
            address: WindowRule::new(
                RuleId::Address,
                minute,
                Owner::Address,
                String::new(),
                policy.ip_limit(),
            ),
            account: account.with_plans(&policy),
            actions: (0..).zip(policy.actions()).map(action).collect(),
            limits: (0..).zip(policy.limits()).map(limit).collect(),
            refused: Cache::new(REFUSED_ADDRESSES),
            drops,
            policy,
        }
    }

    fn window_of(&self, charge: Charge<'_>, part: u128) -> WindowCharge<'_> {
        let rule = match charge.rule.id {
            RuleId::Address => &self.address,
            RuleId::Account => &self.account,
            RuleId::Action(at) => &self.actions[at as usize],
            RuleId::Limit(at) => &self.limits[at as usize],
        };
        let cost = bounded_cost(charge.amount);
        WindowCharge {
            part,
            ..rule.charge(cost)
        }
    }

    /// The charge of the IP layer. `None` if the address is exempt.
    pub(crate) fn of_address(&self, address: IpAddr) -> Option<WindowCharge<'_>> {
        let part = match self.policy.client(address)? {
            IpAddr::V4(v4) => v4.to_ipv6_mapped().to_bits(),
            IpAddr::V6(v6) => v6.to_bits(),
        };
        Some(self.window_of(self.policy.address_charge(&address)?, part))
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

    /// The charges of a request's last step. Only the script knows an account's terms, so this is
    /// the list of one that meets the account layer. [`met_by`] cuts it to the true one.
    pub(crate) fn charges(&self, request: &Resolved<'_>, has_account: bool) -> WindowCharges<'_> {
        let with_override = Terms {
            custom: Some(0),
            ..Terms::default()
        };
        let grant = has_account.then(|| self.policy.grant(with_override));
        let mut windows = WindowCharges::new();
        request.for_each_charge(grant, |charge| {
            let part = match charge.rule.id {
                RuleId::Limit(at) if self.limits[at as usize].has_parts => {
                    digest(|hash| request.write_key(at as usize, "", |bytes| hash.update(bytes)))
                }
                _ => 0,
            };
            windows.push(self.window_of(charge, part));
        });
        windows
    }

    pub(crate) fn grant(&self, record: &AccountRecord) -> Grant {
        let plan = record.plan.as_ref().and_then(|name| self.policy.plan(name));
        self.policy.grant(Terms {
            spend: record.spend.unwrap_or_default(),
            custom: record.custom,
            plan: plan.map(Plan::name_id),
        })
    }

    /// As `decide.lua` finds it. A window that is not met has no limit.
    pub(crate) fn limit_of(&self, rule: &WindowRule, grant: Option<Grant>) -> u32 {
        match rule.in_policy {
            RuleId::Limit(at) => self.policy.value_of(at as usize, grant) as u32,
            RuleId::Account => grant
                .and_then(|it| it.requests_per_minute)
                .unwrap_or(u32::MAX),
            RuleId::Address | RuleId::Action(_) => rule.limit,
        }
    }
}

/// The windows of a list that a request with this grant meets: all but the account's own, which
/// comes last, if nothing limits its requests a minute.
pub(crate) fn met_by<'a, 'b>(
    windows: &'a [WindowCharge<'b>],
    grant: Option<Grant>,
) -> &'a [WindowCharge<'b>] {
    let is_unlimited = grant.is_some_and(|it| it.requests_per_minute.is_none());
    match windows.split_last() {
        Some((last, others)) if is_unlimited && last.rule.in_policy == RuleId::Account => others,
        _ => windows,
    }
}
