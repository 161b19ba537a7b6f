//! The seconds of a replay, as a person would name them.

use super::Period;
use crate::text::{counted, grouped};
use jiff::Timestamp;

const MINUTE: u32 = 60;
const HOUR: u32 = 60 * MINUTE;
const DAY: u32 = 24 * HOUR;
/// Times from 1979 to 5138 are taken for dates; others count from an origin of their own.
const DATES: std::ops::Range<u64> = 300_000_000..100_000_000_000;

/// Names times that are given in seconds since the first record's.
#[derive(Clone, Copy, Debug)]
pub struct Calendar {
    origin: u64,
    span: u32,
}

impl Calendar {
    pub(super) fn new(origin: u64, span: u32) -> Calendar {
        Calendar { origin, span }
    }

    pub fn has_dates(self) -> bool {
        DATES.contains(&self.origin)
    }

    fn absolute(self, second: i64) -> u64 {
        self.origin.saturating_add_signed(second)
    }

    fn date(self, second: i64, format: &str) -> Option<String> {
        let moment = Timestamp::from_second(self.absolute(second).try_into().ok()?).ok()?;
        self.has_dates()
            .then(|| moment.strftime(format).to_string())
    }

    fn within_one_day(self) -> bool {
        self.origin / u64::from(DAY) == self.absolute(self.span.into()) / u64::from(DAY)
    }

    /// Hours, minutes and seconds since the input's own origin.
    fn elapsed(self, second: i64) -> String {
        let t = self.absolute(second);
        let (days, hours, minutes, seconds) = (t / 86_400, t / 3600 % 24, t / 60 % 60, t % 60);
        let days = if days == 0 {
            String::new()
        } else {
            format!("{}d ", grouped(days))
        };
        format!("{days}{hours}:{minutes:02}:{seconds:02}")
    }

    /// A moment, with its date if the replay has more than one.
    pub fn moment(self, second: u32) -> String {
        let format = if self.within_one_day() { "%T" } else { "%F %T" };
        self.date(second.into(), format)
            .unwrap_or_else(|| self.elapsed(second.into()))
    }

    pub fn period(self, Period { first, last }: Period) -> String {
        match first == last {
            true => self.moment(first),
            false => format!("{} to {}", self.moment(first), self.moment(last)),
        }
    }

    /// The time that the whole replay covers.
    pub fn extent(self) -> String {
        match self.date(0, "%F %T") {
            Some(first) => format!("{first} to {} UTC", self.moment(self.span)),
            None => format!("{} to {}", self.moment(0), self.moment(self.span)),
        }
    }

    /// At most `most` round times from `start` to `end`, with short labels.
    pub fn ticks(self, start: i64, end: i64, most: u32) -> Vec<(i64, String)> {
        let step = round_length(((end - start) as u64).div_ceil(most.into()) as u32);
        let format = match step {
            ..MINUTE => "%T",
            DAY.. => "%F",
            _ if self.within_one_day() => "%R",
            _ => "%b %-d, %R",
        };
        let first = start
            + (self.absolute(start).next_multiple_of(step.into()) - self.absolute(start)) as i64;
        let label = |second| {
            self.date(second, format).unwrap_or_else(|| match step {
                DAY.. => format!("{}d", grouped(self.absolute(second) / u64::from(DAY))),
                _ => self.elapsed(second),
            })
        };
        (first..=end)
            .step_by(step as usize)
            .map(|second| (second, label(second)))
            .collect()
    }
}

/// The shortest round number of seconds that is at least this.
pub(super) fn round_length(seconds: u32) -> u32 {
    let steps = [1, 2, 5, 10, 15, 30];
    let hours = [1, 2, 3, 6, 12].map(|hours| hours * HOUR);
    let mut round = steps
        .into_iter()
        .chain(steps.map(|minutes| minutes * MINUTE))
        .chain(hours);
    round
        .find(|&round| round >= seconds)
        .unwrap_or_else(|| seconds.next_multiple_of(DAY))
}

/// A round length of time as it follows "per": `minute`, `10 minutes`.
pub fn length(seconds: u32) -> String {
    let units = [(DAY, "day"), (HOUR, "hour"), (MINUTE, "minute")];
    let unit = units
        .into_iter()
        .find(|&(unit, _)| seconds.is_multiple_of(unit));
    match unit.unwrap_or((1, "second")) {
        (unit, name) if seconds == unit => name.into(),
        (unit, name) => counted((seconds / unit).into(), name),
    }
}
