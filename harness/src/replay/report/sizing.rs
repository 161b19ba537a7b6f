//! The section on what each limit would have to be.

use super::{
    charts::{ALARM, CALM, INK},
    parts::{self, legend},
    peaks, words,
};
use crate::{
    replay::sizing::{Group, SHARES, Sizing},
    text::{counted, grouped},
};
use anyhow::Result;
use maud::{Markup, html};
use std::cmp::Reverse;

/// So many limits or plans get a chart, and so many plans of a limit a row.
const CHARTED: usize = 16;
const LISTED_PLANS: usize = 20;

pub(super) fn section(limits: &[Sizing]) -> Result<Markup> {
    if limits.is_empty() {
        return Ok(html! {});
    }
    let mut charted = Vec::new();
    for sizing in limits {
        let name = words::limit_name(sizing);
        charted.extend(
            sizing
                .plans
                .is_empty()
                .then(|| (name.clone(), sizing, &sizing.all)),
        );
        for (plan, group) in &sizing.plans {
            charted.push((
                format!("{name}, {}", words::plan_name(*plan)),
                sizing,
                group,
            ));
        }
    }
    let all = charted.len();
    if all > CHARTED {
        charted.sort_by_key(|(_, _, group)| Reverse(group.above_limit));
        charted.truncate(CHARTED);
    }
    Ok(html! {
        h2 { "Which limit to set" }
        p.note {
            "What each limit would have to be to leave a share of its clients unrefused, with the "
            "other limits as they are. For a bucket, that is its burst at the present rate."
        }
        .wide { table #sizing {
            tr {
                th { "Limit" } th { "Is now" } th { "Clients" }
                @for (share, _) in SHARES { th { (share) "%" } }
                th { "Above it now" }
            }
            @for sizing in limits {
                tr { td { (words::limit_name(sizing)) } (cells(sizing, &sizing.all)) }
                @for (plan, group) in sizing.plans.iter().take(LISTED_PLANS) {
                    tr.plan { td { (words::plan_name(*plan)) } (cells(sizing, group)) }
                }
            }
        } }
        h3 { "Clients’ peaks against the limit" }
        p.note {
            "Clients stand in the order of what they needed, the highest on the left. Both scales are logarithmic."
            @if all > CHARTED { " These are the " (CHARTED) " of " (all) " with the most clients above their limit." }
        }
        (legend(&[(CALM, "Within the limit"), (ALARM, "Above it"), (INK, "The limit")]))
        @for (name, sizing, group) in charted {
            .peaks {
                div {
                    h3 {
                        (name) " "
                        span.note { "(" (words::present_value(sizing, group)) "; " (counted(group.clients, "client")) ")" }
                    }
                    (peaks::chart(group)?)
                }
                (above(group))
            }
        }
    })
}

fn cells(sizing: &Sizing, group: &Group) -> Markup {
    html! {
        td { (words::present_value(sizing, group)) }
        td { (grouped(group.clients)) }
        @for needed in words::needed(sizing, group) { td { (needed) } }
        td { (grouped(group.above_limit)) }
    }
}

fn above(group: &Group) -> Markup {
    html! {
        @if !group.above.is_empty() {
            table {
                tr { th { "Who lies above" } th { "Needed" } }
                @for peak in &group.above {
                    tr {
                        td { (parts::name(&peak.client)) }
                        td.over[peak.limit.is_some_and(|limit| peak.needed > limit)] { (grouped(peak.needed)) }
                    }
                }
            }
        }
    }
}
