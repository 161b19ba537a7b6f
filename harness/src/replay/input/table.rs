//! Requests in CSV or TSV.

use super::{
    Options,
    columns::{Columns, Field},
    sheet::Sheet,
};
use crate::replay::timeline::Timeline;
use anyhow::{Context, Result};
use std::io::Read;

pub(super) fn read(text: impl Read, options: &Options, timeline: &mut Timeline) -> Result<()> {
    let mut columns = Columns::new(options, timeline);
    let holds = |field: Field, column: &str| {
        let names = &columns.names[field as usize];
        names
            .iter()
            .any(|name| name.to_lowercase() == column.to_lowercase())
    };
    let known = |header: &[String]| {
        let has = |field: &Field| header.iter().any(|column| holds(*field, column));
        if has(&Field::T) {
            Field::ALL.into_iter().filter(has).count()
        } else {
            0
        }
    };
    let sheet =
        Sheet::open(text, known)?.with_context(|| format!("line 1: {}", columns.no_time()))?;

    let header_line = || format!("line {}", sheet.header_line);
    let mut positions = [None; 6];
    for field in Field::ALL {
        let matches = (0..sheet.header.len()).filter(|&at| holds(field, &sheet.header[at]));
        positions[field as usize] = Columns::only(field, matches).with_context(header_line)?;
    }
    let found = positions.map(|position| position.is_some());
    columns.check_chosen(found).with_context(header_line)?;

    let notation = sheet.notation;
    sheet.for_each(|line, row| {
        let mut cells = [None; 6];
        for (cell, position) in cells.iter_mut().zip(positions) {
            *cell = row.cell(position)?;
        }
        columns.push(line, cells, notation, timeline)
    })?;
    columns.finish(found, timeline);
    Ok(())
}
