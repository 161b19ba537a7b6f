//! Why a request does not reach the handler.

use crate::{Decision, Layer, Outcome, wire::params::Conflict};
use http::StatusCode;
use std::sync::{Mutex, PoisonError};

/// Why the layer answers a request itself. Nothing in it comes from the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    cause: &'static Cause,
    pub(super) decision: Decision,
}

#[derive(Debug, PartialEq, Eq)]
struct Cause {
    status: StatusCode,
    code: &'static str,
    message: &'static str,
}

macro_rules! refusals {
    ($($name:ident = $status:ident, $code:literal, $message:literal;)*) => {
        impl Refusal {$(
            pub(super) const $name: Refusal = Refusal {
                cause: &Cause { status: StatusCode::$status, code: $code, message: $message },
                decision: Decision::UNAUTHORIZED,
            };
        )*}
    };
}

refusals! {
    IP = TOO_MANY_REQUESTS, "rate_limited", "too many requests from this address";
    ACCOUNT = TOO_MANY_REQUESTS, "rate_limited", "too many requests for this account";
    ACTION = TOO_MANY_REQUESTS, "rate_limited", "too many requests for this action";
    LIMIT = TOO_MANY_REQUESTS, "rate_limited", "a limit has been reached";
    UNAUTHORIZED = UNAUTHORIZED, "unauthorized", "the API key is missing or unknown";
    BLOCKED = FORBIDDEN, "blocked", "requests from this address are blocked";
    UNAVAILABLE = SERVICE_UNAVAILABLE, "unavailable", "the request cannot be checked now; try again";
    OVERLOADED = SERVICE_UNAVAILABLE, "overloaded", "too many bodies are being read now; try again";
    TWO_KEYS = BAD_REQUEST, "bad_request", "the request has two different keys";
    TWO_ACTIONS = BAD_REQUEST, "bad_request", "the request has two different actions";
    TWO_VALUES = BAD_REQUEST, "bad_request", "the request has two different values for one attribute";
    TWO_ROUTES = BAD_REQUEST, "bad_request", "the path can be read as two different routes";
    TWO_TYPES = BAD_REQUEST, "bad_request", "the request has two different content types";
    BAD_JSON = BAD_REQUEST, "bad_request", "the body is not valid JSON";
    NESTED_LIST = BAD_REQUEST, "bad_request", "a parameter is a list of lists";
    BAD_MULTIPART = BAD_REQUEST, "bad_request", "the body is not valid multipart/form-data";
    BROKEN_BODY = BAD_REQUEST, "bad_request", "the body was cut short";
    SLOW_BODY = REQUEST_TIMEOUT, "request_timeout", "the body did not arrive in time";
    LARGE_BODY = PAYLOAD_TOO_LARGE, "body_too_large", "the form, JSON or multipart body is above the size limit";
    ENCODED_BODY = UNSUPPORTED_MEDIA_TYPE, "unsupported_encoding", "a form, JSON or multipart body must not be compressed or encoded";
    FOREIGN_CHARSET = UNSUPPORTED_MEDIA_TYPE, "unsupported_encoding", "the body's charset is not supported; send UTF-8";
    UNSUPPLIED = INTERNAL_SERVER_ERROR, "unsupplied_limit", "a limit of the policy cannot apply";
    NO_PEER = INTERNAL_SERVER_ERROR, "no_peer_address",
        "the rate limiter finds no peer address. With axum, enable ringlimit's `axum` feature and \
         serve app.into_make_service_with_connect_info::<SocketAddr>(). With tonic, enable its \
         `tonic` feature. Otherwise put the SocketAddr in the request's extensions, or use \
         RateLimitLayer::peer, or the same on a keyed layer";
}

