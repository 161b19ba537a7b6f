//! Where the periods of a calendar begin and end. A *date* is a number of days since 1970.

use crate::{Resets, TimeZone, value::zone::DAY};
use datealgo::{date_to_rd, days_in_month, rd_to_date, rd_to_weekday};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// In the year 2325, where the calendar stands still.
pub(super) const LAST_DATE: u32 = 130_000;
const LENGTH_BITS: u32 = 26;

/// One period, in Unix seconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// The date on which the next begins.
    pub(crate) end_date: u32,
}

impl Span {
    /// A date begins on the same date in UTC, or on the one before.
    fn packed(self) -> u64 {
        let is_ahead_of_utc = u64::from(self.end_date) > self.end / DAY;
        (self.end << LENGTH_BITS | (self.end - self.start)) << 1 | u64::from(is_ahead_of_utc)
    }

    #[inline(always)]
    fn unpacked(word: u64) -> Span {
        let end = word >> (LENGTH_BITS + 1);
        Span {
            start: end - (word >> 1) % (1 << LENGTH_BITS),
            end,
            end_date: (end / DAY + word % 2) as u32,
        }
    }
}

/// The periods of one rule.
#[derive(Debug)]
pub(crate) struct Calendar {
    pub(super) resets: Resets,
    pub(super) zone: TimeZone,
    /// The period that was last asked for, by billing day. Relaxed: each is whole in its word.
    latest: Box<[AtomicU64]>,
}

/// This day of a month, or its last. Months count from the year 0.
fn in_month(month: i32, day: u8) -> i32 {
    let (year, month) = (month / 12, (month % 12) as u8 + 1);
    date_to_rd((year, month, day.min(days_in_month(year, month))))
}

impl Calendar {
    pub(crate) fn new(resets: Resets, zone: TimeZone) -> Calendar {
        let days = if resets == Resets::Billing { 31 } else { 1 };
        let latest = (0..days).map(|_| AtomicU64::new(0)).collect();
        Calendar {
            resets,
            zone,
            latest,
        }
    }

    /// The date on which the period with this date begins, and that on which the next does.
    fn dates_around(&self, date: u32, billing_day: u8) -> [u32; 2] {
        let date = date.min(LAST_DATE) as i32;
        let (year, month, _) = rd_to_date(date);
        let month = 12 * year + i32::from(month) - 1;
        let monday = date + 1 - i32::from(rd_to_weekday(date));
        let dates = match self.resets {
            Resets::Day => [date, date + 1],
            Resets::Week => [monday, monday + 7],
            Resets::Month => [month, month + 1].map(|it| in_month(it, 1)),
            Resets::Year => [year, year + 1].map(|it| in_month(12 * it, 1)),
            Resets::Billing => {
                let first = month - i32::from(date < in_month(month, billing_day));
                [first, first + 1].map(|it| in_month(it, billing_day))
            }
        };
        dates.map(|it| it.max(0) as u32)
    }

    /// The first date after this one on which a period begins.
    pub(crate) fn date_after(&self, date: u32, billing_day: u8) -> u32 {
        self.dates_around(date, billing_day)[1]
    }

    /// The period with this Unix second. `billing_day` is from 1 to 31, and 1 unless it counts.
    #[inline(always)]
    pub(crate) fn span_at(&self, second: u64, billing_day: u8) -> Span {
        let latest = self
            .latest
            .get(usize::from(billing_day - 1))
            .unwrap_or(&self.latest[0]);
        match Span::unpacked(latest.load(Relaxed)) {
            span if (span.start..span.end).contains(&second) => span,
            _ => self.work_out(second, billing_day, latest),
        }
    }

    #[cold]
    fn work_out(&self, second: u64, billing_day: u8, latest: &AtomicU64) -> Span {
        let second = second.min(u64::from(LAST_DATE - 2) * DAY);
        // Where clocks are set back across midnight, a date has begun before it is shown for good.
        let shown = self.zone.date_at(second);
        let today = shown + u32::from(self.zone.start_of(shown + 1) <= second);
        let [start_date, end_date] = self.dates_around(today, billing_day);
        let [start, end] = [start_date, end_date].map(|it| self.zone.start_of(it));
        let span = Span {
            start: start.min(second),
            end,
            end_date,
        };
        latest.store(span.packed(), Relaxed);
        span
    }
}
