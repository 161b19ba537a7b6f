//! The W3C extended format of IIS and CloudFront, whose `#Fields` line gives the layout. It may
//! change within a file.

use super::{
    line::{Line, Split, Splitter, Take, split},
    positions::{Dialect, Positions},
    timing::Timing,
};
use crate::replay::input::{Reader, time::Times};
use anyhow::{Context, Result, ensure};

pub(super) struct W3c<'r> {
    reader: &'r Reader<'r>,
    header: Option<Header<'r>>,
    /// From the `#Date` line, for a layout that has times alone.
    date: String,
    times: Times,
}

struct Header<'r> {
    positions: Positions<'r>,
    width: usize,
    date: Option<usize>,
    query: Option<usize>,
    /// CloudFront encodes each `%` of a target once more.
    is_cloudfront: bool,
}

impl<'r> W3c<'r> {
    pub(super) fn new(reader: &'r Reader<'r>) -> Self {
        W3c {
            reader,
            header: None,
            date: String::new(),
            times: Times::default(),
        }
    }

    fn header(&self, fields: &str) -> Result<Header<'r>> {
        let fields: Vec<&str> = fields.split_ascii_whitespace().collect();
        let find = |names: &[&str]| {
            (fields.iter())
                .position(|field| names.iter().any(|name| field.eq_ignore_ascii_case(name)))
        };
        let positions = Positions::new(&fields, Dialect::W3c, Timing::W3C, self.reader);
        Ok(Header {
            positions: positions.context("in #Fields, which needs time and c-ip")?,
            width: fields.len(),
            date: find(&["date", "date-local"]),
            query: find(&["cs-uri-query"]),
            is_cloudfront: find(&["x-edge-location", "x-edge-request-id"]).is_some(),
        })
    }

    fn line<'a>(&mut self, text: &'a str) -> Option<Line<'a, 'r>> {
        let header = self.header.as_ref()?;
        // With a value too many or too few, any of them could stand in another's place.
        let values = Some(values(text)).filter(|values| values.len() == header.width)?;
        let date = header.date.map_or(self.date.as_str(), |at| values[at]);
        let t = (self
            .times
            .date(&[date, "T", values[header.positions.time]].concat()))
        .or_else(|| header.positions.time(&values, &mut self.times))?;
        let mut line = header.positions.line(t, &values)?;
        if let Some(query) = header
            .query
            .map(|at| values[at])
            .filter(|&query| query != "-")
        {
            line.target = [&line.target, "?", query].concat().into();
        }
        if header.is_cloudfront && line.target.contains("%25") {
            line.target = line.target.replace("%25", "%").into();
        }
        Some(line)
    }
}

impl<'r> Splitter<'r> for W3c<'r> {
    fn split(&mut self, text: &str, take: Take<'_, 'r>) -> Result<Split> {
        let Some(directive) = text.strip_prefix('#') else {
            ensure!(self.header.is_some(), "no #Fields line stands before it");
            let taken = self.line(text).map(|line| take(&line)).transpose()?;
            return Ok(taken.map_or(Split::Other, |()| Split::Request));
        };
        let (name, value) = split(directive, b':').unwrap_or_default();
        match name.trim_ascii().to_ascii_lowercase().as_str() {
            "fields" => self.header = Some(self.header(value)?),
            "date" => {
                self.date = value
                    .split_ascii_whitespace()
                    .next()
                    .unwrap_or_default()
                    .into()
            }
            _ => {}
        }
        Ok(Split::Directive)
    }
}

/// Tabs set values apart, or else spaces. A value may be quoted, with its own quotes doubled.
fn values(text: &str) -> Vec<&str> {
    if text.contains('\t') {
        return text
            .split('\t')
            .map(|value| value.trim_matches('"'))
            .collect();
    }
    let (mut values, mut rest) = (Vec::with_capacity(32), text);
    while !rest.is_empty() {
        let quoted = rest.strip_prefix('"').map(|inner| {
            let mut quotes = 0;
            let end = inner.match_indices('"').map(|(at, _)| at).find(|at| {
                quotes += 1;
                quotes % 2 == 1 && matches!(inner.as_bytes().get(at + 1), None | Some(b' '))
            });
            // An open quote takes the rest of the line, so that no text is searched twice.
            end.map_or((inner, ""), |end| (&inner[..end], &inner[end + 1..]))
        });
        let (value, after) = quoted.or_else(|| split(rest, b' ')).unwrap_or((rest, ""));
        values.push(value);
        rest = after.trim_ascii_start();
    }
    values
}
