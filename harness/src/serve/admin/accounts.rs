//! The routes for accounts, their keys and their ledger.

use super::{
    Admin, Shared,
    input::{Id, Object, Paging},
};
use crate::serve::answer::{Failure, money};
use axum::{
    Json, Router,
    extract::State,
    routing::{delete, get, put},
};
use http::StatusCode;
use ringlimit::{
    AccountStatus,
    http::status_json,
    store::{KeyId, LedgerEntry, Page, generate_key},
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use std::sync::Arc;

pub(super) fn routes() -> Router<Arc<Admin>> {
    Router::new()
        .route("/accounts", get(list_accounts))
        .route("/accounts/{id}", get(show_account))
        .route("/accounts/{id}/keys", get(list_keys).post(add_key))
        .route("/accounts/{id}/ledger", get(list_ledger).post(record))
        .route("/accounts/{id}/override", put(set_override))
        .route("/accounts/{id}/plan", put(set_plan))
        .route("/accounts/{id}/windows", delete(clear_windows))
        .route("/keys/{id}", delete(revoke_key))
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

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewPlan {
    /// Required, as an override's `rpm` is.
    #[serde(deserialize_with = "Option::deserialize")]
    plan: Option<String>,
}

fn status_object(account: &str, status: AccountStatus) -> Json<Value> {
    Json(status_json(account, status))
}

async fn show_account(State(admin): Shared, Id(account): Id) -> Result<Json<Value>, Failure> {
    let status = admin.logged(admin.store.status(&account).await)?;
    let windows = admin.logged(admin.store.account_windows(&account).await)?;
    let windows = windows.iter().map(|window| {
        let usage = window.usage();
        json!({
            "name": window.name(),
            "limit": usage.limit(),
            "used": usage.used(),
            "reset": usage.reset(),
        })
    });
    let mut object = status_object(&account, status);
    object["plan"] = status.plan().into();
    object["windows"] = windows.collect();
    Ok(object)
}

async fn clear_windows(State(admin): Shared, Id(account): Id) -> Result<StatusCode, Failure> {
    admin.logged(admin.store.clear_windows(&account).await)?;
    Ok(StatusCode::NO_CONTENT)
}

async fn set_plan(
    State(admin): Shared,
    Id(account): Id,
    Object(NewPlan { plan }): Object<NewPlan>,
) -> Result<Json<Value>, Failure> {
    let status = admin.logged(admin.store.set_plan(&account, plan).await)?;
    let mut object = status_object(&account, status);
    object["plan"] = status.plan().into();
    Ok(object)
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
    let amount = money(&amount).map_err(Failure::bad_request)?;
    let entry = LedgerEntry::new(&id, kind.parse()?, amount)?;
    let status = admin.logged(admin.store.record(&account, entry).await)?;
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

fn list<T>(page: Page<T>, item: impl Fn(&T) -> Value) -> Json<Value> {
    let items = Value::from_iter(page.items().iter().map(item));
    Json(json!({"items": items, "next": page.next()}))
}

async fn list_accounts(
    State(admin): Shared,
    Paging { after, limit }: Paging,
) -> Result<Json<Value>, Failure> {
    let page = admin.logged(admin.store.accounts(after, limit).await)?;
    Ok(list(page, |account| json!({"account": account})))
}

async fn list_keys(
    State(admin): Shared,
    Id(account): Id,
    Paging { after, limit }: Paging,
) -> Result<Json<Value>, Failure> {
    let page = admin.logged(admin.store.keys(&account, after, limit).await)?;
    Ok(list(page, |id| json!({"id": id.to_string()})))
}

async fn list_ledger(
    State(admin): Shared,
    Id(account): Id,
    Paging { after, limit }: Paging,
) -> Result<Json<Value>, Failure> {
    let page = admin.logged(admin.store.ledger(&account, after, limit).await)?;
    Ok(list(page, |entry| {
        json!({
            "id": entry.id(),
            "kind": entry.kind().as_str(),
            "amount": entry.amount().to_string(),
            "total": entry.total().to_string(),
            "recorded_at": entry.recorded_at(),
        })
    }))
}
