//! From the input's times to those of the simulated clock.

use super::timeline::Sorted;
use anyhow::{Result, ensure};
use ringlimit::{Kind, Policy};
use std::time::{Duration, SystemTime};

const YEAR: u64 = 31_557_600;
/// The engine's clock can start this late.
const LATEST_START: u64 = 390 * YEAR;
/// The engine's calendars go on for longer than this.
const LATEST_DATE: u64 = 331 * YEAR;
/// Its clock runs for 10 years, however many leap days they have, where a tick is under a second.
const SPAN_IN_TENTHS: u64 = (10 * 365 + 3) * 86_400;

/// Ticks are counted from `t` = 0, but `t` may be too large for the engine's clock. So the clock
/// runs behind it by a time that is a whole number of every limit's ticks. A calendar needs the
/// true date, so under one the clock reads `t` itself.
#[derive(Clone, Copy, Debug)]
pub struct Clock {
    lag: Duration,
    start: Duration,
}

impl Clock {
    /// For a run that starts with one of these policies.
    pub fn new(timeline: &Sorted, policies: &[Policy]) -> Result<Clock> {
        let first = timeline.first_second();
        let mut common_tick = Some(1u64);
        for limit in policies
            .iter()
            .chain(timeline.swapped_policies())
            .flat_map(Policy::limits)
        {
            let tick = match limit.kind() {
                Kind::Rolling { .. } => limit.tick(),
                Kind::Calendar { .. } => {
                    ensure!(
                        first.saturating_add(timeline.span().into()) < LATEST_DATE,
                        "the limit {} reads times as seconds since 1970, and these run past the \
                         year 2300; are they in seconds? For tables and logs, see --time-unit",
                        limit.name()
                    );
                    common_tick = None;
                    continue;
                }
                _ => continue,
            };
            ensure!(
                tick.as_secs() > 0 || u64::from(timeline.span()) <= SPAN_IN_TENTHS,
                "the input spans more than 10 years, which the limit {} cannot, with its period \
                 under 7 s",
                limit.name()
            );
            let tick = tick.as_secs().max(1);
            common_tick = common_tick
                .and_then(|common| common.checked_mul(tick / greatest_divisor(common, tick)));
        }
        let start = common_tick.map_or(first, |tick| first % tick);
        ensure!(
            start <= LATEST_START,
            "the first time is too far from 0 for these limits' periods; is it in seconds? For \
             tables and logs, see --time-unit"
        );
        Ok(Clock {
            lag: Duration::from_secs(first - start),
            start: Duration::from_secs(start),
        })
    }

    /// The reading at the start of the first record's second.
    pub fn start(self) -> Duration {
        self.start
    }

    pub(super) fn reading(self, t: Duration) -> Duration {
        t - self.lag
    }

    /// The end of an override, which the input gives on the scale of `t`, as the engine takes it.
    pub(super) fn end(self, until: Option<Duration>) -> Option<SystemTime> {
        let never = Duration::from_secs(LATEST_START + 110 * YEAR);
        Some(SystemTime::UNIX_EPOCH + until?.saturating_sub(self.lag).min(never))
    }
}

fn greatest_divisor(a: u64, b: u64) -> u64 {
    if b == 0 {
        a
    } else {
        greatest_divisor(b, a % b)
    }
}
