//! When a logged request began, and how long it lasted. Many servers log the time of the answer,
//! and a stalled upstream then makes a steady client look like a burst.

use crate::replay::input::time::{self, TimeUnit};
use std::time::Duration;

/// No request lasts longer, so an earlier start is not this line's.
const LONGEST: Duration = Duration::from_secs(7 * 86_400);

/// What a format says of a request's times.
#[derive(Clone, Copy)]
pub(super) struct Timing {
    /// The variables that add up to the duration.
    pub(super) parts: &'static [&'static str],
    /// The unit of a part that has no decimal point. One that has is in seconds.
    pub(super) whole_unit: TimeUnit,
    /// The line's time is that of the answer.
    pub(super) logs_the_end: bool,
    /// The variable with the request's own time.
    pub(super) start: Option<&'static str>,
}

impl Timing {
    pub(super) const NGINX: Timing = Timing {
        whole_unit: TimeUnit::S,
        logs_the_end: true,
        ..Timing::of_start(&["request_time"])
    };
    pub(super) const W3C: Timing = Timing {
        logs_the_end: true,
        ..Timing::of_start(&["time-taken"])
    };

    /// For a format that logs when the request came, and its duration in milliseconds.
    pub(super) const fn of_start(parts: &'static [&'static str]) -> Timing {
        Timing {
            parts,
            whole_unit: TimeUnit::Ms,
            logs_the_end: false,
            start: None,
        }
    }
}

/// A [`Timing`] in one layout.
pub(super) struct Timers {
    timing: Timing,
    parts: Vec<usize>,
    start: Option<usize>,
}

impl Timers {
    pub(super) fn new(timing: Timing, find: impl Fn(&str) -> Option<usize>) -> Timers {
        Timers {
            timing,
            parts: timing.parts.iter().filter_map(|name| find(name)).collect(),
            start: timing.start.and_then(find),
        }
    }

    /// How many of a line's values it reads.
    pub(super) fn count(&self) -> usize {
        let last = self.parts.iter().chain(&self.start).max();
        last.map_or(0, |last| last + 1)
    }

    /// The start and the duration of a request that was logged at `t`, which is spelled `stamp`.
    pub(super) fn span(&self, t: Duration, stamp: &str, values: &[&str]) -> (Duration, Duration) {
        let start = (self.start).and_then(|at| time::from_date(values.get(at)?).ok());
        if let Some(start) = start.filter(|&start| start <= t && t - start <= LONGEST) {
            return (start, t - start);
        }
        let (mut duration, mut is_back_dated) = (Duration::ZERO, self.timing.logs_the_end);
        for part in self.parts.iter().filter_map(|&at| values.get(at)) {
            // HAProxy's timers end with the total. A timer that did not run is `-1` or `-`.
            let part = &part[part
                .bytes()
                .rposition(|it| it == b'/')
                .map_or(0, |at| at + 1)..];
            let is_decimal = has_point(part);
            let unit = match is_decimal {
                true => TimeUnit::S,
                false => self.timing.whole_unit,
            };
            if !part.starts_with('-') {
                duration =
                    duration.saturating_add(time::from_number(part, unit).unwrap_or_default());
                // nginx always writes a point, so this is another server's field under its name.
                is_back_dated &= is_decimal || unit != TimeUnit::S;
            }
        }
        let earlier = match has_point(stamp) {
            _ if !is_back_dated || duration > LONGEST => Duration::ZERO,
            true => duration,
            // The answer came at any time in that second.
            false => Duration::from_secs((duration + Duration::from_millis(499)).as_secs()),
        };
        (t.saturating_sub(earlier), duration)
    }
}

fn has_point(number: &str) -> bool {
    number.bytes().any(|byte| byte == b'.')
}
