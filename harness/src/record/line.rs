//! A record as the line of a trace.

use super::{Caller, Event, Op, Record, Request};
use serde_json::Value;
use std::{fmt, time::Duration};

/// A name, and its value as JSON.
type Field = (&'static str, String);

fn field(name: &'static str, value: impl Into<Value>) -> Field {
    (name, value.into().to_string())
}

/// Written from its digits: a float cannot hold an epoch time to the nanosecond.
fn seconds(name: &'static str, time: Duration) -> Field {
    let digits = format!("{}.{:09}", time.as_secs(), time.subsec_nanos());
    let digits = digits.trim_end_matches('0').trim_end_matches('.');
    (name, digits.into())
}

fn object<T: Clone + Into<Value>>(name: &'static str, members: &[(String, T)]) -> Field {
    field(name, Value::from_iter(members.iter().cloned()))
}

/// Without those that have their default.
fn request_fields(request: &Request) -> Vec<Field> {
    let text = |name, text: &Option<String>| text.as_deref().map(|text| field(name, text));
    let details = &request.details;
    let fields = [
        request.ip.map(|ip| field("ip", ip.to_string())),
        match &request.caller {
            Caller::Anonymous => None,
            Caller::Key(key) => Some(field("key", &**key)),
            Caller::Account(account) => Some(field("account", &**account)),
        },
        text("action", &request.action),
        (request.cost != 1).then(|| field("cost", request.cost)),
        (request.repeat != 1).then(|| field("repeat", request.repeat)),
        text("method", &details.method),
        text("path", &details.path),
        (!details.attributes.is_empty()).then(|| object("attributes", &details.attributes)),
        (!details.amounts.is_empty()).then(|| object("amounts", &details.amounts)),
        text("id", &details.id),
        (!details.duration.is_zero()).then(|| seconds("duration", details.duration)),
    ];
    fields.into_iter().flatten().collect()
}

fn op_fields(op: &Op) -> Vec<Field> {
    let (name, own) = match op {
        Op::Key { key, .. } => ("key", vec![field("key", &**key)]),
        Op::Revoke { key } => ("revoke", vec![field("key", &**key)]),
        Op::Spend { amount, .. } => ("spend", vec![field("amount", amount.to_string())]),
        Op::Refund { amount, .. } => ("refund", vec![field("amount", amount.to_string())]),
        Op::Total { amount, .. } => ("total", vec![field("amount", amount.to_string())]),
        Op::Override { rpm, .. } => ("override", vec![field("rpm", *rpm)]),
        Op::OwnLimit { limit, value, .. } => (
            "override",
            vec![field("limit", &**limit), field("value", *value)],
        ),
        Op::BillingDay { day, .. } => ("billing_day", vec![field("day", *day)]),
        Op::Plan { plan, .. } => ("plan", vec![field("plan", plan.as_deref())]),
        Op::Settle { id, amounts } => (
            "settle",
            vec![field("id", &**id), object("amounts", amounts)],
        ),
        Op::Policy(policy) => ("policy", vec![field("toml", policy.to_toml())]),
    };
    let mut fields = vec![field("op", name)];
    fields.extend(op.account().map(|account| field("account", account)));
    fields.extend(own);
    if let Op::Override { until, .. } | Op::OwnLimit { until, .. } = op {
        fields.extend(until.map(|until| seconds("until", until)));
    }
    fields
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let fields = match &self.event {
            Event::Request(request) => request_fields(request),
            Event::Op(op) => op_fields(op),
        };
        write!(f, "{{\"t\": {}", seconds("t", self.t).1)?;
        for (name, value) in fields {
            write!(f, ", \"{name}\": {value}")?;
        }
        f.write_str("}")
    }
}
