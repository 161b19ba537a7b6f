//! A route's `path`, in segments.

use super::path;
use crate::policy::fault::{Fault, check_label, ensure, repeated};

const MAX_SEGMENTS: usize = 64;
const MAX_BYTES: usize = 2048;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Part {
    /// As the policy spells it.
    Literal(String),
    /// Any one segment that ends in the suffix. What stands before that becomes the attribute.
    Attribute {
        name: String,
        suffix: String,
        place: Place,
    },
}

/// Where in a path an attribute stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub(super) segment: usize,
    /// The literals before the pattern's first attribute, and their decoded length with slashes.
    pub(super) lead_segments: usize,
    pub(super) lead_bytes: usize,
    /// The length of the decoded suffix.
    pub(super) suffix_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Pattern {
    pub(super) parts: Vec<Part>,
    /// Whether it ends in `*`.
    pub(super) takes_rest: bool,
    /// Whether no back end could mistake its literals and suffixes.
    is_unmistakable: bool,
}

impl Pattern {
    pub(super) fn parse(text: &str) -> Result<Pattern, Fault> {
        ensure(text.starts_with('/'), "path", || {
            r#"begin with a slash, as in "/orders/{id}" or "/*""#.into()
        })?;
        let mut pieces = Vec::from_iter(text.split('/').filter(|piece| !piece.is_empty()));
        let is_small = pieces.len() <= MAX_SEGMENTS && text.len() <= MAX_BYTES;
        ensure(is_small, "path", || {
            format!("use at most {MAX_SEGMENTS} segments and {MAX_BYTES} bytes")
        })?;
        let takes_rest = pieces.pop_if(|last| *last == "*").is_some();
        let parts = (pieces.iter().enumerate()).map(|(at, piece)| part(piece, &pieces[..at]));
        let pattern = Pattern {
            parts: parts.collect::<Result<_, _>>()?,
            takes_rest,
            is_unmistakable: path::is_unmistakable(text),
        };
        let names = Vec::from_iter(pattern.attributes().map(|(_, name)| name));
        if let Some(name) = repeated(&names) {
            return Err(Fault::new("path", format!("use {{{name}}} only once")));
        }
        Ok(pattern)
    }

    /// The name of each attribute, with its place.
    #[inline]
    pub(super) fn attributes(&self) -> impl Iterator<Item = (Place, &str)> {
        self.parts.iter().filter_map(|part| match part {
            Part::Attribute { name, place, .. } => Some((*place, name.as_str())),
            Part::Literal(_) => None,
        })
    }

    /// Whether the path matches letter for letter, but for one trailing slash, and no back end
    /// could take it for another. A query may follow it.
    pub(super) fn matches_as_sent(&self, path: &str) -> bool {
        // What the client chose is nearly always harmless at a glance.
        let is_harmless = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        let is_safe = |text: &str| text.bytes().all(is_harmless) || path::is_unmistakable(text);
        let mut rest = path;
        let is_next = |part: &Part| {
            let text = rest.strip_prefix('/')?;
            rest = match part {
                Part::Literal(literal) => text.strip_prefix(literal.as_str())?,
                Part::Attribute { suffix, .. } => {
                    let end = (text.bytes()).position(|byte| matches!(byte, b'/' | b'?' | b'#'));
                    let (sent, rest) = text.split_at(end.unwrap_or(text.len()));
                    let fits = sent.len() > suffix.len() && sent.ends_with(suffix.as_str());
                    (fits && is_safe(sent)).then_some(rest)?
                }
            };
            Some(())
        };
        if !self.is_unmistakable || self.parts.iter().try_for_each(is_next).is_none() {
            return false;
        }
        match rest.as_bytes() {
            [] | [b'?' | b'#', ..] => !self.parts.is_empty(),
            [b'/'] | [b'/', b'?' | b'#', ..] => true,
            [b'/', ..] => self.takes_rest && path::of_target(rest).split('/').all(is_safe),
            _ => false,
        }
    }
}

fn part(text: &str, before: &[&str]) -> Result<Part, Fault> {
    let braced = text.strip_prefix('{').and_then(|rest| rest.split_once('}'));
    let literal = braced.map_or(text, |(_, suffix)| suffix);
    let right = match braced {
        Some((name, _)) if name.starts_with('*') => "end the path in /* to match the rest",
        _ if literal.contains(['{', '}']) => "{name} must begin a segment, and be its only one",
        _ if literal.contains(['<', '>']) => "write {name} for an attribute, or %3C and %3E",
        _ if literal.contains('*') => "* must be the whole last segment; {name} matches any one",
        _ if literal.contains(['?', '#', ';']) => "routes do not see what follows ?, # or ;",
        _ if path::is_dot_segment(literal) => "write the path without dot segments",
        None if text.starts_with(':') => "write {name} for an attribute, or %3A for a colon",
        None => return Ok(Part::Literal(text.into())),
        Some(_) if path::with_decoded(literal, |it| it.contains(char::REPLACEMENT_CHARACTER)) => {
            "what follows {name} must be UTF-8"
        }
        Some((name, suffix)) => {
            check_label("path", name)?;
            let lead = || before.iter().take_while(|piece| !piece.starts_with('{'));
            let place = Place {
                segment: before.len(),
                lead_segments: lead().count(),
                lead_bytes: (lead().map(|it| 1 + path::with_decoded(it, str::len))).sum(),
                suffix_bytes: path::with_decoded(suffix, str::len),
            };
            let (name, suffix) = (name.into(), suffix.into());
            return Ok(Part::Attribute {
                name,
                suffix,
                place,
            });
        }
    };
    Err(Fault::new("path", format!("in {text:?}, {right}")))
}
