//! The section on named limits.

use super::{parts, words};
use crate::{
    replay::{LimitProfile, limits::allowance},
    text::{grouped, percent},
};
use maud::{Markup, html};

pub(super) fn section(limits: &[LimitProfile]) -> Markup {
    if limits.is_empty() {
        return html! {};
    }
    html! {
        h2 { "Named limits" }
        .wide { table {
            tr { th { "Limit" } th { "Allows" } th { "Requests" } th { "Refused" } th { "Refuses nobody at" } }
            @for limit in limits {
                @let refused = words::refused(limit);
                tr {
                    td { (limit.name) @if limit.first.is_shadow() { " " span.note { "(shadow)" } } }
                    td { (allowance(&limit.first)) }
                    td { (grouped(limit.requests)) }
                    td {
                        @if limit.first.is_shadow() { span.note { "would refuse " } }
                        (grouped(refused)) " (" (percent(refused, limit.requests)) ")"
                    }
                    td id=(format!("lowest-limit-{}", limit.name)) { (limit.lowest_limit_text().unwrap_or("–".into())) }
                }
            }
        } }
        @for limit in limits.iter().filter(|limit| !limit.most_refused.is_empty()) {
            @let verb = if limit.refused > 0 { "Refused" } else { "Would be refused" };
            details {
                summary { (verb) " most by " (limit.name) }
                (parts::refused(&limit.most_refused, verb))
            }
        }
    }
}
