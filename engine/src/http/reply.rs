//! The headers of a decision, and the answers that the layer gives itself.

use super::{Body, Refusal, layer::Config, syntax::strip_prefix_ignoring_case};
use crate::{Decision, HeaderValue as Value, Layer, Money, Source};
use http::{
    HeaderMap, HeaderName, HeaderValue, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
};
use serde_json::json;

/// [`crate::HEADER_NAMES`], in the lower case that `http` wants.
#[allow(
    clippy::declare_interior_mutable_const,
    reason = "a copy costs less than a clone"
)]
const NAMES: [HeaderName; 7] = [
    HeaderName::from_static("x-ratelimit-limit"),
    HeaderName::from_static("x-ratelimit-remaining"),
    HeaderName::from_static("x-ratelimit-reset"),
    HeaderName::from_static("x-ratelimit-tier"),
    HeaderName::from_static("x-ratelimit-source"),
    HeaderName::from_static("x-ratelimit-deniedby"),
    RETRY_AFTER,
];

/// `000000010002…9999`, so that the usual numbers need no allocation.
static NUMERALS: &str = {
    static DIGITS: [u8; 40_000] = {
        let mut digits = [0; 40_000];
        let mut at = 0;
        while at < digits.len() {
            digits[at] = b'0' + (at / 4 / [1000, 100, 10, 1][at % 4] % 10) as u8;
            at += 1;
        }
        digits
    };
    match str::from_utf8(&DIGITS) {
        Ok(text) => text,
        Err(_) => unreachable!(),
    }
};

#[inline]
fn numeral(number: u32) -> HeaderValue {
    let end = (number as usize).saturating_add(1).saturating_mul(4);
    let digits = number.checked_ilog10().unwrap_or(0) as usize + 1;
    (NUMERALS.get(end - digits..end)).map_or_else(|| long_numeral(number), HeaderValue::from_static)
}

/// Allocates once, where `HeaderValue::from` does twice.
fn long_numeral(number: u32) -> HeaderValue {
    HeaderValue::from_str(itoa::Buffer::new().format(number)).expect("digits are valid")
}

#[inline]
pub(super) fn set_headers(headers: &mut HeaderMap, decision: &Decision) {
    for (name, value) in NAMES.into_iter().zip(decision.header_values()) {
        let value = match value {
            Some(Value::Number(number)) => numeral(number),
            Some(Value::Text(text)) => HeaderValue::from_static(text),
            None => continue,
        };
        // Only a map with tens of thousands of names is full, and that is no cause to panic.
        let _ = headers.try_insert(name, value);
    }
}

fn with_body<B>(content_type: HeaderValue, body: String) -> Response<Body<B>> {
    let mut response = Response::new(Body::full(body));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, content_type);
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

fn with_json<B>(body: String) -> Response<Body<B>> {
    with_body(HeaderValue::from_static("application/json"), body)
}

/// The answer to an admitted `action=account_status`.
pub(super) fn status<B>(account: &str, spend: Money, decision: &Decision) -> Response<Body<B>> {
    let object = json!({
        "account": account,
        "tier": decision.tier(),
        "requests_per_minute": decision.limit(),
        "source": decision.source().map(Source::as_str),
        "lifetime_spend": spend.to_string(),
        "remaining": decision.remaining(),
    });
    let mut response = with_json(object.to_string());
    set_headers(response.headers_mut(), decision);
    response
}

pub(super) fn refuse<B>(
    config: &Config,
    asked: &HeaderMap,
    refusal: &Refusal,
) -> Response<Body<B>> {
    let is_grpc = |content_type: &&HeaderValue| {
        strip_prefix_ignoring_case(content_type.as_bytes(), "application/grpc").is_some()
    };
    let mut response = if let Some(content_type) = asked.get(CONTENT_TYPE).filter(is_grpc) {
        grpc(content_type.clone(), refusal)
    } else {
        let mut response = match &config.refusal_body {
            Some((content_type, write)) => with_body(content_type.clone(), write(refusal)),
            None => with_json(json_of(refusal)),
        };
        *response.status_mut() = refusal.status();
        response
    };
    let headers = response.headers_mut();
    set_headers(headers, &refusal.decision);
    if let Some(seconds) = refusal.retry_after() {
        headers.insert(RETRY_AFTER, numeral(seconds));
    }
    if refusal.status() == StatusCode::UNAUTHORIZED {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

/// A flood is mostly refusals, so this builds no tree. Its texts need no escaping.
fn json_of(refusal: &Refusal) -> String {
    let (code, message) = (refusal.code(), refusal.message());
    let wait = json!(refusal.retry_after());
    match refusal.denied_by().map(Layer::as_str) {
        Some(layer) => format!(
            r#"{{"error":"{code}","message":"{message}","denied_by":"{layer}","retry_after":{wait}}}"#
        ),
        None if wait.is_null() => format!(r#"{{"error":"{code}","message":"{message}"}}"#),
        None => format!(r#"{{"error":"{code}","message":"{message}","retry_after":{wait}}}"#),
    }
}

/// What gRPC calls a trailers-only response.
fn grpc<B>(content_type: HeaderValue, refusal: &Refusal) -> Response<Body<B>> {
    let code = match refusal.status() {
        StatusCode::TOO_MANY_REQUESTS => 8,      // RESOURCE_EXHAUSTED
        StatusCode::UNAUTHORIZED => 16,          // UNAUTHENTICATED
        StatusCode::SERVICE_UNAVAILABLE => 14,   // UNAVAILABLE
        status if status.is_client_error() => 3, // INVALID_ARGUMENT
        _ => 13,                                 // INTERNAL
    };
    let mut response = Response::new(Body::default());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, content_type);
    headers.insert("grpc-status", numeral(code));
    headers.insert("grpc-message", HeaderValue::from_static(refusal.message()));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_those_of_a_decision() {
        for (ours, theirs) in NAMES.into_iter().zip(crate::HEADER_NAMES) {
            assert_eq!(ours.as_str(), theirs.to_ascii_lowercase());
        }
    }

    #[test]
    fn numerals_are_decimal() {
        for number in (0..20_001).chain([crate::MAX_LIMIT, u32::MAX]) {
            assert_eq!(numeral(number), number.to_string());
        }
    }
}
