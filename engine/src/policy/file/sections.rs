//! The tables of a policy file for limits, plans and routes.

use super::{Located, unplaced};
use crate::{
    Error, Limit, Plan, Policy, Route,
    policy::{
        check_limit,
        fault::Fault,
        limit::{check_max_keys, check_value},
        period,
        route::check_count,
        route::not_a_status,
    },
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Range, RangeInclusive},
};
use toml::{Spanned, Value};

type Numbers = BTreeMap<String, Spanned<i64>>;

fn span_of<T>(value: &Option<Spanned<T>>) -> Option<Range<usize>> {
    value.as_ref().map(Spanned::span)
}

fn span_of_entry(table: &Numbers, fault: &Fault) -> Option<Range<usize>> {
    table.get(fault.entry.as_ref()?).map(Spanned::span)
}

fn list(names: &[String]) -> Option<Spanned<Vec<String>>> {
    (!names.is_empty()).then(|| unplaced(names.to_vec()))
}

#[derive(Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a [[limits]] table with name, limit, per and by"
)]
pub(super) struct LimitTable {
    name: Spanned<String>,
    pub(super) limit: Spanned<i64>,
    per: Spanned<Value>,
    by: Option<Spanned<Vec<String>>>,
    actions: Option<Spanned<Vec<String>>>,
    #[serde(default)]
    required: bool,
    ignore_case: Option<bool>,
    max_keys: Option<Spanned<i64>>,
    counts: Option<Spanned<String>>,
    #[serde(default)]
    headers: bool,
}

impl LimitTable {
    pub(super) fn add_to(&self, policy: &mut Policy) -> Result<(), Located> {
        let added = self.read().and_then(|limit| policy.add_limit(limit));
        added.map_err(|fault| {
            let span = match fault.field {
                "limit" => Some(self.limit.span()),
                "per" => Some(self.per.span()),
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

    fn read(&self) -> Result<Limit, Fault> {
        let per = match self.per.get_ref() {
            Value::String(text) => period::parse(text),
            other => period::parse(&other.to_string()),
        };
        let per = per.map_err(|cause| Fault::new("per", cause))?;
        let value = check_value("limit", *self.limit.get_ref())?;
        let by = self.by.as_ref().ok_or_else(|| {
            let right = r#"write by = ["account"], say, or by = [] for one window for everybody"#;
            Fault::new("by", format!("it is missing; {right}"))
        })?;
        let mut limit = Limit::new(self.name.get_ref(), value, per)
            .by(by.get_ref())
            .required(self.required)
            .headers(self.headers);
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
        LimitTable {
            name: unplaced(limit.name().into()),
            limit: unplaced(limit.limit().into()),
            per: unplaced(period::spell(limit.period()).into()),
            by: Some(unplaced(by.collect())),
            actions: list(limit.action_names()),
            required: limit.is_required(),
            ignore_case: limit.ignore_case,
            max_keys: Some(unplaced(limit.key_ceiling() as i64)),
            counts: limit.amount().map(|name| unplaced(name.into())),
            headers: limit.sends_headers(),
        }
    }
}

#[derive(Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a [plans.NAME] table with rpm or limits"
)]
pub(super) struct PlanTable {
    rpm: Option<Spanned<i64>>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    limits: Numbers,
}

impl PlanTable {
    pub(super) fn add_to(
        &self,
        name: &Spanned<String>,
        policy: &mut Policy,
    ) -> Result<(), Located> {
        let added = (self.read(name.get_ref())).and_then(|plan| policy.add_plan(plan));
        added.map_err(|fault| {
            let span = match fault.field {
                "rpm" => span_of(&self.rpm),
                _ => span_of_entry(&self.limits, &fault),
            };
            let error = fault.into_error("plan", name.get_ref());
            (span.unwrap_or(name.span()), error)
        })
    }

    fn read(&self, name: &str) -> Result<Plan, Fault> {
        let mut plan = Plan::new(name);
        if let Some(rpm) = &self.rpm {
            plan = plan.rpm(check_limit(*rpm.get_ref()).map_err(|error| Fault::new("rpm", error))?);
        }
        for (name, value) in &self.limits {
            let value = check_value("limits", *value.get_ref());
            plan = plan.limit(name, value.map_err(|fault| fault.of_entry(name))?);
        }
        Ok(plan)
    }

    pub(super) fn of(plan: &Plan) -> PlanTable {
        let entry = |(name, value): (&str, u32)| (name.into(), unplaced(value.into()));
        PlanTable {
            rpm: (plan.requests_per_minute()).map(|rpm| unplaced(rpm.into())),
            limits: plan.limits().map(entry).collect(),
        }
    }
}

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
    refund_on: Option<Spanned<Vec<Value>>>,
}

impl RouteTable {
    pub(super) fn add_to(&self, policy: &mut Policy) -> Result<(), Located> {
        let added = self.read().and_then(|route| policy.add_route(route));
        added.map_err(|fault| {
            let span = match fault.field {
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
        if let Some(list) = &self.refund_on {
            let ranges: Result<Vec<_>, _> = list.get_ref().iter().map(statuses).collect();
            route = route.refund_on(ranges?.into_iter().flatten());
        }
        Ok(route)
    }

    pub(super) fn of(route: &Route) -> RouteTable {
        let entry = |(name, amount): (&String, &u64)| (name.clone(), unplaced(*amount as i64));
        RouteTable {
            methods: list(route.method_names()),
            path: unplaced(route.pattern().into()),
            action: route.action_name().map(|name| unplaced(name.into())),
            cost: route.cost.map(|cost| unplaced(cost as i64)),
            public: route.is_public(),
            amounts: route.amounts.iter().map(entry).collect(),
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
