//! A replay's result, for a person at a terminal.

use crate::{
    replay::Replayed,
    replay::profile::{Population, Profile},
    text::{counted, grouped, percent, shortened},
};
use std::io::{self, Write};

const LISTED: usize = 5;

pub fn write_summary(
    out: &mut impl Write,
    replayed: &Replayed,
    profile: &Profile,
) -> io::Result<()> {
    let counts = replayed.counts;
    writeln!(out, "{}\n", profile.headline(counts.requests))?;
    let row = |(name, count): (&str, u64)| {
        vec![name.into(), grouped(count), percent(count, counts.requests)]
    };
    let mut rows = Vec::from(counts.by_outcome().map(row));
    if replayed.skipped > 0 {
        rows.push(vec!["Skipped lines".into(), grouped(replayed.skipped)]);
    }
    table(out, &rows, 1..3)?;

    match profile.refusals {
        Some(period) => writeln!(out, "\nRefusals: {}", profile.calendar.period(period))?,
        None => writeln!(out, "\nNo limit refused anything.")?,
    }
    let layers = [
        ("Client", "IP", &profile.clients),
        ("Account", "account", &profile.accounts),
    ];
    for (noun, _, population) in layers {
        most_refused(out, noun, population, profile)?;
    }
    let lowest = layers.iter().filter_map(|(_, layer, population)| {
        Some(format!("{layer} {}", population.lowest_limit_text()?))
    });
    let lowest = lowest.collect::<Vec<_>>().join("; ");
    if !lowest.is_empty() {
        writeln!(
            out,
            "\nLowest limit at which a layer refuses nobody: {lowest}"
        )?;
    }
    Ok(())
}

fn most_refused(
    out: &mut impl Write,
    noun: &str,
    population: &Population,
    Profile { calendar, .. }: &Profile,
) -> io::Result<()> {
    if population.refused == 0 {
        return Ok(());
    }
    let all = counted(population.count, &noun.to_lowercase());
    let which = if population.refused > LISTED as u64 {
        ", most of all"
    } else {
        ""
    };
    writeln!(
        out,
        "\nRefused {} of {all}{which}:",
        grouped(population.refused)
    )?;
    let header = [
        noun,
        "Requests",
        "Refused",
        "Peak/min",
        "Limit",
        "Refused when",
    ];
    let mut rows = vec![Vec::from(header.map(String::from))];
    rows.extend(
        population
            .most_refused
            .iter()
            .take(LISTED)
            .map(|(name, activity)| {
                let when = activity
                    .refusals
                    .map(|period| calendar.period(period))
                    .unwrap_or_default();
                vec![
                    shortened(name, 44),
                    grouped(activity.requests),
                    grouped(activity.refused),
                    grouped(activity.peak),
                    activity.limits_text(),
                    match activity.refused_by_action {
                        0 => when,
                        some => format!("{when} ({} by an action limit)", grouped(some)),
                    },
                ]
            }),
    );
    table(out, &rows, 1..5)
}

/// Writes rows in columns, of which those with numbers are set to the right.
fn table(
    out: &mut impl Write,
    rows: &[Vec<String>],
    numbers: std::ops::Range<usize>,
) -> io::Result<()> {
    let width = |column| {
        let cells = rows.iter().filter_map(|row| row.get(column));
        cells
            .map(|cell: &String| cell.chars().count())
            .max()
            .unwrap_or(0)
    };
    for row in rows {
        let cells = row
            .iter()
            .enumerate()
            .map(|(column, cell)| match width(column) {
                width if numbers.contains(&column) => format!("  {cell:>width$}"),
                width => format!("  {cell:width$}"),
            });
        writeln!(out, "{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}
