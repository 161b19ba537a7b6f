//! A policy file's `[plans]`.

use super::fields::{Located, Numbers, span_of, span_of_entry, unplaced};
use crate::{
    Limit, Plan, Policy,
    policy::{check_limit, fault::Fault, plan::check_value},
};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use toml::Spanned;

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
        let added =
            (self.read(name.get_ref(), policy.limits())).and_then(|plan| policy.add_plan(plan));
        added.map_err(|fault| {
            let span = match fault.field {
                "rpm" => span_of(&self.rpm),
                _ => span_of_entry(&self.limits, &fault),
            };
            let error = fault.into_error("plan", name.get_ref());
            (span.unwrap_or(name.span()), error)
        })
    }

    fn read(&self, name: &str, limits: &[Limit]) -> Result<Plan, Fault> {
        let mut plan = Plan::new(name);
        if let Some(rpm) = &self.rpm {
            plan = plan.rpm(check_limit(*rpm.get_ref()).map_err(|error| Fault::new("rpm", error))?);
        }
        for (name, value) in &self.limits {
            let value = check_value(limits, name, (*value.get_ref()).into());
            plan = plan.limit(name, value.map_err(|fault| fault.of_entry(name))?);
        }
        Ok(plan)
    }

    pub(super) fn of(plan: &Plan) -> PlanTable {
        let entry = |(name, value): (&str, u64)| (name.into(), unplaced(value as i64));
        PlanTable {
            rpm: (plan.requests_per_minute()).map(|rpm| unplaced(rpm.into())),
            limits: plan.limits().map(entry).collect(),
        }
    }
}
