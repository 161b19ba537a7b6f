//! Requests in CSV or TSV.

use super::{
    Reader, cell,
    columns::Columns,
    fields::{Field, Role},
    sheet::Sheet,
};
use crate::replay::timeline::Timeline;
use anyhow::{Context, Result};
use std::io::Read;

pub(super) fn read(text: impl Read, reader: &Reader<'_>, timeline: &mut Timeline) -> Result<()> {
    let (fields, time) = (&reader.fields, &reader.fields[0]);
    let holds = |field: &Field, column: &str| {
        (field.columns.iter()).any(|name| name.to_lowercase() == column.to_lowercase())
    };
    let known = |header: &[String]| {
        let has = |field: &&Field| header.iter().any(|column| holds(field, column));
        if has(&time) {
            fields.iter().filter(has).count()
        } else {
            0
        }
    };
    let sheet = Sheet::open(text, known)?.with_context(|| format!("line 1: {}", time.missing()))?;

    let header_line = || format!("line {}", sheet.header_line);
    let (mut positions, mut found) = (Vec::new(), Vec::new());
    for field in fields {
        let matches = (0..sheet.header.len()).filter(|&at| holds(field, &sheet.header[at]));
        let position = field.only(matches).with_context(header_line)?;
        positions.extend(position.map(|at| (field, at)));
        found.push(position.is_some());
    }
    let mut columns = Columns::new(reader, timeline);
    columns.check_chosen(&found).with_context(header_line)?;

    let notation = sheet.notation;
    sheet.for_each(|line, row| {
        let cells = positions.iter().map(|&(field, at)| {
            let text = row.cell(Some(at))?.unwrap_or_default();
            if matches!(field.role, Role::Key | Role::Account) {
                cell::check_intact(&field.name, text)?;
            }
            Ok((field, text))
        });
        columns.push(line, cells, notation, timeline)
    })?;
    columns.finish(&found, timeline);
    Ok(())
}
