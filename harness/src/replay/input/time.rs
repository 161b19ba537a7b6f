//! Times, to the nanosecond. Dates count from 1970.

use super::number::{Decimal, Notation};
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

/// A number, or a date and time.
pub(super) fn from_cell(text: &str, notation: Notation, unit: TimeUnit) -> Result<Duration> {
    if text.as_bytes().get("2025-03-04T09".len()) == Some(&b':') {
        return from_date(text);
    }
    let text = notation.plain(text)?;
    match Decimal::parse(&text) {
        Some(_) => from_number(&text, unit),
        None => from_date(&text),
    }
}

/// Reads the times of an access log. It remembers the last minute, which nearly every line repeats.
#[derive(Default)]
pub(super) struct LogTimes {
    minute: String,
    offset: String,
    start: Option<Duration>,
}

impl LogTimes {
    pub(super) fn read(&mut self, text: &str) -> Option<Duration> {
        let Some((minute, seconds, offset)) = LogTimes::split(text) else {
            return from_date(text).ok();
        };
        if self.minute != minute || self.offset != offset {
            minute.clone_into(&mut self.minute);
            offset.clone_into(&mut self.offset);
            self.start = from_date(&[minute, "00", offset].concat()).ok();
        }
        Some(self.start? + seconds)
    }

    /// The usual spelling, such as `04/Mar/2025:09:00:59 +0000`, around its seconds.
    fn split(text: &str) -> Option<(&str, Duration, &str)> {
        let (minute, rest) = text.split_at_checked("04/Mar/2025:09:00:".len())?;
        let (seconds, rest) = rest.split_at_checked(2)?;
        let seconds = seconds.parse().ok().filter(|&seconds| seconds < 60)?;
        // HAProxy adds milliseconds, and no offset.
        let (millis, offset) = match rest.strip_prefix('.') {
            Some(millis) if millis.len() == 3 => (millis.parse::<u32>().ok()?, ""),
            _ => (0, rest),
        };
        let seconds = Duration::new(seconds, millis * 1_000_000);
        minute.ends_with(':').then_some((minute, seconds, offset))
    }
}

/// A time that is a number. Digits past the nanosecond are dropped, so the second stays.
pub(super) fn from_number(text: &str, unit: TimeUnit) -> Result<Duration> {
    const NANOS: u128 = 1_000_000_000;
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
