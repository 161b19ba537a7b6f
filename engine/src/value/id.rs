//! The name of an account, in a form that is quick to compare.
//!
//! A lookup compares it while the account is still on its way from memory, and each instruction
//! that waits for it keeps the processor from getting on with later ones.

use smol_str::SmolStr;

/// A name of up to so many bytes is told by its outline alone.
const SHORT: usize = 7;

#[repr(C)]
pub(crate) struct Id {
    outline: u64,
    /// Inline up to 23 bytes, which spares a lookup a cache miss.
    text: SmolStr,
}

/// A name that is being looked for.
#[derive(Clone, Copy)]
pub(crate) struct Sought<'a> {
    outline: u64,
    text: &'a [u8],
}

/// The first and the last `N` bytes. They are all of a text that is up to twice as long.
#[inline]
fn ends<const N: usize>(text: &[u8]) -> Option<([u8; N], [u8; N])> {
    Some((*text.first_chunk()?, *text.last_chunk()?))
}

/// A short name's bytes below its length, or just the length of another.
#[inline(always)]
fn outline(text: &[u8]) -> u64 {
    let (length, word) = (text.len(), |bytes| u64::from(u32::from_le_bytes(bytes)));
    let bytes = match ends(text) {
        _ if length == 0 || length > SHORT => return length as u64,
        Some((first, last)) => word(first) | word(last) << (8 * (length - 4)),
        None => word([text[0], text[length / 2], text[length - 1], 0]),
    };
    ((length as u64) << (8 * SHORT)) + bytes
}

impl<'a> Sought<'a> {
    #[inline]
    pub(crate) fn new(name: &'a str) -> Sought<'a> {
        let text = name.as_bytes();
        let outline = outline(text);
        Sought { outline, text }
    }
}

impl Id {
    pub(crate) fn new(name: &str) -> Id {
        Id {
            outline: outline(name.as_bytes()),
            text: name.into(),
        }
    }

    #[inline]
    pub(crate) fn as_str(&self) -> &str {
        &self.text
    }

    #[inline(always)]
    pub(crate) fn is(&self, Sought { outline, text }: Sought<'_>) -> bool {
        let own = || self.text.as_bytes();
        self.outline == outline
            && match text.len() {
                0..=SHORT => true,
                8..=16 => ends::<8>(own()) == ends(text),
                17..=32 => ends::<16>(own()) == ends(text),
                _ => own() == text,
            }
    }
}

#[cfg(all(test, not(ringlimit_loom)))]
mod tests {
    use super::*;

    #[test]
    fn names_that_differ_in_one_byte_or_in_length_are_told_apart() {
        let mut names = Vec::new();
        for (length, fill) in (1..=40).flat_map(|length| [(length, "\0"), (length, "\x7f")]) {
            let with = |at, byte| fill.repeat(at) + byte + &fill.repeat(length - at - 1);
            names.push(fill.repeat(length));
            names.extend((0..length).flat_map(|at| [with(at, "\x01"), with(at, "\x08")]));
        }
        names.push(String::new());
        for name in &names {
            let id = Id::new(name);
            assert_eq!(id.as_str(), name);
            for other in &names {
                assert_eq!(id.is(Sought::new(other)), name == other, "{other:?}");
            }
        }
    }
}
