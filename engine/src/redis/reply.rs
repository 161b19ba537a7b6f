//! Reads what the deciding scripts give back, and turns their windows into verdicts.

use crate::value::verdict::{Ask, Verdict};

/// A window's sum and stamp, which only the scripts need.
const HEADER_BYTES: usize = 12;

/// The part of a reply that is not read yet.
pub(super) struct Reply<'a>(pub(super) &'a [u8]);

impl<'a> Reply<'a> {
    pub(super) fn number(&mut self) -> Option<u32> {
        let (number, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(u32::from_le_bytes(*number))
    }

    /// Bytes that follow their length.
    pub(super) fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.number()? as usize;
        self.0.split_off(..length)
    }

    pub(super) fn text(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }
}

/// What a window says, given as it is stored after the script.
pub(super) fn verdict(window: &[u8], ask: Ask, charged: bool) -> Option<Verdict> {
    let seconds = window.get(HEADER_BYTES..).unwrap_or_default();
    let seconds = seconds.as_chunks::<8>().0.iter().map(|bytes| {
        let both = u64::from_le_bytes(*bytes);
        (both as u32, (both >> 32) as u32)
    });
    let newest = seconds.clone().next_back().map_or(0, |(second, _)| second);
    let now = ask.now.max(newest);
    // Each second that still counts: how long for, and its count.
    let counting = seconds
        .map(|(second, count)| (ask.span.saturating_sub(now.saturating_sub(second)), count))
        .filter(|&(left, _)| left > 0);
    let used = counting
        .clone()
        .try_fold(0u32, |used, (_, count)| used.checked_add(count))
        .filter(|&used| used <= crate::MAX_LIMIT)?;
    let until_freed = |wanted: u32| {
        let mut freed = 0;
        let enough = counting.clone().find(|&(_, count)| {
            freed += count;
            freed >= wanted
        });
        enough.map_or(ask.span, |(left, _)| left)
    };
    Some(match charged {
        true => Verdict::charged(ask.limit, used, until_freed(1)),
        false => Verdict::uncharged(ask.limit, used, ask.cost, until_freed),
    })
}
