//! The parameters of a JSON body: the members of its top-level object, repeated ones too.

use super::{Field, Params};
use crate::http::Refusal;
use serde::de::{Deserializer as _, IgnoredAny, MapAccess, Visitor};
use serde_json::{Deserializer, value::RawValue};
use std::fmt;

/// What is not JSON is refused, because a lenient back end might still find an action in it.
pub(super) fn read(body: &[u8], params: &mut Params<'_>) -> Result<(), Refusal> {
    if !body.trim_ascii_start().starts_with(b"{") {
        let checked = serde_json::from_slice(body).map(|IgnoredAny| ());
        return checked.map_err(|_| Refusal::BAD_JSON);
    }
    let mut json = Deserializer::from_slice(body);
    let offered = json.deserialize_map(Members(params));
    (offered.and_then(|offered| json.end().map(|()| offered))).unwrap_or(Err(Refusal::BAD_JSON))
}

struct Members<'p, 'a>(&'p mut Params<'a>);

impl<'de> Visitor<'de> for Members<'_, '_> {
    type Value = Result<(), Refusal>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'de>>(self, mut members: M) -> Result<Self::Value, M::Error> {
        let mut offered = Ok(());
        while let Some(name) = members.next_key::<String>()? {
            let fields = self.0.fields(&name);
            if fields.is_empty() {
                members.next_value::<IgnoredAny>()?;
                continue;
            }
            let value = members.next_value::<&RawValue>()?.get();
            for field in fields {
                offered = offered.and_then(|()| offer(self.0, field, value));
            }
        }
        Ok(offered)
    }
}

/// A list gives each of its items, since JavaScript has `["cancel"] == "cancel"`.
fn offer(params: &mut Params<'_>, field: Field, value: &str) -> Result<(), Refusal> {
    if !value.starts_with('[') {
        return offer_item(params, field, value);
    }
    let items: Vec<&RawValue> = serde_json::from_str(value).map_err(|_| Refusal::BAD_JSON)?;
    (items.iter()).try_for_each(|item| offer_item(params, field, item.get()))
}

fn offer_item(params: &mut Params<'_>, field: Field, value: &str) -> Result<(), Refusal> {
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
