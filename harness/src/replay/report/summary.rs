//! A replay's result, for a person at a terminal.

use super::words;
use crate::{
    replay::{
        Comparison, LimitProfile, Refused, Replayed,
        counts::limit_label,
        limits::allowance,
        profile::{Population, Profile},
        sizing::{Group, Projection, SHARES, Sizing},
    },
    text::{counted, grouped, percent, shortened},
};
use std::io::{self, Write};

const LISTED: usize = 5;
/// So many are named in one cell.
const NAMED: usize = 3;

pub fn write_summary(
    out: &mut impl Write,
    replayed: &Replayed,
    profile: &Profile,
) -> io::Result<()> {
    let counts = &replayed.counts;
    writeln!(out, "{}\n", profile.headline(counts.requests))?;
    if let Some(comparison) = &replayed.against {
        compared(out, comparison)?;
    }
    let row =
        |(name, count): (String, u64)| vec![name, grouped(count), percent(count, counts.requests)];
    let mut rows = Vec::from_iter(counts.by_outcome(counts).into_iter().map(row));
    if replayed.skipped > 0 {
        rows.push(vec!["Skipped lines".into(), grouped(replayed.skipped)]);
    }
    table(out, &rows, 1..3)?;

    match profile.refusals {
        Some(period) => writeln!(out, "\nRefusals: {}", profile.calendar.period(period))?,
        None => writeln!(out, "\nNo limit refused anything.")?,
    }
    // The clients that a named limit refused are listed with that limit.
    let by_ip = if replayed.limits.is_empty() {
        ""
    } else {
        " by IP"
    };
    most_refused(out, "Client", by_ip, &profile.clients, profile)?;
    most_refused(out, "Account", "", &profile.accounts, profile)?;
    let (shadows, limits): (Vec<_>, Vec<_>) =
        (replayed.limits.iter()).partition(|it| it.first.is_shadow());
    named_limits(out, "Named limits", "Refused", &limits)?;
    named_limits(
        out,
        "Shadows, which refuse nothing",
        "Would refuse",
        &shadows,
    )?;
    if let Some(projected) = &replayed.projected {
        writeln!(out)?;
        projection(out, projected, "refused")?;
    }
    shares(out, &replayed.sizing)?;
    let layers = [("IP", &profile.clients), ("account", &profile.accounts)];
    let lowest = layers.iter().filter_map(|(layer, population)| {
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

fn compared(out: &mut impl Write, comparison: &Comparison) -> io::Result<()> {
    let against = shortened(&comparison.against, 80);
    if comparison.changes().next().is_none() {
        writeln!(
            out,
            "Against {against}, {}.\n",
            words::no_difference(comparison)
        )?;
    }
    for (heading, change) in comparison.changes() {
        writeln!(out, "{heading} against {against}: {}", change.headline())?;
        let row = |refused: &Refused| {
            let ((kind, name), limit) = (refused.caller.parts(), limit_label(refused.limit));
            vec![
                format!("{kind} {}", shortened(name, 44)),
                grouped(refused.requests),
                format!("by {limit}"),
            ]
        };
        table(out, &Vec::from_iter(change.most.iter().map(row)), 1..2)?;
        writeln!(out)?;
    }
    if let Some(projected) = &comparison.projected {
        projection(out, projected, "newly refused")?;
        writeln!(out)?;
    }
    Ok(())
}

fn projection(out: &mut impl Write, projected: &Projection, refused: &str) -> io::Result<()> {
    writeln!(out, "{}:", words::projection(projected, refused))?;
    let mut listed = projected.most.iter().take(LISTED);
    listed.try_for_each(|overrun| writeln!(out, "  {overrun}"))
}

fn shares(out: &mut impl Write, limits: &[Sizing]) -> io::Result<()> {
    if limits.is_empty() {
        return Ok(());
    }
    let row = |name: String, sizing: &Sizing, group: &Group| {
        let above = group.above.iter().take(NAMED);
        let above =
            above.map(|it| format!("{} ({})", shortened(&it.client, 44), grouped(it.needed)));
        let mut row = vec![
            name,
            words::present_value(sizing, group),
            grouped(group.clients),
        ];
        row.extend(words::needed(sizing, group));
        row.extend([grouped(group.above_limit), Vec::from_iter(above).join(", ")]);
        row
    };
    let mut rows = vec![Vec::from(["Limit", "Is now", "Clients"].map(String::from))];
    rows[0].extend(SHARES.map(|(share, _)| format!("{share}%")));
    rows[0].extend(["Above it now", "Who needs most"].map(String::from));
    for sizing in limits {
        rows.push(row(words::limit_name(sizing), sizing, &sizing.all));
        for (plan, group) in &sizing.plans {
            rows.push(row(format!("  {}", words::plan_name(*plan)), sizing, group));
        }
    }
    writeln!(
        out,
        "\nWhat each limit would have to be to leave a share of its clients unrefused:"
    )?;
    table(out, &rows, 2..8)
}

fn named_limits(
    out: &mut impl Write,
    heading: &str,
    verb: &str,
    limits: &[&LimitProfile],
) -> io::Result<()> {
    if limits.is_empty() {
        return Ok(());
    }
    let header = [
        "Limit",
        "Allows",
        "Requests",
        verb,
        "Refuses nobody at",
        &format!("{verb} most"),
    ];
    let one = |refused: &Refused| {
        format!(
            "{} ({})",
            shortened(refused.caller.parts().1, 44),
            grouped(refused.requests)
        )
    };
    let row = |limit: &&LimitProfile| {
        vec![
            limit.name.into(),
            allowance(&limit.first),
            grouped(limit.requests),
            grouped(words::refused(limit)),
            limit.lowest_limit_text().unwrap_or("-".into()),
            Vec::from_iter(limit.most_refused.iter().take(NAMED).map(one)).join(", "),
        ]
    };
    let rows = [header.map(String::from).into()]
        .into_iter()
        .chain(limits.iter().map(row));
    writeln!(out, "\n{heading}:")?;
    table(out, &Vec::from_iter(rows), 2..5)
}

fn most_refused(
    out: &mut impl Write,
    noun: &str,
    by: &str,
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
        "\nRefused {} of {all}{by}{which}:",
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
                    match activity.refused_by_others {
                        0 => when,
                        some => format!("{when} ({} by another limit)", grouped(some)),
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
        cells.map(|cell: &String| cell.chars().count()).max()
    };
    let widths: Vec<usize> = (0..).map_while(width).collect();
    for row in rows {
        let cells = row
            .iter()
            .enumerate()
            .map(|(column, cell)| match widths[column] {
                width if numbers.contains(&column) => format!("  {cell:>width$}"),
                width => format!("  {cell:width$}"),
            });
        writeln!(out, "{}", cells.collect::<String>().trim_end())?;
    }
    Ok(())
}
