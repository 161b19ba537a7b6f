//! One request under one policy: its route, and the list of its charges.

use super::{
    Charge, Grant, Limit, Policy, Route, Routed, RuleId,
    route::with_decoded,
    rules::{ActionRules, LimitSet},
};
use crate::{Request, value::usage::bounded_cost};
use std::{collections::BTreeSet, fmt, iter};

/// What a request's route and action come to under one policy.
#[derive(Clone, Copy)]
pub(crate) struct Matched<'a> {
    policy: &'a Policy,
    routed: Routed,
    action: &'a ActionRules,
    cost: u64,
}

/// A request after the policy's routes have had their say, from [`Policy::resolve`].
#[derive(Clone, Copy)]
pub struct Resolved<'a> {
    pub(crate) request: &'a Request<'a>,
    pub(crate) matched: Matched<'a>,
}

/// A named limit that applies to a request.
#[derive(Clone, Copy, Debug)]
pub struct Applying<'a> {
    request: &'a Resolved<'a>,
    index: usize,
    amount: u64,
}

/// What step 3 charges: each named limit in the policy's order, the action, and the account.
#[derive(Clone, Copy)]
pub(crate) struct Charges {
    /// Those of them that lack an attribute or an amount do not apply after all.
    limits: LimitSet,
    action: Option<Charge>,
    pub(crate) account: Option<Charge>,
    grant: Option<Grant>,
}

impl Policy {
    /// Tells which route and which limits a request meets, and charges nothing.
    ///
    /// ```
    /// use ringlimit::{Policy, Request, Route};
    ///
    /// let policy = Policy::builder().route(Route::new("/export").cost(10)).build()?;
    /// assert_eq!(policy.resolve(&Request::new().path("/export")).cost(), 10);
    /// # Ok::<(), ringlimit::Error>(())
    /// ```
    #[inline]
    pub fn resolve<'a>(&'a self, request: &'a Request<'a>) -> Resolved<'a> {
        self.match_routed(request, self.route(request.method, request.path)).of(request)
    }

    #[inline(always)]
    pub(crate) fn route(&self, method: &str, target: Option<&str>) -> Routed {
        self.routes.find(method, target)
    }

    /// `routed` is what [`route`](Self::route) gave for this request.
    #[inline(always)]
    pub(crate) fn match_routed(&self, request: &Request<'_>, routed: Routed) -> Matched<'_> {
        let (action, cost) = match routed.index() {
            Some(at) => (self.rules.routes[at].action.as_ref(), self.routes()[at].cost),
            None => (None, None),
        };
        Matched {
            policy: self,
            routed,
            action: action.unwrap_or_else(|| self.rules.of_action(request.action)),
            cost: cost.unwrap_or(request.cost),
        }
    }
}

impl<'a> Matched<'a> {
    /// For the request that was matched, or a copy of it.
    #[inline(always)]
    pub(crate) fn of(self, request: &'a Request<'a>) -> Resolved<'a> {
        Resolved { request, matched: self }
    }
}

fn members(mut limits: LimitSet) -> impl Iterator<Item = usize> {
    iter::from_fn(move || {
        let at = (limits != 0).then(|| limits.trailing_zeros() as usize)?;
        limits &= limits - 1;
        Some(at)
    })
}

