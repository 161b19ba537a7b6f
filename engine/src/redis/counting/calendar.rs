//! The dates that `calendar.lua` is told.

use super::wire::Writer;
use crate::{
    Resets, TimeZone,
    meter::calendar::{Calendar, Span},
    value::{usage::SECOND, zone::DAY},
};
use smallvec::SmallVec;

/// Each of the eight changes of the billing day that are kept can put a period's end off by a month.
const BILLING_ENDS: usize = 10;

/// A change of an account's billing day.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DayChange {
    /// It counts the account's changes from 1.
    pub(super) number: u64,
    pub(super) second: u64,
    pub(super) day: u8,
}

/// An account's billing day, and how it came about as far as that is known. A change that is not
/// known takes effect with the first request that brings the new day.
pub(crate) struct Billing {
    pub(crate) day: u8,
    pub(super) changes: SmallVec<[DayChange; 1]>,
}

impl Default for Billing {
    fn default() -> Billing {
        let (day, changes) = (1, SmallVec::new());
        Billing { day, changes }
    }
}

/// The periods of one rule.
pub(crate) struct Periods {
    calendar: Calendar,
    zone: TimeZone,
    is_billing: bool,
}

impl Periods {
    pub(super) fn new(resets: Resets, zone: TimeZone) -> Periods {
        Periods {
            calendar: Calendar::new(resets, zone),
            zone,
            is_billing: resets == Resets::Billing,
        }
    }

    /// The period with this time, which is in nanoseconds.
    pub(crate) fn span_at(&self, time: u64, billing_day: u8) -> Span {
        let day = if self.is_billing { billing_day } else { 1 };
        self.calendar.span_at(time / SECOND, day)
    }

    /// For how many seconds a period is kept after its end. A clock may be set back into it, and a
    /// change of the billing day may have made it longer.
    pub(super) fn spare_ttl(&self) -> u32 {
        DAY as u32 * if self.is_billing { 93 } else { 1 }
    }

    /// The ends of the period with `time` and of those after it, and the same for each change of
    /// the billing day.
    pub(super) fn write_ends(&self, out: &mut Writer, time: u64, billing: &Billing) {
        let (count, changes) = match self.is_billing {
            true => (BILLING_ENDS, &billing.changes[..]),
            false => (2, &[][..]),
        };
        self.write_from(out, time, billing.day, count);
        out.float(changes.last().map_or(0, |it| it.number) as f64);
        out.sized(|out| {
            for (earlier, change) in changes.iter().enumerate() {
                let count = (earlier + 3).min(BILLING_ENDS);
                if time / SECOND < change.second + count as u64 * 31 * DAY {
                    out.float(change.number as f64).float(change.second as f64);
                    self.write_from(out, change.second * SECOND, change.day, count);
                }
            }
        });
    }

    fn write_from(&self, out: &mut Writer, time: u64, billing_day: u8, count: usize) {
        let first = self.span_at(time, billing_day).end_date;
        let next = |&date: &u32| Some(self.calendar.date_after(date, billing_day));
        out.sized(|out| {
            for date in std::iter::successors(Some(first), next).take(count) {
                out.float(self.zone.start_of(date) as f64);
            }
        });
    }
}
