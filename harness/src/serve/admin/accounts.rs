//! The routes for accounts, their keys and their ledger.

use super::{
    Admin, Shared,
    input::{Id, Object, Paging},
};
use crate::serve::{
    answer::{Failure, money},
    report::Term,
};
use axum::{
    Json, Router,
    extract::State,
    routing::{delete, get},
};
use http::StatusCode;
use ringlimit::store::{KeyId, LedgerEntry, Page, generate_key};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use std::sync::Arc;

pub(super) fn routes() -> Router<Arc<Admin>> {
    Router::new()
        .route("/accounts", get(list_accounts))
        .route("/accounts/{id}/keys", get(list_keys).post(add_key))
        .route("/accounts/{id}/ledger", get(list_ledger).post(record))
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

impl Admin {
    fn check_reads_keys(&self) -> Result<(), Failure> {
        match self.reads_stored_keys {
            true => Ok(()),
            false => Err(Failure::no_effect(
                "this server reads no stored keys; to block an account, give it an override of 0",
            )),
        }
    }
}

async fn add_key(
    State(admin): Shared,
    Id(account): Id,
    Object(NewKey { key }): Object<NewKey>,
) -> Result<(StatusCode, Json<Value>), Failure> {
    admin.check_reads_keys()?;
    let key = key.map_or_else(generate_key, Ok)?;
    let id = admin.logged(admin.store.add_key(&account, &key).await)?;
    let issued = json!({"id": id.to_string(), "key": key});
    Ok((StatusCode::CREATED, Json(issued)))
}

async fn revoke_key(State(admin): Shared, Id(id): Id) -> Result<StatusCode, Failure> {
    admin.check_reads_keys()?;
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
    if admin.given(&account).await?.spend.is_some() {
        return Err(Failure::no_effect(
            "this account's spend comes with its requests, from the key service or the asker",
        ));
    }
    admin.logged(admin.store.record(&account, entry).await)?;
    Ok(admin.show_written(account, Term::Spend).await?.status())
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
