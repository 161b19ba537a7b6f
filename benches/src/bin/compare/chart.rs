//! The comparison as bars: a panel for each workload and number of threads.

use crate::{Row, groups};
use plotters::{
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};
use ringlimit_benches::limiters::name;
use std::path::Path;

const OURS: RGBColor = RGBColor(31, 111, 235);
const PEER: RGBColor = RGBColor(160, 168, 178);

pub fn draw(rows: &[Row], path: &Path) -> anyhow::Result<()> {
    let workloads = || rows.chunk_by(|a, b| a.workload == b.workload);
    let lines = workloads().count();
    let page = SVGBackend::new(path, (880, 50 + 150 * lines as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    let body = page.titled(
        "Million decisions a second (longer is better)",
        ("sans-serif", 24),
    )?;
    let panels = (workloads().zip(body.split_evenly((lines, 1))))
        .flat_map(|(rows, line)| groups(rows).zip(line.split_evenly((1, 2))));
    for (group, panel) in panels {
        let rate = |row: &Row| 1e3 * row.threads as f64 / row.ns_per_decision;
        let fastest = group.iter().map(rate).fold(0.0, f64::max);
        let threads = if group[0].threads == 1 {
            "1 thread"
        } else {
            "2 threads"
        };
        let mut chart = ChartBuilder::on(&panel)
            .caption(
                format!("{}, {threads}", name(group[0].workload)),
                ("sans-serif", 17),
            )
            .margin(8)
            .build_cartesian_2d(-0.55 * fastest..1.2 * fastest, 0.0..group.len() as f64)?;
        let label = |side| TextStyle::from(("sans-serif", 15)).pos(Pos::new(side, VPos::Center));
        for (row, place) in group.iter().rev().zip(0u8..) {
            let (middle, gap) = (f64::from(place) + 0.5, fastest / 50.0);
            let colour = if row.limiter.is_ours() { OURS } else { PEER };
            chart.draw_series([Rectangle::new(
                [(0.0, middle - 0.38), (rate(row), middle + 0.38)],
                colour.filled(),
            )])?;
            chart.draw_series([
                Text::new(name(row.limiter), (-gap, middle), label(HPos::Right)),
                Text::new(
                    format!("{:.1}", rate(row)),
                    (rate(row) + gap, middle),
                    label(HPos::Left),
                ),
            ])?;
        }
    }
    Ok(page.present()?)
}
