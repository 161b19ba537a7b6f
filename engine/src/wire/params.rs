//! A request's key, action and attributes.
//!
//! Back ends differ in which spelling and which of two values they take. So every spelling that
//! one of them might take is read here, and values that disagree are a conflict.

use crate::{AttributeSource, Policy, policy::Sources};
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
pub enum Conflict {
    /// The key.
    Keys,
    /// The action.
    Actions,
    /// An attribute.
    Attributes,
}

/// The values found so far. An empty one counts as none.
#[derive(Default)]
pub struct Params<'a> {
    /// Whether the `key` and the `action` parameter are read.
    pub(crate) reads_key: bool,
    pub(crate) reads_action: bool,
    pub(crate) sources: Option<Sources>,
    key: Option<Cow<'a, str>>,
    action: Option<SmolStr>,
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
        self.action.as_deref()
    }

    /// Each attribute's name and trimmed value.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        (self.attributes.iter()).map(|(name, value)| (&**name, &**value))
    }

    /// Reads all of a query or a form.
    pub fn read_form(&mut self, form: &[u8]) -> Result<(), Conflict> {
        let mut read = Ok(());
        for pair in pairs(form) {
            for field in self.fields(&pair.name) {
                let offered = match field {
                    Field::Key => self.offer(field, &pair.whole_value()),
                    _ => self.offer(field, &pair.value),
                };
                read = read.and(offered);
            }
        }
        read
    }

    /// What a parameter of this name gives.
    pub(crate) fn fields(&self, name: &str) -> SmallVec<[Field; 2]> {
        let name = bare(name);
        let is = |known: &str| name.eq_ignore_ascii_case(known);
        let mut fields = SmallVec::new();
        if self.reads_key && is("key") {
            fields.push(Field::Key);
        } else if self.reads_action && is("action") {
            fields.push(Field::Action);
        }
        for (at, (_, source)) in self.sources().iter().enumerate() {
            if matches!(source, AttributeSource::Param(known) if is(bare(known))) {
                fields.push(Field::Attribute(at));
            }
        }
        fields
    }

    #[inline]
    pub(crate) fn sources(&self) -> &[(SmolStr, AttributeSource)] {
        self.sources.as_deref().map_or(&[], Vec::as_slice)
    }

    pub(crate) fn offer(&mut self, field: Field, value: &str) -> Result<(), Conflict> {
        let trimmed = value.trim_ascii();
        let agrees = |first: &str, conflict| {
            let is_same = first.eq_ignore_ascii_case(trimmed);
            is_same.then_some(()).ok_or(conflict)
        };
        match field {
            Field::Key => self.offer_key(value.to_owned().into()),
            _ if trimmed.is_empty() => Ok(()),
            Field::Action => agrees(
                self.action.get_or_insert_with(|| trimmed.into()),
                Conflict::Actions,
            ),
            Field::Attribute(at) => {
                let (name, _) = &self.sources()[at];
                if let Some((_, first)) = self.attributes.iter().find(|(known, _)| known == name) {
                    return agrees(first, Conflict::Attributes);
                }
                self.attributes.push((name.clone(), trimmed.into()));
                Ok(())
            }
        }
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

/// The first value of any one parameter in a query, read as `key` is.
pub fn parameter<'a>(query: &'a [u8], name: &str) -> Option<Cow<'a, str>> {
    let named = pairs(query).filter(|pair| bare(&pair.name).eq_ignore_ascii_case(bare(name)));
    (named.map(|pair| pair.whole_value())).find(|value| !value.is_empty())
}

/// PHP ends a name at a NUL, and many frameworks read `action[]` or `action[0]` as `action`.
fn bare(name: &str) -> &str {
    let end = name.bytes().position(|byte| byte == 0);
    let name = name[..end.unwrap_or(name.len())].trim_ascii();
    match name.strip_suffix(']').and_then(|name| name.split_once('[')) {
        Some((name, index)) if index.bytes().all(|byte| byte.is_ascii_digit()) => name,
        _ => name,
    }
}

struct Pair<'a> {
    name: Cow<'a, str>,
    /// Up to a `;`.
    value: Cow<'a, str>,
    /// The pair's text up to the next `&`, if it began at one and a `;` ends it sooner.
    whole: Option<&'a [u8]>,
}

impl<'a> Pair<'a> {
    /// A key may itself hold a `;`.
    fn whole_value(&self) -> Cow<'a, str> {
        let whole = self.whole.and_then(decode);
        whole.map_or_else(|| self.value.clone(), |(_, value)| value)
    }
}

/// One pair's name and value. Most have nothing to decode, and are then read several times as fast.
#[inline]
fn decode(pair: &[u8]) -> Option<(Cow<'_, str>, Cow<'_, str>)> {
    let is_plain = !pair.iter().any(|byte| matches!(byte, b'%' | b'+'));
    match (
        pair.iter().position(|&byte| byte == b'='),
        str::from_utf8(pair),
    ) {
        (Some(at), Ok(text)) if is_plain => Some((text[..at].into(), text[at + 1..].into())),
        _ => form_urlencoded::parse(pair).next(),
    }
}

/// Some back ends also end a pair at `;`.
fn pairs(form: &[u8]) -> impl Iterator<Item = Pair<'_>> {
    form.split(|&byte| byte == b'&').flat_map(|text| {
        let pieces = text.split(|&byte| byte == b';').enumerate();
        pieces.filter_map(move |(index, piece)| {
            let (name, value) = decode(piece)?;
            let whole = (index == 0 && piece.len() < text.len()).then_some(text);
            Some(Pair { name, value, whole })
        })
    })
}
