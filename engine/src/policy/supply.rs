//! Whether each limit can get what it names from the front end that applies the policy.

use super::{
    AttributeSource, Limit, Policy, Route,
    fault::{Fault, ensure},
};
use crate::Error;

/// How much of a request a front end reads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sight {
    Headers,
    /// The headers and the query, as when a gateway asks.
    Head,
    Whole,
}

/// What a front end gives a request, beside what the policy reads from it.
pub(crate) struct Supply<'a> {
    pub(crate) sight: Sight,
    pub(crate) has_accounts: bool,
    /// Whether a request can have an action that no route gives.
    pub(crate) has_actions: bool,
    /// The attributes and the amounts that the host's code gives, if it has a way to.
    pub(crate) from_code: Option<(Vec<&'a str>, Vec<&'a str>)>,
}

impl Policy {
    /// Checks that the policy itself supplies every attribute and amount that its limits name,
    /// for a server that adds none in code. `param:` and `query:` attributes count only if it
    /// `reads_parameters`.
    ///
    /// # Errors
    /// The first limit that could never get one, and how to supply it.
    pub fn check_supplied(&self, reads_parameters: bool) -> Result<(), Error> {
        self.check_supply(&Supply::of_server(match reads_parameters {
            true => Sight::Whole,
            false => Sight::Headers,
        }))
    }

    /// As [`check_supplied`](Self::check_supplied), for a server that sees the query but no body.
    ///
    /// # Errors
    /// Also any `param:` attribute, since a client could send a decoy in the query and the true
    /// value in the body.
    pub fn check_supplied_without_bodies(&self) -> Result<(), Error> {
        self.check_supply(&Supply::of_server(Sight::Head))
    }

    pub(crate) fn check_supply(&self, supply: &Supply<'_>) -> Result<(), Error> {
        let is_routed = |action: &String| {
            (self.routes().iter()).any(|route| route.action_name() == Some(action))
        };
        for limit in self.limits() {
            // One for actions that never come this way is there for the host's own calls.
            let actions = limit.action_names();
            if supply.has_actions || actions.is_empty() || actions.iter().any(is_routed) {
                let checked = self.check_limit_supply(limit, supply);
                checked.map_err(|fault| fault.into_error("limit", limit.name()))?;
            }
        }
        for (name, source) in self.attributes() {
            if let (AttributeSource::Param(parameter), Sight::Head) = (source, supply.sight)
                && !supply.has_attribute(name)
            {
                let cause = format!(
                    "{source} may be in a body, which a gateway does not show. Write \
                     query:{parameter} if the API reads only the query, or limit by address"
                );
                return Err(Fault::new("source", cause).into_error("attribute", name));
            }
        }
        Ok(())
    }

    fn check_limit_supply(&self, limit: &Limit, supply: &Supply<'_>) -> Result<(), Fault> {
        ensure(supply.has_accounts || !limit.is_by_account(), "by", || {
            "RateLimitLayer::ip_only knows no accounts; limit by \"address\", or give the layer \
             a resolver"
                .into()
        })?;
        (limit.attributes()).try_for_each(|name| self.check_attribute(name, supply))?;
        (limit.amount()).map_or(Ok(()), |name| self.check_amount(name, supply))
    }

    fn check_attribute(&self, name: &str, supply: &Supply<'_>) -> Result<(), Fault> {
        let is_set = |route: &Route| route.sets_attribute(name);
        match self.attribute_source(name) {
            _ if supply.has_attribute(name) || self.routes().iter().any(is_set) => Ok(()),
            Some(AttributeSource::Header(_)) => Ok(()),
            Some(source) => ensure(supply.sight != Sight::Headers, "by", || {
                format!("{name:?} comes from {source}, but only headers are read")
            }),
            None => Err(Fault::new(
                "by",
                format!(
                    "nothing supplies the attribute {name:?}; add it to [attributes], or put \
                     {{{name}}} in a route's path{}. The client is \"address\", and its account \
                     \"account\"",
                    supply.hint("attribute")
                ),
            )),
        }
    }

    fn check_amount(&self, name: &str, supply: &Supply<'_>) -> Result<(), Fault> {
        let is_set = |route: &Route| route.amount_of(name).is_some();
        let is_given = (supply.from_code.iter()).any(|(_, amounts)| amounts.contains(&name));
        ensure(
            is_given || self.routes().iter().any(is_set),
            "counts",
            || {
                format!(
                    "nothing supplies the amount {name:?}; give a route amounts = {{ {name} = 1 }}{}",
                    supply.hint("amount")
                )
            },
        )
    }
}

impl Supply<'_> {
    fn of_server(sight: Sight) -> Supply<'static> {
        Supply {
            sight,
            has_accounts: true,
            has_actions: true,
            from_code: None,
        }
    }

    fn has_attribute(&self, name: &str) -> bool {
        (self.from_code.iter()).any(|(attributes, _)| attributes.contains(&name))
    }

    fn hint(&self, method: &str) -> String {
        let hint = |_| format!(", or call RateLimitLayer::{method}");
        self.from_code.as_ref().map(hint).unwrap_or_default()
    }
}
