//! The server's own answers, shaped as the layer's are.

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::{
    HeaderValue, StatusCode,
    header::{RETRY_AFTER, WWW_AUTHENTICATE},
};
use ringlimit::store::{StoreError, StoreErrorKind};
use serde_json::json;

pub(super) struct Failure {
    pub(super) status: StatusCode,
    pub(super) message: String,
}

impl Failure {
    pub(super) fn new(status: StatusCode, message: impl ToString) -> Failure {
        let message = message.to_string();
        Failure { status, message }
    }

    pub(super) fn bad_request(message: impl ToString) -> Failure {
        Failure::new(StatusCode::BAD_REQUEST, message)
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
        let (code, header) = match self.status {
            StatusCode::UNAUTHORIZED => ("unauthorized", Some((WWW_AUTHENTICATE, "Bearer"))),
            StatusCode::SERVICE_UNAVAILABLE => ("unavailable", Some((RETRY_AFTER, "1"))),
            StatusCode::NOT_FOUND => ("not_found", None),
            StatusCode::METHOD_NOT_ALLOWED => ("method_not_allowed", None),
            StatusCode::REQUEST_TIMEOUT => ("request_timeout", None),
            StatusCode::CONFLICT => ("conflict", None),
            StatusCode::PAYLOAD_TOO_LARGE => ("body_too_large", None),
            StatusCode::BAD_GATEWAY => ("bad_gateway", None),
            StatusCode::GATEWAY_TIMEOUT => ("gateway_timeout", None),
            _ => ("bad_request", None),
        };
        let header = header.map(|(name, value)| [(name, HeaderValue::from_static(value))]);
        let body = Json(json!({"error": code, "message": self.message}));
        (self.status, header, body).into_response()
    }
}
