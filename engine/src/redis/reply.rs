//! Reads what the deciding scripts give back, and turns their windows into verdicts.

use crate::{
    value::usage::LayerAnswer,
    window::{WindowAnswer, WindowRequest},
};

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
pub(super) fn verdict(window: &[u8], ask: WindowRequest, charged: bool) -> Option<LayerAnswer> {
    let seconds = window.get(HEADER_BYTES..).unwrap_or_default();
    let seconds = seconds.as_chunks::<8>().0.iter().map(|bytes| {
        let both = u64::from_le_bytes(*bytes);
        (both as u32, (both >> 32) as u32)
    });
    Some(WindowAnswer::of_counts(ask, charged, seconds).of_seconds())
}
