//! Numbered lines of bounded length.

use crate::{replay::timeline::Timeline, text::counted};
use anyhow::{Context, Result, bail, ensure};
use memchr::memchr;
use std::{borrow::Cow, io::BufRead};

/// The longest line or row. A trace's line can hold a whole policy, escaped.
pub(super) const MAX_LINE_BYTES: usize = 4 << 20;
pub(super) const TOO_LONG: &str = "it is longer than 4 MiB";
/// How many of a file's skipped lines are named.
const NAMED_SKIPS: usize = 5;

/// Gives `visit` each line that is not blank, trimmed, with its number. Errors get that number.
pub(super) fn for_each(
    mut text: impl BufRead,
    timeline: &mut Timeline,
    mut visit: impl FnMut(u32, &[u8], &mut Timeline) -> Result<()>,
) -> Result<()> {
    // The start of a line that runs past the end of the reader's buffer.
    let mut start = Vec::new();
    let (mut number, mut nuls) = (1u32, 0);
    loop {
        let place = || format!("line {number}");
        let buffer = text.fill_buf().with_context(place)?;
        // Rotating a log by truncation leaves a run of NULs before the next line.
        let hole = buffer.iter().take_while(|&&byte| byte == 0).count();
        if hole > 0 {
            nuls += hole as u64;
            text.consume(hole);
            continue;
        }
        let line_end = memchr(b'\n', buffer);
        let (mut line, is_last) = (
            &buffer[..line_end.unwrap_or(buffer.len())],
            buffer.is_empty(),
        );
        let used = line.len() + usize::from(line_end.is_some());
        if line_end.is_none() || !start.is_empty() {
            start.extend_from_slice(line);
            line = &start;
        }
        let is_too_long = line.len() >= MAX_LINE_BYTES;
        ensure!(
            number > 1 || !(is_last || is_too_long) || !line.trim_ascii().contains(&b'\r'),
            "line 1: lines end in CR alone; save the file with LF or CRLF"
        );
        ensure!(!is_too_long, "{}: {TOO_LONG}", place());
        if line_end.is_some() || is_last {
            // Files that were joined each bring their byte order mark.
            let line = line
                .strip_prefix("\u{feff}".as_bytes())
                .unwrap_or(line)
                .trim_ascii();
            if !line.is_empty() {
                visit(number, line, timeline).with_context(place)?;
            }
            start.clear();
            let Some(next) = number.checked_add(1) else {
                bail!("it has more than {} lines", u32::MAX)
            };
            number = next;
        }
        if is_last {
            break;
        }
        text.consume(used);
    }
    if nuls > 0 {
        let nuls = counted(nuls, "NUL byte");
        timeline.warn_of_file(&format!("passed over {nuls}, as copytruncate leaves them"));
    }
    Ok(())
}

pub(super) fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes)
        .ok()
        .context("it is not UTF-8; save the file as UTF-8")
}

/// `String::from_utf8_lossy`, several times as fast for valid text.
pub(super) fn lossy(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode_without_bom_handling(bytes).0
}

/// The lines of one file that held no request.
#[derive(Default)]
pub(super) struct Skipped {
    count: u64,
    first: Vec<String>,
}

impl Skipped {
    pub(super) fn add(&mut self, line: u32) {
        self.count += 1;
        if self.first.len() < NAMED_SKIPS {
            self.first.push(format!("line {line}"));
        }
    }

    /// The first of them, such as `line 3`.
    pub(super) fn first(&self) -> Option<&str> {
        self.first.first().map(String::as_str)
    }

    /// Counts them, with a warning that says what they were `without`.
    pub(super) fn report(&self, without: &str, timeline: &mut Timeline) {
        if self.count > 0 {
            let more = if self.count > NAMED_SKIPS as u64 {
                ", …"
            } else {
                ""
            };
            let why = format!("without {without} ({}{more})", self.first.join(", "));
            timeline.skip(self.count, &why);
        }
    }
}
