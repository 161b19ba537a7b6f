//! Numbered lines of bounded length.

use anyhow::{Context, Result, bail, ensure};
use std::io::{BufRead, Read};

/// The longest line or row. A trace's line can hold a whole policy, escaped.
pub(super) const MAX_LINE_BYTES: usize = 4 << 20;
pub(super) const TOO_LONG: &str = "it is longer than 4 MiB";

/// Gives `visit` each line that is not blank, trimmed, with its number. Errors get that number.
pub(super) fn for_each(
    mut text: impl BufRead,
    mut visit: impl FnMut(u32, &[u8]) -> Result<()>,
) -> Result<()> {
    let mut buffer = Vec::new();
    for number in 1..=u32::MAX {
        let place = || format!("line {number}");
        buffer.clear();
        let mut bounded = text.by_ref().take(MAX_LINE_BYTES as u64 + 1);
        if bounded.read_until(b'\n', &mut buffer).with_context(place)? == 0 {
            return Ok(());
        }
        let line = buffer.trim_ascii();
        ensure!(
            number > 1 || buffer.ends_with(b"\n") || !line.contains(&b'\r'),
            "line 1: lines end in CR alone; save the file with LF or CRLF"
        );
        ensure!(buffer.len() <= MAX_LINE_BYTES, "{}: {TOO_LONG}", place());
        if !line.is_empty() {
            visit(number, line).with_context(place)?;
        }
    }
    bail!("it has more than {} lines", u32::MAX)
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes)
        .ok()
        .context("it is not UTF-8; save the file as UTF-8")
}
