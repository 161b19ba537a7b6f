//! A policy with one limit out of the way, to see how high that limit would have to be.

use super::counts::ACCOUNT;
use anyhow::Result;
use ringlimit::{MAX_LIMIT, MAX_QUOTA, Policy};
use toml::{Table, Value};

/// The policy with this limit, or the account's, at its maximum for every tier and plan.
pub(super) fn lifted(policy: &Policy, limit: Option<&str>) -> Result<Policy> {
    let Some(name) = limit else {
        return Ok(policy.clone());
    };
    let mut file: Table = policy.to_toml().parse()?;
    let (section, field, maximum) = match name {
        ACCOUNT => ("tiers", "rpm", MAX_LIMIT),
        _ => ("limits", "limit", MAX_QUOTA as u32),
    };
    for entry in file
        .get_mut(section)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        if entry
            .get("name")
            .is_none_or(|named| named.as_str() == Some(name))
        {
            entry[field] = maximum.into();
        }
    }
    for (_, plan) in file
        .get_mut("plans")
        .and_then(Value::as_table_mut)
        .into_iter()
        .flatten()
    {
        let own = match name {
            ACCOUNT => plan.get_mut("rpm"),
            _ => plan
                .get_mut("limits")
                .and_then(|limits| limits.get_mut(name)),
        };
        own.into_iter().for_each(|own| *own = maximum.into());
    }
    Ok(Policy::from_toml(&file.to_string())?)
}
