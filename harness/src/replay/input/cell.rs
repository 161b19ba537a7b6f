//! What exports and logs write in place of a value.

use crate::text::{as_seen, grouped, masked, oddity_in, quoted};
use anyhow::{Result, bail, ensure};
use std::collections::HashMap;

/// `None` for the ways in which servers, databases and spreadsheets say "nothing".
pub(super) fn present(cell: &str) -> Option<&str> {
    let nothing = ["", "-", "\\N", "null", "n/a", "#n/a"];
    (cell.len() > 4 || !is_any(cell, &nothing)).then_some(cell)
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

/// Refuses an account's name or a key that no store would take, so that `replay` and `import`
/// agree on a file. The message never repeats the text, which may be a key.
pub(super) fn check_storable(field: &str, cell: &str) -> Result<()> {
    let most = if field == "key" { 4096 } else { 1024 };
    ensure!(
        cell.len() <= most,
        "the {field} has more than {} bytes",
        grouped(most as u64)
    );
    if let Some(control) = cell.chars().find(|letter| letter.is_control()) {
        let code = u32::from(control);
        bail!("the {field} must not hold a control character, but has U+{code:04X}");
    }
    Ok(())
}

/// Refuses two accounts, each with its line, whose names differ only in what nobody sees.
pub(super) fn check_look_alikes<'a>(
    names: impl Iterator<Item = (u32, &'a str)> + Clone,
) -> Result<()> {
    let odd = names.clone().filter(|(_, name)| as_seen(name) != *name);
    let odd: HashMap<_, _> = odd.map(|it| (as_seen(it.1), it)).collect();
    for (line, name) in names.filter(|_| !odd.is_empty()) {
        if let Some(&(odd_line, odd)) = odd.get(&as_seen(name)).filter(|(_, odd)| *odd != name) {
            bail!(
                "line {odd_line}: the account {} holds {}, so it is not the one on line {line}; \
                 spell both alike",
                quoted(&as_seen(odd)),
                oddity_in(odd).unwrap_or_default()
            );
        }
    }
    Ok(())
}
