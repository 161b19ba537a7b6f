//! A request's key, action and attributes.
//!
//! Back ends differ in which spelling and which of two values they take. So every spelling that
//! one of them might take is read here, and values that disagree are a conflict.

use super::{
    names::{self, bare},
    pairs::for_each_pair,
    syntax,
};
use crate::{AttributeSource, Error, Policy, policy::Sources};
use smallvec::SmallVec;
use smol_str::SmolStr;
use std::borrow::Cow;

/// What a parameter or a header gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Key,
    Action,
    /// An attribute or an amount, by its place in [`Params::sources`].
    Source(usize),
}

/// What a request has two different values for. The first one stays.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Conflict {
    Keys,
    Actions,
    Attributes,
}

/// The key, the action and the attributes in a query, read as the layer reads them. An empty value
/// counts as none.
///
/// ```
/// use ringlimit::{Params, Policy};
///
/// let mut params = Params::new(&Policy::default());
/// params.read_query("Action=cancel&key=k%31")?;
/// assert_eq!((params.action(), params.key()), (Some("cancel"), Some("k1")));
/// assert!(params.read_query("action=status").is_err());
/// # Ok::<(), ringlimit::Error>(())
/// ```
#[derive(Default)]
pub struct Params<'a> {
    /// Whether the `key` and the `action` parameter are read.
    pub(crate) reads_key: bool,
    pub(crate) reads_action: bool,
    pub(crate) attribute_sources: Option<Sources>,
    /// The route's `amounts_from`.
    pub(crate) amount_sources: &'a [(SmolStr, AttributeSource)],
    key: Option<Cow<'a, str>>,
    action: Option<Cow<'a, str>>,
    pub(crate) attributes: SmallVec<[(SmolStr, SmolStr); 2]>,
    pub(crate) amounts: Vec<(&'a str, u64)>,
}

/// Shows no values, since one is a key.
impl std::fmt::Debug for Params<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Params").finish_non_exhaustive()
    }
}

impl<'a> Params<'a> {
    /// Looks for `key`, `action` and the parameters that the policy's attributes name.
    #[inline]
    pub fn new(policy: &Policy) -> Self {
        Params {
            reads_key: true,
            reads_action: true,
            attribute_sources: policy.attribute_sources(),
            ..Params::default()
        }
    }

    /// The key.
    #[inline]
    pub fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    /// The action, trimmed.
    #[inline]
    pub fn action(&self) -> Option<&str> {
        self.action.as_deref().map(str::trim_ascii)
    }

