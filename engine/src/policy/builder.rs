//! Makes a policy in code, and holds the rules that a policy file shares.

use super::{Actions, Limit, MAX_TIERS, Plan, Policy, Route, check_limit, fault::Fault};
use crate::{Error, Money, Network};
use std::sync::Arc;

const MAX_EXEMPTIONS: usize = 10_000;

/// Makes a [`Policy`]. Whatever is not set has its default value.
///
/// ```
/// use ringlimit::{Money, Policy};
///
/// let policy = Policy::builder()
///     .ip_limit(600)
///     .exempt(["10.0.0.0/8".parse()?])
///     .tiers([(Money::ZERO, 60), ("25".parse()?, 600)])
///     .actions([("cancel", 10), ("export", 2)])
///     .build()?;
/// assert_eq!(policy.tiers().len(), 2);
/// # Ok::<(), ringlimit::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct PolicyBuilder {
    policy: Result<Policy, Error>,
    /// Added last, since they name limits.
    plans: Vec<Plan>,
}

impl PolicyBuilder {
    pub(super) fn new() -> Self {
        Self {
            policy: Ok(Policy::default()),
            plans: Vec::new(),
        }
    }

    fn change(self, change: impl FnOnce(&mut Policy) -> Result<(), Error>) -> Self {
        let policy = (self.policy).and_then(|mut policy| change(&mut policy).map(|()| policy));
        Self { policy, ..self }
    }

    /// In strict mode no 60 s ever hold more than the limit, and a slot can free 1 s late.
    pub fn strict(self, strict: bool) -> Self {
        let policy = self.policy.map(|policy| Policy { strict, ..policy });
        Self { policy, ..self }
    }

    /// The requests a minute that one address may make.
    pub fn ip_limit(self, limit: u32) -> Self {
        self.change(|policy| policy.set_ip_limit(limit.into()))
    }

    /// IPv6 addresses that agree in this many leading bits, 0 to 128, share a window.
    pub fn ipv6_prefix(self, bits: u8) -> Self {
        self.change(|policy| policy.set_ipv6_prefix(bits.into()))
    }

    /// The ranges, at most 10,000, that skip the IP layer. A request is compared with each.
    pub fn exempt(self, networks: impl IntoIterator<Item = Network>) -> Self {
        self.change(|policy| {
            policy.exempt.clear();
            networks
                .into_iter()
                .try_for_each(|network| policy.add_exemption(network))
        })
    }

    /// Replaces the tiers with 1 to 100 pairs of minimum spend and requests a minute. The
    /// first minimum is 0, and they strictly rise.
    pub fn tiers(self, tiers: impl IntoIterator<Item = (Money, u32)>) -> Self {
        self.change(|policy| {
            policy.tiers.clear();
            for (minimum, rpm) in tiers {
                policy.add_tier(minimum, check_limit(rpm)?)?;
            }
            policy.check_has_tiers()
        })
    }

    /// Replaces the limited actions with at most 10,000 pairs of name and requests a minute.
    /// A name has at most 1,024 bytes.
    pub fn actions(self, actions: impl IntoIterator<Item = (impl AsRef<str>, u32)>) -> Self {
        self.change(|policy| {
            policy.actions = Actions::default();
            actions
                .into_iter()
                .try_for_each(|(name, limit)| policy.actions.add(name.as_ref(), limit))
        })
    }

    /// Adds a named limit. A policy has at most 128.
    pub fn limit(self, limit: Limit) -> Self {
        let name = limit.name();
        self.change(|policy| {
            (policy.add_limit(limit)).map_err(|fault| fault.into_error("limit", name))
        })
    }

    /// Adds a plan. A policy has at most 1,000.
    pub fn plan(mut self, plan: Plan) -> Self {
        self.plans.push(plan);
        self
    }

    /// Says where HTTP requests hold an attribute: `header:X-Tenant` or `param:username`.
    /// A policy has at most 128.
    pub fn attribute(self, name: &str, source: &str) -> Self {
        self.change(|policy| policy.add_attribute(name, source))
    }

    /// Adds a route after those so far. A policy has at most 10,000.
    pub fn route(self, route: Route) -> Self {
        let path = route.pattern().to_owned();
        self.change(|policy| {
            (policy.add_route(route)).map_err(|fault| fault.into_error("route", &path))
        })
    }

    /// The policy, or the first thing that was wrong with it.
    pub fn build(self) -> Result<Policy, Error> {
        let mut policy = self.policy?;
        for plan in self.plans {
            let name = plan.name();
            (policy.add_plan(plan)).map_err(|fault| fault.into_error("plan", name))?;
        }
        Ok(policy)
    }
}

impl Policy {
    pub(super) fn add_limit(&mut self, limit: Limit) -> Result<(), Fault> {
        Arc::make_mut(&mut self.limits).add(limit)
    }

    pub(super) fn add_route(&mut self, route: Route) -> Result<(), Fault> {
        Arc::make_mut(&mut self.routes).add(route)
    }

    pub(super) fn add_plan(&mut self, plan: Plan) -> Result<(), Fault> {
        plan.check(&self.limits)?;
        Arc::make_mut(&mut self.plans).add(plan)
    }

    pub(super) fn set_ip_limit(&mut self, limit: i64) -> Result<(), Error> {
        self.ip_limit = check_limit(limit)?;
        Ok(())
    }

    pub(super) fn set_ipv6_prefix(&mut self, bits: i64) -> Result<(), Error> {
        if !(0..=128).contains(&bits) {
            return Err(Error::invalid(format!(
                "ipv6_prefix is {bits}, but must be from 0 to 128"
            )));
        }
        self.ipv6_prefix = bits as u8;
        Ok(())
    }

    pub(super) fn add_exemption(&mut self, network: Network) -> Result<(), Error> {
        if self.exempt.len() == MAX_EXEMPTIONS {
            return Err(Error::invalid(format!(
                "a policy has at most {MAX_EXEMPTIONS} exempt ranges"
            )));
        }
        self.exempt.push(network);
        Ok(())
    }

    pub(super) fn add_tier(&mut self, minimum: Money, rpm: u32) -> Result<(), Error> {
        let tier = self.tiers.len();
        let fault = match self.tiers.last() {
            None if minimum != Money::ZERO => {
                format!("the first tier's min_spend must be 0, not {minimum}")
            }
            Some(&(below, _)) if minimum <= below => {
                format!(
                    "tier {tier}'s min_spend of {minimum} must be above the {below} of the tier before it"
                )
            }
            _ if tier == MAX_TIERS => format!("a policy has at most {MAX_TIERS} tiers"),
            _ => {
                self.tiers.push((minimum, rpm));
                return Ok(());
            }
        };
        Err(Error::invalid(fault))
    }

    pub(super) fn check_has_tiers(&self) -> Result<(), Error> {
        if self.tiers.is_empty() {
            return Err(Error::invalid(
                "tiers is empty; give one with min_spend 0, or leave tiers out",
            ));
        }
        Ok(())
    }
}
