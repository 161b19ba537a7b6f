//! The routes for support: what an account or an address may do, and changing that.

use super::{
    Admin, Shared,
    input::{Id, Object},
};
use crate::serve::{answer::Failure, given::parse_until, report::Term};
use axum::{
    Json, Router,
    extract::State,
    routing::{delete, get, put},
};
use http::StatusCode;
use jiff::Timestamp;
use ringlimit::{
    AccountWindow, Kind, Resets,
    http::status_json,
    store::{AccountTerms, Overview, Timed},
};
use serde::Deserialize;
use serde_json::{Map, Value, json, value::RawValue};
use std::{net::IpAddr, sync::Arc, time::SystemTime};

pub(super) fn routes() -> Router<Arc<Admin>> {
    Router::new()
        .route("/accounts/{id}", get(show_account))
        .route("/accounts/{id}/billing-day", put(set_billing_day))
        .route("/accounts/{id}/limits/{name}", put(set_limit))
        .route("/accounts/{id}/override", put(set_override))
        .route("/accounts/{id}/plan", put(set_plan))
        .route("/accounts/{id}/windows", delete(clear_windows))
        .route("/addresses/{ip}", get(show_address))
        .route("/addresses/{ip}/windows", delete(clear_address))
}

// In each of these the value is required, so that a forgotten body clears nothing.

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewOverride {
    #[serde(deserialize_with = "Option::deserialize")]
    rpm: Option<u32>,
    until: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewLimit {
    #[serde(deserialize_with = "Option::deserialize")]
    value: Option<u64>,
    until: Option<Box<RawValue>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewPlan {
    #[serde(deserialize_with = "Option::deserialize")]
    plan: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct NewDay {
    #[serde(deserialize_with = "Option::deserialize")]
    day: Option<u8>,
}

/// An account under what is written for it, and what was last given for it.
pub(super) struct Shown {
    account: String,
    overview: Overview,
    given: AccountTerms,
}

impl Admin {
    /// Nothing, unless requests bring terms. What was kept from another set-up has no effect.
    pub(super) async fn given(&self, account: &str) -> Result<AccountTerms, Failure> {
        match self.givens {
            Some(givens) => self.logged(givens.last(account).await),
            None => Ok(AccountTerms::default()),
        }
    }

    async fn show(&self, account: String) -> Result<Shown, Failure> {
        let given = self.given(&account).await?;
        let overview = self.logged(self.store.overview(&account, given.clone()).await)?;
        Ok(Shown {
            account,
            overview,
            given,
        })
    }

    /// Also tells the log, so that a replay of it has the limits that the server had.
    pub(super) async fn show_written(
        &self,
        account: String,
        term: Term<'_>,
    ) -> Result<Shown, Failure> {
        let shown = self.show(account).await?;
        if let Some(log) = self.observer.log.as_ref().filter(|log| log.takes_all()) {
            let in_force = shown.overview.stored.clone().before(&shown.given);
            log.term(&shown.account, term, &in_force);
        }
        Ok(shown)
    }
}

impl Shown {
    pub(super) fn status(&self) -> Json<Value> {
        Json(status_json(&self.account, self.overview.status))
    }

    fn with_plan(&self) -> Json<Value> {
        let mut object = self.status();
        object["plan"] = self.overview.status.plan().into();
        object
    }

    fn whole(&self) -> Json<Value> {
        let mut object = self.with_plan();
        object["windows"] = windows_json(&self.overview.windows);
        for (source, terms) in [("written", &self.overview.stored), ("given", &self.given)] {
            if let Some(terms) = terms_json(terms) {
                object[source] = terms;
            }
        }
        object
    }
}

fn windows_json(windows: &[AccountWindow]) -> Value {
    windows.iter().map(AccountWindow::to_json).collect()
}

/// In the form of a key service's answer. `None` if it would be empty.
fn terms_json(terms: &AccountTerms) -> Option<Value> {
    let limits = terms.limits.iter();
    let limits = Map::from_iter(limits.map(|(name, limit)| (name.clone(), timed_json(*limit))));
    let fields = [
        ("plan", terms.plan.as_deref().map(Value::from)),
        ("rpm", terms.rpm.map(timed_json)),
        ("limits", (!limits.is_empty()).then(|| limits.into())),
        ("billing_day", terms.billing_day.map(Value::from)),
    ];
    let fields = (fields.into_iter()).filter_map(|(name, value)| Some((name.into(), value?)));
    let object = Map::from_iter(fields);
    (!object.is_empty()).then(|| object.into())
}

fn timed_json<T: Into<u64>>(timed: Timed<T>) -> Value {
    let until = timed
        .until
        .map(|end| Timestamp::try_from(end).unwrap_or(Timestamp::MAX));
    json!({"value": timed.value.into(), "until": until.map(|end| end.to_string())})
}

fn end(until: Option<Box<RawValue>>, has_value: bool) -> Result<Option<SystemTime>, Failure> {
    let end = until.as_deref().map(parse_until).transpose();
    match end.map_err(|fault| Failure::bad_request(format!("until: {fault}")))? {
        Some(_) if !has_value => Err(Failure::bad_request("until needs a value, which it ends")),
        Some(end) if end <= SystemTime::now() => {
            Err(Failure::no_effect("until has passed already"))
        }
        end => Ok(end),
    }
}

async fn show_account(State(admin): Shared, Id(account): Id) -> Result<Json<Value>, Failure> {
    Ok(admin.show(account).await?.whole())
}

async fn clear_windows(State(admin): Shared, Id(account): Id) -> Result<StatusCode, Failure> {
    let Shown { account, .. } = admin.show(account).await?;
    admin.logged(admin.store.clear_windows(&account).await)?;
    Ok(StatusCode::NO_CONTENT)
}

async fn set_plan(
    State(admin): Shared,
    Id(account): Id,
    Object(NewPlan { plan }): Object<NewPlan>,
) -> Result<Json<Value>, Failure> {
    admin.logged(admin.store.set_plan(&account, plan).await)?;
    Ok(admin.show_written(account, Term::Plan).await?.with_plan())
}

async fn set_override(
    State(admin): Shared,
    Id(account): Id,
    Object(NewOverride { rpm, until }): Object<NewOverride>,
) -> Result<Json<Value>, Failure> {
    let until = end(until, rpm.is_some())?;
    admin.logged(admin.store.set_override(&account, rpm, until).await)?;
    Ok(admin.show_written(account, Term::Override).await?.status())
}

async fn set_limit(
    State(admin): Shared,
    Id((account, name)): Id<(String, String)>,
    Object(NewLimit { value, until }): Object<NewLimit>,
) -> Result<Json<Value>, Failure> {
    let until = end(until, value.is_some())?;
    admin.logged(admin.store.set_limit(&account, &name, value, until).await)?;
    Ok(admin
        .show_written(account, Term::Limit(&name))
        .await?
        .whole())
}

async fn set_billing_day(
    State(admin): Shared,
    Id(account): Id,
    Object(NewDay { day }): Object<NewDay>,
) -> Result<Json<Value>, Failure> {
    let is_by_billing_day = |kind| {
        matches!(
            kind,
            Kind::Calendar {
                resets: Resets::Billing,
                ..
            }
        )
    };
    let policy = admin.store.policy();
    let is_used = policy
        .limits()
        .iter()
        .any(|it| is_by_billing_day(it.kind()));
    if matches!(day, Some(1..=31)) && !is_used {
        return Err(Failure::no_effect(
            r#"the policy has no limit with resets = "billing""#,
        ));
    }
    admin.logged(admin.store.set_billing_day(&account, day).await)?;
    Ok(admin.show_written(account, Term::BillingDay).await?.whole())
}

/// It may have the prefix with which `/refusals` shows it.
fn address(admin: &Admin, text: &str) -> Result<IpAddr, Failure> {
    let prefix = format!("/{}", admin.store.policy().ipv6_prefix());
    let bare = text.strip_suffix(&prefix).filter(|it| it.contains(':'));
    let address = bare
        .unwrap_or(text)
        .parse()
        .map(|it: IpAddr| it.to_canonical());
    address
        .map_err(|_| Failure::bad_request("give one address, such as 203.0.113.7 or 2001:db8::1"))
}

async fn show_address(State(admin): Shared, Id(text): Id) -> Result<Json<Value>, Failure> {
    let (address, policy) = (address(&admin, &text)?, admin.store.policy());
    let windows = admin.logged(admin.store.address_windows(address).await)?;
    Ok(Json(json!({
        "address": address,
        "blocked": policy.blocks(&address),
        "exempt": policy.client(address).is_none(),
        "windows": windows_json(&windows),
    })))
}

async fn clear_address(State(admin): Shared, Id(text): Id) -> Result<StatusCode, Failure> {
    let address = address(&admin, &text)?;
    if admin.store.policy().blocks(&address) {
        return Err(Failure::no_effect(
            "the policy blocks this address, under [ip] blocked",
        ));
    }
    admin.logged(admin.store.clear_address(address).await)?;
    Ok(StatusCode::NO_CONTENT)
}
