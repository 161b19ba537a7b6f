//! Where HTTP requests hold attributes, and whether each limit can get what it names.

use super::{
    By, Policy, Route,
    fault::{Fault, check_label, ensure, is_token},
};
use crate::Error;
use smol_str::SmolStr;
use std::{fmt, sync::Arc};

const MAX_ATTRIBUTES: usize = 128;
const MAX_PARAMETER_BYTES: usize = 256;

/// Attributes by name, sorted. A request holds on to it while its body is read.
pub(crate) type Sources = Arc<Vec<(SmolStr, AttributeSource)>>;

/// Where an HTTP request holds an attribute.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum AttributeSource {
    /// In the header of this name.
    Header(String),
    /// In this parameter of the query, or of a form, JSON or multipart body.
    Param(String),
}

impl AttributeSource {
    fn parse(text: &str) -> Option<AttributeSource> {
        let (kind, name) = text.split_once(':')?;
        let name = name.trim_ascii();
        match &*kind.trim_ascii().to_ascii_lowercase() {
            "header" if is_token(name) => Some(AttributeSource::Header(name.into())),
            "param" if (1..=MAX_PARAMETER_BYTES).contains(&name.len()) => {
                Some(AttributeSource::Param(name.into()))
            }
            _ => None,
        }
    }

    pub(crate) fn is_param(&self) -> bool {
        matches!(self, AttributeSource::Param(_))
    }
}

/// As a policy file spells it.
impl fmt::Display for AttributeSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            AttributeSource::Header(name) => write!(f, "header:{name}"),
            AttributeSource::Param(name) => write!(f, "param:{name}"),
        }
    }
}

impl Policy {
    /// Each attribute that is read from HTTP requests, by name, with where it is.
    pub fn attributes(&self) -> impl ExactSizeIterator<Item = (&str, &AttributeSource)> {
        (self.attributes.iter()).map(|(name, source)| (&**name, source))
    }

    /// Checks that the policy itself supplies every attribute and amount that its limits name,
    /// for a server that adds none in code. `param:` attributes count only if it
    /// `reads_parameters`.
    ///
    /// # Errors
    /// The first limit that could never get one, and how to supply it.
    pub fn check_supplied(&self, reads_parameters: bool) -> Result<(), Error> {
        for limit in self.limits() {
            let attributes = (limit.attributes())
                .try_for_each(|name| self.check_attribute(name, reads_parameters));
            let amount = || {
                limit
                    .amount()
                    .map_or(Ok(()), |name| self.check_amount(name))
            };
            let checked = attributes.and_then(|()| amount());
            checked.map_err(|fault| fault.into_error("limit", limit.name()))?;
        }
        Ok(())
    }

    /// Whether the policy reads this attribute from requests, so that clients choose its spelling.
    pub(super) fn reads_attribute(&self, name: &str) -> bool {
        self.attribute_source(name).is_some()
            || self.routes().iter().any(|route| route.sets_attribute(name))
    }

    fn check_attribute(&self, name: &str, reads_parameters: bool) -> Result<(), Fault> {
        let is_set = |route: &Route| route.sets_attribute(name);
        match self.attribute_source(name) {
            _ if self.routes().iter().any(is_set) => Ok(()),
            Some(source) => ensure(reads_parameters || !source.is_param(), "by", || {
                format!("{name:?} comes from {source}, but only headers are read")
            }),
            None => Err(Fault::new(
                "by",
                format!(
                    "nothing supplies the attribute {name:?}; add it to [attributes], or put \
                     {{{name}}} in a route's path. The client is \"address\", and its account \
                     \"account\""
                ),
            )),
        }
    }

    fn check_amount(&self, name: &str) -> Result<(), Fault> {
        let is_set = |route: &Route| route.amount_of(name).is_some();
        ensure(self.routes().iter().any(is_set), "counts", || {
            format!("nothing supplies the amount {name:?}; give a route amounts = {{ {name} = 1 }}")
        })
    }

    pub(crate) fn attribute_source(&self, name: &str) -> Option<&AttributeSource> {
        let found = self.attributes().find(|(known, _)| *known == name);
        found.map(|(_, source)| source)
    }

    /// `None` if there are none, which spares most requests a shared count.
    #[inline]
    pub(crate) fn attribute_sources(&self) -> Option<Sources> {
        (!self.attributes.is_empty()).then(|| self.attributes.clone())
    }

    pub(super) fn add_attribute(&mut self, name: &str, source: &str) -> Result<(), Error> {
        let added = self.insert_attribute(name, source);
        added.map_err(|fault| fault.into_error("attribute", name))
    }

    fn insert_attribute(&mut self, name: &str, source: &str) -> Result<(), Fault> {
        check_label("name", name)?;
        ensure(matches!(By::named(name), By::Attribute(_)), "name", || {
            "in a limit's `by` this name is no attribute; choose another".into()
        })?;
        ensure(self.attributes.len() < MAX_ATTRIBUTES, "name", || {
            format!("a policy has at most {MAX_ATTRIBUTES} attributes")
        })?;
        let Err(at) = (self.attributes).binary_search_by_key(&name, |(known, _)| known) else {
            return Err(Fault::new("name", "give each attribute only once"));
        };
        let source = AttributeSource::parse(source).ok_or_else(|| {
            let right = r#"write "header:X-Tenant" or "param:username", with your own name"#;
            Fault::new("source", format!("{source:?} is no source; {right}"))
        })?;
        Arc::make_mut(&mut self.attributes).insert(at, (name.into(), source));
        Ok(())
    }
}
