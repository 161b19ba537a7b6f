//! What can be done to a limiter, and what can be seen of it.

use std::{collections::BTreeMap, net::IpAddr, time::Duration};

/// Money is counted in hundred-millionths.
pub const DOLLAR: u64 = 100_000_000;

/// A policy as plain data.
#[derive(Clone, Debug, PartialEq)]
pub struct Rules {
    pub strict: bool,
    pub ip_limit: u32,
    pub ipv6_prefix: u8,
    /// An address and the number of its leading bits that must match.
    pub exempt: Vec<(IpAddr, u8)>,
    /// Minimum spend and limit.
    pub tiers: Vec<(u64, u32)>,
    pub actions: Vec<(String, u32)>,
}

impl Default for Rules {
    fn default() -> Rules {
        let minimums = [0, 10, 50, 100, 500, 1000, 2500].map(|dollars| dollars * DOLLAR);
        let limits = [120, 300, 600, 900, 1200, 1800, 2400];
        Rules {
            strict: false,
            ip_limit: 20_000,
            ipv6_prefix: 64,
            exempt: Vec::new(),
            tiers: minimums.into_iter().zip(limits).collect(),
            actions: vec![("cancel".into(), 30)],
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Caller {
    /// Names no account and no key.
    Anonymous,
    UnknownKey,
    Account(String),
    /// The handle of the last account of this name to have been removed, if there was one.
    Removed(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    pub address: Option<IpAddr>,
    pub caller: Caller,
    pub action: Option<String>,
    pub cost: u64,
}

/// An account exists from the first operation that names it, other than its removal.
#[derive(Clone, Debug, PartialEq)]
pub enum Op {
    Request(Request),
    Advance(Duration),
    StepBack(Duration),
    Deliver(String, u64),
    Refund(String, u64),
    SetSpend(String, u64),
    Override(String, Option<u32>),
    ClearAccount(String),
    RemoveAccount(String),
    ClearAddress(IpAddr),
    SwapPolicy(Rules),
    LookAtAddress(IpAddr),
    LookAtAccount(String),
    LookAtAction(String, String),
    CountAddresses,
}

/// A decision as its client gets it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Answer {
    pub status: u16,
    pub headers: BTreeMap<&'static str, String>,
}

impl Answer {
    pub fn bare(status: u16) -> Answer {
        Answer {
            status,
            headers: BTreeMap::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Usage {
    pub limit: u64,
    pub used: u64,
    pub remaining: u64,
    pub reset: u64,
}

/// All that an operation shows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Seen {
    Done,
    Refused,
    Answer(Answer),
    /// Lifetime spend, or a count of addresses.
    Total(u64),
    /// `None` where there is no window.
    Usage(Option<Usage>),
    Account {
        spend: u64,
        tier: u64,
        source: &'static str,
        usage: Usage,
        actions: BTreeMap<String, Usage>,
    },
}

impl Seen {
    pub fn is_denied_by(&self, layer: &str) -> bool {
        matches!(self, Seen::Answer(answer)
            if answer.headers.get("X-RateLimit-DeniedBy").is_some_and(|name| name == layer))
    }
}