impl<'a> Resolved<'a> {
    #[inline(always)]
    pub(crate) fn policy(&self) -> &'a Policy {
        self.matched.policy
    }

    /// Where the route that matched stands in [`Policy::routes`].
    #[inline]
    pub fn route(&self) -> Option<usize> {
        self.matched.routed.index()
    }

    #[inline]
    fn matched_route(&self) -> Option<&'a Route> {
        self.policy().routes().get(self.route()?)
    }

    /// Whether the request needs no key, and has no account whatever it sent.
    pub fn is_public(&self) -> bool {
        self.matched.routed.is_public
    }

    /// Whether the path's two readings match two different routes, which is a 400.
    pub fn is_ambiguous(&self) -> bool {
        self.matched.routed.is_ambiguous
    }

    /// The route's action, or else the request's.
    #[inline]
    pub fn action(&self) -> Option<&'a str> {
        self.action_of_route().or(self.request.action)
    }

    #[inline]
    pub(crate) fn action_of_route(&self) -> Option<&'a str> {
        self.matched_route()?.action_name()
    }

    /// The route's cost, or else the request's. At least 1.
    #[inline]
    pub fn cost(&self) -> u64 {
        self.matched.cost.max(1)
    }

    /// The limits that are for the request's action, whatever else they need.
    #[cfg(feature = "tower")]
    pub(crate) fn limits_for_action(&self) -> impl Iterator<Item = &'a Limit> {
        members(self.matched.action.limits).map(|at| &self.policy().limits()[at])
    }

    /// The limits that may apply, as far as a glance at the request tells.
    #[inline(always)]
    fn candidates(&self, has_account: bool) -> LimitSet {
        let (policy, request, mut limits) = (self.policy(), self.request, self.matched.action.limits);
        if limits == 0 {
            return 0;
        }
        let needs = &policy.rules.needs;
        if !has_account {
            limits &= !needs.account;
        }
        if limits & needs.address != 0 && request.address.as_ref().is_none_or(|it| policy.exempts(it)) {
            limits &= !needs.address;
        }
        if self.route().is_none() && request.attributes.is_empty() {
            limits &= !needs.attributes;
        }
        if self.route().is_none() && request.amounts.is_empty() {
            limits &= !needs.amounts;
        }
        limits
    }

    /// The named limits that apply, in the policy's order.
    #[inline]
    pub fn limits(&self, has_account: bool) -> impl Iterator<Item = Applying<'_>> {
        members(self.candidates(has_account)).filter_map(|index| self.applying(index))
    }

    #[inline(always)]
    fn applying(&self, index: usize) -> Option<Applying<'_>> {
        let (rule, limit) = (&self.policy().rules.limits[index], || &self.policy().limits()[index]);
        let amount = match rule.amount {
            None => self.cost(),
            Some(id) => (self.amount_of_route(id)).or_else(|| self.amount_brought(limit().amount()?))?,
        };
        let is_there = |name| self.with_attribute(name, |value| !value.is_empty());
        (!rule.needs_attributes || limit().attributes().all(is_there)).then_some(Applying {
            request: self,
            index,
            amount,
        })
    }

    /// Whether step 3 is sure to meet no rule but the account.
    #[inline(always)]
    pub(crate) fn meets_only_the_account(&self, has_account: bool) -> bool {
        self.candidates(has_account) == 0 && !(has_account && self.matched.action.own.is_some())
    }

    /// What step 3 charges for an account with this grant, or for no account.
    #[inline(always)]
    pub(crate) fn charges(&self, grant: Option<Grant>) -> Charges {
        let amount = bounded_cost(self.matched.cost);
        let charge = |rule, limit| Charge { rule, limit, amount };
        let action = grant.and(self.matched.action.own);
        Charges {
            limits: self.candidates(grant.is_some()),
            action: action.map(|(at, limit)| charge(RuleId::Action(at), limit)),
            account: grant.and_then(|it| Some(charge(RuleId::Account, it.requests_per_minute?))),
            grant,
        }
    }

    /// Each attribute that is not empty, trimmed, and sorted by name.
    pub fn attributes(&self) -> Vec<(String, String)> {
        let of_route = self.matched_route().into_iter().flat_map(Route::attributes);
        let brought = self.request.attributes.iter().map(|(name, _)| name);
        let value = |name: &str| (name.to_owned(), self.with_attribute(name, str::to_owned));
        let names = BTreeSet::from_iter(brought.chain(of_route.map(|(_, name)| name)));
        names.into_iter().map(value).filter(|(_, value)| !value.is_empty()).collect()
    }

    /// Each amount, sorted by name.
    pub fn amounts(&self) -> Vec<(String, u64)> {
        let mut all = self.matched_route().map(|route| route.amounts.clone()).unwrap_or_default();
        for &(name, amount) in self.request.amounts {
            all.entry(name.to_owned()).or_insert(amount.max(1));
        }
        all.into_iter().collect()
    }

    #[inline(always)]
    fn amount_of_route(&self, id: u8) -> Option<u64> {
        let amounts = &self.policy().rules.routes[self.route()?].amounts;
        amounts.iter().find(|it| it.0 == id).map(|it| it.1)
    }

    #[inline]
    fn amount_brought(&self, name: &str) -> Option<u64> {
        let found = self.request.amounts.iter().find(|(known, _)| *known == name);
        found.map(|&(_, amount)| amount.max(1))
    }

    /// Gives `read` the trimmed value, which is empty if the attribute is absent.
    #[inline]
    pub(super) fn with_attribute<T>(&self, name: &str, read: impl FnOnce(&str) -> T) -> T {
        let in_path = self.matched_route().and_then(|route| {
            let (place, _) = route.attributes().find(|(_, known)| *known == name)?;
            self.matched.routed.segment(self.request.path?, place)
        });
        match in_path {
            Some(segment) => with_decoded(segment, |value| read(value.trim_ascii())),
            None => read(self.request.attributes.get(name).map_or("", str::trim_ascii)),
        }
    }
}

impl fmt::Debug for Resolved<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Resolved").field("request", self.request))
            .field("route", &self.route())
            .finish_non_exhaustive()
    }
}

impl Charges {
    /// Visits the list in order. `request` is the one that it was made for.
    #[inline(always)]
    pub(crate) fn for_each(&self, request: &Resolved<'_>, mut visit: impl FnMut(Charge)) {
        for applying in members(self.limits).filter_map(|index| request.applying(index)) {
            visit(Charge {
                rule: RuleId::Limit(applying.index as u32),
                limit: request.policy().value_of(applying.index, self.grant),
                amount: bounded_cost(applying.amount),
            });
        }
        self.action.into_iter().for_each(&mut visit);
        self.account.into_iter().for_each(&mut visit);
    }
}

impl<'a> Applying<'a> {
    /// Where the limit stands in [`Policy::limits`].
    pub fn index(&self) -> usize {
        self.index
    }

    /// The limit.
    pub fn limit(&self) -> &'a Limit {
        &self.request.policy().limits()[self.index]
    }

    /// What the request would be charged: the amount that the limit counts, or else the cost.
    pub fn amount(&self) -> u64 {
        self.amount
    }

    /// The same for two limits, also of different policies, exactly when they keep one usage.
    pub fn identity(&self) -> &'a str {
        self.request.policy().identity(self.index)
    }

    /// Writes the key of the request's window. Two requests share a window of this limit exactly
    /// when the bytes are the same, on any machine.
    pub fn write_key(&self, account: &str, out: impl FnMut(&[u8])) {
        self.request.write_key(self.index, account, out);
    }
}
