//! What the summary and the page say alike.

use crate::{
    replay::{
        Comparison, LimitProfile,
        counts::{ACCOUNT, IP, limit_label},
        limits::{needed_text, per},
        sizing::{Group, Projection, Sizing},
    },
    text::{counted, grouped, range, shortened},
};
use ringlimit::MAX_LIMIT;

/// Such as `daily`, `IP` or `action cancel`.
pub(super) fn limit_name(sizing: &Sizing) -> String {
    match &sizing.action {
        Some(action) => format!("action {}", shortened(action, 32)),
        None => limit_label(sizing.name).into(),
    }
}

pub(super) fn plan_name(plan: Option<&str>) -> String {
    plan.map_or("no plan".into(), |plan| format!("plan {plan}"))
}

/// What these clients have now, in the terms of the figures beside it.
pub(super) fn present_value(sizing: &Sizing, group: &Group) -> String {
    let value = match group.limits {
        (u64::MAX, _) => return "no limit".into(),
        (low, u64::MAX) => return format!("{} or no limit", grouped(low)),
        (low, high) => range(low, high),
    };
    match sizing.field {
        "burst" => format!("burst {value}"),
        _ => format!("{value} {}", per(&sizing.limit)),
    }
}

/// One for each share.
pub(super) fn needed(sizing: &Sizing, group: &Group) -> [String; 4] {
    let maximum = match sizing.action.is_some() || [IP, ACCOUNT].contains(&sizing.name) {
        true => MAX_LIMIT.into(),
        false => sizing.limit.kind().highest_limit(),
    };
    group.needed.map(|needed| needed_text(needed, maximum))
}

/// How many requests a limit refused, or a shadow would have.
pub(super) fn refused(limit: &LimitProfile) -> u64 {
    limit.refused + limit.would_deny.unwrap_or(0)
}

/// Follows `Against FILE,` where the traffic itself shows no difference.
pub(super) fn no_difference(comparison: &Comparison) -> &'static str {
    match comparison.projected {
        Some(_) => "the traffic is too short to show the difference",
        None => "nobody fares differently",
    }
}

/// `refused` is `refused` or `newly refused`.
pub(super) fn projection(projected: &Projection, refused: &str) -> String {
    format!(
        "Projected at the same pace to a whole period, {} would be {refused}",
        counted(projected.requests, "request")
    )
}
