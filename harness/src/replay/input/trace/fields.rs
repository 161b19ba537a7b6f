//! The fields of one record, and the rules for each.

use crate::{
    files::parse_policy,
    record::{Caller, Details, Event, MAX_COST, MAX_REPEAT, Op, Request},
    replay::input::{
        TimeUnit,
        json::{self, Object},
        lines, number, time,
    },
    text::quoted,
};
use anyhow::{Context, Result, bail, ensure};
use ringlimit::{MAX_LIMIT, Money};
use std::{borrow::Cow, ops::RangeInclusive, time::Duration};

/// The most attributes, and the most amounts, in one record.
const MAX_MEMBERS: usize = 1000;
/// No kind of limit takes a higher value.
const MAX_VALUE: u64 = 10_000_000_000_000;
const OF_A_REQUEST: [&str; 12] = [
    "ip",
    "key",
    "account",
    "action",
    "cost",
    "repeat",
    "method",
    "path",
    "attributes",
    "amounts",
    "id",
    "duration",
];

pub(super) struct Fields<'a>(Object<'a>);

/// Whether `serve` writes a line with this `result` only under `--log-all`.
pub(super) fn is_plain_admission(result: &str) -> bool {
    Object::parse(result).map(Fields).is_ok_and(|result| {
        let is_noted = result.present("would_deny").is_some_and(|it| it != "[]");
        result.present("status").is_none_or(|it| it == "200") && !is_noted
    })
}

impl<'a> Fields<'a> {
    pub(super) fn parse(line: &'a [u8]) -> Result<Fields<'a>> {
        Object::parse(lines::utf8(line.trim_ascii())?).map(Fields)
    }

    pub(super) fn time(&self) -> Result<Duration> {
        time::from_number(self.number("t")?.context("t is missing")?, TimeUnit::S)
    }

    /// What `serve --log` decided at the time.
    pub(super) fn result(&self) -> Option<&'a str> {
        self.present("result")
    }

