//! One request under one policy: its route, and the limits that apply to it.

use super::{
    By, Limit, Policy, Route,
    limits::Has,
    route::{Routed, with_decoded},
};
use crate::Request;
use std::net::IpAddr;

/// Ends a text in a window's key. UTF-8 never holds it.
const END: u8 = 0xff;

/// A request after the policy's routes have had their say.
#[derive(Clone, Copy, Debug)]
pub struct Resolved<'a> {
    policy: &'a Policy,
    request: &'a Request<'a>,
    routed: Routed,
    route: Option<&'a Route>,
    /// Grouped as in the IP layer. `None` if it is exempt, or no limit is by address.
    client: Option<IpAddr>,
}

/// A limit that applies to a request.
#[derive(Clone, Copy, Debug)]
pub struct Applying<'a> {
    request: &'a Resolved<'a>,
    index: usize,
    limit: &'a Limit,
    amount: u64,
}

impl<'a> Resolved<'a> {
    /// Matches the request's route.
    #[inline]
    pub fn new(policy: &'a Policy, request: &'a Request<'a>) -> Self {
        Self::with_route(policy, request, Routed::default())
    }

    /// `routed` spares a second match, unless a swap has changed the routes since.
    #[inline(always)]
    pub(crate) fn with_route(policy: &'a Policy, request: &'a Request<'a>, routed: Routed) -> Self {
        let routed = match policy.routes.gave(routed) {
            true => routed,
            false => policy.route(request.method, request.path),
        };
        let address = (request.address).filter(|_| policy.limits.any_is_by_address());
        Resolved {
            policy,
            request,
            routed,
            route: routed.index().and_then(|at| policy.routes().get(at)),
            client: address.and_then(|address| policy.client(address)),
        }
    }

    /// Where the route that matched stands in [`Policy::routes`].
    pub fn route(&self) -> Option<usize> {
        self.routed.index()
    }

    /// Whether the request needs no key, and has no account whatever it sent.
    pub fn is_public(&self) -> bool {
        self.routed.is_public
    }

    /// Whether the path's two readings match two different routes.
    pub fn is_ambiguous(&self) -> bool {
        self.routed.is_ambiguous
    }

    /// The route's action, or else the request's.
    #[inline]
    pub fn action(&self) -> Option<&'a str> {
        self.action_of_route().or(self.request.action)
    }

    #[inline]
    pub(crate) fn action_of_route(&self) -> Option<&'a str> {
        self.route?.action_name()
    }

    /// The route's cost, or else the request's. At least 1.
    #[inline]
    pub fn cost(&self) -> u64 {
        let cost = self.route.and_then(|route| route.cost);
        cost.unwrap_or(self.request.cost).max(1)
    }

    /// The limits that apply, in the policy's order.
    #[inline]
    pub fn limits(&self, has_account: bool) -> impl Iterator<Item = Applying<'_>> {
        let has = Has {
            address: self.client.is_some(),
            account: has_account,
            attributes: self.route.is_some() || !self.request.attributes.is_empty(),
            amounts: !self.request.amounts.is_empty()
                || self.route.is_some_and(|route| !route.amounts.is_empty()),
        };
        let candidates = self.policy.limits.candidates(self.action(), has);
        candidates.filter_map(|(index, limit)| {
            let amount = (limit.amount()).map_or(Some(self.cost()), |name| self.amount(name))?;
            let is_there = |name| self.with_attribute(name, |value| !value.is_empty());
            (limit.is_required() || limit.attributes().all(is_there)).then_some(Applying {
                request: self,
                index,
                limit,
                amount,
            })
        })
    }

    /// Each attribute that is not empty, trimmed.
    pub fn attributes(&self) -> Vec<(String, String)> {
        let value = |name: &str| (name.to_owned(), self.with_attribute(name, str::to_owned));
        let all = distinct(self.attribute_names()).map(value);
        all.filter(|(_, value)| !value.is_empty()).collect()
    }

    /// Each amount.
    pub fn amounts(&self) -> Vec<(String, u64)> {
        let of_route = self.route.iter().flat_map(|route| route.amounts.keys());
        let brought = self.request.amounts.iter().map(|(name, _)| *name);
        distinct(of_route.map(String::as_str).chain(brought))
            .filter_map(|name| Some((name.to_owned(), self.amount(name)?)))
            .collect()
    }

    fn attribute_names(&self) -> impl Iterator<Item = &'a str> {
        let of_route = self.route.into_iter().flat_map(Route::attributes);
        let brought = self.request.attributes.iter().map(|(name, _)| name);
        brought.chain(of_route.map(|(_, name)| name))
    }

    #[inline]
    fn amount(&self, name: &str) -> Option<u64> {
        let brought = || {
            self.request
                .amounts
                .iter()
                .find(|(known, _)| *known == name)
        };
        let of_route = self.route.and_then(|route| route.amount_of(name));
        of_route.or_else(|| brought().map(|&(_, amount)| amount.max(1)))
    }

    /// Gives `read` the trimmed value, which is empty if the attribute is absent.
    #[inline]
    fn with_attribute<T>(&self, name: &str, read: impl FnOnce(&str) -> T) -> T {
        let in_path = self.route.and_then(|route| {
            let (at, _) = route.attributes().find(|(_, known)| *known == name)?;
            self.routed.segment(self.request.path?, at)
        });
        if let Some(segment) = in_path {
            return with_decoded(segment, |value| read(value.trim_ascii()));
        }
        read(
            self.request
                .attributes
                .get(name)
                .map_or("", str::trim_ascii),
        )
    }
}

