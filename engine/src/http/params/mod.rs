//! A request's key and action.
//!
//! Back ends differ in which spelling and which of two values they take. So every spelling that
//! one of them might take is read here, and values that disagree are refused.

mod format;
mod json;
mod multipart;

pub(super) use format::{Format, may_search};

use super::{Refusal, syntax::strip_prefix_ignoring_case};
use http::{HeaderMap, HeaderName, header::AUTHORIZATION};
use std::borrow::Cow;

pub(super) const API_KEY: HeaderName = HeaderName::from_static("x-api-key");

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Key,
    Action,
}

impl Field {
    /// PHP ends a name at a NUL, and many frameworks read `action[]` or `action[0]` as `action`.
    fn named(name: &str) -> Option<Field> {
        let name = name.split('\0').next()?.trim_ascii();
        let indexed = name.strip_suffix(']').and_then(|name| name.split_once('['));
        let name = match indexed {
            Some((name, index)) if index.bytes().all(|byte| byte.is_ascii_digit()) => name,
            _ => name,
        };
        if name.eq_ignore_ascii_case("key") {
            Some(Field::Key)
        } else {
            name.eq_ignore_ascii_case("action").then_some(Field::Action)
        }
    }
}

/// The values found so far. An empty one counts as none.
#[derive(Default)]
pub(super) struct Params<'a> {
    key: Option<Cow<'a, str>>,
    action: Option<String>,
}

impl<'a> Params<'a> {
    #[inline]
    pub(super) fn key(&self) -> Option<&str> {
        self.key.as_deref()
    }

    #[inline]
    pub(super) fn action(&self) -> Option<&str> {
        self.action.as_deref()
    }

    #[inline]
    pub(super) fn read_headers(
        &mut self,
        headers: &'a HeaderMap,
        only: Option<&HeaderName>,
    ) -> Result<(), Refusal> {
        // A request has few headers, and comparing their names is cheaper than hashing ours.
        for (name, value) in headers {
            let is_read = match only {
                Some(only) => name == only,
                None => name == AUTHORIZATION || name.as_str() == "x-api-key",
            };
            let key = match is_read {
                true if name == AUTHORIZATION => bearer(value.as_bytes()),
                true => Some(value.as_bytes()),
                false => None,
            };
            if let Some(key) = key.map(<[u8]>::trim_ascii) {
                let text = str::from_utf8(key).map(Cow::Borrowed);
                self.offer_key(text.unwrap_or_else(|_| String::from_utf8_lossy(key)))?;
            }
        }
        Ok(())
    }

    /// A query or a form. Some back ends also end a pair at `;`.
    pub(super) fn read_form(&mut self, form: &[u8]) -> Result<(), Refusal> {
        for pair in form.split(|&byte| byte == b'&') {
            for (index, piece) in pair.split(|&byte| byte == b';').enumerate() {
                let Some((name, value)) = form_urlencoded::parse(piece).next() else {
                    continue;
                };
                match Field::named(&name) {
                    // A key may itself hold a `;`.
                    Some(Field::Key) if index == 0 => form_urlencoded::parse(pair)
                        .try_for_each(|(_, whole)| self.offer(Field::Key, &whole))?,
                    Some(field) => self.offer(field, &value)?,
                    None => {}
                }
            }
        }
        Ok(())
    }

    pub(super) fn read_body(&mut self, format: &Format, body: &[u8]) -> Result<(), Refusal> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        match format {
            _ if body.trim_ascii().is_empty() => Ok(()),
            Format::Form => self.read_form(body),
            Format::Json => json::read(body, self),
            Format::Multipart { boundary } => multipart::read(body, boundary, self),
        }
    }

    fn offer(&mut self, field: Field, value: &str) -> Result<(), Refusal> {
        match field {
            Field::Key => self.offer_key(value.to_owned().into()),
            Field::Action => self.offer_action(value.trim_ascii()),
        }
    }

    #[inline]
    fn offer_key(&mut self, key: Cow<'a, str>) -> Result<(), Refusal> {
        match &self.key {
            _ if key.is_empty() => {}
            None => self.key = Some(key),
            Some(first) if *first == key => {}
            Some(_) => return Err(Refusal::TWO_KEYS),
        }
        Ok(())
    }

    fn offer_action(&mut self, action: &str) -> Result<(), Refusal> {
        match &self.action {
            _ if action.is_empty() => {}
            None => self.action = Some(action.to_owned()),
            Some(first) if first.eq_ignore_ascii_case(action) => {}
            Some(_) => return Err(Refusal::TWO_ACTIONS),
        }
        Ok(())
    }
}

#[inline]
fn bearer(credentials: &[u8]) -> Option<&[u8]> {
    let in_any_case = || strip_prefix_ignoring_case(credentials, "bearer");
    (credentials.strip_prefix(b"Bearer").or_else(in_any_case))
        .filter(|rest| rest.first().is_some_and(u8::is_ascii_whitespace))
}
