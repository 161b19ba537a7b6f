//! The answers that the layer gives itself.

use super::{
    Body, Refusal, config::Config, decide::Decided, headers::numeral, status::StatusObject,
    windows::InForce,
};
use crate::{AccountWindow, Layer, Limit, wire::syntax::strip_prefix_ignoring_case};
use http::{
    HeaderValue, Method, Response, StatusCode,
    header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
    request::Parts,
};
use serde_json::json;
use std::sync::Arc;

/// Marks an answer whose limit headers an outer layer must leave as they are.
#[derive(Clone, Copy)]
pub(super) struct Reported;

const JSON: HeaderValue = HeaderValue::from_static("application/json");
pub(super) const NO_STORE: &str = "no-store";

/// The content type of the host's refusals, and what writes them.
pub(super) type RefusalBody = (HeaderValue, Arc<dyn Fn(&Refusal) -> String + Send + Sync>);

/// The settings that shape an answer.
#[derive(Clone, Copy)]
pub(super) struct Replying<'a> {
    pub(super) refusal_body: Option<&'a RefusalBody>,
    pub(super) decide_only: bool,
}

impl Replying<'_> {
    fn of(config: &Config) -> Replying<'_> {
        Replying {
            refusal_body: config.refusal_body.as_ref(),
            decide_only: config.decide_only,
        }
    }
}

/// The answer to `HEAD` has the length and no body. A gateway asks with a method of its own.
fn with_body<B>(
    replying: Replying<'_>,
    asked: &Parts,
    content_type: HeaderValue,
    body: String,
) -> Response<Body<B>> {
    let mut response = Response::new(Body::default());
    if asked.method == Method::HEAD && !replying.decide_only {
        response
            .headers_mut()
            .insert(CONTENT_LENGTH, body.len().into());
    } else {
        *response.body_mut() = Body::full(body);
    }
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, content_type);
    headers.insert(CACHE_CONTROL, HeaderValue::from_static(NO_STORE));
    response
}

/// The answer to an admitted `action=account_status`.
pub(super) fn status<B>(config: &Config, asked: &Parts, decided: &Decided) -> Response<Body<B>> {
    let (report, decision) = (&decided.report, decided.report.decision());
    // Without a source the decision reports some other window.
    let usage = decision.source().and(decision.usage());
    let object = StatusObject {
        account: report.account(),
        tier: decision.tier(),
        limit: usage.map(|usage| usage.limit()),
        source: decision.source(),
        spend: report.spend(),
        remaining: usage.map(|usage| usage.remaining()),
        plan: decision.plan(),
    };
    let in_force = config.windows.in_force();
    let windows = match &in_force {
        InForce::Local(limiter, _) => (report.account())
            .and_then(|name| limiter.find_account(name))
            .map(|account| account.windows()),
        #[cfg(feature = "redis")]
        InForce::Redis(..) => decided.redis_windows.as_deref().map(Vec::from),
    };
    // A client is not to know of a shadow.
    let is_enforced = |window: &&AccountWindow| {
        let limit = in_force.policy().limit(window.name());
        window.layer() != Layer::Limit || !limit.is_some_and(Limit::is_shadow)
    };
    let mut object = object.to_json();
    let windows = windows.as_ref().map(|it| it.iter().filter(is_enforced));
    object["windows"] = windows
        .map(|it| Vec::from_iter(it.map(AccountWindow::to_json)))
        .into();
    let mut response = with_body(Replying::of(config), asked, JSON, object.to_string());
    report.write_headers(response.headers_mut());
    response
}

pub(super) fn refuse<B>(
    config: &Config,
    asked: &Parts,
    refusal: &Refusal,
    decided: &Decided,
) -> Response<Body<B>> {
    let mut response = self::refusal(Replying::of(config), asked, refusal);
    let headers = response.headers_mut();
    decided.report.write_own_headers(headers);
    if refusal.status() == StatusCode::UNAUTHORIZED {
        let challenge = challenge(decided.has_key);
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
    }
    response
}

/// RFC 6750 §3 wants a parameter, and an error only where there was a token.
pub(super) fn challenge(has_key: bool) -> &'static str {
    match has_key {
        true => r#"Bearer realm="api", error="invalid_token""#,
        false => r#"Bearer realm="api""#,
    }
}

/// A refusal with the headers of its decision.
pub(super) fn refusal<B>(
    replying: Replying<'_>,
    asked: &Parts,
    refusal: &Refusal,
) -> Response<Body<B>> {
    // gRPC refuses with a 200, which a gateway would take for an admission.
    let is_grpc = |content_type: &&HeaderValue| {
        !replying.decide_only
            && strip_prefix_ignoring_case(content_type.as_bytes(), "application/grpc").is_some()
    };
    let mut response = if let Some(content_type) = asked.headers.get(CONTENT_TYPE).filter(is_grpc) {
        grpc(content_type.clone(), refusal)
    } else {
        let (content_type, body) = refusal_text(replying.refusal_body, refusal);
        let mut response = with_body(replying, asked, content_type, body);
        *response.status_mut() = refusal.status();
        response
    };
    let headers = response.headers_mut();
    refusal.decision.write_headers(headers);
    if let Some(seconds) = refusal.retry_after() {
        headers.insert(RETRY_AFTER, numeral(seconds));
    }
    response
}

/// A refusal's content type and body.
pub(super) fn refusal_text(own: Option<&RefusalBody>, refusal: &Refusal) -> (HeaderValue, String) {
    match own {
        Some((content_type, write)) => (content_type.clone(), write(refusal)),
        None => (JSON, json_of(refusal)),
    }
}

/// A flood is mostly refusals, so this builds no tree. Its texts need no escaping.
pub(super) fn json_of(refusal: &Refusal) -> String {
    let (code, message) = (refusal.code(), refusal.message());
    let wait = json!(refusal.retry_after());
    match refusal.denied_by_name() {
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
        StatusCode::FORBIDDEN => 7,              // PERMISSION_DENIED
        StatusCode::SERVICE_UNAVAILABLE => 14,   // UNAVAILABLE
        status if status.is_client_error() => 3, // INVALID_ARGUMENT
        _ => 13,                                 // INTERNAL
    };
    let mut response = Response::new(Body::default());
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, content_type);
    headers.insert("grpc-status", numeral(code));
    headers.insert("grpc-message", HeaderValue::from_static(refusal.message()));
    // gRPC's retry design reads a negative wait as "do not retry".
    let pushback = match (refusal.retry_after(), refusal.denied_by()) {
        (Some(seconds), _) => Some(seconds as i64 * 1000),
        (None, denied_by) => denied_by.map(|_| -1),
    };
    if let Some(milliseconds) = pushback {
        headers.insert("grpc-retry-pushback-ms", milliseconds.into());
    }
    response
}
