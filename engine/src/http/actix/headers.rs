//! A decision's headers in actix-web's types, which come from an older version of the `http` crate.

use crate::{
    Decision, HeaderValue as Value,
    http::{
        headers::short_numeral,
        keyed::gate::{Admitted, Sent, USUAL_NAMES},
    },
    value::{headers::NAMES, style::Styles},
};
use actix_web::http::header::{HeaderMap, HeaderName, HeaderValue};
use std::sync::LazyLock;

pub(super) const SAME_SYNTAX: &str = "both versions of the http crate take the same headers";

/// Static, so that a copy touches no shared count.
static PLAIN_NAMES: LazyLock<[HeaderName; NAMES.len()]> =
    LazyLock::new(|| NAMES.map(|name| HeaderName::from_static(name.to_ascii_lowercase().leak())));

pub(super) fn name(name: &str) -> HeaderName {
    HeaderName::try_from(name).expect(SAME_SYNTAX)
}

#[inline]
fn numeral(number: u64) -> HeaderValue {
    match short_numeral(number) {
        Some(digits) => HeaderValue::from_static(digits),
        None => HeaderValue::from(number),
    }
}

fn value(value: Value) -> HeaderValue {
    match value {
        Value::Number(number) => numeral(number),
        Value::Text(text) => HeaderValue::from_static(text),
        Value::List(list) => HeaderValue::try_from(list).expect(SAME_SYNTAX),
    }
}

#[inline]
pub(super) fn write_admission(admitted: &Admitted, headers: &mut HeaderMap) {
    match admitted.sent() {
        Sent::Usual([limit, remaining, reset]) => {
            let first = const { HeaderName::from_static(USUAL_NAMES[0]) };
            if !headers.contains_key(&first) {
                headers.insert(first, numeral(limit));
                headers.insert(
                    const { HeaderName::from_static(USUAL_NAMES[1]) },
                    numeral(remaining),
                );
                headers.insert(
                    const { HeaderName::from_static(USUAL_NAMES[2]) },
                    numeral(reset),
                );
            }
        }
        Sent::Unless(name) if !headers.contains_key(name) => write(&admitted.decision, headers),
        Sent::Unless(_) | Sent::Nothing => {}
    }
}

pub(super) fn write(decision: &Decision, headers: &mut HeaderMap) {
    for (name, sent) in PLAIN_NAMES.iter().zip(decision.header_values()) {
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
