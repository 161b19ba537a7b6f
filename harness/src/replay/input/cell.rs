//! What exports and logs write in place of a value.

use crate::text::masked;
use anyhow::{Result, ensure};

/// `None` for the ways in which servers, databases and spreadsheets say "nothing".
pub(super) fn present(cell: &str) -> Option<&str> {
    let nothing = ["", "-", "\\N", "null", "n/a", "#n/a"];
    (!is_any(cell, &nothing)).then_some(cell)
}

/// As [`present`], but stricter, since anyone could guess such a word and send it as their key.
/// The scheme of an `Authorization` header is dropped.
pub(super) fn key(cell: &str) -> Option<&str> {
    let cell = match cell.split_at_checked("Bearer ".len()) {
        Some((scheme, key)) if scheme.eq_ignore_ascii_case("Bearer ") => key.trim_ascii(),
        _ => cell,
    };
    let nothing = [
        "none",
        "nil",
        "nan",
        "na",
        "undefined",
        "(null)",
        "<null>",
        "--",
        "–",
        "—",
    ];
    present(cell).filter(|cell| !is_any(cell, &nothing))
}

fn is_any(cell: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(cell))
}

/// Refuses a name that a spreadsheet has rounded, as to `1.23457E+19`, or replaced by an error.
pub(super) fn check_intact(field: &str, cell: &str) -> Result<()> {
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let is_rounded = || {
        let (number, exponent) = cell.split_once('+')?;
        let number = number.strip_suffix(['E', 'e'])?;
        let (whole, fraction) = number.split_once(['.', ',']).unwrap_or((number, "0"));
        Some(whole.len() == 1 && [whole, fraction, exponent].into_iter().all(digits))
    };
    let is_lost = match cell.bytes().next() {
        Some(b'#') => is_any(cell, &["#REF!", "#VALUE!", "#NAME?", "#NUM!", "#DIV/0!"]),
        Some(b'0'..=b'9') => is_rounded() == Some(true),
        _ => false,
    };
    ensure!(
        !is_lost,
        "the {field} {} was rounded or lost by a spreadsheet; export that column as text",
        if field == "key" {
            masked(cell)
        } else {
            cell.into()
        }
    );
    Ok(())
}
