//! The section on named limits.

use super::{
    charts::{self, Bar},
    parts,
};
use crate::{
    replay::profile::{LimitProfile, Peak},
    text::{grouped, percent},
};
use anyhow::Result;
use maud::{Markup, html};
use std::cmp::Reverse;

/// This many limits get a chart. All of them are in the table, with those they refuse most.
const CHARTED: usize = 12;

pub(super) fn section(limits: &[LimitProfile]) -> Result<Markup> {
    if limits.is_empty() {
        return Ok(html! {});
    }
    let mut met: Vec<_> = limits.iter().filter(|limit| limit.requests > 0).collect();
    met.sort_by_key(|limit| Reverse(limit.refused));
    let bar = |peak: &Peak| Bar {
        name: peak.label.clone(),
        length: peak.used as f64,
        calm_up_to: peak.limit.into(),
        is_limit: true,
        caption: format!("{} of {}", grouped(peak.used), grouped(peak.limit)),
    };
    Ok(html! {
        h2 { "Named limits" }
        .wide { table {
            tr { th { "Limit" } th { "Allows" } th { "Requests" } th { "Refused" } th { "Refuses nobody at" } }
            @for limit in limits {
                tr {
                    td { (limit.name) }
                    td { (limit.allowance()) }
                    td { (grouped(limit.requests)) }
                    td { (grouped(limit.refused)) " (" (percent(limit.refused, limit.requests)) ")" }
                    td id=(format!("lowest-limit-{}", limit.name)) { (limit.lowest_limit_text().unwrap_or("–".into())) }
                }
            }
        } }
        p.note { "The last column holds with the other limits as they are, and in place of any plan's value." }
        @for (rank, limit) in met.into_iter().enumerate() {
            @if rank < CHARTED && !limit.busiest.is_empty() {
                h3 { (limit.name) " " span.note { "(the fullest windows, had it refused nothing)" } }
                .wide { (charts::bars(&Vec::from_iter(limit.busiest.iter().map(bar)))?) }
            }
            @if !limit.most_refused.is_empty() {
                h3 { "Refused most by " (limit.name) }
                (parts::refused(&limit.most_refused, "Refused"))
            }
        }
    })
}
