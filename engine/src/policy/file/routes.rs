//! A policy file's `[[routes]]`.

use super::fields::{Located, Numbers, list, span_of, span_of_entry, unplaced};
use crate::{
    Error, Policy, Route,
    policy::{
        fault::Fault,
        route::{check_count, not_a_status},
    },
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::RangeInclusive,
};
use toml::{Spanned, Value};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [[routes]] table with a path")]
pub(super) struct RouteTable {
    methods: Option<Spanned<Vec<String>>>,
    path: Spanned<String>,
    action: Option<Spanned<String>>,
    cost: Option<Spanned<i64>>,
    #[serde(default)]
    public: bool,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    amounts: Numbers,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    amounts_from: BTreeMap<String, Spanned<Sources>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    usage: BTreeMap<String, Spanned<String>>,
    refund_on: Option<Spanned<Vec<Value>>>,
}

#[derive(Serialize, Deserialize)]
#[serde(
    untagged,
    expecting = "write a source such as \"param:max_tokens\", or a list of them"
)]
enum Sources {
    One(String),
    Several(Vec<String>),
}

impl RouteTable {
    pub(super) fn add_to(&self, policy: &mut Policy) -> Result<(), Located> {
        let added = self.read().and_then(|route| policy.add_route(route));
        added.map_err(|fault| {
            let entry = fault.entry.as_deref().unwrap_or_default();
            let span = match fault.field {
                "amounts_from" => self.amounts_from.get(entry).map(Spanned::span),
                "usage" => self.usage.get(entry).map(Spanned::span),
                "methods" => span_of(&self.methods),
                "action" => span_of(&self.action),
                "cost" => span_of(&self.cost),
                "refund_on" => span_of(&self.refund_on),
                _ => span_of_entry(&self.amounts, &fault),
            };
            let error = fault.into_error("route", self.path.get_ref());
            (span.unwrap_or(self.path.span()), error)
        })
    }

    fn read(&self) -> Result<Route, Fault> {
        let mut route = Route::new(self.path.get_ref()).public(self.public);
        if let Some(methods) = &self.methods {
            route = route.methods(methods.get_ref());
        }
        if let Some(action) = &self.action {
            route = route.action(action.get_ref());
        }
        if let Some(cost) = &self.cost {
            route = route.cost(check_count("cost", (*cost.get_ref()).into())?);
        }
        for (name, amount) in &self.amounts {
            let amount = check_count("amounts", (*amount.get_ref()).into());
            route = route.amount(name, amount.map_err(|fault| fault.of_entry(name))?);
        }
        for (name, sources) in &self.amounts_from {
            let sources = match sources.get_ref() {
                Sources::One(source) => std::slice::from_ref(source),
                Sources::Several(sources) => sources,
            };
            for source in sources {
                route = route.amount_from(name, source);
            }
        }
        for (name, source) in &self.usage {
            route = route.usage(name, source.get_ref());
        }
        if let Some(list) = &self.refund_on {
            let ranges: Result<Vec<_>, _> = list.get_ref().iter().map(statuses).collect();
            route = route.refund_on(ranges?.into_iter().flatten());
        }
        Ok(route)
    }

    pub(super) fn of(route: &Route) -> RouteTable {
        let entry = |(name, amount): (&String, &u64)| (name.clone(), unplaced(*amount as i64));
        let metering = route.metering().cloned().unwrap_or_default();
        let from = metering
            .from
            .chunk_by(|one, other| one.0 == other.0)
            .map(|all| {
                let sources = match all {
                    [(_, source)] => Sources::One(source.to_string()),
                    _ => Sources::Several(all.iter().map(|it| it.1.to_string()).collect()),
                };
                (all[0].0.to_string(), unplaced(sources))
            });
        let usage = metering.usage.iter();
        let usage = usage.map(|(name, source)| (name.to_string(), unplaced(source.to_string())));
        RouteTable {
            methods: list(route.method_names()),
            path: unplaced(route.pattern().into()),
            action: route.action_name().map(|name| unplaced(name.into())),
            cost: route.cost.map(|cost| unplaced(cost as i64)),
            public: route.is_public(),
            amounts: route.amounts.iter().map(entry).collect(),
            amounts_from: from.collect(),
            usage: usage.collect(),
            refund_on: (route.refunds.named()).map(|it| unplaced(with_classes(it))),
        }
    }
}

/// Reads `503`, `"503"` or `"5xx"`.
fn statuses(item: &Value) -> Result<RangeInclusive<u16>, Fault> {
    let text = (item.as_str()).map_or_else(|| format!("{item:?}"), str::to_ascii_lowercase);
    let text = item.as_integer().map_or(text, |status| status.to_string());
    let range = match text.trim().as_bytes() {
        [class @ b'1'..=b'5', b'x', b'x'] => {
            Some(u16::from(class - b'0') * 100).map(|it| it..=it + 99)
        }
        _ => text.trim().parse().ok().map(|status| status..=status),
    };
    range.ok_or_else(|| Fault::new("refund_on", Error::invalid(not_a_status(text))))
}

/// Writes a class that is there whole as `"5xx"`.
fn with_classes(statuses: &BTreeSet<u16>) -> Vec<Value> {
    let of_class = |class: u16| match statuses.range(class * 100..(class + 1) * 100) {
        all if all.clone().count() == 100 => vec![format!("{class}xx").into()],
        some => some.map(|&status| i64::from(status).into()).collect(),
    };
    (1..6).flat_map(of_class).collect()
}
