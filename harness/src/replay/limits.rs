//! Each named limit over a whole replay.

use super::{profile::length, refusals::Refused};
use crate::text::grouped;
use ringlimit::{Kind, Limit, Resets, TimeZone};
use serde::Serialize;
use serde_json::Number;
use std::time::Duration;

/// It serializes as a member of the summary's `limits`.
#[derive(Clone, Debug, Serialize)]
pub struct LimitProfile {
    pub name: &'static str,
    pub kind: &'static str,
    pub limit: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    period_seconds: Option<Number>,
    #[serde(skip_serializing_if = "Option::is_none")]
    burst: Option<u64>,
    /// The requests that it applied to.
    pub requests: u64,
    pub refused: u64,
    /// For a shadow: the admitted requests that it would have refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub would_deny: Option<u64>,
    /// The lowest limit, or a bucket's lowest size, that refuses nothing while the other limits
    /// stay as they are.
    pub lowest_limit: u64,
    /// For a shadow, whom it would have refused.
    pub most_refused: Vec<Refused>,
    /// As the first policy that has it gives it.
    #[serde(skip)]
    pub first: Limit,
}

impl LimitProfile {
    /// Of a limit that met no request.
    pub(super) fn new(limit: &Limit) -> LimitProfile {
        let (kind, burst) = match limit.kind() {
            Kind::Bucket { burst, .. } => ("bucket", Some(burst)),
            Kind::Calendar { .. } => ("calendar", None),
            Kind::InFlight { .. } => ("in_flight", None),
            _ => ("rolling", None),
        };
        let seconds = |period: Duration| match period.subsec_nanos() {
            0 => Some(period.as_secs().into()),
            _ => Number::from_f64(period.as_secs_f64()),
        };
        LimitProfile {
            name: limit.name(),
            kind,
            limit: limit.limit(),
            period_seconds: Some(limit.period())
                .filter(|it| !it.is_zero())
                .and_then(seconds),
            burst,
            requests: 0,
            refused: 0,
            would_deny: None,
            lowest_limit: 0,
            most_refused: Vec::new(),
            first: limit.clone(),
        }
    }

    /// [`lowest_limit`](Self::lowest_limit) for a person. `None` if nothing met the limit.
    pub fn lowest_limit_text(&self) -> Option<String> {
        let text = needed_text(self.lowest_limit, self.first.kind().highest_limit());
        let field = if self.burst.is_some() { "burst " } else { "" };
        (self.requests > 0).then(|| format!("{field}{text}"))
    }
}

/// A value that a limit would have to have, which may be more than any can.
pub(super) fn needed_text(needed: u64, maximum: u64) -> String {
    match needed > maximum {
        true => format!("above the maximum of {}", grouped(maximum)),
        false => grouped(needed),
    }
}

/// Such as `5 per 15 minutes`.
pub(super) fn allowance(limit: &Limit) -> String {
    let figure = grouped(limit.limit());
    match limit.kind() {
        Kind::Bucket { burst, .. } => format!("{figure} {}, burst {}", per(limit), grouped(burst)),
        _ => format!("{figure} {}", per(limit)),
    }
}

/// What follows a limit's figure, such as `per 15 minutes`.
pub(super) fn per(limit: &Limit) -> String {
    match limit.kind() {
        Kind::InFlight { .. } => "at once".into(),
        Kind::Calendar {
            resets: Resets::Billing,
            ..
        } => "per billing month".into(),
        Kind::Calendar { resets, zone } if zone == TimeZone::UTC => {
            format!("per calendar {}", resets.as_str())
        }
        Kind::Calendar { resets, zone } => format!("per {} in {}", resets.as_str(), zone.name()),
        kind => match kind.period() {
            period if period.subsec_nanos() > 0 => {
                format!("per {} ms", grouped(period.as_millis()))
            }
            period => format!("per {}", length(period.as_secs() as u32)),
        },
    }
}
