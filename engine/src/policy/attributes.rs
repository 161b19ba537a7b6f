//! Where HTTP requests hold attributes.

use super::{
    By, Policy,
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
    /// In this parameter of the query, or of a form, JSON or multipart body. A name such as
    /// `user[email]` or `user.email` also leads into nested JSON.
    Param(String),
    /// In this parameter of the query. No body is read for it.
    Query(String),
}

impl AttributeSource {
    pub(super) fn parse(text: &str) -> Result<AttributeSource, String> {
        let (kind, name) = text.split_once(':').unwrap_or_default();
        let name = name.trim_ascii();
        let is_parameter = (1..=MAX_PARAMETER_BYTES).contains(&name.len());
        match &*kind.trim_ascii().to_ascii_lowercase() {
            "header" if is_token(name) => Ok(AttributeSource::Header(name.into())),
            "param" if is_parameter => Ok(AttributeSource::Param(name.into())),
            "query" if is_parameter => Ok(AttributeSource::Query(name.into())),
            _ => Err(format!(
                "{text:?} is no source; write \"header:X-Tenant\", \"param:username\" or \
                 \"query:page\", with your own name"
            )),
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
            AttributeSource::Query(name) => write!(f, "query:{name}"),
        }
    }
}

impl Policy {
    /// Each attribute that is read from HTTP requests, by name, with where it is.
    pub fn attributes(&self) -> impl ExactSizeIterator<Item = (&str, &AttributeSource)> {
        (self.attributes.iter()).map(|(name, source)| (&**name, source))
    }

    /// Whether the policy reads this attribute from requests, so that clients choose its spelling.
    pub(super) fn reads_attribute(&self, name: &str) -> bool {
        self.attribute_source(name).is_some()
            || self.routes().iter().any(|route| route.sets_attribute(name))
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
        let source = AttributeSource::parse(source).map_err(|cause| Fault::new("source", cause))?;
        Arc::make_mut(&mut self.attributes).insert(at, (name.into(), source));
        Ok(())
    }
}
