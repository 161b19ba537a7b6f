//! What a policy compiles to. The IP layer, the account, each action and each named limit is a
//! rule, and whatever can be known of them before a request comes is worked out here.

use super::{Actions, By, Limit, Policy, Route, grant::Plans};
use crate::{Layer, value::name::Name};
use std::{collections::HashMap, fmt};

/// A set of named limits, with one bit for each place in [`Policy::limits`].
pub(super) type LimitSet = u128;
pub(super) const MAX_LIMITS: usize = LimitSet::BITS as usize;

/// One rule of a policy. A store keeps windows for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum RuleId {
    Address,
    Account,
    /// By its place in [`Policy::actions`].
    Action(u32),
    /// By its place in [`Policy::limits`].
    Limit(u32),
}

impl RuleId {
    #[inline(always)]
    pub(crate) fn layer(self) -> Layer {
        match self {
            RuleId::Address => Layer::Ip,
            RuleId::Account => Layer::Account,
            RuleId::Action(_) => Layer::Action,
            RuleId::Limit(_) => Layer::Limit,
        }
    }
}

/// What a request asks of one rule's window.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Charge {
    pub(crate) rule: RuleId,
    pub(crate) limit: u32,
    /// From 1 to just above the highest limit.
    pub(crate) amount: u32,
}

/// The rules that requests with one action, or with none, may meet.
#[derive(Clone, Copy, Default)]
pub(super) struct ActionRules {
    /// Its place in [`Policy::actions`], and its limit.
    pub(super) own: Option<(u32, u32)>,
    pub(super) limits: LimitSet,
}

#[derive(Clone)]
pub(super) struct LimitRule {
    /// The first limit that counts the same amount. `None` if it counts the cost.
    pub(super) amount: Option<u8>,
    /// Whether it applies only to requests that have some attribute.
    pub(super) needs_attributes: bool,
    /// A bit for each part of its `by` in which ASCII case does not count.
    pub(super) ignores_case: u16,
    /// See [`Policy::identity`].
    identity: Box<str>,
}

#[derive(Clone)]
pub(super) struct RouteRule {
    pub(super) action: Option<ActionRules>,
    /// By [`LimitRule::amount`].
    pub(super) amounts: Box<[(u8, u64)]>,
}

/// The limits that cannot apply to a request which lacks something.
#[derive(Clone, Copy, Default)]
pub(super) struct Needs {
    pub(super) address: LimitSet,
    pub(super) account: LimitSet,
    pub(super) attributes: LimitSet,
    pub(super) amounts: LimitSet,
}

#[derive(Clone, Default)]
pub(super) struct Rules {
    pub(super) without_action: ActionRules,
    /// Every action that is limited, or that a limit names. `by_action` is in the same order.
    actions: Actions,
    by_action: Vec<ActionRules>,
    pub(super) needs: Needs,
    pub(super) limits: Box<[LimitRule]>,
    pub(super) routes: Box<[RouteRule]>,
    pub(super) plans: Plans,
}

impl Rules {
    pub(super) fn compile(policy: &Policy) -> Rules {
        let limits = policy.limits();
        let set = |is_in: &dyn Fn(usize, &Limit) -> bool| -> LimitSet {
            (limits.iter().enumerate()).map(|(at, it)| LimitSet::from(is_in(at, it)) << at).sum()
        };
        let mut reads = HashMap::new();
        let mut is_read = |name| *reads.entry(name).or_insert_with(|| policy.reads_attribute(name));
        let limit_rules: Box<[_]> = (limits.iter())
            .map(|limit| LimitRule::new(limit, limits, &mut is_read))
            .collect();
        let mut rules = Rules {
            without_action: ActionRules {
                own: None,
                limits: set(&|_, limit| limit.action_names().is_empty()),
            },
            needs: Needs {
                address: set(&|_, limit| limit.keys().contains(&By::Address)),
                account: set(&|_, limit| limit.is_by_account()),
                attributes: set(&|at, _| limit_rules[at].needs_attributes),
                amounts: set(&|_, limit| limit.amount().is_some()),
            },
            limits: limit_rules,
            plans: Plans::compile(policy),
            ..Rules::default()
        };
        for (at, (name, limit)) in (0..).zip(policy.actions()) {
            rules.add_action(name).own = Some((at, limit));
        }
        for (at, limit) in limits.iter().enumerate() {
            for name in limit.action_names() {
                rules.add_action(name).limits |= 1 << at;
            }
        }
        let routes = policy.routes().iter().map(|route| rules.route_rule(route, limits));
        Rules {
            routes: routes.collect(),
            ..rules
        }
    }

    fn add_action(&mut self, name: &str) -> &mut ActionRules {
        let at = self.actions.index_of(name).unwrap_or_else(|| {
            self.actions.push(name, 0);
            self.by_action.push(self.without_action);
            self.by_action.len() - 1
        });
        &mut self.by_action[at]
    }

    fn route_rule(&self, route: &Route, limits: &[Limit]) -> RouteRule {
        let amount = |(name, &amount): (&String, _)| Some((first_counting(name, limits)?, amount));
        RouteRule {
            action: route.action_name().map(|name| *self.of_action(Some(name))),
            amounts: route.amounts.iter().filter_map(amount).collect(),
        }
    }

    #[inline(always)]
    pub(super) fn of_action(&self, name: Option<&str>) -> &ActionRules {
        let named = name.and_then(|name| self.by_action.get(self.actions.index_of(name)?));
        named.unwrap_or(&self.without_action)
    }
}

fn first_counting(amount: &str, limits: &[Limit]) -> Option<u8> {
    let at = limits.iter().position(|limit| limit.amount() == Some(amount))?;
    Some(at as u8)
}

impl LimitRule {
    fn new<'a>(limit: &'a Limit, all: &[Limit], is_read: &mut impl FnMut(&'a str) -> bool) -> LimitRule {
        let (mut ignores_case, mut exact) = (0, String::new());
        for (at, part) in limit.keys().iter().enumerate() {
            match part {
                By::Attribute(name) if limit.ignore_case.unwrap_or_else(|| is_read(name)) => {
                    ignores_case |= 1 << at;
                }
                By::Attribute(name) => exact += &format!("/={name}"),
                _ => {}
            }
        }
        let by = Vec::from_iter(limit.keys().iter().map(By::as_str)).join(",");
        let (seconds, amount) = (limit.period().as_secs(), limit.amount().unwrap_or_default());
        LimitRule {
            amount: limit.amount().and_then(|name| first_counting(name, all)),
            needs_attributes: !limit.is_required() && limit.attributes().next().is_some(),
            ignores_case,
            identity: format!("{}/{seconds}/{by}/{amount}{exact}", limit.name()).into(),
        }
    }
}

impl Policy {
    /// The limit's name, period, key and amount, and after `/=` each attribute whose case counts.
    /// Two limits have the same windows exactly when this is the same. Stored data depends on it.
    pub(crate) fn identity(&self, limit: usize) -> &str {
        &self.rules.limits[limit].identity
    }

    /// That of a named limit.
    #[inline(always)]
    pub(crate) fn name_of(&self, rule: RuleId) -> Option<Name> {
        match rule {
            RuleId::Limit(at) => Some(self.limits[at as usize].name_id()),
            _ => None,
        }
    }
}

/// Rules follow from the rest of their policy, so they neither tell two apart nor show anything.
impl PartialEq for Rules {
    fn eq(&self, _: &Rules) -> bool {
        true
    }
}

impl Eq for Rules {}

impl fmt::Debug for Rules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}
