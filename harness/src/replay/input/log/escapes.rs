//! The escapes with which servers write a client's bytes.

use memchr::memchr;
use std::borrow::Cow;

/// Decodes `\xC3`, `\"`, `\\` and the `\u001F` of nginx's `escape=json`. Any other backslash
/// stays, as in the `CORP\bob` of a server that escapes nothing.
pub(super) fn unescape(text: &str) -> Cow<'_, str> {
    if memchr(b'\\', text.as_bytes()).is_none() {
        return text.into();
    }
    let hex = |high: &u8, low: &u8| {
        let digit = |byte: &u8| char::from(*byte).to_digit(16);
        Some((digit(high)? * 16 + digit(low)?) as u8)
    };
    let (mut bytes, mut rest) = (Vec::with_capacity(text.len()), text.as_bytes());
    while let [first, after_first @ ..] = rest {
        let escaped = match rest {
            [b'\\', b'x', high, low, after @ ..]
            | [b'\\', b'u', b'0', b'0', high @ b'0'..=b'7', low, after @ ..] => {
                hex(high, low).map(|byte| (byte, after))
            }
            [b'\\', byte @ (b'\\' | b'"'), after @ ..] => Some((*byte, after)),
            _ => None,
        };
        let (byte, after) = escaped.unwrap_or((*first, after_first));
        bytes.push(byte);
        rest = after;
    }
    String::from_utf8_lossy(&bytes).into_owned().into()
}

/// HAProxy writes `#22` for a quote, and likewise any byte that is not printable. They become the
/// escapes of a URL, which are decoded with the rest.
pub(super) fn from_haproxy(target: &str) -> String {
    let pieces = target.split("#23").map(|piece| piece.replace('#', "%"));
    Vec::from_iter(pieces).join("#")
}
