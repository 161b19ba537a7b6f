//! Requests as one JSON object a line, with dotted paths for columns.

use super::{
    Options,
    columns::{Columns, Field},
    json::{self, Object},
    lines,
    number::Notation,
};
use crate::replay::timeline::Timeline;
use anyhow::{Context, Result, ensure};
use serde_json::value::RawValue;
use std::{borrow::Cow, io::BufRead};

pub(super) fn read(text: impl BufRead, options: &Options, timeline: &mut Timeline) -> Result<()> {
    let mut columns = Columns::new(options, timeline);
    let mut found = [false; 6];
    lines::for_each(text, |number, line| {
        let object = Object::parse(line)?;
        let mut cells: [Option<Cow<str>>; 6] = Default::default();
        for field in Field::ALL {
            let paths = columns.names[field as usize].iter();
            if let Some(value) = Columns::only(field, paths.filter_map(|path| find(&object, path)))?
            {
                found[field as usize] = true;
                cells[field as usize] = cell(value)
                    .with_context(|| format!("{} must be one string or number", field.name()))?
                    .into();
            }
        }
        ensure!(cells[Field::T as usize].is_some(), columns.no_time());
        let cells = cells.each_ref().map(Option::as_deref);
        columns.push(number, cells, Notation::Unknown, timeline)
    })?;
    if found[Field::T as usize] {
        columns.check_chosen(found)?;
        columns.finish(found, timeline);
    }
    Ok(())
}

/// The value at a path. A dot may lead into an object, or be part of a name.
fn find<'a>(object: &Object<'a>, path: &str) -> Option<&'a str> {
    object.0.iter().find_map(|(name, value)| {
        let (start, rest) = path.split_at_checked(name.len())?;
        match rest {
            _ if !start.eq_ignore_ascii_case(name) => None,
            "" => Some(*value),
            _ => find(
                &Object::parse(value.as_bytes()).ok()?,
                rest.strip_prefix('.')?,
            ),
        }
    })
}

/// A value as a table's cell would hold it. Servers log a header as a list of one value.
fn cell(value: &str) -> Option<Cow<'_, str>> {
    let value = match value.starts_with('[') {
        true => serde_json::from_str::<[&RawValue; 1]>(value).ok()?[0].get(),
        false => value,
    };
    match value.bytes().next()? {
        b'"' => json::string(value),
        b'0'..=b'9' | b'-' => Some(value.into()),
        b'n' => Some("".into()),
        _ => None,
    }
}
