//! The limits that an operator sets.

mod actions;
mod attributes;
mod builder;
mod by;
mod fault;
#[cfg(feature = "toml")]
mod file;
mod grant;
mod limit;
mod needs;
mod networks;
mod period;
mod plan;
mod resolved;
mod route;
mod rules;
mod supply;
mod window_key;

pub use attributes::AttributeSource;
pub use builder::PolicyBuilder;
pub use by::By;
pub use limit::Limit;
pub use plan::Plan;
pub use resolved::{Applying, Resolved};
pub use route::Route;
pub(crate) use {
    attributes::Sources,
    grant::Grant,
    limit::DEFAULT_CEILING,
    route::Routed,
    rules::{Charge, Rule, RuleId},
};
#[cfg(feature = "tower")]
pub(crate) use {
    route::{Metering, Refunds, UsageSource},
    supply::{Sight, Supply},
};

use crate::{
    Error, HeaderStyle, Money, Network,
    value::{address::Address, style::Styles},
};
use actions::Actions;
use fault::Fault;
use networks::Networks;
use route::Routes;
use rules::Rules;
use std::{net::IpAddr, sync::Arc};

/// The highest limit of the IP layer, an account or an action, in requests a minute.
pub const MAX_LIMIT: u32 = 10_000_000;

/// The most tiers in a policy.
pub(crate) const MAX_TIERS: usize = 100;

pub(crate) fn check_limit(limit: impl Into<i128>) -> Result<u32, Error> {
    let limit = limit.into();
    u32::try_from(limit)
        .ok()
        .filter(|&limit| limit <= MAX_LIMIT)
        .ok_or_else(|| {
            Error::invalid(format!(
                "the limit {limit} is not a whole number from 0 to {MAX_LIMIT}"
            ))
        })
}

/// The limits of the three layers, and any named limits, plans and routes. Every `Policy` is valid.
///
/// The default allows 20,000 requests a minute from an address, 120 to 2,400 from an account
/// in seven tiers, and 30 `cancel` actions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Policy {
    strict: bool,
    ip_limit: u32,
    ipv6_prefix: u8,
    exempt: Networks,
    blocked: Networks,
    styles: Styles,
    /// Minimum spend and limit. The first minimum is 0, and they strictly rise. There may be none.
    tiers: Vec<(Money, u32)>,
    actions: Actions,
    limits: Arc<Vec<Limit>>,
    /// Sorted by name.
    plans: Arc<Vec<Plan>>,
    attributes: Sources,
    routes: Arc<Routes>,
    /// What all of the above compile to.
    rules: Rules,
}

impl Default for Policy {
    fn default() -> Self {
        Policy::draft().compiled()
    }
}

impl Policy {
    /// The default policy without its rules, for a builder or a file to change.
    fn draft() -> Self {
        let tiers = [
            (0, 120),
            (10, 300),
            (50, 600),
            (100, 900),
            (500, 1200),
            (1000, 1800),
            (2500, 2400),
        ];
        Self {
            strict: false,
            ip_limit: 20_000,
            ipv6_prefix: 64,
            exempt: Networks::default(),
            blocked: Networks::default(),
            styles: Styles::default(),
            tiers: tiers
                .map(|(dollars, rpm)| (Money::dollars(dollars), rpm))
                .into(),
            actions: Actions::built_in(),
            limits: Arc::default(),
            plans: Arc::default(),
            attributes: Arc::default(),
            routes: Arc::default(),
            rules: Rules::default(),
        }
    }

    fn compiled(self) -> Policy {
        let rules = Rules::compile(&self);
        Policy { rules, ..self }
    }

    /// Starts from the default policy.
    pub fn builder() -> PolicyBuilder {
        PolicyBuilder::new()
    }

    /// Whether a charge counts for 60 to 61 s, in place of 59 to 60 s.
    #[inline]
    pub fn is_strict(&self) -> bool {
        self.strict
    }

    /// The requests a minute that one address may make.
    pub fn ip_limit(&self) -> u32 {
        self.ip_limit
    }

    /// The number of leading bits by which IPv6 addresses share a window.
    pub fn ipv6_prefix(&self) -> u8 {
        self.ipv6_prefix
    }

    /// Each tier's minimum spend and requests a minute, from tier 0 up.
    pub fn tiers(&self) -> impl ExactSizeIterator<Item = (Money, u32)> {
        self.tiers.iter().copied()
    }