    pub(super) fn event(&self) -> Result<Event<Cow<'a, str>>> {
        Ok(match self.text("op")? {
            None => Event::Request(self.request(&["t", "op", "result"])?),
            Some(op) => Event::Op(self.op(&op)?),
        })
    }

    pub(super) fn request(&self, beside: &[&str]) -> Result<Request<Cow<'a, str>>> {
        self.only(&OF_A_REQUEST, beside)?;
        let (mut request, mut repeats) = (Request::default(), false);
        for &(ref name, value) in self.0.0.iter().filter(|(_, value)| *value != "null") {
            let text = || as_text(name, value);
            let count = |most| number::whole(name, as_number(name, value)?, 1..=most);
            let details: &mut Details<_> = &mut request.details;
            match &**name {
                "ip" => {
                    let ip = text()?;
                    let fault = || format!("ip is {}, which is not an address", quoted(&ip));
                    request.ip = Some(ip.parse().ok().with_context(fault)?);
                }
                "key" | "account" if request.caller != Caller::Anonymous => {
                    bail!("a request has a key or an account, never both")
                }
                "key" => request.caller = Caller::Key(text()?),
                "account" => request.caller = Caller::Account(text()?),
                "action" => request.action = Some(text()?),
                "cost" => request.cost = count(MAX_COST)?,
                "repeat" => (request.repeat, repeats) = (count(MAX_REPEAT.into())? as u32, true),
                "method" => details.method = Some(text()?),
                "path" => details.path = Some(text()?),
                "attributes" => details.attributes = members(name, value, as_text)?,
                "amounts" => details.amounts = amounts(value, 1)?,
                "id" => details.id = Some(text()?),
                "duration" => details.duration = seconds(name, value)?,
                _ => {}
            }
        }
        ensure!(
            request.details.id.is_none() || !repeats,
            "an id names one request, so it cannot stand beside repeat"
        );
        Ok(request)
    }

    pub(super) fn true_amounts(&self) -> Result<Vec<(String, u64)>> {
        let amounts = amounts(self.present("amounts").unwrap_or("{}"), 0)?;
        let owned = |(name, amount): (Cow<'_, str>, u64)| (name.into(), amount);
        Ok(amounts.into_iter().map(owned).collect())
    }

    fn op(&self, op: &str) -> Result<Op> {
        let only = |allowed| self.only(allowed, &["t", "op"]);
        let account = || self.required("account");
        let until = || self.present("until").map(|it| seconds("until", it));
        Ok(match op {
            "key" => {
                only(&["key", "account"])?;
                let (key, account) = (self.required("key")?, account()?);
                Op::Key { key, account }
            }
            "revoke" => {
                only(&["key"])?;
                let key = self.required("key")?;
                Op::Revoke { key }
            }
            "spend" | "refund" | "total" => {
                only(&["account", "amount"])?;
                let (account, amount) = (account()?, self.amount()?);
                match op {
                    "spend" => Op::Spend { account, amount },
                    "refund" => Op::Refund { account, amount },
                    _ => Op::Total { account, amount },
                }
            }
            "override" if self.get("limit").or(self.get("value")).is_some() => {
                only(&["account", "limit", "value", "until"])?;
                Op::OwnLimit {
                    limit: self.required("limit")?,
                    value: self.clearable("value", 0..=MAX_VALUE)?,
                    account: account()?,
                    until: until().transpose()?,
                }
            }
            "override" => {
                only(&["account", "rpm", "until"])?;
                Op::Override {
                    rpm: (self.clearable("rpm", 0..=MAX_LIMIT.into())?).map(|rpm| rpm as u32),
                    account: account()?,
                    until: until().transpose()?,
                }
            }
            "billing_day" => {
                only(&["account", "day"])?;
                Op::BillingDay {
                    day: self.clearable("day", 1..=31)?.unwrap_or(1) as u8,
                    account: account()?,
                }
            }
            "plan" => {
                only(&["account", "plan"])?;
                self.get("plan")
                    .context("plan is missing; null clears it")?;
                Op::Plan {
                    account: account()?,
                    plan: self.text("plan")?.map(String::from),
                }
            }
            "settle" => {
                only(&["id", "amounts", "result"])?;
                self.present("amounts").context("amounts is missing")?;
                Op::Settle {
                    id: self.required("id")?,
                    amounts: self.true_amounts()?,
                }
            }
            "policy" => {
                only(&["toml"])?;
                let policy = parse_policy(&self.required("toml")?).context("in its policy")?;
                Op::Policy(policy.into())
            }
            _ => bail!(
                "op is {}, but must be key, revoke, spend, refund, total, override, billing_day, \
                 plan, settle or policy",
                quoted(op)
            ),
        })
    }

    /// Refuses a field twice, and any that is in neither list.
    #[inline]
    pub(super) fn only(&self, allowed: &[&str], beside: &[&str]) -> Result<()> {
        let fields = &self.0.0;
        for (at, (name, _)) in fields.iter().enumerate() {
            ensure!(
                allowed.contains(&&**name) || beside.contains(&&**name),
                "unknown field {}; {}this record takes {}",
                quoted(name),
                if beside.contains(&"t") {
                    "beside t, "
                } else {
                    ""
                },
                allowed.join(", ")
            );
            let repeated = fields[..at].iter().any(|(earlier, _)| earlier == name);
            ensure!(!repeated, "{name} is given twice");
        }
        Ok(())
    }

    #[inline]
    fn get(&self, name: &str) -> Option<&'a str> {
        let found = self.0.0.iter().find(|(field, _)| field == name);
        found.map(|&(_, value)| value)
    }

    /// `null` is as good as absent.
    #[inline]
    pub(super) fn present(&self, name: &str) -> Option<&'a str> {
        self.get(name).filter(|&value| value != "null")
    }

    fn text(&self, name: &str) -> Result<Option<Cow<'a, str>>> {
        self.present(name).map(|it| as_text(name, it)).transpose()
    }

    pub(super) fn required(&self, name: &str) -> Result<String> {
        let text = self.text(name)?.map(String::from);
        text.with_context(|| format!("{name} is missing"))
    }

    fn number(&self, name: &str) -> Result<Option<&'a str>> {
        self.present(name).map(|it| as_number(name, it)).transpose()
    }

    /// A whole number that must be there, if only as `null`.
    fn clearable(&self, name: &str, range: RangeInclusive<u64>) -> Result<Option<u64>> {
        (self.get(name)).with_context(|| format!("{name} is missing; null clears it"))?;
        let whole = |number| number::whole(name, number, range);
        self.number(name)?.map(whole).transpose()
    }

    fn amount(&self) -> Result<Money> {
        let value = self.present("amount").context("amount is missing")?;
        Ok(json::string(value).unwrap_or(value.into()).parse()?)
    }
}

fn as_text<'a>(name: &str, value: &'a str) -> Result<Cow<'a, str>> {
    json::string(value).with_context(|| format!("{name} must be a string"))
}

fn as_number<'a>(name: &str, value: &'a str) -> Result<&'a str> {
    let is_number = value.starts_with(|first| matches!(first, '0'..='9' | '-'));
    ensure!(is_number, "{name} must be a number");
    Ok(value)
}

fn seconds(name: &str, value: &str) -> Result<Duration> {
    time::from_number(as_number(name, value)?, TimeUnit::S).with_context(|| format!("in {name}"))
}

fn amounts(object: &str, least: u64) -> Result<Vec<(Cow<'_, str>, u64)>> {
    members("amounts", object, |name, value| {
        number::whole(name, as_number(name, value)?, least..=MAX_COST)
    })
}

/// The members of an object, by name, without those that are `null`.
fn members<'a, T>(
    field: &str,
    object: &'a str,
    read: impl Fn(&str, &'a str) -> Result<T>,
) -> Result<Vec<(Cow<'a, str>, T)>> {
    ensure!(object.starts_with('{'), "{field} must be an object");
    let Object(mut members) = Object::parse(object)?;
    ensure!(
        members.len() <= MAX_MEMBERS,
        "{field} has more than {MAX_MEMBERS} members"
    );
    members.sort();
    if let Some(pair) = members.windows(2).find(|pair| pair[0].0 == pair[1].0) {
        bail!("in {field}: {} is given twice", quoted(&pair[0].0));
    }
    let present = members.into_iter().filter(|&(_, value)| value != "null");
    let read = present.map(|(name, value)| read(&name, value).map(|value| (name, value)));
    (read.collect::<Result<_>>()).with_context(|| format!("in {field}"))
}
