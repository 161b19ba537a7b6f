//! One request under one policy: its route, and the list of its charges.

use super::{
    Charge, Grant, Limit, Policy, Route, Routed, Rule,
    route::with_decoded,
    rules::{ActionRules, RouteRule},
};
use crate::Request;
use std::{collections::BTreeSet, fmt};

/// What a request's route and action come to under one policy.
#[derive(Clone, Copy)]
pub(crate) struct Matched<'a> {
    policy: &'a Policy,
    routed: Routed,
    route: Option<&'a RouteRule>,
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
        self.match_routed(request, self.route(request.method, request.path))
            .of(request)
    }

    #[inline(always)]
    pub(crate) fn route(&self, method: &str, target: Option<&str>) -> Routed {
        self.routes.find(method, target)
    }

    /// `routed` is what [`route`](Self::route) gave for this request.
    #[inline(always)]
    pub(crate) fn match_routed(&self, request: &Request<'_>, routed: Routed) -> Matched<'_> {
        let route = routed.index().map(|at| &self.rules.routes[at]);
        Matched {
            policy: self,
            routed,
            route,
            action: match route {
                Some(RouteRule {
                    action: Some(action),
                    ..
                }) => action,
                _ => self.rules.of_action(request.action),
            },
            cost: route.and_then(|route| route.cost).unwrap_or(request.cost),
        }
    }
}

impl<'a> Matched<'a> {
    /// For the request that was matched, or a copy of it.
    #[inline]
    pub(crate) fn of(self, request: &'a Request<'a>) -> Resolved<'a> {
        Resolved {
            request,
            matched: self,
        }
    }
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
    pub(crate) fn limits_for_action(&self, has_account: bool) -> impl Iterator<Item = &'a Limit> {
        self.matched.action.limits[usize::from(has_account)]
            .iter()
            .map(|&(at, _)| &self.policy().limits()[usize::from(at)])
    }

    /// The named limits that apply, in the policy's order.
    #[inline]
    pub fn limits(&self, has_account: bool) -> impl Iterator<Item = Applying<'_>> {
        let limits = self.matched.action.limits[usize::from(has_account)].iter();
        limits.filter_map(move |&(index, ref rule)| {
            let (index, request) = (usize::from(index), self);
            let amount = self.amount_for(index, rule)?;
            Some(Applying {
                request,
                index,
                amount,
            })
        })
    }

    /// What a named limit would be charged. `None` if the request lacks something that it needs.
    #[inline(always)]
    fn amount_for(&self, index: usize, rule: &Rule) -> Option<u64> {
        if rule.needs_address
            && self
                .request
                .address
                .as_ref()
                .is_none_or(|it| self.policy().exempts(it))
            || rule.needs_attributes && !self.has_attributes_of(index)
        {
            return None;
        }
        match rule.amount {
            None => Some(self.cost()),
            Some(id) => match self.amount_of_route(id) {
                Some(&(_, amount, false)) => Some(amount),
                least => self.amount_brought(index).max(least.map(|it| it.1)),
            },
        }
    }

    #[inline]
    fn has_attributes_of(&self, limit: usize) -> bool {
        let is_there = |name| self.with_attribute(name, |value| !value.is_empty());
        self.policy().limits()[limit].attributes().all(is_there)
    }

    /// Whether step 3 is sure to meet no rule but the account.
    #[inline]
    pub(crate) fn meets_only_the_account(&self, has_account: bool) -> bool {
        self.matched.action.are_none[usize::from(has_account)]
    }

    /// What step 3 charges the account layer, for an account with this grant.
    #[inline]
    pub(crate) fn account_charge(&self, grant: Grant) -> Option<Charge<'static>> {
        Some(Charge {
            rule: &Rule::ACCOUNT,
            limit: grant.requests_per_minute?.into(),
            amount: self.cost(),
        })
    }

    /// Visits what step 3 charges for an account with this grant, or for no account: each named
    /// limit in the policy's order, then the action, and then the account.
    #[inline(always)]
    pub(crate) fn for_each_charge(&self, grant: Option<Grant>, mut visit: impl FnMut(Charge<'a>)) {
        let action = self.matched.action;
        for (index, rule) in &*action.limits[usize::from(grant.is_some())] {
            if let Some(amount) = self.amount_for(usize::from(*index), rule) {
                let limit = self.policy().value_of(usize::from(*index), grant);
                visit(Charge {
                    rule,
                    limit,
                    amount,
                });
            }
        }
        let Some(grant) = grant else { return };
        if let Some((rule, limit)) = &action.own {
            let (limit, amount) = (u64::from(*limit), self.cost());
            visit(Charge {
                rule,
                limit,
                amount,
            });
        }
        if let Some(charge) = self.account_charge(grant) {
            visit(charge);
        }
    }

    /// Each attribute that is not empty, trimmed, and sorted by name.
    pub fn attributes(&self) -> Vec<(String, String)> {
        let of_route = self.matched_route().into_iter().flat_map(Route::attributes);
        let brought = self.request.attributes.iter().map(|(name, _)| name);
        let value = |name: &str| (name.to_owned(), self.with_attribute(name, str::to_owned));
        let names = BTreeSet::from_iter(brought.chain(of_route.map(|(_, name)| name)));
        names
            .into_iter()
            .map(value)
            .filter(|(_, value)| !value.is_empty())
            .collect()
    }

    /// Each amount, sorted by name.
    pub fn amounts(&self) -> Vec<(String, u64)> {
        let mut all = self
            .matched_route()
            .map(|route| route.amounts.clone())
            .unwrap_or_default();
        for &(name, amount) in self.request.amounts {
            let known = all.entry(name.to_owned()).or_insert(amount.max(1));
            if self.matched_route().is_some_and(|it| it.can_raise(name)) {
                *known = amount.max(*known);
            }
        }
        all.into_iter().collect()
    }

    #[inline(always)]
    fn amount_of_route(&self, id: u8) -> Option<&(u8, u64, bool)> {
        self.matched.route?.amounts.iter().find(|it| it.0 == id)
    }

    #[inline]
    fn amount_brought(&self, limit: usize) -> Option<u64> {
        let name = self.policy().limits()[limit].amount()?;
        let found = self
            .request
            .amounts
            .iter()
            .find(|(known, _)| *known == name);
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
            None => read(
                self.request
                    .attributes
                    .get(name)
                    .map_or("", str::trim_ascii),
            ),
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
