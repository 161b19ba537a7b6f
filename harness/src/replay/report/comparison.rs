//! The section on `--against`.

use super::{parts, words};
use crate::{
    replay::Comparison,
    text::{counted, shortened},
};
use maud::{Markup, html};

pub(super) fn section(comparison: &Comparison) -> Markup {
    let against = shortened(&comparison.against, 80);
    html! {
        h1 {
            "Against " bdi { (against) } ", "
            @match (comparison.newly_refused, comparison.newly_admitted) {
                (0, admitted) if admitted == 0 || comparison.projected.is_some() => (words::no_difference(comparison)),
                (0, admitted) => { "this policy admits " (counted(admitted, "more request")) }
                (refused, _) => { "this policy newly refuses " (counted(refused, "request")) }
            }
        }
        @for (heading, change) in comparison.changes() {
            h3 { (heading) ": " (change.headline()) }
            @if !change.most.is_empty() { (parts::refused(&change.most, heading)) }
        }
        @if let Some(projected) = &comparison.projected { (parts::projection(projected, "newly refused")) }
    }
}