fn distinct<'a>(names: impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    std::collections::BTreeSet::from_iter(names).into_iter()
}

impl<'a> Applying<'a> {
    /// Where the limit stands in [`Policy::limits`].
    #[inline]
    pub fn index(&self) -> usize {
        self.index
    }

    /// The limit.
    #[inline]
    pub fn limit(&self) -> &'a Limit {
        self.limit
    }

    /// What the request would be charged: the amount that the limit counts, or else the cost.
    #[inline]
    pub fn amount(&self) -> u64 {
        self.amount
    }

    /// The client's address as it is grouped, with the length of IPv6 prefixes.
    #[inline]
    pub(crate) fn client(&self) -> Option<(IpAddr, u8)> {
        Some((self.request.client?, self.request.policy.ipv6_prefix))
    }

    /// Writes the key of the request's window. Two requests share a window of this limit exactly
    /// when the bytes are the same, on any machine, and then the pieces are the same too.
    #[inline]
    pub fn write_key(&self, account: &str, mut out: impl FnMut(&[u8])) {
        for part in self.limit.keys() {
            match (part, self.request.client) {
                (By::Address, Some(IpAddr::V4(v4))) => out(&v4.to_ipv6_mapped().octets()),
                (By::Address, Some(IpAddr::V6(v6))) => out(&v6.octets()),
                (By::Address, None) => {}
                (By::Account, _) => write_text(account, false, &mut out),
                (By::Attribute(name), _) => {
                    let write = |value: &str| write_text(value, true, &mut out);
                    self.request.with_attribute(name, write);
                }
            }
        }
    }
}

/// Writes a text and its end, which for a short one is a single piece.
#[inline]
fn write_text(text: &str, folds_case: bool, out: &mut impl FnMut(&[u8])) {
    const PIECE: usize = 64;
    let mut rest = text.as_bytes();
    loop {
        let mut piece = [END; PIECE];
        let (now, later) = rest.split_at(rest.len().min(PIECE));
        piece[..now.len()].copy_from_slice(now);
        if folds_case {
            piece.make_ascii_lowercase();
        }
        out(&piece[..PIECE.min(now.len() + 1)]);
        if now.len() < PIECE {
            return;
        }
        rest = later;
    }
}
