//! The report's charts, as inline SVG.

use crate::{
    replay::{
        Counts,
        profile::{Calendar, Series},
    },
    text::{grouped, shortened},
};
use anyhow::Result;
use maud::{Markup, PreEscaped};
use plotters::{
    coord::Shift,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

/// In the order of `Counts::by_outcome`. They stay apart for colour-blind readers.
pub(super) fn outcome_colours() -> impl Iterator<Item = RGBColor> {
    let built_in = [
        CALM,
        RGBColor(0x55, 0x5c, 0x66),
        ALARM,
        RGBColor(0xe6, 0x9f, 0x00),
        RGBColor(0x8e, 0x4f, 0xa8),
    ];
    let named = [
        RGBColor(0x00, 0x9e, 0x73),
        RGBColor(0x00, 0x4c, 0x99),
        RGBColor(0xe8, 0x9c, 0xc4),
        RGBColor(0x7a, 0x4a, 0x1e),
    ];
    built_in.into_iter().chain(named.into_iter().cycle())
}

pub(super) const CALM: RGBColor = RGBColor(0x7f, 0xb2, 0xd9);
pub(super) const ALARM: RGBColor = RGBColor(0xc8, 0x3c, 0x23);
pub(super) const INK: RGBColor = RGBColor(0x1c, 0x24, 0x30);
pub(super) const GRID: RGBColor = RGBColor(0xe6, 0xea, 0xef);

const WIDTH: u32 = 960;
const ROW_HEIGHT: u32 = 24;
/// A wide letter's width, since the browser chooses the font.
const LETTER_WIDTH: u32 = 9;

pub(super) fn font(across: HPos, down: VPos) -> TextStyle<'static> {
    ("sans-serif", 16)
        .into_font()
        .color(&INK)
        .pos(Pos::new(across, down))
}

pub(super) fn width_of(text: &str) -> u32 {
    let letter = |letter: char| if letter.len_utf8() < 3 { 1 } else { 2 };
    text.chars().map(letter).sum::<u32>() * LETTER_WIDTH
}

/// The library escapes all text that it draws.
pub(super) fn svg(
    size: (u32, u32),
    draw: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Result<()>,
) -> Result<Markup> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        draw(&area)?;
        area.present()?;
    }
    // Inside HTML it needs no namespace, and the page then holds no address at all.
    Ok(PreEscaped(svg.replacen(
        " xmlns=\"http://www.w3.org/2000/svg\"",
        "",
        1,
    )))
}

/// Stacks the outcomes from the index `first_outcome` on, bucket by bucket.
pub(super) fn over_time(
    series: &Series,
    totals: &Counts,
    calendar: Calendar,
    first_outcome: usize,
    height: u32,
) -> Result<Markup> {
    let stacks: Vec<Vec<u64>> = (series.buckets.iter())
        .map(|counts| {
            counts.by_outcome(totals)[first_outcome..]
                .iter()
                .map(|&(_, count)| count)
                .collect()
        })
        .collect();
    let highest = stacks
        .iter()
        .map(|stack| stack.iter().sum::<u64>())
        .max()
        .unwrap_or(0);
    let step = i64::from(series.bucket_seconds);
    let (start, end) = (series.start, series.start + step * stacks.len() as i64);
    svg((WIDTH, height), |area| {
        let mut chart = ChartBuilder::on(area)
            .margin_top(10)
            .margin_right(44)
            .x_label_area_size(26)
            .y_label_area_size(90)
            // The library's axes of integers cannot go without labels or minor lines.
            .build_cartesian_2d(start as f64..end as f64, 0.0..highest.max(5) as f64 * 1.05)?;
        chart
            .configure_mesh()
            .disable_x_mesh()
            .x_labels(0)
            .y_labels(6)
            .y_label_formatter(&|&count| grouped(count.round() as u64))
            .label_style(("sans-serif", 16).into_font().color(&INK))
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(GRID)
            .draw()?;
        for (second, label) in calendar.ticks(start, end, 8) {
            let (x, y) = chart.backend_coord(&(second as f64, 0.0));
            area.draw(&PathElement::new([(x, y), (x, y + 5)], INK))?;
            area.draw_text(&label, &font(HPos::Center, VPos::Top), (x, y + 9))?;
        }
        for (left, stack) in (start..).step_by(step as usize).zip(&stacks) {
            let (x, mut floor) = chart.backend_coord(&(left as f64, 0.0));
            let mut sum = 0;
            for (count, colour) in stack.iter().zip(outcome_colours().skip(first_outcome)) {
                sum += count;
                if *count > 0 {
                    // A few refusals among millions still get a pixel.
                    let (right, top) = chart.backend_coord(&((left + step) as f64, sum as f64));
                    let top = top.min(floor - 1);
                    area.draw(&Rectangle::new(
                        [(x, top), (right - 1, floor)],
                        colour.filled(),
                    ))?;
                    floor = top;
                }
            }
        }
        Ok(())
    })
}

