//! What a policy compiles to. The IP layer, the account, each action and each named limit is a
//! rule, and whatever can be known of them before a request comes is worked out here.

use super::{Actions, By, Limit, Policy, Route, grant::Plans, needs::Needs};
use crate::{
    Layer,
    value::{caption::Caption, name::Name},
};
use std::{
    collections::{BTreeSet, HashMap},
    fmt,
    sync::Arc,
};

pub(super) const MAX_LIMITS: usize = 128;

/// Which rule of a policy. A store keeps windows for each.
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
    const fn layer(self) -> Layer {
        match self {
            RuleId::Address => Layer::Ip,
            RuleId::Account => Layer::Account,
            RuleId::Action(_) => Layer::Action,
            RuleId::Limit(_) => Layer::Limit,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rule {
    pub(crate) id: RuleId,
    pub(crate) caption: Caption,
    /// How headers name the amount that it counts.
    pub(crate) unit: Option<Name>,
    pub(crate) sends_headers: bool,
    /// It takes no part in all or nothing, and is charged by itself once the request is admitted.
    pub(crate) is_shadow: bool,
    /// The first limit that counts the same amount. `None` if it counts the cost.
    pub(crate) amount: Option<u8>,
    /// A limit that gives every request the same key, so that one hash serves both.
    pub(crate) keyed_like: u8,
    /// It applies only to requests that have an address which is not exempt, or some attribute.
    pub(super) needs_address: bool,
    pub(super) needs_attributes: bool,
}

impl Rule {
    pub(crate) const ADDRESS: Rule = Rule::built_in(RuleId::Address);
    pub(crate) const ACCOUNT: Rule = Rule::built_in(RuleId::Account);

    const fn built_in(id: RuleId) -> Rule {
        Rule {
            id,
            caption: Caption::of_layer(id.layer()),
            unit: None,
            sends_headers: false,
            is_shadow: false,
            amount: None,
            keyed_like: 0,
            needs_address: false,
            needs_attributes: false,
        }
    }

    fn of_limit(at: usize, all: &[Limit]) -> Rule {
        let limit = &all[at];
        let is_alike =
            |it: &Limit| (it.keys(), it.ignore_case) == (limit.keys(), limit.ignore_case);
        Rule {
            id: RuleId::Limit(at as u32),
            caption: Caption::of_limit(
                limit.name_id(),
                limit.kind().seconds_for_the_limit(limit.limit()),
            ),
            unit: limit.amount().and_then(|name| {
                let spelled = Name::declare(&name.to_ascii_lowercase());
                spelled.or_else(|_| Name::declare("amount")).ok()
            }),
            sends_headers: limit.sends_headers(),
            is_shadow: limit.is_shadow(),
            amount: limit.amount().and_then(|name| first_counting(name, all)),
            keyed_like: all.iter().position(is_alike).unwrap_or(at) as u8,
            needs_address: limit.keys().contains(&By::Address),
            needs_attributes: !limit.is_required() && limit.attributes().next().is_some(),
        }
    }
}

/// What a request asks of one rule's window.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Charge<'a> {
    pub(crate) rule: &'a Rule,
    /// The policy's or the plan's. An account may have its own.
    pub(crate) limit: u64,
    /// At least 1. A limit on requests in flight pays it no heed.
    pub(crate) amount: u64,
}

/// The rules that requests with one action, or with none, may meet beside the account.
#[derive(Clone, Default)]
pub(super) struct ActionRules {
    /// For a request without an account, and with one: whether there are none.
    pub(super) are_none: [bool; 2],
    /// Likewise the named limits, each with its place in [`Policy::limits`].
    pub(super) limits: [Arc<[(u8, Rule)]>; 2],
    /// That of a limited action, with its limit.
    pub(super) own: Option<(Rule, u32)>,
}

impl ActionRules {
    fn of_limits(places: &BTreeSet<usize>, all: &[Limit]) -> ActionRules {
        let limits: [Arc<[_]>; 2] = [false, true].map(|has_account| {
            let places = places
                .iter()
                .filter(|&&at| has_account || !all[at].is_by_account());
            places
                .map(|&at| (at as u8, Rule::of_limit(at, all)))
                .collect()
        });
        ActionRules {
            are_none: limits.each_ref().map(|limits| limits.is_empty()),
            limits,
            own: None,
        }
    }
}

/// How a named limit tells its windows apart.
#[derive(Clone)]
pub(super) struct KeyRule {
    /// A bit for each part of its `by` in which ASCII case does not count.
    pub(super) ignores_case: u16,
    /// See [`Policy::identity`].
    identity: Box<str>,
}

#[derive(Clone)]
pub(super) struct RouteRule {
    pub(super) action: Option<ActionRules>,
    pub(super) cost: Option<u64>,
    /// By [`Rule::amount`], and whether a request's own holds where it is larger.
    pub(super) amounts: Box<[(u8, u64, bool)]>,
}

#[derive(Clone, Default)]
pub(super) struct Rules {
    without_action: ActionRules,
    /// Every action that is limited, or that a limit names. `by_action` is in the same order.
    actions: Actions,
    by_action: Vec<ActionRules>,
    pub(super) keys: Box<[KeyRule]>,
    pub(super) routes: Box<[RouteRule]>,
    pub(super) plans: Plans,
    pub(super) needs: Needs,
}

impl Rules {
    pub(super) fn compile(policy: &Policy) -> Rules {
        let limits = policy.limits();
        let mut reads = HashMap::new();
        let mut is_read = |name| {
            *reads
                .entry(name)
                .or_insert_with(|| policy.reads_attribute(name))
        };
        let general = BTreeSet::from_iter(
            (0..limits.len()).filter(|&at| limits[at].action_names().is_empty()),
        );
        let mut rules = Rules {
            without_action: ActionRules::of_limits(&general, limits),
            keys: limits
                .iter()
                .map(|limit| KeyRule::new(limit, &mut is_read))
                .collect(),
            plans: Plans::compile(policy),
            needs: Needs::of(policy),
            ..Rules::default()
        };
        let mut named = HashMap::new();
        for (at, limit) in limits.iter().enumerate() {
            for name in limit.action_names() {
                named
                    .entry(name)
                    .or_insert_with(|| general.clone())
                    .insert(at);
            }
        }
        for (name, places) in named {
            *rules.add_action(name) = ActionRules::of_limits(&places, limits);
        }
        for (at, (name, limit)) in (0..).zip(policy.actions()) {
            let action = rules.add_action(name);
            action.own = Some((Rule::built_in(RuleId::Action(at)), limit));
            action.are_none[1] = false;
        }
        let routes = policy
            .routes()
            .iter()
            .map(|route| rules.route_rule(route, limits));
        Rules {
            routes: routes.collect(),
            ..rules
        }
    }

    fn add_action(&mut self, name: &str) -> &mut ActionRules {
        let at = self.actions.index_of(name).unwrap_or_else(|| {
            self.actions.push(name, 0);
            self.by_action.push(self.without_action.clone());
            self.by_action.len() - 1
        });
        &mut self.by_action[at]
    }

    fn route_rule(&self, route: &Route, limits: &[Limit]) -> RouteRule {
        let amount = |(name, &amount): (&String, _)| {
            Some((first_counting(name, limits)?, amount, route.can_raise(name)))
        };
        RouteRule {
            action: route
                .action_name()
                .map(|name| self.of_action(Some(name)).clone()),
            cost: route.cost,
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
    let at = limits
        .iter()
        .position(|limit| limit.amount() == Some(amount))?;
    Some(at as u8)
}

impl KeyRule {
    fn new<'a>(limit: &'a Limit, is_read: &mut impl FnMut(&'a str) -> bool) -> KeyRule {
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
        let (series, amount) = (limit.kind().series(), limit.amount().unwrap_or_default());
        KeyRule {
            ignores_case,
            identity: format!("{}/{series}/{by}/{amount}{exact}", limit.name()).into(),
        }
    }
}

impl Policy {
    #[cfg(feature = "redis")]
    pub(crate) fn rule(&self, id: RuleId) -> Rule {
        match id {
            RuleId::Limit(at) => Rule::of_limit(at as usize, self.limits()),
            built_in => Rule::built_in(built_in),
        }
    }

    /// The limit's name, kind, period, key and amount, and after `/=` each attribute whose case counts.
    /// Two limits have the same windows exactly when this is the same. Stored data depends on it.
    ///
    /// # Panics
    /// If `limit` is no place in [`limits`](Self::limits).
    pub fn identity(&self, limit: usize) -> &str {
        &self.rules.keys[limit].identity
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
