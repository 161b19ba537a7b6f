//! A decision's headers in actix-web's types, which come from an older version of the `http` crate.

use crate::{
    Decision, HeaderValue as Value,
    http::headers::short_numeral,
    value::{headers::NAMES, style::Styles},
};
use actix_web::http::header::{HeaderMap, HeaderName, HeaderValue};
use std::sync::LazyLock;

pub(super) const SAME_SYNTAX: &str = "both versions of the http crate take the same headers";

/// Static, so that a copy touches no shared count.
static USUAL_NAMES: LazyLock<[HeaderName; NAMES.len()]> =
    LazyLock::new(|| NAMES.map(|name| HeaderName::from_static(name.to_ascii_lowercase().leak())));

pub(super) fn name(name: &str) -> HeaderName {
    HeaderName::try_from(name).expect(SAME_SYNTAX)
}

#[inline]
fn value(value: Value) -> HeaderValue {
    match value {
        Value::Number(number) => match short_numeral(number) {
            Some(digits) => HeaderValue::from_static(digits),
            None => HeaderValue::from_str(itoa::Buffer::new().format(number)).expect(SAME_SYNTAX),
        },
        Value::Text(text) => HeaderValue::from_static(text),
        Value::List(list) => HeaderValue::try_from(list).expect(SAME_SYNTAX),
    }
}

#[inline]
pub(super) fn write(decision: &Decision, headers: &mut HeaderMap) {
    for (name, sent) in USUAL_NAMES.iter().zip(decision.header_values()) {
        if let Some(sent) = sent {
            headers.insert(name.clone(), value(sent));
        }
    }
    if decision.styles() != Styles::default() {
        for (other, sent) in decision.other_headers(decision.member()) {
            headers.insert(name(other), value(sent));
        }
    }
}
