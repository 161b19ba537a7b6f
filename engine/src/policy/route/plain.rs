//! Reads a plain path a word at a time: one with nothing to decode, drop or resolve.
//!
//! Most paths are plain as they are sent. Any other is first rewritten with [`push_segment`].

use super::{path::with_decoded, pattern::Place};
use smallvec::SmallVec;

pub(super) const ONES: u64 = u64::from_le_bytes([1; 8]);
/// No UTF-8 has this byte, so what is rewritten with it stays distinct.
const ESCAPE: u8 = 0xff;

pub(super) type Rewritten = SmallVec<[u8; 256]>;

/// The eight bytes from `at` on, with zeros for those past the end.
#[inline(always)]
pub(super) fn word_at(path: &[u8], at: usize) -> u64 {
    let rest = path.get(at..).unwrap_or_default();
    match (rest.first_chunk(), path.last_chunk()) {
        (Some(&word), _) => u64::from_le_bytes(word),
        // In two shifts, since one cannot empty the word.
        (None, Some(&last)) => u64::from_le_bytes(last) >> 8 >> (56 - 8 * rest.len()),
        (None, None) => short_word(rest),
    }
}

#[inline(never)]
fn short_word(bytes: &[u8]) -> u64 {
    (bytes.iter()).rfold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// The lowest set bit is in the word's first byte that no plain segment holds.
///
/// Those are `/`, `?`, `#`, `%` and `;`. Two subtractions find them, along with `+` and all else
/// below `%`, which only sends a few more paths to be rewritten.
#[inline]
fn stops(word: u64) -> u64 {
    let marks = (word | (ONES * 0x14)) ^ (ONES * 0x3f);
    (marks.wrapping_sub(ONES) | word.wrapping_sub(ONES * 0x26)) & !word & (ONES * 0x80)
}

/// Where the plain bytes from `at` on end.
#[inline(always)]
fn run_end(path: &[u8], mut at: usize) -> usize {
    loop {
        match stops(word_at(path, at)) {
            0 => at += 8,
            stops => return at + stops.trailing_zeros() as usize / 8,
        }
    }
}

/// Where the segment that begins at `start` ends, unless it is empty or a dot segment.
#[inline(always)]
pub(super) fn segment_end(path: &[u8], start: usize) -> Option<usize> {
    let end = run_end(path, start);
    (!matches!(path.get(start..end)?, b"" | b"." | b"..")).then_some(end)
}

/// Whether no more than a slash and a query follow.
#[inline]
pub(super) fn ends_at(path: &[u8], at: usize) -> bool {
    let rest = path.get(at..).unwrap_or_default();
    matches!(
        rest,
        [] | [b'?' | b'#', ..] | [b'/'] | [b'/', b'?' | b'#', ..]
    )
}

pub(super) fn is_plain(path: &[u8]) -> bool {
    let mut at = 0;
    while path.get(at) == Some(&b'/')
        && let Some(end) = segment_end(path, at + 1)
    {
        at = end;
    }
    ends_at(path, at)
}

/// The segment that holds an attribute, in a plain path that its pattern matches.
#[inline]
pub(super) fn segment(path: &str, place: Place) -> Option<&str> {
    let mut start = place.lead_bytes + 1;
    for _ in place.lead_segments..place.segment {
        start = run_end(path.as_bytes(), start) + 1;
    }
    path.get(start..run_end(path.as_bytes(), start))
}

/// Adds the decoded segment, in a spelling that is plain and that no other text has.
pub(super) fn push_segment(path: &mut Rewritten, encoded: &str) {
    with_decoded(encoded, |text| {
        let is_dots = matches!(text, "." | "..");
        for byte in text.bytes() {
            match is_dots || stops(byte.into()) & 0x80 != 0 {
                true => path.extend_from_slice(&[ESCAPE, byte | 0x80]),
                false => path.push(byte),
            }
        }
    });
}
