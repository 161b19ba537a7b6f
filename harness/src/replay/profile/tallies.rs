//! What each client or account has done so far.

use super::{Activity, Period};
use crate::replay::{HashMap, sizing::reach};
use indexmap::IndexSet;
use string_interner::DefaultHashBuilder;

/// By their numbers. Few are ever refused, so that part is kept apart.
#[derive(Default)]
pub(super) struct Tallies {
    all: Vec<Tally>,
    refused: HashMap<u32, Refused>,
    /// Few are distinct.
    limits: IndexSet<Limits, DefaultHashBuilder>,
}

#[derive(Clone, Default)]
struct Tally {
    requests: u64,
    peak: u64,
    peak_at: u32,
    /// An index into [`Tallies::limits`].
    limits: u32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Limits {
    at_peak: u32,
    range: (u32, u32),
}

#[derive(Clone, Copy, Default)]
struct Refused {
    requests: u64,
    by_others: u64,
    period: Option<Period>,
}

impl Tallies {
    /// Counts requests that brought what it had asked of its window to `asked`.
    #[inline]
    pub(super) fn add(&mut self, number: u32, second: u32, requests: u32, asked: u64, limit: u32) {
        let tally = reach(&mut self.all, number as usize);
        let known = (tally.requests > 0).then(|| self.limits[tally.limits as usize]);
        let (low, high) = known.map_or((limit, limit), |it| it.range);
        let mut limits = Limits {
            at_peak: known.map_or(limit, |it| it.at_peak),
            range: (low.min(limit), high.max(limit)),
        };
        tally.requests += u64::from(requests);
        if asked > tally.peak {
            (tally.peak, tally.peak_at, limits.at_peak) = (asked, second, limit);
        }
        if known != Some(limits) {
            tally.limits = self.limits.insert_full(limits).0 as u32;
        }
    }

    #[inline]
    pub(super) fn refuse(&mut self, number: u32, second: u32, requests: u32, by_another: bool) {
        if requests > 0 {
            let refused = self.refused.entry(number).or_default();
            refused.requests += u64::from(requests);
            refused.by_others += u64::from(requests) * u64::from(by_another);
            Period::extend(&mut refused.period, second);
        }
    }

    /// Those that made a request.
    pub(super) fn activities(&self) -> impl Iterator<Item = (u32, Activity)> {
        let active = (0..).zip(&self.all).filter(|(_, it)| it.requests > 0);
        active.map(|(number, tally)| {
            let refused = self.refused.get(&number).copied().unwrap_or_default();
            let limits = self.limits[tally.limits as usize];
            let activity = Activity {
                requests: tally.requests,
                refused: refused.requests,
                refused_by_others: refused.by_others,
                refusals: refused.period,
                peak: tally.peak,
                peak_at: tally.peak_at,
                limit: limits.at_peak,
                limits: limits.range,
            };
            (number, activity)
        })
    }
}
