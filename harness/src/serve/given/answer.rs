//! What a key service says of an account, in the spellings that its language may give it.

use crate::{replay::input::accounts::parse_end, serve::answer::money};
use anyhow::{Context, Result, ensure};
use ringlimit::{
    MAX_LIMIT, Money,
    store::{AccountTerms, Timed},
};
use serde::Deserialize;
use serde_json::value::RawValue;
use std::{collections::BTreeMap, time::SystemTime};

pub(in crate::serve) const MAX_ACCOUNT_BYTES: usize = 1024;
/// As many as a policy has.
const MAX_LIMITS: usize = 128;

/// The fields of an answer beside `account`.
pub(in crate::serve) const TERMS: &[&str] = &["plan", "spend", "rpm", "limits", "billing_day"];

pub(in crate::serve) struct Given {
    pub(in crate::serve) account: String,
    /// Its names are in lower case, as a policy's are.
    pub(in crate::serve) terms: AccountTerms,
}

#[derive(Deserialize)]
struct Fields<'a> {
    #[serde(borrow)]
    account: &'a RawValue,
    plan: Option<&'a RawValue>,
    spend: Option<&'a RawValue>,
    rpm: Option<&'a RawValue>,
    limits: Option<&'a RawValue>,
    billing_day: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct WithEnd<'a> {
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    value: Option<&'a RawValue>,
    until: Option<&'a RawValue>,
}

impl Given {
    /// With no terms.
    pub(in crate::serve) fn named(account: &str) -> Result<Given> {
        ensure!(
            (1..=MAX_ACCOUNT_BYTES).contains(&account.len()) && !account.contains(char::is_control),
            "its account must have 1 to {MAX_ACCOUNT_BYTES} bytes, and no control character"
        );
        let (account, terms) = (account.into(), AccountTerms::default());
        Ok(Given { account, terms })
    }

    /// No error repeats the answer, which may hold the key.
    pub(in crate::serve) fn parse(body: &[u8]) -> Result<Given> {
        let fields = serde_json::from_slice(body).ok();
        let fields = fields.filter(|_| body.trim_ascii_start().starts_with(b"{"));
        let wanted =
            r#"it is not like {"account": "acme", "plan": "pro", "spend": "12.5", "rpm": 600}"#;
        let fields: Fields<'_> = fields.context(wanted)?;
        let account = text(fields.account).context("its account is no name")?;
        let Given { account, mut terms } = Given::named(&account)?;
        if let Some(plan) = fields.plan {
            let plan = name(&text(plan).context("its plan is no name")?);
            terms.plan = Some(plan).filter(|plan| !plan.is_empty());
        }
        if let Some(total) = fields.spend {
            terms.spend = Some(spend(total).context("its spend is no amount")?);
        }
        if let Some(rpm) = fields.rpm {
            let rpm = timed(rpm).filter(|rpm| rpm.is_none_or(|it| it.value <= MAX_LIMIT));
            terms.rpm = rpm.with_context(|| {
                format!("its rpm is no whole number up to {MAX_LIMIT}, alone or as {WITH_END}")
            })?;
        }
        if let Some(all) = fields.limits {
            terms.limits = limits(all).with_context(|| {
                format!("its limits are not up to {MAX_LIMITS} names, each with a whole number or {WITH_END}")
            })?;
        }
        if let Some(day) = fields.billing_day {
            let day = text(day).and_then(|day| day.parse().ok());
            let day = day.filter(|day| (1..=31).contains(day));
            terms.billing_day = Some(day.context("its billing_day is not from 1 to 31")?);
        }
        Ok(Given { account, terms })
    }
}

const WITH_END: &str = r#"{"value": 5000, "until": "2027-02-01T00:00:00Z"}"#;

fn name(text: &str) -> String {
    text.trim_ascii().to_ascii_lowercase()
}

/// A string, or a whole number digit for digit.
fn text(value: &RawValue) -> Option<String> {
    let number = value.get().strip_suffix(".0").unwrap_or(value.get());
    let digits = number.strip_prefix('-').unwrap_or(number);
    match digits.bytes().all(|byte| byte.is_ascii_digit()) {
        true => Some(number.into()),
        false => serde_json::from_str(value.get()).ok(),
    }
}

/// A sum of floats has more decimals than money does, or an exponent, so it is rounded.
fn spend(value: &RawValue) -> Option<Money> {
    money(value).ok().or_else(|| {
        let sum: f64 = value.get().trim_matches('"').parse().ok()?;
        let rounded = format!("{sum:.8}");
        rounded.replace("-0.00000000", "0").parse().ok()
    })
}

/// The outer `None` is a fault, and the inner one a value of `null`.
fn timed<T: std::str::FromStr>(given: &RawValue) -> Option<Option<Timed<T>>> {
    let (value, until) = match given.get().starts_with('{') {
        true => {
            (serde_json::from_str(given.get()).ok()).map(|it: WithEnd<'_>| (it.value, it.until))?
        }
        false => (Some(given), None),
    };
    let until = until.map(parse_until).transpose().ok()?;
    match value {
        Some(value) => Some(Some(Timed {
            value: text(value)?.parse().ok()?,
            until,
        })),
        None => Some(None),
    }
}

fn limits(all: &RawValue) -> Option<BTreeMap<String, Timed<u64>>> {
    // PHP and Lua write an empty map as a list.
    if all.get() == "[]" {
        return Some(BTreeMap::new());
    }
    let all: BTreeMap<String, Option<&RawValue>> = serde_json::from_str(all.get()).ok()?;
    let mut limits = BTreeMap::new();
    for (limit, given) in all {
        limits.extend(
            given
                .map_or(Some(None), timed)?
                .map(|it| (name(&limit), it)),
        );
    }
    (limits.len() <= MAX_LIMITS).then_some(limits)
}

/// An end in JSON: a date and time in a string, or seconds since 1970.
pub(in crate::serve) fn parse_until(until: &RawValue) -> Result<SystemTime> {
    let text = serde_json::from_str(until.get()).unwrap_or_else(|_| until.get().to_owned());
    Ok(SystemTime::UNIX_EPOCH + parse_end(text.trim())?)
}