/// One row of [`bars`].
pub(super) struct Bar {
    pub(super) name: String,
    pub(super) length: f64,
    /// What lies past this has the colour of alarm.
    pub(super) calm_up_to: f64,
    pub(super) is_limit: bool,
    pub(super) caption: String,
}

/// Horizontal bars, each with its figures beside it. A limit is marked where it is on the scale.
pub(super) fn bars(bars: &[Bar]) -> Result<Markup> {
    let names: Vec<String> = bars.iter().map(|bar| shortened(&bar.name, 28)).collect();
    let widest = |widths: &mut dyn Iterator<Item = u32>| widths.max().unwrap_or(0).clamp(100, 340);
    let left = widest(&mut names.iter().map(|name| width_of(name)));
    let right = widest(&mut bars.iter().map(|bar| width_of(&bar.caption)));
    let longest = bars.iter().map(|bar| bar.length).fold(1.0, f64::max);
    // A limit far above every bar would leave them all too short to compare.
    let limits = bars
        .iter()
        .filter(|bar| bar.is_limit)
        .map(|bar| bar.calm_up_to);
    let scale = limits
        .filter(|&limit| limit <= 4.0 * longest)
        .fold(longest, f64::max);
    svg((WIDTH, ROW_HEIGHT * bars.len() as u32 + 8), |area| {
        let chart = ChartBuilder::on(area)
            .margin_left(left + 10)
            .margin_right(right + 10)
            .build_cartesian_2d(0.0..scale, 0..1)?;
        let x = |value: f64| chart.backend_coord(&(value, 0)).0;
        for ((row, bar), name) in (0..).zip(bars).zip(&names) {
            let y = 4 + ROW_HEIGHT as i32 * row + ROW_HEIGHT as i32 / 2;
            let rule = y + ROW_HEIGHT as i32 / 2;
            area.draw(&PathElement::new([(0, rule), (WIDTH as i32, rule)], GRID))?;
            let calm = bar.calm_up_to.min(bar.length);
            for (from, to, colour) in [(0.0, calm, CALM), (calm, bar.length, ALARM)] {
                if to > from {
                    let corners = [(x(from), y - 8), (x(to).max(x(from) + 1), y + 8)];
                    area.draw(&Rectangle::new(corners, colour.filled()))?;
                }
            }
            if bar.is_limit && bar.calm_up_to <= scale {
                let at = x(bar.calm_up_to);
                area.draw(&Rectangle::new(
                    [(at - 1, y - 10), (at + 1, y + 10)],
                    INK.filled(),
                ))?;
            }
            area.draw_text(name, &font(HPos::Left, VPos::Center), (0, y))?;
            area.draw_text(
                &bar.caption,
                &font(HPos::Right, VPos::Center),
                (WIDTH as i32 - 1, y),
            )?;
        }
        Ok(())
    })
}