impl Refusal {
    /// Of a decision that does not admit.
    pub(super) fn of(decision: Decision) -> Refusal {
        let Refusal { cause, .. } = match decision.outcome() {
            Outcome::Denied(Layer::Ip) => Refusal::IP,
            Outcome::Denied(Layer::Account) => Refusal::ACCOUNT,
            Outcome::Denied(Layer::Action) => Refusal::ACTION,
            Outcome::Denied(Layer::Limit) => Refusal::LIMIT,
            Outcome::Unavailable => Refusal::UNAVAILABLE,
            Outcome::AmbiguousPath => Refusal::TWO_ROUTES,
            Outcome::Blocked => Refusal::BLOCKED,
            Outcome::Unauthorized | Outcome::Admitted => Refusal::UNAUTHORIZED,
        };
        Refusal { cause, decision }
    }

    #[inline]
    pub(super) fn unless_admitted(decision: Decision) -> Option<Refusal> {
        (!decision.is_admitted()).then(|| Refusal::of(decision))
    }

    /// With a message that follows from the settings or the policy, and never from a request: each
    /// is kept for good. It is changed so that neither JSON nor a header needs to escape it.
    #[cold]
    pub(super) fn saying(self, message: &str) -> Refusal {
        static CAUSES: Mutex<Vec<&'static Cause>> = Mutex::new(Vec::new());
        let plain = |letter| match letter {
            '"' => '\'',
            '\\' | '%' => '?',
            ' '..='~' => letter,
            _ => '?',
        };
        let message = String::from_iter(message.chars().map(plain));
        let mut causes = CAUSES.lock().unwrap_or_else(PoisonError::into_inner);
        let known = causes.iter().copied().find(|it| it.message == message);
        let cause = known.unwrap_or_else(|| {
            let message = message.leak();
            let cause = &*Box::leak(Box::new(Cause {
                message,
                ..*self.cause
            }));
            causes.push(cause);
            cause
        });
        Refusal { cause, ..self }
    }

    /// Without a peer the trial would count nothing, and half a body must not pass for a whole.
    pub(super) fn can_be_shadowed(&self) -> bool {
        ![Refusal::NO_PEER, Refusal::BROKEN_BODY].contains(self)
    }

    /// The HTTP status: 429, 401, 403 or 503; 400, 408, 413 or 415 where the request cannot be
    /// read; 500 where there is no peer address, or a limit cannot apply.
    ///
    /// A gRPC call gets `RESOURCE_EXHAUSTED`, `UNAUTHENTICATED`, `PERMISSION_DENIED`, `UNAVAILABLE`,
    /// `INVALID_ARGUMENT` or `INTERNAL` for these.
    pub fn status(&self) -> StatusCode {
        self.cause.status
    }

    /// A name for programs, and the `error` of the JSON body: `rate_limited`, `unauthorized`,
    /// `blocked`, `unavailable`, `overloaded`, `bad_request`, `request_timeout`, `body_too_large`,
    /// `unsupported_encoding`, `no_peer_address` or `unsupplied_limit`.
    pub fn code(&self) -> &'static str {
        self.cause.code
    }

    /// A sentence for people.
    pub fn message(&self) -> &'static str {
        self.cause.message
    }

    /// The JSON body that the layer sends unless it is given another.
    pub fn to_json(&self) -> String {
        super::reply::json_of(self)
    }

    /// The layer that refused, on a 429.
    pub fn denied_by(&self) -> Option<Layer> {
        self.decision.denied_by()
    }

    /// The name of the layer or the named limit that refused, on a 429.
    pub fn denied_by_name(&self) -> Option<&'static str> {
        self.decision.denied_by_name()
    }

    /// The limit that refused, on a 429. For a bucket it is the size.
    pub fn limit(&self) -> Option<u64> {
        self.decision.limit()
    }

    /// The seconds in `Retry-After`. `None` where waiting would not help.
    pub fn retry_after(&self) -> Option<u64> {
        match self.status() {
            StatusCode::SERVICE_UNAVAILABLE => Some(1),
            _ => self.decision.retry_after(),
        }
    }
}

impl From<Conflict> for Refusal {
    fn from(conflict: Conflict) -> Refusal {
        match conflict {
            Conflict::Keys => Refusal::TWO_KEYS,
            Conflict::Actions => Refusal::TWO_ACTIONS,
            Conflict::Attributes => Refusal::TWO_VALUES,
        }
    }
}
