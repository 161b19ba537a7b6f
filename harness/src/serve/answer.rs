//! The server's own answers, shaped as the layer's are.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{
    HeaderValue, StatusCode,
    header::{RETRY_AFTER, WWW_AUTHENTICATE},
};
use ringlimit::{
    Money,
    store::{StoreError, StoreErrorKind},
};
use serde_json::{json, value::RawValue};

pub(super) struct Failure {
    pub(super) status: StatusCode,
    pub(super) message: String,
    /// A name for programs.
    code: &'static str,
}

impl Failure {
    pub(super) fn new(status: StatusCode, message: impl ToString) -> Failure {
        let code = match status {
            StatusCode::UNAUTHORIZED => "unauthorized",
            StatusCode::FORBIDDEN => "forbidden",
            StatusCode::NOT_FOUND => "not_found",
            StatusCode::METHOD_NOT_ALLOWED => "method_not_allowed",
            StatusCode::REQUEST_TIMEOUT => "request_timeout",
            StatusCode::CONFLICT => "conflict",
            StatusCode::PAYLOAD_TOO_LARGE => "body_too_large",
            StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE => "head_too_large",
            StatusCode::BAD_GATEWAY => "bad_gateway",
            StatusCode::SERVICE_UNAVAILABLE => "unavailable",
            StatusCode::GATEWAY_TIMEOUT => "gateway_timeout",
            _ => "bad_request",
        };
        let message = message.to_string();
        Failure {
            status,
            message,
            code,
        }
    }

    pub(super) fn overloaded() -> Failure {
        Failure {
            code: "overloaded",
            ..Failure::new(StatusCode::SERVICE_UNAVAILABLE, "the server is full")
        }
    }

    pub(super) fn bad_request(message: impl ToString) -> Failure {
        Failure::new(StatusCode::BAD_REQUEST, message)
    }

    pub(super) fn no_effect(cause: &str) -> Failure {
        let message = format!("this would have no effect, since {cause}");
        Failure::new(StatusCode::CONFLICT, message)
    }

    pub(super) fn slow_body() -> Failure {
        Failure::new(
            StatusCode::REQUEST_TIMEOUT,
            "the body did not arrive in time",
        )
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Failure {
        let status = match error.kind() {
            StoreErrorKind::Invalid => StatusCode::BAD_REQUEST,
            StoreErrorKind::Conflict => StatusCode::CONFLICT,
            StoreErrorKind::NotFound => StatusCode::NOT_FOUND,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        Failure::new(status, error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let header = match self.status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            _ => None,
        };
        let header = header.map(|(name, value)| [(name, HeaderValue::from_static(value))]);
        let body = Json(json!({"error": self.code, "message": self.message}));
        (self.status, header, body).into_response()
    }
}

/// An amount in JSON: a string, or a number taken digit for digit.
pub(super) fn money(amount: &RawValue) -> Result<Money, ringlimit::Error> {
    let text: String = serde_json::from_str(amount.get()).unwrap_or_else(|_| amount.to_string());
    text.parse()
}
