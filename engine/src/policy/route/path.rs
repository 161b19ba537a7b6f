//! The two ways in which back ends read a path.
//!
//! Segments stay slices of the path as it was sent, and are decoded only to be compared.

use percent_encoding::percent_decode_str;
use smallvec::SmallVec;

/// The first segments of a path, still encoded.
pub(super) type Segments<'a> = SmallVec<[&'a str; 12]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reading {
    /// Decoded, then split, with dot segments resolved.
    DecodeFirst,
    /// Split, then decoded, with dot segments left as they are.
    SplitFirst,
}

/// The path of a request's target, without a scheme, a host or a query.
#[inline]
pub(super) fn of_target(target: &str) -> &str {
    let end = target.bytes().position(|byte| matches!(byte, b'?' | b'#'));
    let path = &target[..end.unwrap_or(target.len())];
    if path.starts_with('/') {
        return path;
    }
    match path.split_once("://") {
        Some((scheme, rest)) if !scheme.contains('/') => {
            rest.find('/').map_or("/", |at| &rest[at..])
        }
        _ => path,
    }
}

/// At most the first `most` segments, so that a long path takes no memory.
#[inline]
pub(super) fn segments(path: &str, reading: Reading, most: usize) -> Segments<'_> {
    let decodes = reading == Reading::DecodeFirst;
    let (mut segments, mut depth) = (Segments::new(), 0_usize);
    let mut rest = Some(path);
    while let Some(text) = rest {
        let segment;
        (segment, rest) = cut(text, b'/', decodes.then_some(b"2f"));
        let (segment, _) = cut(segment, b';', Some(b"3b"));
        match if decodes { dots(segment) } else { None } {
            _ if segment.is_empty() => {}
            Some(Dots::One) => {}
            Some(Dots::Two) => {
                depth = depth.saturating_sub(1);
                segments.truncate(depth);
            }
            None => {
                depth += 1;
                if depth <= most {
                    segments.push(segment);
                }
            }
        }
    }
    segments
}

#[cold]
pub(super) fn segment(target: &str, reading: Reading, at: usize) -> Option<&str> {
    segments(of_target(target), reading, at + 1)
        .get(at)
        .copied()
}

/// What stands before and after the first separator, which may be `encoded` with these digits.
#[inline]
fn cut<'a>(text: &'a str, plain: u8, encoded: Option<&[u8; 2]>) -> (&'a str, Option<&'a str>) {
    for (at, byte) in text.bytes().enumerate() {
        let length = match encoded {
            _ if byte == plain => 1,
            Some(digits) if byte == b'%' && has_digits(text, at, digits) => 3,
            _ => continue,
        };
        return (&text[..at], Some(&text[at + length..]));
    }
    (text, None)
}

fn has_digits(text: &str, percent: usize, digits: &[u8; 2]) -> bool {
    let found = text.as_bytes().get(percent + 1..percent + 3);
    found.is_some_and(|found| found.eq_ignore_ascii_case(digits))
}

enum Dots {
    One,
    Two,
}

#[inline]
fn dots(segment: &str) -> Option<Dots> {
    if !segment.starts_with(['.', '%']) {
        return None;
    }
    let mut bytes = percent_decode_str(segment);
    match [bytes.next(), bytes.next(), bytes.next()] {
        [Some(b'.'), None, _] => Some(Dots::One),
        [Some(b'.'), Some(b'.'), None] => Some(Dots::Two),
        _ => None,
    }
}

/// Whether the path has a `..`, as [`Reading::DecodeFirst`] sees it.
pub(super) fn climbs(path: &str) -> bool {
    let is_up = |segment: &str| segment.split(';').next() == Some("..");
    with_decoded(path, |path| path.split('/').any(is_up))
}

/// The text without what decodes to its last `bytes` bytes.
#[inline]
pub(super) fn without_last(text: &str, bytes: usize) -> Option<&str> {
    let shorten = |rest: &[u8]| match rest {
        [.., b'%', high, low] if high.is_ascii_hexdigit() && low.is_ascii_hexdigit() => 3,
        _ => 1,
    };
    let end = (0..bytes).try_fold(text.len(), |end, _| {
        end.checked_sub(shorten(&text.as_bytes()[..end]))
    });
    text.get(..end?)
}

pub(super) fn is_dot_segment(segment: &str) -> bool {
    dots(segment).is_some()
}

/// Gives `read` the text percent-decoded once, with U+FFFD for what is not UTF-8.
#[inline]
pub(crate) fn with_decoded<T>(text: &str, read: impl FnOnce(&str) -> T) -> T {
    if !text.bytes().any(|byte| byte == b'%') {
        return read(text);
    }
    let bytes: SmallVec<[u8; 256]> = percent_decode_str(text).collect();
    read(&String::from_utf8_lossy(&bytes))
}

/// Whether no back end could take this path for one in another place.
pub(super) fn is_unmistakable(path: &str) -> bool {
    let is_suspect = |letter: char| letter.is_control() || matches!(letter, '\\' | ';');
    let mut escapes = path.match_indices('%');
    !escapes.any(|(at, _)| has_digits(path, at, b"2f") || has_digits(path, at, b"25"))
        && !path.split('/').any(is_dot_segment)
        && !with_decoded(path, |path| path.contains(is_suspect))
}
