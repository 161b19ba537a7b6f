//! Numbers, and lists and parameters in header values, where a quoted string may hold a separator.

use std::{borrow::Cow, iter};

/// The pieces between separators, last first. Going backwards, a quote that the client left
/// open cannot swallow what a proxy has appended.
pub(crate) fn split_from_right(text: &[u8], separator: u8) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(text);
    iter::from_fn(move || {
        let text = rest.take()?;
        let mut quoted = false;
        for (at, &byte) in text.iter().enumerate().rev() {
            if byte == b'"' && !(quoted && text[..at].ends_with(b"\\")) {
                quoted = !quoted;
            } else if byte == separator && !quoted {
                rest = Some(&text[..at]);
                return Some(&text[at + 1..]);
            }
        }
        Some(text)
    })
}

/// Every value that `a=1; b="2"` gives for this name, unquoted.
pub(crate) fn parameter<'a>(text: &'a [u8], name: &str) -> impl Iterator<Item = Cow<'a, [u8]>> {
    split_from_right(text, b';').filter_map(move |pair| {
        let (found, value) = pair.split_at(pair.iter().position(|&byte| byte == b'=')?);
        let matches = found.trim_ascii().eq_ignore_ascii_case(name.as_bytes());
        matches.then(|| unquote(value[1..].trim_ascii()))
    })
}

fn unquote(value: &[u8]) -> Cow<'_, [u8]> {
    match value {
        [b'"', inner @ .., b'"'] if inner.contains(&b'\\') => {
            let mut bytes = inner.iter().copied();
            let next = || match bytes.next()? {
                b'\\' => bytes.next(),
                byte => Some(byte),
            };
            iter::from_fn(next).collect()
        }
        [b'"', inner @ .., b'"'] => inner.into(),
        _ => value.into(),
    }
}

#[cfg(feature = "tower")]
#[inline]
pub(crate) fn strip_prefix_ignoring_case<'a>(text: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start
        .eq_ignore_ascii_case(prefix.as_bytes())
        .then_some(rest)
}

/// Reads a number from 0 up, such as `50`, `49.2` or `1.2e4`. A fraction is rounded up.
pub(crate) fn amount(text: &str) -> Option<u64> {
    let rounded = || Some(text.parse::<f64>().ok()?.ceil() as u64);
    let is_plain = text.starts_with(|first: char| first.is_ascii_digit());
    text.parse().ok().or_else(|| is_plain.then(rounded)?)
}
