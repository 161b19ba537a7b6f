//! Makes a policy in code, and holds the rules that a policy file shares.

use super::{
    Actions, Limit, MAX_TIERS, Networks, Plan, Policy, Route, check_limit,
    fault::{Fault, ensure},
    rules::MAX_LIMITS,
};
use crate::{Error, HeaderStyle, Money, Network};
use std::sync::Arc;

const MAX_PLANS: usize = 1000;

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
    names_tiers: bool,
}

impl PolicyBuilder {
    pub(super) fn new() -> Self {
        Self {
            policy: Ok(Policy::draft()),
            plans: Vec::new(),
            names_tiers: false,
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

    /// The ranges, at most 10,000, that skip the IP layer.
    pub fn exempt(self, networks: impl IntoIterator<Item = Network>) -> Self {
        self.change(|policy| {
            policy.exempt = Networks::new("exempt", networks)?;
            Ok(())
        })
    }

    /// The ranges, at most 10,000, whose requests get a 403 before anything is charged. This holds
    /// for an exempt address too.
    pub fn blocked(self, networks: impl IntoIterator<Item = Network>) -> Self {
        self.change(|policy| {
            policy.blocked = Networks::new("blocked", networks)?;
            Ok(())
        })
    }

    /// The families of headers to send, in place of [`HeaderStyle::XRateLimit`] alone.
    pub fn header_styles(self, styles: impl IntoIterator<Item = HeaderStyle>) -> Self {
        let styles = styles.into_iter().collect();
        let policy = self.policy.map(|policy| Policy { styles, ..policy });
        Self { policy, ..self }
    }

    /// Replaces the tiers with at most 100 pairs of minimum spend and requests a minute. The first
    /// minimum is 0, and they strictly rise. With none, an account's requests a minute are limited
    /// only by its override or its plan.
    pub fn tiers(mut self, tiers: impl IntoIterator<Item = (Money, u32)>) -> Self {
        self.names_tiers = true;
        self.change(|policy| {
            policy.tiers.clear();
            (tiers.into_iter())
                .try_for_each(|(minimum, rpm)| policy.add_tier(minimum, check_limit(rpm)?))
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
        if !self.names_tiers {
            policy.check_default_tiers().map_err(|(_, error)| error)?;
        }
        Ok(policy.compiled())
    }
}

impl Policy {
    pub(super) fn add_limit(&mut self, limit: Limit) -> Result<(), Fault> {
        limit.check()?;
        ensure(self.limit(limit.name()).is_none(), "name", || {
            "another limit has this name; give each its own".into()
        })?;
        ensure(self.limits.len() < MAX_LIMITS, "name", || {
            format!("a policy has at most {MAX_LIMITS} limits")
        })?;
        Arc::make_mut(&mut self.limits).push(limit);
        Ok(())
    }

    pub(super) fn add_route(&mut self, route: Route) -> Result<(), Fault> {
        Arc::make_mut(&mut self.routes).add(route)
    }

    pub(super) fn add_plan(&mut self, plan: Plan) -> Result<(), Fault> {
        plan.check(&self.limits)?;
        ensure(self.plans.len() < MAX_PLANS, "name", || {
            format!("a policy has at most {MAX_PLANS} plans")
        })?;
        let Err(at) = self.plans.binary_search_by_key(&plan.name(), Plan::name) else {
            return Err(Fault::new(
                "name",
                "another plan has this name; give each its own",
            ));
        };
        Arc::make_mut(&mut self.plans).insert(at, plan);
        Ok(())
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

    /// For a policy that names no tiers: refuses a limit on an account's requests a minute that
    /// the built-in first tier would cut short. The error comes with that limit's place.
    pub(super) fn check_default_tiers(&self) -> Result<(), (usize, Error)> {
        let first_tier = self.tiers[0].1;
        for (at, limit) in self.limits.iter().enumerate() {
            let under_tiers = self
                .plans
                .iter()
                .filter(|plan| plan.requests_per_minute().is_none());
            let values = under_tiers.filter_map(|plan| plan.limit_of(limit.name()));
            let most = values.fold(limit.limit(), u64::max);
            if limit.is_like_the_account_layer() && most > first_tier.into() {
                let cause = format!(
                    "it allows an account {most} requests a minute, but the built-in tiers start at \
                     {first_tier}. Write tiers = [] so that spend sets no limit, or give [[tiers]] \
                     to keep both"
                );
                return Err((
                    at,
                    Fault::new("limit", cause).into_error("limit", limit.name()),
                ));
            }
        }
        Ok(())
    }
}
