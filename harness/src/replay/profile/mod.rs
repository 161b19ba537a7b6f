//! What a person wants to know of a replay: who was busy, who was refused, and when.

mod calendar;
mod ranking;
mod recorder;
mod tallies;

pub use calendar::{Calendar, length};
pub(super) use recorder::Recorder;

use crate::{
    replay::{
        counts::{ACCOUNT, Counts, IP},
        grants::NO_LIMIT,
        limits::needed_text,
        sizing::Sizing,
    },
    text::{counted, grouped, range},
};
use ringlimit::{MAX_LIMIT, Money, Policy};

/// Times are in seconds since the first record's second.
pub struct Profile {
    pub files: Vec<String>,
    /// The policy at the start, and how often it was swapped.
    pub policy: Policy,
    pub swaps: u64,
    pub calendar: Calendar,
    pub series: Series,
    pub refusals: Option<Period>,
    /// At the IP layer, without those that are exempt.
    pub clients: Population,
    /// At the account and action layers.
    pub accounts: Population,
    /// Under the last policy, as accounts stood at the end.
    pub tiers: Vec<TierRow>,
}

impl Profile {
    pub(super) fn note_lowest_limits(&mut self, sizing: &[Sizing]) {
        let lowest = |layer| {
            sizing
                .iter()
                .find(|it| it.name == layer)
                .map(Sizing::highest)
        };
        (self.clients.lowest_limit, self.accounts.lowest_limit) = (lowest(IP), lowest(ACCOUNT));
    }

    /// How much traffic there was, from how many, and when.
    pub fn headline(&self, requests: u64) -> String {
        let callers = [
            (self.clients.count, "client"),
            (self.accounts.count, "account"),
        ];
        let callers = callers.into_iter().filter(|&(count, _)| count > 0);
        let callers: Vec<String> = callers.map(|(count, noun)| counted(count, noun)).collect();
        let from = if callers.is_empty() { "" } else { " from " };
        let (requests, extent) = (counted(requests, "request"), self.calendar.extent());
        format!("{requests}{from}{}, {extent}", callers.join(" and "))
    }
}

/// Requests over time, in buckets that begin on round times.
pub struct Series {
    /// Where the first bucket begins: at or before the first record.
    pub start: i64,
    pub bucket_seconds: u32,
    pub buckets: Vec<Counts>,
}

/// From one second to another, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Period {
    pub first: u32,
    pub last: u32,
}

impl Period {
    fn extend(period: &mut Option<Period>, last: u32) {
        let first = period.map_or(last, |period| period.first);
        *period = Some(Period { first, last });
    }
}

/// All clients, or all accounts, that made a request.
#[derive(Default)]
pub struct Population {
    pub count: u64,
    /// How many of them were ever refused.
    pub refused: u64,
    /// By peak, highest first.
    pub busiest: Vec<(String, Activity)>,
    pub most_refused: Vec<(String, Activity)>,
    /// The lowest limit that, held by all throughout, has this layer refuse nothing while the
    /// other layers stay as they are. `None` if nothing met the layer.
    pub lowest_limit: Option<u64>,
}

impl Population {
    /// [`lowest_limit`](Self::lowest_limit) for a person.
    pub fn lowest_limit_text(&self) -> Option<String> {
        Some(needed_text(self.lowest_limit?, MAX_LIMIT.into()))
    }
}

/// An account's or a client's limit, for a person.
pub(super) fn allowed(limit: u32) -> String {
    match limit {
        NO_LIMIT => "no limit".into(),
        limit => grouped(limit),
    }
}

/// What one client or account did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    pub requests: u64,
    pub refused: u64,
    /// The part of `refused` that an action's limit or a named one refused.
    pub refused_by_others: u64,
    pub refusals: Option<Period>,
    /// The most that it asked of one window, admitted or not.
    pub peak: u64,
    /// The second in which that window ended, and its limit then.
    pub peak_at: u32,
    pub limit: u32,
    /// The lowest and the highest limit that it met.
    limits: (u32, u32),
}

impl Activity {
    /// Its limit for a person, as a range if that changed.
    pub fn limits_text(&self) -> String {
        let (low, high) = self.limits;
        match (low, high) {
            (NO_LIMIT, _) => allowed(NO_LIMIT),
            (_, NO_LIMIT) => format!("{} or none", grouped(low)),
            _ => range(low, high),
        }
    }
}

/// The accounts of one tier or plan, or those with an override.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TierRow {
    pub name: String,
    /// Of a tier.
    pub min_spend: Option<Money>,
    /// `None` where it is each account's own.
    pub limit: Option<u32>,
    /// With those that made no request.
    pub accounts: u64,
    pub refused_accounts: u64,
    pub requests: u64,
    pub refused: u64,
}
