//! Traces: JSON Lines of requests and operations.

mod fields;

use super::lines;
use crate::{
    record::{Event, Record, Request},
    replay::timeline::Timeline,
};
use anyhow::Result;
use fields::Fields;
use memchr::memmem::rfind_iter;
use serde::de::IgnoredAny;
use serde_json::from_slice;
use std::{borrow::Cow, io::BufRead};

pub(super) fn read(text: impl BufRead, timeline: &mut Timeline) -> Result<()> {
    // Only in a log of `serve` is a torn line no mistake, and a later line may show that it is one.
    let (mut torn, mut first_fault) = (lines::Skipped::default(), None);
    let (mut results, mut shows_all) = (0, false);
    let read = lines::for_each(text, timeline, |number, line, timeline| {
        let parsed = Fields::parse(line).and_then(|it| Ok((it.event()?, it.time()?, it)));
        match parsed {
            Ok((Event::Op(op), t, _)) => timeline.push_op(number, t, op),
            Ok((Event::Request(request), t, fields)) => {
                if let Some(result) = fields.result() {
                    results += 1;
                    shows_all = shows_all || fields::is_plain_admission(result);
                }
                timeline.push_request(number, t, &request)
            }
            Err(fault) if is_torn(line) => {
                first_fault.get_or_insert_with(|| fault.context(format!("line {number}")));
                torn.add(number);
                Ok(())
            }
            Err(fault) => Err(fault),
        }
    });
    match first_fault {
        Some(fault) if results == 0 => return Err(fault),
        _ => read?,
    }
    torn.report("an end, as a full disk leaves them", timeline);
    if results > 0 && !shows_all {
        timeline.note_only_refusals(results);
    }
    Ok(())
}

/// Whether a record breaks off: at the end of the line, or where the next one was written after it.
fn is_torn(line: &[u8]) -> bool {
    let wants_more = |text: &[u8]| from_slice::<IgnoredAny>(text).is_err_and(|it| it.is_eof());
    // The parser calls a number that ends in its point wrong, and not unfinished.
    let breaks_off = |text: &[u8]| wants_more(text.strip_suffix(b".").unwrap_or(text));
    let is_joined = |at| breaks_off(&line[..at]) && parse_line(&line[at..]).is_ok();
    line.starts_with(b"{")
        && from_slice::<IgnoredAny>(line).is_err()
        && (breaks_off(line) || rfind_iter(line, br#"{""#).take(8).any(is_joined))
}

/// Reads one line that is not blank.
pub fn parse_line(line: &[u8]) -> Result<Record> {
    let fields = Fields::parse(line)?;
    let event = match fields.event()? {
        Event::Request(request) => Event::Request(request.map(|name| name.to_string())),
        Event::Op(op) => Event::Op(op),
    };
    let t = fields.time()?;
    Ok(Record { t, event })
}

/// Reads a request record that has no `t`. The fields in `beside` are let pass, and the first of
/// them that has a value is named.
pub fn parse_request<'a>(
    json: &'a str,
    beside: &[&'static str],
) -> Result<(Request<Cow<'a, str>>, Option<&'static str>)> {
    let fields = Fields::parse(json.as_bytes())?;
    let other = beside.iter().find(|name| fields.present(name).is_some());
    Ok((fields.request(beside)?, other.copied()))
}

/// Reads the text under `id_field`, and the true `amounts` if there are any.
pub fn parse_settlement(json: &str, id_field: &str) -> Result<(String, Vec<(String, u64)>)> {
    let fields = Fields::parse(json.as_bytes())?;
    fields.only(&[id_field, "amounts"], &[])?;
    Ok((fields.required(id_field)?, fields.true_amounts()?))
}
