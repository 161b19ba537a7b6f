//! The routes for operators: accounts, the policy, metrics and health.

mod accounts;
mod input;
mod support;

use super::{
    Args,
    answer::Failure,
    connection::{App, Receiving, Workers},
    given::Givens,
    layers::Layers,
    metrics::Metrics,
    readiness::Readiness,
    report::Observer,
    stderr::{self, Throttle},
    store::Store,
    tickets::Desk,
};
use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http::{
    StatusCode,
    header::{AUTHORIZATION, CACHE_CONTROL, CONTENT_TYPE},
};
use prometheus_client::encoding::prometheus_text;
use ringlimit::store::StoreError;
use serde_json::{Value, json, value::RawValue};
use sha2::{Digest, Sha256};
use std::{sync::Arc, time::Duration};
use subtle::ConstantTimeEq;
use tokio::task::spawn_blocking;
use tower::ServiceExt;

const TOKEN_VARIABLE: &str = "RINGLIMIT_ADMIN_TOKEN";
const MAX_BODY: usize = 64 << 10;

struct Admin {
    store: Store,
    metrics: Arc<Metrics>,
    observer: &'static Observer,
    /// The token's SHA-256, so that a comparison does not even show its length.
    token: Option<[u8; 32]>,
    timeout: Duration,
    failures: Throttle,
    readiness: Readiness,
    workers: Workers,
    desk: Desk,
    /// Only where requests bring terms.
    givens: Option<&'static Givens>,
    reads_stored_keys: bool,
}

type Shared = State<Arc<Admin>>;

pub(super) fn routes(
    args: &Args,
    store: Store,
    metrics: Arc<Metrics>,
    observer: &'static Observer,
    readiness: Readiness,
    workers: Workers,
    layers: &Layers,
) -> Router {
    let token = std::env::var_os(TOKEN_VARIABLE).unwrap_or_default();
    // A secret read from a file often ends in a line feed, which no header could carry.
    let token = token.as_encoded_bytes().trim_ascii();
    if token.is_empty() {
        stderr::warn(&format!(
            "{TOKEN_VARIABLE} is not set, so the account and key routes refuse every request"
        ));
    }
    let admin = Arc::new(Admin {
        store,
        metrics,
        observer,
        token: (!token.is_empty()).then(|| Sha256::digest(token).into()),
        timeout: args.timeout,
        failures: Throttle::default(),
        readiness,
        workers,
        desk: layers.desk.clone(),
        givens: args.takes_given_terms().then_some(layers.givens),
        reads_stored_keys: args.reads_stored_keys(),
    });
    accounts::routes()
        .merge(support::routes())
        .route("/policy", get(show_policy))
        .route("/refusals", get(show_refusals))
        .route_layer(middleware::from_fn_with_state(admin.clone(), guard))
        .route("/settle", post(settle))
        .route("/metrics", get(show_metrics))
        .route("/healthz", get(show_health))
        .route("/livez", get(show_life))
        .fallback(async || Failure::new(StatusCode::NOT_FOUND, "there is no such admin route"))
        .layer(DefaultBodyLimit::max(MAX_BODY))
        .with_state(admin)
}

impl App for Router {
    async fn answer(&'static self, request: http::Request<Receiving>) -> Response {
        let Ok(response) = self.clone().oneshot(request).await;
        response
    }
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

/// The ticket is its only credential.
async fn settle(
    State(admin): Shared,
    input::Object(body): input::Object<Box<RawValue>>,
) -> Result<StatusCode, Failure> {
    admin.desk.settle_json(body.get()).await
}

async fn show_policy(State(admin): Shared) -> impl IntoResponse {
    let text = admin.store.policy().to_toml();
    ([(CONTENT_TYPE, "application/toml")], text)
}

async fn show_refusals(State(admin): Shared) -> Json<Value> {
    Json(admin.observer.refusals.to_json())
}

async fn show_metrics(State(admin): Shared) -> impl IntoResponse {
    let is_store_up = admin.store.ping().await.is_ok();
    let text = spawn_blocking(move || admin.metrics.render(is_store_up)).await;
    let text = text.expect("it is not cancelled, and does not panic");
    ([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text)
}

/// It needs no token, so it does not tell why the store failed.
async fn show_health(State(admin): Shared) -> Result<Json<Value>, Failure> {
    let health = admin.readiness.check().await;
    let is_up = admin.logged(health.store).is_ok();
    if let Some(fault) = health.fault {
        return Err(Failure::new(StatusCode::SERVICE_UNAVAILABLE, fault));
    }
    Ok(Json(
        json!({"ok": true, "store": if is_up { "up" } else { "down" }}),
    ))
}

/// It asks nothing of the store, since a restart would not bring that back.
async fn show_life(State(admin): Shared) -> Json<Value> {
    admin.workers.roll_call().await;
    Json(json!({"ok": true}))
}
