//! Times, to the nanosecond. Dates count from 1970.

use super::number::{Decimal, Notation, digits};
use crate::text::quoted;
use anyhow::{Context, Result, ensure};
use jiff::{
    civil::DateTime,
    fmt::{strtime, temporal::Pieces},
    tz::Offset,
};
use std::time::Duration;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum TimeUnit {
    #[default]
    S,
    Ms,
    Us,
    Ns,
}

/// Reads the times of one file. It remembers the last minute, which nearly every line repeats.
#[derive(Default)]
pub(super) struct Times {
    minute: String,
    offset: String,
    start: Option<Duration>,
}

impl Times {
    /// A number, or a date and time.
    pub(super) fn cell(
        &mut self,
        text: &str,
        notation: Notation,
        unit: TimeUnit,
    ) -> Result<Duration> {
        if text.as_bytes().get("2025-03-04T09".len()) == Some(&b':') {
            return self.date(text).map_or_else(|| from_date(text), Ok);
        }
        if let Some(time) = plain_number(text, unit) {
            return Ok(time);
        }
        let text = notation.plain(text)?;
        match Decimal::parse(&text) {
            Some(_) => from_number(&text, unit),
            None => from_date(&text),
        }
    }

    pub(super) fn date(&mut self, text: &str) -> Option<Duration> {
        let Some((minute, seconds, offset)) = Times::split(text) else {
            return from_date(text).ok();
        };
        if self.minute != minute || self.offset != offset {
            minute.clone_into(&mut self.minute);
            offset.clone_into(&mut self.offset);
            self.start = from_date(&[minute, "00", offset].concat()).ok();
        }
        Some(self.start? + seconds)
    }

    /// The usual spellings, `04/Mar/2025:09:00:59 +0000` and `2025-03-04T09:00:59.5Z`, around their
    /// seconds.
    fn split(text: &str) -> Option<(&str, Duration, &str)> {
        let (minute, rest) = text.split_at_checked(match text.as_bytes().get(4)? {
            b'-' => "2025-03-04T09:00:".len(),
            _ => "04/Mar/2025:09:00:".len(),
        })?;
        let in_seconds = |byte: &u8| byte.is_ascii_digit() || *byte == b'.';
        let (seconds, offset) = rest.split_at(rest.bytes().take_while(in_seconds).count());
        let is_usual = minute.ends_with(':')
            && matches!(
                seconds.as_bytes(),
                [b'0'..=b'5', b'0'..=b'9'] | [b'0'..=b'5', b'0'..=b'9', b'.', ..]
            )
            && !offset.starts_with(',');
        is_usual.then(|| Some((minute, plain_number(seconds, TimeUnit::S)?, offset)))?
    }
}

/// Whole units, or seconds with up to nine decimals.
#[inline]
fn plain_number(text: &str, unit: TimeUnit) -> Option<Duration> {
    let point = text.bytes().position(|byte| byte == b'.');
    let whole = digits(&text[..point.unwrap_or(text.len())])?;
    Some(match (unit, point) {
        (TimeUnit::S, None) => Duration::from_secs(whole),
        (TimeUnit::Ms, None) => Duration::from_millis(whole),
        (TimeUnit::Us, None) => Duration::from_micros(whole),
        (TimeUnit::Ns, None) => Duration::from_nanos(whole),
        (TimeUnit::S, Some(point)) => {
            let fraction = &text[point + 1..];
            let scale = 10u64.pow(9usize.checked_sub(fraction.len())? as u32);
            Duration::new(whole, (digits(fraction)? * scale) as u32)
        }
        _ => return None,
    })
}

/// A time that is a number. Digits past the nanosecond are dropped, so the second stays.
pub(super) fn from_number(text: &str, unit: TimeUnit) -> Result<Duration> {
    const NANOS: u128 = 1_000_000_000;
    if let Some(time) = plain_number(text, unit) {
        return Ok(time);
    }
    let fault = |cause| format!("the time {} {cause}", quoted(text));
    let number = Decimal::parse(text).with_context(|| fault("is not a number"))?;
    ensure!(!number.is_negative(), fault("is negative"));
    let places = match unit {
        TimeUnit::S => 9,
        TimeUnit::Ms => 6,
        TimeUnit::Us => 3,
        TimeUnit::Ns => 0,
    };
    let split = |nanos: u128| {
        let seconds = i64::try_from(nanos / NANOS).ok()?;
        Some(Duration::new(seconds as u64, (nanos % NANOS) as u32))
    };
    let time = number.scaled(places).and_then(split);
    time.with_context(|| fault("is out of range"))
}

/// A date and time in a spelling that can mean only one moment; UTC unless it has an offset.
pub(super) fn from_date(text: &str) -> Result<Duration> {
    let (local, offset) = iso(text).or_else(|| spelled(text)).with_context(|| {
        let doubt = match text.split_once('/') {
            Some((first, _)) if first.len() <= 2 => "; the order of day and month is not guessed",
            _ => "",
        };
        format!(
            "the time {} is neither seconds nor an ISO 8601 date and time such as \
             2025-01-29T13:05:09Z{doubt}",
            quoted(text)
        )
    })?;
    let moment = offset.unwrap_or(Offset::UTC).to_timestamp(local)?;
    Duration::try_from(moment.as_duration())
        .ok()
        .with_context(|| format!("the time {} is before 1970", quoted(text)))
}

fn iso(text: &str) -> Option<(DateTime, Option<Offset>)> {
    let pieces = Pieces::parse(text.strip_suffix(" UTC").unwrap_or(text)).ok()?;
    let offset = pieces.to_numeric_offset();
    // A zone's name alone would need the zone database.
    if offset.is_none() && pieces.time_zone_annotation().is_some() {
        return None;
    }
    Some((pieces.date().to_datetime(pieces.time()?), offset))
}

/// As web servers, databases and spreadsheets write times. Day and month are never guessed.
fn spelled(text: &str) -> Option<(DateTime, Option<Offset>)> {
    const FORMATS: [&str; 10] = [
        "%d/%b/%Y:%H:%M:%S%.f %z",
        "%d/%b/%Y:%H:%M:%S%.f",
        "%d/%b/%Y %H:%M:%S%.f",
        "%Y-%m-%d %H:%M:%S%.f %z",
        "%Y-%m-%d %H:%M:%S%.f %:z",
        "%Y-%m-%d %H:%M:%S%.f",
        "%Y/%m/%d %H:%M:%S%.f",
        "%d.%m.%Y %H:%M:%S%.f",
        "%d %b %Y %H:%M:%S%.f",
        "%a, %d %b %Y %H:%M:%S GMT",
    ];
    let text = text.strip_suffix(" UTC").unwrap_or(text);
    FORMATS.iter().find_map(|format| {
        let parsed = strtime::parse(format, text).ok()?;
        // Otherwise 01/02/03 would pass for a date in the year 1.
        let local = parsed
            .to_datetime()
            .ok()
            .filter(|local| local.year() >= 1000)?;
        Some((local, parsed.offset()))
    })
}
