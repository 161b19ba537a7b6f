//! What the admin routes read from a request.

use super::Admin;
use crate::serve::answer::Failure;
use axum::{
    body::Bytes,
    extract::{FromRequest, FromRequestParts, Path, Request},
};
use http::request::Parts;
use serde::de::DeserializeOwned;
use std::sync::Arc;

const USUAL_PAGE: usize = 100;

/// What stands in a route's braces, percent-decoded.
pub(super) struct Id<T = String>(pub(super) T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Id<T> {
    type Rejection = Failure;

    async fn from_request_parts(head: &mut Parts, state: &S) -> Result<Self, Failure> {
        match Path::from_request_parts(head, state).await {
            Ok(Path(id)) => Ok(Id(id)),
            Err(rejection) => Err(Failure::bad_request(rejection.body_text())),
        }
    }
}

/// A JSON object, whatever its `Content-Type`, since `curl -d` names another. No body is `{}`.
pub(super) struct Object<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequest<Arc<Admin>> for Object<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, admin: &Arc<Admin>) -> Result<Self, Failure> {
        let body = tokio::time::timeout(admin.timeout, Bytes::from_request(request, admin))
            .await
            .map_err(|_| Failure::slow_body())?
            .map_err(|rejection| Failure::new(rejection.status(), rejection.body_text()))?;
        let text = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body);
        let object = match text.trim_ascii() {
            [] => serde_json::from_str("{}"),
            text @ [b'{', ..] => serde_json::from_slice(text),
            _ => return Err(Failure::bad_request("the body must be a JSON object")),
        };
        object.map(Object).map_err(Failure::bad_request)
    }
}

/// `?after=` and `?limit=` of a list.
pub(super) struct Paging {
    pub(super) after: Option<String>,
    pub(super) limit: usize,
}

impl<S: Send + Sync> FromRequestParts<S> for Paging {
    type Rejection = Failure;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Paging, Failure> {
        let (mut after, mut limit) = (None, Ok(USUAL_PAGE));
        for (name, value) in form_urlencoded::parse(head.uri.query().unwrap_or("").as_bytes()) {
            match &*name {
                "after" => after = (!value.is_empty()).then(|| value.into()),
                "limit" => limit = value.parse(),
                _ => {
                    return Err(Failure::bad_request(
                        "a list takes only `after` and `limit`",
                    ));
                }
            }
        }
        let limit = limit.map_err(|_| Failure::bad_request("limit must be a whole number"))?;
        Ok(Paging { after, limit })
    }
}
