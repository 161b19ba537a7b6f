//! Pieces that several sections of the page use.

use super::words;
use crate::{
    replay::{Refused, counts::limit_label, sizing::Projection},
    text::{grouped, shortened},
};
use maud::{Markup, html};
use plotters::style::RGBColor;

pub(super) fn swatch(RGBColor(red, green, blue): RGBColor) -> Markup {
    html! { span.swatch style=(format!("background:#{red:02x}{green:02x}{blue:02x}")) {} }
}

pub(super) fn legend(entries: &[(RGBColor, &str)]) -> Markup {
    html! { p.legend { @for (colour, name) in entries { span { (swatch(*colour)) (name) } " " } } }
}

/// A name from the input, which cannot turn the text around it.
pub(super) fn name(name: &str) -> Markup {
    html! { bdi title=(shortened(name, 300)) { (shortened(name, 32)) } }
}

/// Who was refused, by which limit and how often.
pub(super) fn refused(list: &[Refused], heading: &str) -> Markup {
    html! {
        .wide { table {
            tr { th { "Who" } th { "Limit" } th { (heading) } }
            @for refused in list {
                @let (kind, who) = refused.caller.parts();
                tr {
                    td { span.note { (kind) } " " (name(who)) }
                    td { (limit_label(refused.limit)) }
                    td { (grouped(refused.requests)) }
                }
            }
        } }
    }
}

/// Who would pass a limit whose period is longer than the traffic.
pub(super) fn projection(projected: &Projection, refused: &str) -> Markup {
    html! {
        h3 { (words::projection(projected, refused)) }
        .wide { table {
            tr { th { "Who" } th { "Limit" } th { "Would need" } th { "Has" } th { "Requests" } }
            @for overrun in &projected.most {
                tr {
                    td { (name(&overrun.client)) }
                    td { (overrun.limit) }
                    td { (grouped(overrun.would_need)) }
                    td { (grouped(overrun.has)) }
                    td { (grouped(overrun.requests)) }
                }
            }
        } }
    }
}
