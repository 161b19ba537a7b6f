//! The routes for accounts, keys, metrics and health.

use super::{Args, answer::Failure, args::OnOutage, log, metrics::Metrics, store::Store};
use axum::{
    Json, Router,
    body::Bytes,
    extract::{DefaultBodyLimit, FromRequest, FromRequestParts, Path, Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{delete, get, post, put},
};
use http::{
    StatusCode,
    header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE},
    request::Parts,
};
use ringlimit::{
    AccountStatus,
    store::{KeyId, LedgerEntry, StoreError, generate_key},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json, value::RawValue};
use sha2::{Digest, Sha256};
use std::{sync::Arc, time::Duration};
use subtle::ConstantTimeEq;

const TOKEN_VARIABLE: &str = "RINGLIMIT_ADMIN_TOKEN";
const MAX_BODY: usize = 64 << 10;

struct Admin {
    store: Store,
    metrics: Arc<Metrics>,
    /// The token's SHA-256, so that a comparison does not even show its length.
    token: Option<[u8; 32]>,
    timeout: Duration,
    failures: log::Throttle,
    /// In an outage this node still decides, so a load balancer should keep it.
    outlasts_outage: bool,
}

type Shared = State<Arc<Admin>>;

pub(super) fn routes(args: &Args, store: Store, metrics: Arc<Metrics>) -> Router {
    let token = std::env::var_os(TOKEN_VARIABLE).unwrap_or_default();
    // A secret read from a file often ends in a line feed, which no header could carry.
    let token = token.as_encoded_bytes().trim_ascii();
    if token.is_empty() {
        log::warn(&format!(
            "{TOKEN_VARIABLE} is not set, so the account and key routes refuse every request"
        ));
    }
    let admin = Arc::new(Admin {
        store,
        metrics,
        token: (!token.is_empty()).then(|| Sha256::digest(token).into()),
        timeout: args.timeout,
        failures: log::Throttle::default(),
        outlasts_outage: args.shadow || matches!(args.on_outage, OnOutage::Local),
    });
    Router::new()
        .route("/accounts/{id}", get(show_account))
        .route("/accounts/{id}/keys", post(add_key))
        .route("/accounts/{id}/ledger", post(record))
        .route("/accounts/{id}/override", put(set_override))
        .route("/keys/{id}", delete(revoke_key))
        .route_layer(middleware::from_fn_with_state(admin.clone(), guard))
        .route("/metrics", get(show_metrics))
        .route("/healthz", get(show_health))
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, "there is no such admin route"))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(admin)
}

async fn guard(State(admin): Shared, request: Request, next: Next) -> Result<Response, Failure> {
    let credentials = request.headers().get(AUTHORIZATION);
    let offered = credentials
        .and_then(|value| value.as_bytes().split_at_checked("bearer ".len()))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"bearer "))
        .map(|(_, token)| Sha256::digest(token.trim_ascii()));
    if !(offered.zip(admin.token)).is_some_and(|(offered, token)| offered.ct_eq(&token).into()) {
        let message = format!("send `Authorization: Bearer` with the value of {TOKEN_VARIABLE}");
        return Err(Failure::new(StatusCode::UNAUTHORIZED, message));
    }
    Ok(([(CACHE_CONTROL, "no-store")], next.run(request).await).into_response())
}

impl Admin {
    /// A store that fails is the operator's business too.
    fn logged<T>(&self, result: Result<T, StoreError>) -> Result<T, Failure> {
        let result = result.map_err(Failure::from);
        if let Err(failure) = &result
            && failure.status.is_server_error()
        {
            self.failures.warn(|| failure.message.clone());
        }
        result
    }
}

/// The `{id}` of a route, percent-decoded.
struct Id(String);

impl<S: Send + Sync> FromRequestParts<S> for Id {
    type Rejection = Failure;

    async fn from_request_parts(head: &mut Parts, state: &S) -> Result<Id, Failure> {
        match Path::from_request_parts(head, state).await {
            Ok(Path(id)) => Ok(Id(id)),
            Err(rejection) => Err(Failure::bad_request(rejection.body_text())),
        }
    }
}

/// A JSON object, whatever its `Content-Type`, since `curl -d` names another. No body is `{}`.
struct Object<T>(T);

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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewKey {
    key: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Entry {
    id: String,
    kind: String,
    /// A string, or a number taken digit for digit.
    amount: Box<RawValue>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Override {
    /// Required, so that a forgotten body does not clear an override.
    #[serde(deserialize_with = "Option::deserialize")]
    rpm: Option<u32>,
}

fn status_object(account: &str, status: AccountStatus) -> Json<Value> {
    Json(json!({
        "account": account,
        "tier": status.tier(),
        "requests_per_minute": status.usage().limit(),
        "source": status.source().as_str(),
        "lifetime_spend": status.spend().to_string(),
        "remaining": status.usage().remaining(),
    }))
}

async fn show_account(State(admin): Shared, Id(account): Id) -> Result<Json<Value>, Failure> {
    let status = admin.logged(admin.store.status(&account).await)?;
    Ok(status_object(&account, status))
}

async fn add_key(
    State(admin): Shared,
    Id(account): Id,
    Object(NewKey { key }): Object<NewKey>,
) -> Result<(StatusCode, Json<Value>), Failure> {
    let key = key.map_or_else(generate_key, Ok)?;
    let id = admin.logged(admin.store.add_key(&account, &key).await)?;
    let issued = json!({"id": id.to_string(), "key": key});
    Ok((StatusCode::CREATED, Json(issued)))
}

async fn revoke_key(State(admin): Shared, Id(id): Id) -> Result<StatusCode, Failure> {
    admin.logged(admin.store.revoke_key(id.parse::<KeyId>()?).await)?;
    Ok(StatusCode::NO_CONTENT)
}

async fn record(
    State(admin): Shared,
    Id(account): Id,
    Object(Entry { id, kind, amount }): Object<Entry>,
) -> Result<Json<Value>, Failure> {
    let amount: String = serde_json::from_str(amount.get()).unwrap_or_else(|_| amount.to_string());
    let amount = amount.parse().map_err(Failure::bad_request)?;
    let entry = LedgerEntry::new(&id, kind.parse()?, amount)?;
    let status = admin.logged(admin.store.record(&account, &entry).await)?;
    Ok(status_object(&account, status))
}

async fn set_override(
    State(admin): Shared,
    Id(account): Id,
    Object(Override { rpm }): Object<Override>,
) -> Result<Json<Value>, Failure> {
    let status = admin.logged(admin.store.set_override(&account, rpm).await)?;
    Ok(status_object(&account, status))
}

async fn show_metrics(State(admin): Shared) -> impl IntoResponse {
    let text = admin.metrics.render(admin.store.gauges());
    (
        [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")],
        text,
    )
}

/// It needs no token, so it does not tell why the store failed.
async fn show_health(State(admin): Shared) -> Result<Json<Value>, Failure> {
    let is_up = admin.logged(admin.store.ping().await).is_ok();
    if !is_up && !admin.outlasts_outage {
        let message = "the store does not answer";
        return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, message));
    }
    Ok(Json(
        json!({"ok": true, "store": if is_up { "up" } else { "down" }}),
    ))
}