    /// Each attribute's name and trimmed value.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.attributes.iter()).map(|(name, value)| (&**name, &**value))
    }

    /// Reads all of a query, and borrows from it.
    ///
    /// # Errors
    /// If it gives two different values for one thing. The first one stays.
    pub fn read_query(&mut self, query: &'a str) -> Result<(), Error> {
        let ambiguous = |_| Error::invalid("the query has two values for one parameter");
        self.offer_query(query).map_err(ambiguous)
    }

    /// The first value of any one parameter in a query, read as `key` is.
    pub fn value_in(query: &'a str, name: &str) -> Option<Cow<'a, str>> {
        let (name, mut found) = (bare(name), None);
        for_each_pair(query.as_bytes(), query, |pair| {
            if found.is_none() && bare(&pair.name).eq_ignore_ascii_case(name) {
                found = Some(pair.whole_value()).filter(|value| !value.is_empty());
            }
        });
        found
    }

    pub(crate) fn offer_query(&mut self, query: &'a str) -> Result<(), Conflict> {
        self.read_pairs(query.as_bytes(), query, true, |text| text)
    }

    /// Reads all of a form.
    #[cfg(feature = "tower")]
    pub(crate) fn read_form(&mut self, form: &[u8]) -> Result<(), Conflict> {
        let text = str::from_utf8(form).unwrap_or_default();
        self.read_pairs(form, text, false, |text| text.into_owned().into())
    }

    #[inline(always)]
    fn read_pairs<'f>(
        &mut self,
        form: &'f [u8],
        text: &'f str,
        is_query: bool,
        keep: impl Fn(Cow<'f, str>) -> Cow<'a, str>,
    ) -> Result<(), Conflict> {
        let mut read = Ok(());
        for_each_pair(form, text, |pair| {
            let name = match &*pair.name {
                name @ ("key" | "action") => name,
                name => bare(name),
            };
            read = read.and(match self.built_in(name) {
                Some(Field::Key) => self.offer_key(keep(pair.whole_value())),
                Some(_) => self.offer_action(keep(pair.value.clone())),
                None => Ok(()),
            });
            if self.has_sources() {
                for field in SmallVec::<[Field; 2]>::from_iter(self.sources_in(name, is_query)) {
                    read = read.and(self.offer(field, &pair.value));
                }
            }
        });
        read
    }

    /// What a parameter of this name gives in a body.
    #[cfg(feature = "tower")]
    pub(crate) fn fields(&self, name: &str) -> SmallVec<[Field; 2]> {
        let name = bare(name);
        (self
            .built_in(name)
            .into_iter()
            .chain(self.sources_in(name, false)))
        .collect()
    }

    #[inline]
    fn built_in(&self, bare_name: &str) -> Option<Field> {
        if self.reads_key && bare_name.eq_ignore_ascii_case("key") {
            return Some(Field::Key);
        }
        (self.reads_action && bare_name.eq_ignore_ascii_case("action")).then_some(Field::Action)
    }

    fn sources_in(&self, bare_name: &str, is_query: bool) -> impl Iterator<Item = Field> {
        self.sources().filter_map(move |(field, source)| {
            let known = match source {
                AttributeSource::Param(known) => known,
                AttributeSource::Query(known) if is_query => known,
                _ => return None,
            };
            names::are_same(bare_name, bare(known)).then_some(field)
        })
    }

    /// Whether a body's parameter of this name holds one that is looked for.
    #[cfg(feature = "tower")]
    pub(crate) fn looks_inside(&self, name: &str) -> bool {
        self.sources().any(|(_, source)| {
            matches!(source, AttributeSource::Param(known) if names::is_inside(known, name))
        })
    }

    #[inline]
    pub(crate) fn has_sources(&self) -> bool {
        self.attribute_sources.is_some() || !self.amount_sources.is_empty()
    }

    /// Those of attributes, and then those of amounts.
    #[inline]
    pub(crate) fn sources(&self) -> impl Iterator<Item = (Field, &AttributeSource)> {
        let attributes = self
            .attribute_sources
            .as_deref()
            .map_or(&[][..], Vec::as_slice);
        let all = attributes.iter().chain(self.amount_sources).enumerate();
        all.map(|(at, (_, source))| (Field::Source(at), source))
    }

    pub(crate) fn offer(&mut self, field: Field, value: &str) -> Result<(), Conflict> {
        match field {
            Field::Key => self.offer_key(value.to_owned().into()),
            Field::Action => self.offer_action(value.to_owned().into()),
            Field::Source(at) => self.offer_source(at, value.trim_ascii()),
        }
    }

    /// Whichever of two amounts the back end takes, the larger one covers it.
    fn offer_amount(&mut self, name: &'a str, value: &str) {
        let amount = syntax::amount(value);
        match self.amounts.iter_mut().find(|(known, _)| *known == name) {
            Some((_, known)) => *known = amount.unwrap_or(0).max(*known),
            None => self.amounts.extend(amount.map(|amount| (name, amount))),
        }
    }

    fn offer_source(&mut self, at: usize, value: &str) -> Result<(), Conflict> {
        let attributes = self
            .attribute_sources
            .as_deref()
            .map_or(&[][..], Vec::as_slice);
        let Some((name, _)) = attributes.get(at) else {
            self.offer_amount(&self.amount_sources[at - attributes.len()].0, value);
            return Ok(());
        };
        match self.attributes.iter().find(|(known, _)| known == name) {
            _ if value.is_empty() => {}
            None => self.attributes.push((name.clone(), value.into())),
            Some((_, first)) if first.eq_ignore_ascii_case(value) => {}
            Some(_) => return Err(Conflict::Attributes),
        }
        Ok(())
    }

    #[inline(always)]
    fn offer_action(&mut self, action: Cow<'a, str>) -> Result<(), Conflict> {
        match self.action() {
            _ if action.trim_ascii().is_empty() => {}
            None => self.action = Some(action),
            Some(first) if first.eq_ignore_ascii_case(action.trim_ascii()) => {}
            Some(_) => return Err(Conflict::Actions),
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn offer_key(&mut self, key: Cow<'a, str>) -> Result<(), Conflict> {
        match &self.key {
            _ if key.is_empty() => {}
            None => self.key = Some(key),
            Some(first) if *first == key => {}
            Some(_) => return Err(Conflict::Keys),
        }
        Ok(())
    }
}
