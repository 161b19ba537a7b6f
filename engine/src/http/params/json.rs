//! The parameters of a JSON body: the members of its top-level object, repeated ones too, and
//! those inside them that the policy names.

use super::{Field, Params};
use crate::{http::Refusal, wire::names};
use serde::de::{Deserializer as _, IgnoredAny, MapAccess, Visitor};
use serde_json::{Deserializer, value::RawValue};
use std::{borrow::Cow, fmt};

/// What is not JSON is refused, because a lenient back end might still find an action in it.
pub(super) fn read(body: &[u8], params: &mut Params<'_>) -> Result<(), Refusal> {
    if !body.trim_ascii_start().starts_with(b"{") {
        let checked = serde_json::from_slice(body).map(|IgnoredAny| ());
        return checked.map_err(|_| Refusal::BAD_JSON);
    }
    let text = str::from_utf8(body).map_or_else(|_| String::from_utf8_lossy(body), Cow::from);
    let mut offered = Ok(());
    for_each_member(&text, |name, value| {
        offered = offered.and_then(|()| offer_member(params, name, value));
    })?;
    offered
}

/// Gives `visit` the name of each member of an object, and its value as it is written.
pub(in crate::http) fn for_each_member<'a>(
    object: &'a str,
    visit: impl FnMut(&str, &'a str),
) -> Result<(), Refusal> {
    let mut json = Deserializer::from_str(object);
    let read = json.deserialize_map(Members(visit));
    (read.and_then(|()| json.end())).map_err(|_| Refusal::BAD_JSON)
}

struct Members<F>(F);

impl<'de, F: FnMut(&str, &'de str)> Visitor<'de> for Members<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(mut self, mut members: M) -> Result<(), M::Error> {
        while let Some((name, value)) = members.next_entry::<String, &RawValue>()? {
            (self.0)(&name, value.get());
        }
        Ok(())
    }
}

/// Each level adds a part to the name, so the policy's names bound the depth.
fn offer_member(params: &mut Params<'_>, name: &str, value: &str) -> Result<(), Refusal> {
    for field in params.fields(name) {
        // A list gives each of its items, since JavaScript has `["cancel"] == "cancel"`.
        match value.starts_with('[') {
            true => (items(value)?.iter()).try_for_each(|it| offer(params, field, it.get()))?,
            false => offer(params, field, value)?,
        }
    }
    if !value.starts_with(['{', '[']) || !params.looks_inside(name) {
        return Ok(());
    }
    // Without a client's padding, which would be copied for each member.
    let (outer, mut offered) = (Vec::from_iter(names::parts(name)).join("."), Ok(()));
    let mut inside = |inner: &str, value: &str| {
        if offered.is_ok() && names::parts(inner).next().is_some() {
            offered = offer_member(params, &format!("{outer}[{inner}]"), value);
        }
    };
    match value.starts_with('{') {
        true => for_each_member(value, inside)?,
        false => (0u32..)
            .zip(items(value)?)
            .for_each(|(at, it)| inside(&at.to_string(), it.get())),
    }
    offered
}

fn items(list: &str) -> Result<Vec<&RawValue>, Refusal> {
    serde_json::from_str(list).map_err(|_| Refusal::BAD_JSON)
}

fn offer(params: &mut Params<'_>, field: Field, value: &str) -> Result<(), Refusal> {
    match value.as_bytes().first() {
        Some(b'"') => {
            let text: String = serde_json::from_str(value).map_err(|_| Refusal::BAD_JSON)?;
            Ok(params.offer(field, &text)?)
        }
        Some(b'[') => Err(Refusal::NESTED_LIST),
        Some(b'{' | b'n') => Ok(()),
        _ => Ok(params.offer(field, value)?),
    }
}
