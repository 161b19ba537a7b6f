//! Who was refused how often, and by which limit.

use super::{
    HashMap,
    counts::{BLOCKED, IP, limit_label},
    player::Played,
    timeline::{Name, Names},
};
use crate::text::{grouped, shortened};
use serde::Serialize;
use std::{cmp::Reverse, collections::HashSet, fmt, net::IpAddr};

/// How many are listed.
const LISTED: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Who {
    Account(Name),
    Client(IpAddr),
}

#[derive(Default)]
pub(super) struct Refusals(HashMap<(Who, &'static str), u64>);

/// The requests of one account or client that one limit refused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Refused {
    #[serde(flatten)]
    pub caller: CallerName,
    pub limit: &'static str,
    pub requests: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CallerName {
    Account(String),
    Client(String),
}

impl CallerName {
    /// `account` or `client`, and the name.
    pub fn parts(&self) -> (&'static str, &str) {
        match self {
            CallerName::Account(name) => ("account", name),
            CallerName::Client(name) => ("client", name),
        }
    }
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((kind, name), limit) = (self.caller.parts(), limit_label(self.limit));
        let (name, requests) = (shortened(name, 64), grouped(self.requests));
        match self.limit {
            BLOCKED => write!(f, "{kind} {name}: {requests} from a blocked address"),
            _ => write!(f, "{kind} {name}: {requests} by the {limit} limit"),
        }
    }
}

fn is_by_address(limit: &str) -> bool {
    limit == IP || limit == BLOCKED
}

impl Refusals {
    /// Counts refusals for the one whose window was full: the IP layer's for the client, and others
    /// for the account if there is one.
    pub(super) fn add(&mut self, played: &Played<'_>, limit: &'static str, requests: u32) {
        let account = played
            .account
            .filter(|_| !is_by_address(limit))
            .map(Who::Account);
        // An exempt address may be blocked all the same.
        let client = played
            .client
            .or(played.record.ip.filter(|_| limit == BLOCKED));
        self.count(account.or(client.map(Who::Client)), limit, requests);
    }

    /// Counts the IP layer's refusals for the account too, which suffers them all the same.
    pub(super) fn add_for_both(&mut self, played: &Played<'_>, limit: &'static str, requests: u32) {
        self.add(played, limit, requests);
        self.count(
            played
                .account
                .filter(|_| is_by_address(limit))
                .map(Who::Account),
            limit,
            requests,
        );
    }

    fn count(&mut self, who: Option<Who>, limit: &'static str, requests: u32) {
        if let Some(who) = who.filter(|_| requests > 0) {
            *self.0.entry((who, limit)).or_default() += u64::from(requests);
        }
    }

    /// How many accounts, and how many clients.
    pub(super) fn callers(&self) -> (u64, u64) {
        let all: HashSet<Who> = self.0.keys().map(|&(who, _)| who).collect();
        let accounts = all
            .iter()
            .filter(|who| matches!(who, Who::Account(_)))
            .count();
        (accounts as u64, (all.len() - accounts) as u64)
    }

    /// Those refused most, by one limit or by any.
    pub(super) fn most(&self, limit: Option<&str>, labels: Labels<'_>) -> Vec<Refused> {
        self.leaders(|_, by| limit.is_none_or(|limit| limit == by), labels)
    }

    /// The accounts refused most and then the clients, so that no flood hides a customer.
    pub(super) fn accounts_then_clients(&self, labels: Labels<'_>) -> Vec<Refused> {
        let of =
            |accounts| self.leaders(|who, _| matches!(who, Who::Account(_)) == accounts, labels);
        [of(true), of(false)].concat()
    }

    fn leaders(&self, counts: impl Fn(Who, &str) -> bool, labels: Labels<'_>) -> Vec<Refused> {
        let mut leaders = Vec::new();
        for (&(who, limit), &requests) in self
            .0
            .iter()
            .filter(|&(&(who, limit), _)| counts(who, limit))
        {
            let entry = (Reverse(requests), who, limit);
            leaders.insert(leaders.partition_point(|leader| *leader < entry), entry);
            leaders.truncate(LISTED);
        }
        let refused = |(Reverse(requests), who, limit)| Refused {
            caller: match who {
                Who::Account(account) => CallerName::Account(labels.names.account_label(account)),
                Who::Client(client) => {
                    CallerName::Client(labels.names.client_label(client, labels.ipv6_prefix))
                }
            },
            limit,
            requests,
        };
        leaders.into_iter().map(refused).collect()
    }
}

/// What it takes to name a caller.
#[derive(Clone, Copy)]
pub(super) struct Labels<'a> {
    pub(super) names: &'a Names,
    pub(super) ipv6_prefix: u8,
}
