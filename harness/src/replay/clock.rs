//! From the input's times to those of the simulated clock.

use super::timeline::Sorted;
use anyhow::{Result, ensure};
use ringlimit::Policy;
use std::time::Duration;

const YEAR: u64 = 31_557_600;
/// The engine's clock can start this late.
const LATEST_START: u64 = 390 * YEAR;
/// And it runs for 10 years, however many leap days they have, where a tick is under a second.
const SPAN_IN_TENTHS: u64 = (10 * 365 + 3) * 86_400;

/// Ticks are counted from `t` = 0, but `t` may be too large for the engine's clock. So the clock
/// runs behind it by a time that is a whole number of every limit's ticks.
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
            let tick = limit.tick();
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
            "the first time is too far from 0 for these limits' periods; is it in seconds?"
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
}

fn greatest_divisor(a: u64, b: u64) -> u64 {
    if b == 0 {
        a
    } else {
        greatest_divisor(b, a % b)
    }
}
