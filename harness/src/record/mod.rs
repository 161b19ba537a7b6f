//! What traffic is made of, whichever format it came in.

mod line;

use ringlimit::{Money, Policy};
use std::{net::IpAddr, time::Duration};

/// The highest `cost` of a request, and the highest amount.
pub const MAX_COST: u64 = 1 << 63;
/// The highest `repeat` of a request.
pub const MAX_REPEAT: u32 = 100_000_000;

/// One line of a trace, and it prints as that line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// From any origin.
    pub t: Duration,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event<Name = String> {
    Request(Request<Name>),
    Op(Op),
}

/// A request, made `repeat` times at one instant. `Request<&str>` borrows its names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request<Name = String> {
    pub ip: Option<IpAddr>,
    pub caller: Caller<Name>,
    pub action: Option<Name>,
    pub cost: u64,
    pub repeat: u32,
    pub details: Details<Name>,
}

/// What only routes and named limits look at.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Details<Name = String> {
    pub method: Option<Name>,
    pub path: Option<Name>,
    /// An access log's query, in which the policy in force finds its attributes. A trace has none.
    pub query: Option<Name>,
    pub attributes: Vec<(Name, Name)>,
    pub amounts: Vec<(Name, u64)>,
    /// Names the request for settling.
    pub id: Option<Name>,
    /// For how long it holds its places in flight.
    pub duration: Duration,
}

/// Who a request says it is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caller<Name = String> {
    /// Only the IP layer applies.
    Anonymous,
    Key(Name),
    Account(Name),
}

/// A change to keys, accounts or the policy.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Op {
    /// Issues a key. One that exists moves to this account.
    Key {
        key: String,
        account: String,
    },
    Revoke {
        key: String,
    },
    Spend {
        account: String,
        amount: Money,
    },
    Refund {
        account: String,
        amount: Money,
    },
    /// Sets lifetime spend, so it is safe to repeat.
    Total {
        account: String,
        amount: Money,
    },
    Override {
        account: String,
        rpm: Option<u32>,
        /// On the scale of `t`.
        until: Option<Duration>,
    },
    /// Sets the account's own value for a named limit.
    OwnLimit {
        account: String,
        limit: String,
        value: Option<u64>,
        until: Option<Duration>,
    },
    BillingDay {
        account: String,
        day: u8,
    },
    Plan {
        account: String,
        plan: Option<String>,
    },
    /// Gives the true amounts of the admitted request with this id.
    Settle {
        id: String,
        amounts: Vec<(String, u64)>,
    },
    Policy(Box<Policy>),
}

/// One row of the accounts file. What an earlier row has already said of its account or key is `None` here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccountRow {
    pub line: u32,
    pub account: String,
    pub key: Option<String>,
    /// Lifetime spend.
    pub spend: Option<Money>,
    /// The override.
    pub rpm: Option<u32>,
    /// The end of `rpm`, since 1970.
    pub rpm_until: Option<Duration>,
    pub plan: Option<String>,
    /// The account's own limits: the name, the value and its end.
    pub limits: Vec<(String, u64, Option<Duration>)>,
    pub billing_day: Option<u8>,
}

impl<Name> Default for Request<Name> {
    fn default() -> Self {
        Request {
            ip: None,
            caller: Caller::Anonymous,
            action: None,
            cost: 1,
            repeat: 1,
            details: Details::default(),
        }
    }
}

impl<Name> Default for Details<Name> {
    fn default() -> Self {
        Details {
            method: None,
            path: None,
            query: None,
            attributes: Vec::new(),
            amounts: Vec::new(),
            id: None,
            duration: Duration::ZERO,
        }
    }
}

impl<Name> Details<Name> {
    pub fn is_empty(&self) -> bool {
        let names = [&self.method, &self.path, &self.query, &self.id];
        names.into_iter().all(Option::is_none)
            && self.attributes.is_empty()
            && self.amounts.is_empty()
            && self.duration.is_zero()
    }

    pub(crate) fn map<'a, To>(&'a self, mut convert: impl FnMut(&'a Name) -> To) -> Details<To> {
        Details {
            method: self.method.as_ref().map(&mut convert),
            path: self.path.as_ref().map(&mut convert),
            query: self.query.as_ref().map(&mut convert),
            attributes: (self.attributes.iter())
                .map(|(name, value)| (convert(name), convert(value)))
                .collect(),
            amounts: (self.amounts.iter())
                .map(|(name, amount)| (convert(name), *amount))
                .collect(),
            id: self.id.as_ref().map(convert),
            duration: self.duration,
        }
    }
}

impl<Name> Request<Name> {
    /// The same request with its names in another form.
    pub fn map<'a, To>(&'a self, mut convert: impl FnMut(&'a Name) -> To) -> Request<To> {
        Request {
            ip: self.ip,
            caller: self.caller.map(&mut convert),
            action: self.action.as_ref().map(&mut convert),
            cost: self.cost,
            repeat: self.repeat,
            details: self.details.map(convert),
        }
    }
}

impl<Name> Caller<Name> {
    /// The same caller with its name in another form.
    pub fn map<'a, To>(&'a self, convert: impl FnOnce(&'a Name) -> To) -> Caller<To> {
        match self {
            Caller::Anonymous => Caller::Anonymous,
            Caller::Key(key) => Caller::Key(convert(key)),
            Caller::Account(account) => Caller::Account(convert(account)),
        }
    }
}

impl Op {
    /// The account that it mentions, which exists from then on.
    pub fn account(&self) -> Option<&str> {
        match self {
            Op::Key { account, .. }
            | Op::Spend { account, .. }
            | Op::Refund { account, .. }
            | Op::Total { account, .. }
            | Op::Override { account, .. }
            | Op::OwnLimit { account, .. }
            | Op::BillingDay { account, .. }
            | Op::Plan { account, .. } => Some(account),
            Op::Revoke { .. } | Op::Settle { .. } | Op::Policy(_) => None,
        }
    }
}
