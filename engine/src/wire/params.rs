//! A request's key, action and attributes.
//!
//! Back ends differ in which spelling and which of two values they take. So every spelling that
//! one of them might take is read here, and values that disagree are a conflict.

use super::pairs::for_each_pair;
use crate::{AttributeSource, Error, Policy, policy::Sources};
use smallvec::SmallVec;
use smol_str::SmolStr;
use std::borrow::Cow;

/// What a parameter or a header gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Field {
    Key,
    Action,
    /// By its place among the policy's attributes.
    Attribute(usize),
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
    pub(crate) sources: Option<Sources>,
    key: Option<Cow<'a, str>>,
    action: Option<Cow<'a, str>>,
    pub(crate) attributes: SmallVec<[(SmolStr, SmolStr); 2]>,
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
            sources: policy.attribute_sources(),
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
        self.read_pairs(query.as_bytes(), query, |text| text)
    }

    /// Reads all of a form.
    #[cfg(feature = "tower")]
    pub(crate) fn read_form(&mut self, form: &[u8]) -> Result<(), Conflict> {
        let text = str::from_utf8(form).unwrap_or_default();
        self.read_pairs(form, text, |text| text.into_owned().into())
    }

    #[inline(always)]
    fn read_pairs<'f>(
        &mut self,
        form: &'f [u8],
        text: &'f str,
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
            if self.sources.is_some() {
                for field in SmallVec::<[Field; 2]>::from_iter(self.attributes_from(name)) {
                    read = read.and(self.offer(field, &pair.value));
                }
            }
        });
        read
    }

    /// What a parameter of this name gives.
    #[cfg(feature = "tower")]
    pub(crate) fn fields(&self, name: &str) -> SmallVec<[Field; 2]> {
        let name = bare(name);
        (self
            .built_in(name)
            .into_iter()
            .chain(self.attributes_from(name)))
        .collect()
    }

    #[inline]
    fn built_in(&self, bare_name: &str) -> Option<Field> {
        if self.reads_key && bare_name.eq_ignore_ascii_case("key") {
            return Some(Field::Key);
        }
        (self.reads_action && bare_name.eq_ignore_ascii_case("action")).then_some(Field::Action)
    }

    fn attributes_from(&self, bare_name: &str) -> impl Iterator<Item = Field> {
        let sources = self.sources().iter().enumerate();
        sources.filter_map(move |(at, (_, source))| match source {
            AttributeSource::Param(known) if bare_name.eq_ignore_ascii_case(bare(known)) => {
                Some(Field::Attribute(at))
            }
            _ => None,
        })
    }

    #[inline]
    pub(crate) fn sources(&self) -> &[(SmolStr, AttributeSource)] {
        self.sources.as_deref().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn offer(&mut self, field: Field, value: &str) -> Result<(), Conflict> {
        match field {
            Field::Key => self.offer_key(value.to_owned().into()),
            Field::Action => self.offer_action(value.to_owned().into()),
            Field::Attribute(at) => self.offer_attribute(at, value.trim_ascii()),
        }
    }

    fn offer_attribute(&mut self, at: usize, value: &str) -> Result<(), Conflict> {
        let (name, _) = &self.sources()[at];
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

/// PHP ends a name at a NUL, and many frameworks read `action[]` or `action[0]` as `action`.
#[inline(always)]
fn bare(name: &str) -> &str {
    let end = name.bytes().position(|byte| byte == 0);
    let name = name[..end.unwrap_or(name.len())].trim_ascii();
    match name.strip_suffix(']').and_then(|name| name.split_once('[')) {
        Some((name, index)) if index.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => name,
    }
}
