//! Finds the key, the action, attributes and amounts in headers and bodies.

mod format;
mod json;
mod multipart;

pub(super) use format::{Format, is_encoded, is_json, may_search};
pub(super) use json::for_each_member;

use super::Refusal;
use crate::{
    AttributeSource,
    wire::{
        params::{Field, Params},
        syntax::strip_prefix_ignoring_case,
    },
};
use http::{HeaderMap, HeaderName, header::AUTHORIZATION};
use smallvec::SmallVec;
use std::borrow::Cow;

pub(super) const API_KEY: HeaderName = HeaderName::from_static("x-api-key");

#[inline]
pub(super) fn read_key<'a>(
    headers: &'a HeaderMap,
    only: Option<&HeaderName>,
    params: &mut Params<'a>,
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
            params.offer_key(text.unwrap_or_else(|_| String::from_utf8_lossy(key)))?;
        }
    }
    Ok(())
}

/// CGI and what descends from it read `X_Tenant` as `X-Tenant`.
pub(super) fn read_attributes(headers: &HeaderMap, params: &mut Params<'_>) -> Result<(), Refusal> {
    let fold = |byte: u8| {
        if byte == b'_' {
            b'-'
        } else {
            byte.to_ascii_lowercase()
        }
    };
    let mut found = SmallVec::<[_; 4]>::new();
    for (field, source) in params.sources() {
        let AttributeSource::Header(known) = source else {
            continue;
        };
        for (name, value) in headers {
            let name = name.as_str();
            if known.len() == name.len() && known.bytes().map(fold).eq(name.bytes().map(fold)) {
                found.push((field, value));
            }
        }
    }
    for (field, value) in found {
        params.offer(field, &String::from_utf8_lossy(value.as_bytes()))?;
    }
    Ok(())
}

pub(super) fn read_body(
    format: &Format,
    body: &[u8],
    params: &mut Params<'_>,
) -> Result<(), Refusal> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
    match format {
        _ if body.trim_ascii().is_empty() => Ok(()),
        Format::Form => Ok(params.read_form(body)?),
        Format::Json => json::read(body, params),
        Format::Multipart { boundary } => multipart::read(body, boundary, params),
    }
}

#[inline]
fn bearer(credentials: &[u8]) -> Option<&[u8]> {
    let in_any_case = || strip_prefix_ignoring_case(credentials, "bearer");
    (credentials.strip_prefix(b"Bearer").or_else(in_any_case))
        .filter(|rest| rest.first().is_some_and(u8::is_ascii_whitespace))
}
