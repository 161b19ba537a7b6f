//! How requests fare under the policy and under another one.

use super::{
    counts::{BLOCKED, IP, Outcomes, limit_label},
    player::Played,
    refusals::{Labels, Refusals, Refused},
    sizing::Projection,
};
use crate::text::{counted, grouped};
use serde::Serialize;
use std::{cmp::Reverse, collections::BTreeMap};

/// Stands for a limit where a policy answers 401, as when a route is no longer public.
const UNAUTHORIZED: &str = "unauthorized";
/// The same for a 400, as when a new route matches a path's second reading.
const AMBIGUOUS_PATH: &str = "ambiguous path";

#[derive(Default)]
pub(super) struct Comparer {
    newly_refused: Side,
    newly_admitted: Side,
}

/// The requests that only one of the policies turns away.
#[derive(Default)]
struct Side {
    by_limit: BTreeMap<&'static str, u64>,
    refusals: Refusals,
}

/// It serializes as the summary's `against`.
#[derive(Serialize)]
pub struct Comparison {
    /// What the other policy is called.
    #[serde(skip)]
    pub against: String,
    /// Requests that only the other policy admits.
    pub newly_refused: u64,
    /// Requests that only this policy admits.
    pub newly_admitted: u64,
    pub worse: Change,
    /// Its limits are the other policy's.
    pub better: Change,
    /// What only this policy would refuse, by limits whose period is longer than the traffic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub projected: Option<Projection>,
}

#[derive(Serialize)]
pub struct Change {
    pub accounts: u64,
    pub clients: u64,
    /// The limit that turns most away comes first.
    #[serde(skip)]
    pub by_limit: Vec<(&'static str, u64)>,
    pub most: Vec<Refused>,
}

impl Comparison {
    /// Each direction in which something changed, with its heading.
    pub(super) fn changes(&self) -> impl Iterator<Item = (&'static str, &Change)> {
        let both = [
            ("Newly refused", &self.worse),
            ("Newly admitted", &self.better),
        ];
        both.into_iter()
            .filter(|(_, change)| !change.by_limit.is_empty())
    }
}

impl Change {
    /// Such as `12 requests of 1 account (10 by daily, 2 by IP)`.
    pub(super) fn headline(&self) -> String {
        let requests = counted(
            self.by_limit.iter().map(|(_, requests)| requests).sum(),
            "request",
        );
        let callers = [(self.accounts, "account"), (self.clients, "client")];
        let callers = callers.into_iter().filter(|&(count, _)| count > 0);
        let callers =
            Vec::from_iter(callers.map(|(count, noun)| counted(count, noun))).join(" and ");
        let of = if callers.is_empty() { "" } else { " of " };
        let by = |&(limit, requests): &(&str, u64)| {
            format!("{} by {}", grouped(requests), limit_label(limit))
        };
        format!(
            "{requests}{of}{callers} ({})",
            Vec::from_iter(self.by_limit.iter().map(by)).join(", ")
        )
    }
}

impl Comparer {
    pub(super) fn add(&mut self, new: &Played<'_>, old: &Played<'_>) {
        self.newly_refused.add(new, &old.outcomes);
        self.newly_admitted.add(old, &new.outcomes);
    }

    /// Each policy groups addresses in its own way, so each has its labels.
    pub(super) fn finish(self, against: &str, new: Labels<'_>, old: Labels<'_>) -> Comparison {
        Comparison {
            against: against.into(),
            newly_refused: self.newly_refused.by_limit.values().sum(),
            newly_admitted: self.newly_admitted.by_limit.values().sum(),
            worse: self.newly_refused.finish(new),
            better: self.newly_admitted.finish(old),
            projected: None,
        }
    }
}

impl Side {
    /// Both admit a record's first repeats, so the difference lies right behind the fewer.
    fn add(&mut self, played: &Played<'_>, other: &Outcomes) {
        let own = &played.outcomes;
        let mut more = other.admitted.saturating_sub(own.admitted);
        for (limit, requests) in [
            (BLOCKED, own.blocked),
            (UNAUTHORIZED, own.unauthorized),
            (AMBIGUOUS_PATH, own.ambiguous_path),
            (own.denied_by, own.denied),
            (IP, own.denied_by_ip),
        ] {
            let requests = requests.min(more);
            if requests > 0 {
                more -= requests;
                *self.by_limit.entry(limit).or_default() += u64::from(requests);
                self.refusals.add_for_both(played, limit, requests);
            }
        }
    }

    fn finish(self, labels: Labels<'_>) -> Change {
        let (accounts, clients) = self.refusals.callers();
        let mut by_limit = Vec::from_iter(self.by_limit);
        by_limit.sort_by_key(|&(_, requests)| Reverse(requests));
        Change {
            accounts,
            clients,
            by_limit,
            most: self.refusals.accounts_then_clients(labels),
        }
    }
}
