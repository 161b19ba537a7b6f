//! Numbers that were read as seconds, but look like something else.

use super::Reader;
use crate::replay::timeline::{Extent, Timeline};
use std::ops::Range;

const HOUR: u64 = 3600;
const DAY: u64 = 24 * HOUR;
/// As seconds since 1970 this is 1979. Smaller times count from an origin of their own.
const FIRST_DATE: u64 = 300_000_000;
/// As seconds since 1970 this is the year 5138; as milliseconds, 1973.
const UNLIKELY_SECONDS: u64 = 100_000_000_000;
/// The numbers that spreadsheets give the days from 2009 to 2050.
const DAY_NUMBERS: Range<u64> = 40_000..55_000;
/// No traffic runs for this long, which is about 30 years.
const UNLIKELY_SPAN: u64 = 1_000_000_000;
/// Traffic with so many seconds between requests is hardly worth limiting.
const UNLIKELY_GAP: u64 = 5;

impl Reader<'_> {
    /// For the file that has just been read, whose times or durations were in columns.
    pub(super) fn doubt_units(&self, timeline: &mut Timeline) {
        let extent = timeline.extent_of_file();
        if let Some(doubt) = times_look_like(&extent).filter(|_| self.options.time_unit.is_none()) {
            timeline.warn_of_file(&format!(
                "its times were read as seconds, but look like {doubt}"
            ));
        }
        let is_long = extent.total_duration.as_secs() > 60 * extent.records;
        if is_long && self.options.duration_unit.is_none() {
            timeline.warn_of_file(
                "its durations were read as seconds, which makes the mean over a minute; \
                 --duration-unit names another unit",
            );
        }
    }
}

fn times_look_like(extent: &Extent) -> Option<&'static str> {
    let (first, last) = (extent.first?.second, extent.last?.second);
    let span = last - first;
    let is_sparse = span > HOUR && span / extent.records >= UNLIKELY_GAP;
    if last >= UNLIKELY_SECONDS {
        Some("a smaller unit; see --time-unit")
    } else if DAY_NUMBERS.contains(&first) && DAY_NUMBERS.contains(&last) {
        Some("a spreadsheet's day numbers; save them as ISO 8601, or confirm with --time-unit s")
    } else if span > UNLIKELY_SPAN {
        Some(
            "a mix of dates and small numbers, such as a spreadsheet's day numbers, or a smaller \
             unit; see --time-unit",
        )
    } else if first < FIRST_DATE && (is_sparse || span > 2 * DAY) {
        Some(
            "milliseconds since a start; choose with --time-unit ms, or confirm with --time-unit s",
        )
    } else {
        None
    }
}
