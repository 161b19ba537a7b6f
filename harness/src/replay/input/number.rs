//! Decimal numbers, read exactly.

use crate::text::{grouped, quoted};
use anyhow::{Context, Result, bail, ensure};
use std::{borrow::Cow, ops::RangeInclusive};

/// A number as JSON spells it: `digits` × 10 ^ `exponent`.
pub(super) struct Decimal<'a> {
    negative: bool,
    whole: &'a str,
    fraction: &'a str,
    exponent: i64,
}

impl<'a> Decimal<'a> {
    pub(super) fn parse(text: &'a str) -> Option<Decimal<'a>> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (digits, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let number = Decimal {
            negative: text.starts_with('-'),
            whole,
            fraction,
            exponent: exponent.parse::<i32>().ok()?.into(),
        };
        let valid =
            number.digits().next().is_some() && number.digits().all(|digit| digit.is_ascii_digit());
        valid.then_some(number)
    }

    fn digits(&self) -> impl Iterator<Item = u8> {
        self.whole.bytes().chain(self.fraction.bytes())
    }

    pub(super) fn is_negative(&self) -> bool {
        self.negative && self.digits().any(|digit| digit != b'0')
    }

    /// How many digits stand before the point, once it has moved right by `places`.
    fn point(&self, places: u32) -> usize {
        let point = self.whole.len() as i64 + self.exponent + i64::from(places);
        point.try_into().unwrap_or(0)
    }

    /// The number × 10 ^ `places`, rounded down. `None` if it is negative or too large.
    pub(super) fn scaled(&self, places: u32) -> Option<u128> {
        // Past 40 more zeros, a number is zero or has overflowed.
        let padded = self.digits().chain([b'0'; 40]).take(self.point(places));
        padded
            .map(|digit| u128::from(digit - b'0'))
            .try_fold(0u128, |sum, digit| sum.checked_mul(10)?.checked_add(digit))
            .filter(|_| !self.is_negative())
    }

    /// As [`scaled`](Self::scaled), but `None` where that would round.
    pub(super) fn exactly_scaled(&self, places: u32) -> Option<u128> {
        let mut dropped = self.digits().skip(self.point(places));
        self.scaled(places)
            .filter(|_| dropped.all(|digit| digit == b'0'))
    }
}

/// Nothing but digits, and so few that they fit. Most numbers are, and need no [`Decimal`].
#[inline]
pub(super) fn digits(text: &str) -> Option<u64> {
    let add = |sum, byte: u8| {
        byte.is_ascii_digit()
            .then(|| sum * 10 + u64::from(byte - b'0'))
    };
    (1..=18)
        .contains(&text.len())
        .then(|| text.bytes().try_fold(0, add))?
}

/// Reads the field `name`, in which `5`, `5.0` and `5e0` are the same.
pub(super) fn whole(name: &str, text: &str, range: RangeInclusive<u64>) -> Result<u64> {
    digits(text)
        .or_else(|| Decimal::parse(text)?.exactly_scaled(0)?.try_into().ok())
        .filter(|number| range.contains(number))
        .with_context(|| {
            let (value, low, high) = (quoted(text), range.start(), grouped(*range.end()));
            format!("{name} is {value}, but must be a whole number from {low} to {high}")
        })
}

/// What a file's separator tells about the marks in its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notation {
    /// `1,234.5`
    DecimalPoint,
    /// `1.234,5`, though plain `1234.5` is usual there too.
    DecimalComma,
    Unknown,
}

impl Notation {
    /// Drops thousands marks and makes a decimal comma a point. What is no number stays as it is.
    pub(super) fn plain(self, text: &str) -> Result<Cow<'_, str>> {
        const GAPS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];
        let is_mark = |letter| letter == ',' || letter == '.' || GAPS.contains(&letter);
        if digits(text).is_some()
            || Decimal::parse(text).is_some()
            || !text
                .chars()
                .all(|letter| letter.is_ascii_digit() || is_mark(letter))
        {
            return Ok(text.into());
        }
        let only_groups = is_grouped(text, &[',']) || is_grouped(text, &['.']);
        let single_mark = text.matches(is_mark).count() == 1;
        let (whole, fraction) = match (only_groups, single_mark, self) {
            (true, true, Notation::Unknown) => return Err(ambiguous(text)),
            (true, false, _) | (true, true, Notation::DecimalPoint) => (text, ""),
            _ => text.rsplit_once([',', '.']).unwrap_or((text, "")),
        };
        let marks: [&[char]; 3] = [&[','], &['.'], &GAPS];
        if whole.contains(is_mark) && !marks.iter().any(|marks| is_grouped(whole, marks)) {
            return Ok(text.into());
        }
        let point = if fraction.is_empty() { "" } else { "." };
        Ok(format!("{}{point}{fraction}", whole.replace(is_mark, "")).into())
    }

    /// As [`plain`](Self::plain), for amounts, which may have their thousands marked by points.
    pub(super) fn plain_amount(self, text: &str) -> Result<Cow<'_, str>> {
        if self == Notation::DecimalComma && Decimal::parse(text).is_some() {
            ensure!(!is_grouped(text, &['.']), ambiguous(text));
        }
        self.plain(text)
    }

    /// A count in a cell, where `5.000` is more likely five thousand than five.
    pub(super) fn whole(self, name: &str, text: &str, range: RangeInclusive<u64>) -> Result<u64> {
        let plain = self.plain(text)?;
        if is_grouped(&plain, &['.']) && plain.ends_with(".000") {
            bail!(ambiguous(text));
        }
        whole(name, &plain, range)
    }
}

/// Whether these marks could set its thousands apart.
fn is_grouped(text: &str, marks: &[char]) -> bool {
    let all_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    text.split_once(marks).is_some_and(|(first, rest)| {
        (1..=3).contains(&first.len())
            && all_digits(first)
            && !first.starts_with('0')
            && rest
                .split(marks)
                .all(|group| group.len() == 3 && all_digits(group))
    })
}

fn ambiguous(text: &str) -> anyhow::Error {
    let text = quoted(text);
    anyhow::anyhow!(
        "the mark in {text} could set apart thousands or decimals; write 1234 or 1.2340"
    )
}
