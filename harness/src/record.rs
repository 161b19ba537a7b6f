//! What traffic is made of, whichever format it came in.

use ringlimit::{Money, Policy};
use serde_json::Value;
use std::{fmt, net::IpAddr, time::Duration};

/// The highest `cost` of a request.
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
pub enum Event<Name = String, Change = Op> {
    Request(Request<Name>),
    Op(Change),
}

/// A request, made `repeat` times at one instant. `Request<&str>` borrows its names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Request<Name = String> {
    pub ip: Option<IpAddr>,
    pub caller: Caller<Name>,
    pub action: Option<Name>,
    pub cost: u64,
    pub repeat: u32,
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
    Override {
        account: String,
        rpm: Option<u32>,
    },
    Policy(Box<Policy>),
}

impl<Name> Default for Request<Name> {
    fn default() -> Self {
        Request {
            ip: None,
            caller: Caller::Anonymous,
            action: None,
            cost: 1,
            repeat: 1,
        }
    }
}

impl<Name> Request<Name> {
    /// The same request with its names in another form.
    pub fn map<'a, To>(&'a self, mut convert: impl FnMut(&'a Name) -> To) -> Request<To> {
        Request {
            ip: self.ip,
            caller: self.caller.map(&mut convert),
            action: self.action.as_ref().map(convert),
            cost: self.cost,
            repeat: self.repeat,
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
            | Op::Override { account, .. } => Some(account),
            Op::Revoke { .. } | Op::Policy(_) => None,
        }
    }
}

impl Event {
    /// The fields of a trace line but for `t`, without those that have their default.
    fn fields(&self) -> Vec<(&'static str, Value)> {
        let text = |name, text: &str| (name, Value::from(text));
        let payment = |op, account, amount: &Money| {
            let amount = text("amount", &amount.to_string());
            vec![text("op", op), text("account", account), amount]
        };
        match self {
            Event::Request(request) => {
                let fields = [
                    request.ip.map(|ip| text("ip", &ip.to_string())),
                    match &request.caller {
                        Caller::Anonymous => None,
                        Caller::Key(key) => Some(text("key", key)),
                        Caller::Account(account) => Some(text("account", account)),
                    },
                    request.action.as_ref().map(|name| text("action", name)),
                    (request.cost != 1).then(|| ("cost", request.cost.into())),
                    (request.repeat != 1).then(|| ("repeat", request.repeat.into())),
                ];
                fields.into_iter().flatten().collect()
            }
            Event::Op(Op::Key { key, account }) => {
                vec![
                    text("op", "key"),
                    text("key", key),
                    text("account", account),
                ]
            }
            Event::Op(Op::Revoke { key }) => vec![text("op", "revoke"), text("key", key)],
            Event::Op(Op::Spend { account, amount }) => payment("spend", account, amount),
            Event::Op(Op::Refund { account, amount }) => payment("refund", account, amount),
            Event::Op(Op::Override { account, rpm }) => {
                let rpm = ("rpm", Value::from(*rpm));
                vec![text("op", "override"), text("account", account), rpm]
            }
            Event::Op(Op::Policy(policy)) => {
                vec![text("op", "policy"), text("toml", &policy.to_toml())]
            }
        }
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Written from its digits: a float cannot hold an epoch time to the nanosecond.
        let t = format!("{}.{:09}", self.t.as_secs(), self.t.subsec_nanos());
        let t = t.trim_end_matches('0').trim_end_matches('.');
        write!(f, "{{\"t\": {t}")?;
        for (name, value) in self.event.fields() {
            write!(f, ", \"{name}\": {value}")?;
        }
        f.write_str("}")
    }
}
