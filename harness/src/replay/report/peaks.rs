//! The chart of clients' peaks against a limit.

use super::charts::{ALARM, CALM, GRID, INK, font, svg, width_of};
use crate::{
    replay::sizing::{Group, SHARES},
    text::grouped,
};
use anyhow::Result;
use maud::Markup;
use plotters::{
    prelude::*,
    style::text_anchor::{HPos, VPos},
};

const SIZE: (u32, u32) = (640, 220);
const MARK: RGBColor = RGBColor(0x56, 0x61, 0x71);
/// The bars begin this far below a power of ten, so that the lowest has some height.
const BELOW: f64 = 0.3;

/// Such as `100k`, for a power of ten.
fn short(power: u32) -> String {
    match ["", "k", "M", "G", "T"].get(power as usize / 3) {
        Some(unit) => format!("{}{unit}", 10u32.pow(power % 3)),
        None => format!("1e{power}"),
    }
}

/// Rank runs across and the peak upwards, both by their logarithms: one abuser may need a thousand
/// times what the others do, and the last thousandth of the clients matters as much as the rest.
pub(super) fn chart(group: &Group) -> Result<Markup> {
    let lowest = group
        .curve
        .iter()
        .map(|&(_, peak, limit)| peak.min(limit))
        .min();
    let first_power = lowest.and_then(u64::checked_ilog10).unwrap_or(0);
    let floor = f64::from(first_power) - BELOW;
    let up = |value: u64| (value as f64).log10().max(floor);
    let across = |rank: u64| (rank as f64 + 1.0).log10();
    let limits = group.curve.iter().map(|&(.., limit)| limit);
    let highest =
        (limits.filter(|&limit| limit < u64::MAX)).fold(group.needed[SHARES.len() - 1], u64::max);
    let (top, right) = (
        up(highest).max(floor + BELOW + 1.0) + 0.1,
        across(group.clients),
    );
    svg(SIZE, |area| {
        let chart = ChartBuilder::on(area)
            .margin_top(24)
            .margin_right(8)
            .margin_bottom(24)
            .margin_left(48)
            .build_cartesian_2d(0.0..right, floor..top)?;
        let at = |x: f64, y: f64| chart.backend_coord(&(x, y));
        for power in (first_power..=top as u32).step_by((top - floor) as usize / 6 + 1) {
            let (left, y) = at(0.0, power.into());
            area.draw(&PathElement::new(
                [(left, y), at(right, power.into())],
                GRID,
            ))?;
            area.draw_text(
                &short(power),
                &font(HPos::Right, VPos::Center),
                (left - 6, y),
            )?;
        }
        for rank in (0..10)
            .map(|power| 10u64.pow(power))
            .take_while(|&rank| rank <= group.clients)
        {
            let (x, y) = at((across(rank - 1) + across(rank)) / 2.0, floor);
            let (label, side) = (format!("#{}", grouped(rank)), SIZE.0 as i32 - x);
            let anchor = if side < width_of(&label) as i32 / 2 {
                HPos::Right
            } else {
                HPos::Center
            };
            area.draw(&PathElement::new([(x, y), (x, y + 4)], INK))?;
            area.draw_text(&label, &font(anchor, VPos::Top), (x, y + 8))?;
        }

        let steps = |height: fn(u64, u64) -> u64| {
            let ends = group
                .curve
                .iter()
                .skip(1)
                .map(|it| it.0)
                .chain([group.clients]);
            let corners = group
                .curve
                .iter()
                .zip(ends)
                .flat_map(|(&(rank, peak, limit), end)| {
                    [rank, end].map(|rank| at(across(rank), up(height(peak, limit)).min(top)))
                });
            let mut corners = Vec::from_iter(corners);
            corners.dedup();
            corners
        };
        let filled = |steps: Vec<_>| [&steps[..], &[at(right, floor), at(0.0, floor)]].concat();
        if group.above_limit > 0 {
            area.draw(&Polygon::new(filled(steps(|peak, _| peak)), ALARM))?;
        }
        area.draw(&Polygon::new(filled(steps(u64::min)), CALM))?;
        if group.limits.1 < u64::MAX {
            area.draw(&PathElement::new(
                steps(|_, limit| limit),
                INK.stroke_width(2),
            ))?;
        }

        // Each share begins at the first client that it leaves unrefused.
        let (mut free_from, mut last_rank) = (0, None);
        for (&(share, left_out), needed) in SHARES.iter().zip(group.needed).rev() {
            let rank = group.clients * left_out as u64 / 1000;
            let (label, (x, y)) = (
                format!("{share}%: {}", grouped(needed)),
                at(across(rank), top),
            );
            if last_rank.replace(rank) != Some(rank) && x >= free_from {
                area.draw(&PathElement::new(
                    [(x, y - 20), at(across(rank), floor)],
                    MARK,
                ))?;
                area.draw_text(&label, &font(HPos::Left, VPos::Top), (x + 4, y - 19))?;
                free_from = x + width_of(&label) as i32 * 7 / 8;
            }
        }
        Ok(())
    })
}
