//! A route's `path`, in segments.

use super::path;
use crate::policy::fault::{Fault, check_label, ensure, repeated};

const MAX_SEGMENTS: usize = 64;
const MAX_BYTES: usize = 2048;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Segment {
    /// As the policy spells it.
    Literal(String),
    /// Any one segment, which becomes the attribute of this name.
    Attribute(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Pattern {
    pub(super) segments: Vec<Segment>,
    /// Whether it ends in `*`.
    pub(super) takes_rest: bool,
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
        let pattern = Pattern {
            segments: pieces.into_iter().map(segment).collect::<Result<_, _>>()?,
            takes_rest,
        };
        let names = Vec::from_iter(pattern.attributes().map(|(_, name)| name));
        if let Some(name) = repeated(&names) {
            return Err(Fault::new("path", format!("use {{{name}}} only once")));
        }
        Ok(pattern)
    }

    /// The name of each attribute, with the place of its segment.
    #[inline]
    pub(super) fn attributes(&self) -> impl Iterator<Item = (usize, &str)> {
        let segments = self.segments.iter().enumerate();
        segments.filter_map(|(at, segment)| match segment {
            Segment::Attribute(name) => Some((at, name.as_str())),
            Segment::Literal(_) => None,
        })
    }

    /// Whether the path matches letter for letter, but for one trailing slash.
    pub(super) fn matches_as_sent(&self, path: &str) -> bool {
        let mut sent = path.strip_suffix('/').unwrap_or(path).split('/').skip(1);
        let is_next = |segment: &Segment| {
            sent.next().is_some_and(|sent| match segment {
                Segment::Literal(text) => sent == text,
                Segment::Attribute(_) => !sent.is_empty(),
            })
        };
        path.starts_with('/')
            && self.segments.iter().all(is_next)
            && (self.takes_rest || sent.next().is_none())
    }
}

fn segment(text: &str) -> Result<Segment, Fault> {
    let braced = || text.strip_prefix('{')?.strip_suffix('}');
    let right = match braced() {
        Some(name) if name.starts_with('*') => "end the path in /* to match the rest",
        Some(name) => return check_label("path", name).map(|()| Segment::Attribute(name.into())),
        None if text.contains(['{', '}']) => "{name} must be a whole segment",
        None if text.contains('*') => "* must be the whole last segment; {name} matches any one",
        None if text.starts_with(':') => "write {name} for an attribute, or %3A for a colon",
        None if text.contains(['?', '#', ';']) => "routes do not see what follows ?, # or ;",
        None if path::is_dot_segment(text) => "write the path without dot segments",
        None => return Ok(Segment::Literal(text.into())),
    };
    Err(Fault::new("path", format!("in {text:?}, {right}")))
}
