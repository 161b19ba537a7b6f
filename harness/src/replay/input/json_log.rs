//! Requests as one JSON object a line, with dotted paths for columns.

use super::{
    DOCKER_HINT, Reader,
    columns::Columns,
    fields::{Field, Role},
    json::{self, Object},
    lines::{self, Skipped},
    number::Notation,
};
use crate::replay::timeline::Timeline;
use anyhow::{Context, Result, bail, ensure};
use serde_json::value::RawValue;
use std::{borrow::Cow, io::BufRead};

pub(super) fn read(text: impl BufRead, reader: &Reader<'_>, timeline: &mut Timeline) -> Result<()> {
    let (fields, before) = (&reader.fields, timeline.len());
    let mut columns = Columns::new(reader, timeline);
    let (mut found, mut skipped) = (vec![false; fields.len()], Skipped::default());
    lines::for_each(text, timeline, |number, line, timeline| {
        // A client chooses the bytes of its user agent, and some servers log them as they are.
        let line = lines::lossy(line);
        let object = Object::parse(&line)?;
        let mut values = Vec::with_capacity(fields.len());
        let (mut is_other_line, mut lacks_an_extra) = (false, false);
        for (field, found) in fields.iter().zip(&mut found) {
            match field.only(field.columns.iter().filter_map(|path| find(&object, path)))? {
                Some(value) => {
                    *found |= !value.is_empty();
                    values.push((field, cell(value)));
                }
                None if field.is_chosen && is_extra(field) => lacks_an_extra = true,
                None => is_other_line |= field.is_chosen,
            }
        }
        let has_caller = values.iter().any(|(field, _)| field.names_a_caller());
        ensure!(
            has_caller || find(&object, "log").and(find(&object, "stream")).is_none(),
            DOCKER_HINT
        );
        if is_other_line || lacks_an_extra && !has_caller {
            skipped.add(number);
            return Ok(());
        }
        if values
            .first()
            .is_none_or(|(field, _)| field.role != Role::Time)
        {
            bail!(fields[0].missing());
        }
        let cells = values.iter().map(|(field, cell)| {
            let not_one = || format!("{} must be one string or number", field.name);
            Ok((*field, cell.as_deref().with_context(not_one)?))
        });
        columns.push(number, cells, Notation::Unknown, timeline)
    })?;

    if let Some(first) = skipped.first().filter(|_| timeline.len() == before) {
        columns.check_chosen(&found).context(first.to_owned())?;
        bail!("it holds no request: no line has all the fields that --field names");
    } else if timeline.len() > before {
        columns.check_chosen(&found)?;
    }
    skipped.report("a field that --field names", timeline);
    columns.finish(&found, timeline);
    Ok(())
}

/// Only some requests have it, so a line without it may still be one.
fn is_extra(field: &Field) -> bool {
    matches!(
        field.role,
        Role::Action | Role::Cost | Role::Duration | Role::Attribute | Role::Amount
    )
}

/// The value at a path. A dot may lead into an object, or be part of a name. A path that leads
/// into `null`, as for the user of an anonymous request, has an empty value.
fn find<'a>(object: &Object<'a>, path: &str) -> Option<&'a str> {
    let ends_a_name = |at: usize| at == path.len() || path.as_bytes().get(at) == Some(&b'.');
    for &(ref name, value) in &object.0 {
        if !ends_a_name(name.len()) || !path[..name.len()].eq_ignore_ascii_case(name) {
            continue;
        }
        let found = match path.get(name.len() + 1..) {
            None => Some(value),
            Some(_) if value == "null" => Some(""),
            Some(rest) => Object::parse(value)
                .ok()
                .and_then(|inner| find(&inner, rest)),
        };
        if found.is_some() {
            return found;
        }
    }
    None
}

/// A value as a table's cell would hold it. Servers log a header as a list of one value.
fn cell(value: &str) -> Option<Cow<'_, str>> {
    let value = match value.starts_with('[') {
        true => serde_json::from_str::<[&RawValue; 1]>(value).ok()?[0].get(),
        false => value,
    };
    match value.bytes().next() {
        Some(b'"') => json::string(value),
        Some(b'0'..=b'9' | b'-') => Some(value.into()),
        Some(b'n') | None => Some("".into()),
        _ => None,
    }
}
