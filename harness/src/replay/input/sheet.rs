//! CSV and TSV as people save them: any usual separator, a title above the header, empty rows.

use super::{
    lines::{MAX_LINE_BYTES, TOO_LONG, utf8},
    number::Notation,
};
use anyhow::{Context, Result, ensure};
use csv::{ByteRecord, Reader, ReaderBuilder, Terminator};
use std::{
    cmp::Reverse,
    io::{self, Cursor, Read},
};

/// The header is looked for in this much of a file, and in this many rows.
const HEAD_BYTES: u64 = 1 << 18;
const HEAD_ROWS: usize = 50;

pub(super) struct Sheet<'a> {
    rows: Reader<Guard<'a>>,
    pub(super) header: Vec<String>,
    pub(super) header_line: u32,
    pub(super) notation: Notation,
}

pub(super) struct Row(ByteRecord);

impl Row {
    /// A cell, trimmed. `None` if it is empty or there is no such column.
    pub(super) fn cell(&self, column: Option<usize>) -> Result<Option<&str>> {
        let cell = column
            .and_then(|column| self.0.get(column))
            .unwrap_or_default();
        let is_bare = |byte: &u8| byte.is_ascii_graphic() && *byte != b'"';
        if !cell.is_empty() && cell.iter().fold(true, |all, byte| all & is_bare(byte)) {
            return Ok(Some(utf8(cell)?));
        }
        let cell = utf8(cell)?.trim();
        // The reader takes a quote for text where a space stands before it.
        let unquoted = cell
            .strip_prefix('"')
            .and_then(|cell| cell.strip_suffix('"'));
        let cell = unquoted
            .filter(|inner| !inner.contains('"'))
            .unwrap_or(cell);
        ensure!(
            !cell.contains('\n'),
            "a cell runs over several lines; is a quote left open?"
        );
        Ok((!cell.is_empty()).then_some(cell))
    }

    pub(super) fn names(&self) -> Vec<String> {
        let name = |cell| String::from_utf8_lossy(bare_name(cell)).trim().into();
        self.0.iter().map(name).collect()
    }

    /// Files that were joined repeat their header, perhaps in another letter case.
    fn repeats(&self, header: &[String]) -> bool {
        let same = |(at, name): (usize, &String)| {
            bare_name(self.0.get(at).unwrap_or_default()).eq_ignore_ascii_case(name.as_bytes())
        };
        header.iter().enumerate().all(same) && self.is_blank_from(header.len())
    }

    fn is_blank_from(&self, column: usize) -> bool {
        self.0
            .iter()
            .skip(column)
            .all(|cell| cell.trim_ascii().is_empty())
    }
}

impl<'a> Sheet<'a> {
    /// Finds the separator and the header: the row in which `known` counts the most columns.
    /// `None` if it counts none in any.
    pub(super) fn open(
        mut text: impl Read + 'a,
        known: impl Fn(&[String]) -> usize,
    ) -> Result<Option<Sheet<'a>>> {
        let mut head = Vec::new();
        text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        let lines_end_in_cr = !head.contains(&b'\n');
        let guard = |text| Guard {
            text,
            lines_end_in_cr,
            row_bytes: 0,
            ended: false,
        };

        let mut candidates = Vec::new();
        for separator in *b",\t;|" {
            let rows = reader(guard(Box::new(Cursor::new(head.clone()))), separator);
            for (index, row) in rows.into_byte_records().take(HEAD_ROWS).enumerate() {
                let names = Row(row?).names();
                candidates.push((
                    Reverse(known(&names)),
                    Reverse(names.len()),
                    index,
                    separator,
                ));
            }
        }
        let best = candidates
            .into_iter()
            .filter(|(known, ..)| known.0 > 0)
            .min_by_key(|&(known, width, index, _)| (known, index, width));
        let Some((.., index, separator)) = best else {
            return Ok(None);
        };

        // With a last line end, only an open quote makes a row reach the end of the input.
        let whole = Cursor::new(head).chain(text).chain(&b"\n"[..]);
        let mut sheet = Sheet {
            rows: reader(guard(Box::new(whole)), separator),
            header: Vec::new(),
            header_line: 1,
            notation: match separator {
                b',' => Notation::DecimalPoint,
                b';' => Notation::DecimalComma,
                _ => Notation::Unknown,
            },
        };
        let mut row = Row(ByteRecord::new());
        for _ in 0..=index {
            sheet.header_line = sheet.next(&mut row)?.unwrap_or(1);
        }
        sheet.header = row.names();
        Ok(Some(sheet))
    }

    /// Gives `visit` each row below the header, with its line. Errors get that line.
    pub(super) fn for_each(mut self, mut visit: impl FnMut(u32, &Row) -> Result<()>) -> Result<()> {
        let mut row = Row(ByteRecord::new());
        while let Some(line) = self.next(&mut row)? {
            if row.is_blank_from(0) || row.repeats(&self.header) {
                continue;
            }
            ensure!(
                row.is_blank_from(self.header.len()),
                "line {line}: it has {} cells, but the header has {}; quote a cell that holds the separator",
                row.0.len(),
                self.header.len()
            );
            visit(line, &row).with_context(|| format!("line {line}"))?;
        }
        Ok(())
    }

    /// Reads a row, and gives the line on which it begins.
    fn next(&mut self, Row(row): &mut Row) -> Result<Option<u32>> {
        let after_last = self.rows.position().line();
        self.rows.get_mut().row_bytes = 0;
        if !self
            .rows
            .read_byte_record(row)
            .with_context(|| format!("line {after_last}"))?
        {
            return Ok(None);
        }
        // Counted back from its end, because the reader passes over empty lines before a row.
        let inner_line_ends = match self.rows.position().line() - after_last {
            1 if !self.rows.get_ref().ended => 0,
            _ => memchr::memchr_iter(b'\n', row.as_slice()).count() as u64,
        };
        let line = self.rows.position().line() - inner_line_ends;
        ensure!(
            !self.rows.get_ref().ended,
            "line {line}: a quote is never closed"
        );
        Ok(Some(
            u32::try_from(line - 1).context("it has too many lines")?,
        ))
    }
}

/// A header's cell. That of a second file may begin with a byte order mark, and so keep its quotes.
fn bare_name(cell: &[u8]) -> &[u8] {
    let cell = cell
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(cell)
        .trim_ascii();
    let unquoted = cell
        .strip_prefix(b"\"")
        .and_then(|cell| cell.strip_suffix(b"\""));
    unquoted.unwrap_or(cell)
}

fn reader(text: Guard<'_>, separator: u8) -> Reader<Guard<'_>> {
    ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .terminator(Terminator::Any(b'\n'))
        .from_reader(text)
}

/// Bounds a row, and notices the end of the input.
struct Guard<'a> {
    text: Box<dyn Read + 'a>,
    lines_end_in_cr: bool,
    row_bytes: usize,
    ended: bool,
}

impl Read for Guard<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.row_bytes > MAX_LINE_BYTES {
            return Err(io::Error::other(format!(
                "{TOO_LONG}; is a quote left open?"
            )));
        }
        let read = self.text.read(buffer)?;
        self.row_bytes += read;
        self.ended = read == 0;
        if self.lines_end_in_cr {
            buffer[..read]
                .iter_mut()
                .filter(|byte| **byte == b'\r')
                .for_each(|byte| *byte = b'\n');
        }
        Ok(read)
    }
}