    /// Each limited action, trimmed and in lower case, with its requests a minute.
    pub fn actions(&self) -> impl ExactSizeIterator<Item = (&str, u32)> {
        self.actions.iter()
    }

    /// The named limits, in order.
    #[inline]
    pub fn limits(&self) -> &[Limit] {
        &self.limits
    }

    /// The limit of this name.
    pub fn limit(&self, name: &str) -> Option<&Limit> {
        self.limits.iter().find(|limit| limit.name() == name)
    }

    /// The plans, sorted by name.
    pub fn plans(&self) -> &[Plan] {
        &self.plans
    }

    /// The plan of this name.
    #[inline]
    pub fn plan(&self, name: &str) -> Option<&Plan> {
        let at = self.plans().binary_search_by(|plan| plan.name().cmp(name));
        self.plans().get(at.ok()?)
    }

    /// Refuses a plan that the policy lacks.
    pub(crate) fn check_plan(&self, name: &str) -> Result<(), Error> {
        self.plan(name).map(drop).ok_or_else(|| {
            let known = Vec::from_iter(self.plans().iter().map(Plan::name));
            Error::invalid(format!(
                "there is no plan {name:?}; the policy's plans are {known:?}"
            ))
        })
    }

    /// Whether an account may have this value of its own for the limit of this name.
    ///
    /// # Errors
    /// If there is no such limit, it has no `account` in its `by`, or the value is above the
    /// highest of its kind.
    pub fn check_own_limit(&self, name: &str, value: u64) -> Result<(), Error> {
        let checked = plan::check_value(self.limits(), name, value.into());
        checked.map(drop).map_err(Fault::into_cause)
    }

    /// The routes, in order.
    #[inline]
    pub fn routes(&self) -> &[Route] {
        &self.routes.list
    }

    /// Every header that a decision under this policy can carry, for
    /// `Access-Control-Expose-Headers`.
    pub fn header_names(&self) -> Vec<&'static str> {
        let own = self.limits().iter().filter(|limit| limit.sends_headers());
        let own = own.filter(|_| self.styles.has(HeaderStyle::XRateLimit));
        (self.styles.header_names())
            .chain(own.flat_map(|limit| limit.name_id().headers()))
            .collect()
    }

    /// The address under which this one is counted: its IPv4 address or its IPv6 prefix.
    /// `None` if it is exempt.
    #[inline]
    pub fn client(&self, address: IpAddr) -> Option<IpAddr> {
        (!self.exempts(&address)).then(|| Address::new(&address).client(self.ipv6_prefix))
    }

    #[inline]
    pub(crate) fn exempts(&self, address: &IpAddr) -> bool {
        self.exempt.contains(address)
    }

    /// Whether requests from this address get a 403.
    #[inline(always)]
    pub fn blocks(&self, address: &IpAddr) -> bool {
        self.blocked.contains(address)
    }

    /// The ranges whose requests get a 403.
    pub fn blocked(&self) -> &[Network] {
        &self.blocked.as_given
    }

    /// The families of headers that are sent.
    pub fn header_styles(&self) -> impl Iterator<Item = HeaderStyle> + use<> {
        self.styles.iter()
    }

    #[inline]
    pub(crate) fn styles(&self) -> Styles {
        self.styles
    }

    /// What step 1 charges. `None` if the address is exempt.
    #[inline]
    pub(crate) fn address_charge(&self, address: &IpAddr) -> Option<Charge<'static>> {
        (!self.exempts(address)).then_some(Charge {
            rule: &Rule::ADDRESS,
            limit: self.ip_limit.into(),
            amount: 1,
        })
    }

    /// Where the action that a request names stands in [`Policy::actions`].
    pub(crate) fn action_index(&self, name: &str) -> Option<usize> {
        self.actions.index_of(name)
    }

    /// Refuses a successor under which the existing windows would mean something else.
    pub(crate) fn check_swap(&self, next: &Policy) -> Result<(), Error> {
        let fixed = match (
            self.strict == next.strict,
            self.ipv6_prefix == next.ipv6_prefix,
        ) {
            (true, true) => return Ok(()),
            (false, _) => format!("strict = {}", self.strict),
            (_, false) => format!("ipv6_prefix = {}", self.ipv6_prefix),
        };
        Err(Error::conflict(format!(
            "{fixed} is fixed at start-up, and the new policy would change it"
        )))
    }
}
