//! A plan: other limits for the accounts that are on it.

use super::{
    Limit, check_limit,
    fault::{Fault, ensure},
};
use crate::value::name::Name;

/// Limits for the accounts on a plan, in place of their tier's and the policy's.
/// [`PolicyBuilder::build`](crate::PolicyBuilder::build) checks it.
///
/// ```
/// use ringlimit::{Limit, Plan, Policy};
/// use std::time::Duration;
///
/// let policy = Policy::builder()
///     .limit(Limit::new("daily", 1000, Duration::from_secs(86_400)).by(["account"]))
///     .plan(Plan::new("pro").rpm(600).limit("daily", 100_000))
///     .build()?;
/// # Ok::<(), ringlimit::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Plan {
    name: Name,
    rpm: Option<u32>,
    /// Sorted by name.
    limits: Vec<(Name, u64)>,
    /// Why the first wrong name was refused.
    fault: Option<Box<Fault>>,
}

impl Plan {
    /// A plan that changes nothing yet. The name is spelled as a limit's is.
    pub fn new(name: &str) -> Plan {
        let name = Name::declare(name).map_err(|error| Box::new(Fault::new("name", error)));
        Plan {
            name: *name.as_ref().unwrap_or(&Name::INVALID),
            rpm: None,
            limits: Vec::new(),
            fault: name.err(),
        }
    }

    /// Whether a plan can have this name: 1 to 64 of `a-z`, `0-9`, `_` and `-`.
    pub fn is_name(text: &str) -> bool {
        crate::value::name::check_spelling(text).is_ok()
    }

    /// The account's requests a minute, in place of its tier's. An override still comes first.
    pub fn rpm(self, requests_per_minute: u32) -> Self {
        let rpm = Some(requests_per_minute);
        Self { rpm, ..self }
    }

    /// Another value for a named limit, which must be by the account. A bucket's size changes in
    /// proportion.
    pub fn limit(mut self, name: &str, limit: u64) -> Self {
        match Name::declare(name) {
            Ok(id) => match (self.limits).binary_search_by_key(&name, |(id, _)| id.as_str()) {
                Ok(at) => self.limits[at].1 = limit,
                Err(at) => self.limits.insert(at, (id, limit)),
            },
            Err(error) => {
                let fault = Fault::new("limits", error).of_entry(name);
                self.fault.get_or_insert(fault.into());
            }
        }
        self
    }

    /// The name.
    #[inline]
    pub fn name(&self) -> &'static str {
        self.name.as_str()
    }

    /// What was given to [`rpm`](Self::rpm).
    #[inline]
    pub fn requests_per_minute(&self) -> Option<u32> {
        self.rpm
    }

    /// The plan's value for the limit of this name, if it has one.
    pub fn limit_of(&self, name: &str) -> Option<u64> {
        let mut limits = self.limits();
        limits.find_map(|(known, limit)| (known == name).then_some(limit))
    }

    /// The limits that it changes, by name.
    pub fn limits(&self) -> impl ExactSizeIterator<Item = (&'static str, u64)> {
        (self.limits.iter()).map(|(name, limit)| (name.as_str(), *limit))
    }

    #[inline]
    pub(crate) fn name_id(&self) -> Name {
        self.name
    }

    pub(super) fn check(&self, limits: &[Limit]) -> Result<(), Fault> {
        if let Some(fault) = &self.fault {
            return Err(Fault::clone(fault));
        }
        let rpm = self.rpm.map(check_limit).transpose();
        rpm.map_err(|error| Fault::new("rpm", error))?;
        self.limits().try_for_each(|(name, value)| {
            check_value(limits, name, value.into())
                .map(drop)
                .map_err(|fault| fault.of_entry(name))
        })
    }
}

/// For a plan's or an account's value of the limit of this name.
pub(super) fn check_value(limits: &[Limit], name: &str, value: i128) -> Result<u64, Fault> {
    let Some(limit) = limits.iter().find(|limit| limit.name() == name) else {
        let known = Vec::from_iter(limits.iter().map(Limit::name));
        let cause = format!("there is no limit {name:?}; the policy's limits are {known:?}");
        return Err(Fault::new("limits", cause));
    };
    ensure(limit.is_by_account(), "limits", || {
        format!(
            "{name:?} can differ between accounts only if that limit has \"account\" in its `by`"
        )
    })?;
    let checked = limit.kind().check_value(value);
    checked.map_err(|(_, cause)| Fault::new("limits", cause))
}
