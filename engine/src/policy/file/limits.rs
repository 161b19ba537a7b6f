//! A policy file's `[[limits]]`.

use super::fields::{Located, list, span_of, unplaced};
use crate::{
    Kind, Limit, Policy, TimeZone,
    policy::{fault::Fault, limit::check_max_keys, period},
    value::kind::{FOUR_KINDS, check_burst},
};
use serde::{Deserialize, Serialize};
use std::{fmt::Display, ops::Not, str::FromStr, time::Duration};
use toml::{Spanned, Value};

#[derive(Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a [[limits]] table with name, limit, per and by"
)]
pub(super) struct LimitTable {
    name: Spanned<String>,
    pub(super) limit: Spanned<i64>,
    per: Option<Spanned<Value>>,
    burst: Option<Spanned<i64>>,
    resets: Option<Spanned<String>>,
    time_zone: Option<Spanned<String>>,
    #[serde(default, skip_serializing_if = "Not::not")]
    in_flight: bool,
    max_hold: Option<Spanned<Value>>,
    by: Option<Spanned<Vec<String>>>,
    actions: Option<Spanned<Vec<String>>>,
    #[serde(default)]
    required: bool,
    ignore_case: Option<bool>,
    max_keys: Option<Spanned<i64>>,
    counts: Option<Spanned<String>>,
    #[serde(default)]
    headers: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    shadow: bool,
}

impl LimitTable {
    pub(super) fn add_to(&self, policy: &mut Policy) -> Result<(), Located> {
        let added = self.read().and_then(|limit| policy.add_limit(limit));
        added.map_err(|fault| {
            let span = match fault.field {
                "limit" => Some(self.limit.span()),
                "per" => span_of(&self.per),
                "burst" => span_of(&self.burst),
                "resets" => span_of(&self.resets),
                "time_zone" => span_of(&self.time_zone),
                "max_hold" => span_of(&self.max_hold),
                "by" => span_of(&self.by),
                "actions" => span_of(&self.actions),
                "max_keys" => span_of(&self.max_keys),
                "counts" => span_of(&self.counts),
                _ => None,
            };
            let error = fault.into_error("limit", self.name.get_ref());
            (span.unwrap_or(self.name.span()), error)
        })
    }

    fn read_kind(&self) -> Result<Kind, Fault> {
        match (&self.per, &self.burst, &self.resets, self.in_flight) {
            (Some(per), None, None, false) => Ok(Kind::Rolling {
                per: read_time("per", per, period::FOR_A_WINDOW)?,
            }),
            (Some(per), Some(burst), None, false) => Ok(Kind::Bucket {
                per: read_time("per", per, period::FOR_THE_OTHERS)?,
                burst: check_burst((*burst.get_ref()).into())?,
            }),
            (None, None, Some(resets), false) => Ok(Kind::Calendar {
                resets: read_name("resets", resets)?,
                zone: TimeZone::UTC,
            }),
            (None, None, None, true) => Ok(Kind::InFlight { max_hold: None }),
            _ => Err(Fault::new("per", FOUR_KINDS)),
        }
    }

    fn read(&self) -> Result<Limit, Fault> {
        let kind = self.read_kind()?;
        let value = kind.check_limit((*self.limit.get_ref()).into())?;
        let by = self.by.as_ref().ok_or_else(|| {
            let right = r#"write by = ["account"], say, or by = [] for one window for everybody"#;
            Fault::new("by", format!("it is missing; {right}"))
        })?;
        let mut limit = Limit::of_kind(self.name.get_ref(), value, kind)
            .by(by.get_ref())
            .required(self.required)
            .headers(self.headers)
            .shadow(self.shadow);
        if let Some(zone) = &self.time_zone {
            limit = limit.time_zone(read_name("time_zone", zone)?);
        }
        if let Some(time) = &self.max_hold {
            limit = limit.max_hold(read_time("max_hold", time, period::FOR_THE_OTHERS)?);
        }
        if let Some(actions) = &self.actions {
            limit = limit.actions(actions.get_ref());
        }
        if let Some(ignore_case) = self.ignore_case {
            limit = limit.ignore_case(ignore_case);
        }
        if let Some(keys) = &self.max_keys {
            limit = limit.max_keys(check_max_keys((*keys.get_ref()).into())?);
        }
        if let Some(amount) = &self.counts {
            limit = limit.counts(amount.get_ref());
        }
        Ok(limit)
    }

    pub(super) fn of(limit: &Limit) -> LimitTable {
        let by = limit.keys().iter().map(ToString::to_string);
        let (per, burst, calendar, max_hold) = match limit.kind() {
            Kind::Rolling { per } => (Some(per), None, None, None),
            Kind::Bucket { per, burst } => (Some(per), Some(burst), None, None),
            Kind::Calendar { resets, zone } => (None, None, Some((resets, zone)), None),
            Kind::InFlight { max_hold } => (None, None, None, max_hold),
        };
        let spell = |time| unplaced(period::spell(time).into());
        LimitTable {
            name: unplaced(limit.name().into()),
            limit: unplaced(limit.limit() as i64),
            per: per.map(spell),
            burst: burst.map(|size| unplaced(size as i64)),
            resets: calendar.map(|(resets, _)| unplaced(resets.as_str().into())),
            time_zone: calendar.map(|(_, zone)| unplaced(zone.name().into())),
            in_flight: limit.kind().is_in_flight(),
            max_hold: max_hold.map(spell),
            by: Some(unplaced(by.collect())),
            actions: list(limit.action_names()),
            required: limit.is_required(),
            ignore_case: limit.ignore_case,
            max_keys: Some(unplaced(limit.key_ceiling() as i64)),
            counts: limit.amount().map(|name| unplaced(name.into())),
            headers: limit.headers,
            shadow: limit.is_shadow(),
        }
    }
}

fn read_time(field: &'static str, value: &Spanned<Value>, right: &str) -> Result<Duration, Fault> {
    let value = value.get_ref();
    let text = value
        .as_str()
        .map_or_else(|| value.to_string(), str::to_owned);
    period::parse(&text).ok_or_else(|| Fault::new(field, format!("{text:?} is no period; {right}")))
}

fn read_name<T: FromStr<Err: Display>>(
    field: &'static str,
    text: &Spanned<String>,
) -> Result<T, Fault> {
    (text.get_ref().parse()).map_err(|error| Fault::new(field, error))
}
