//! Traces: JSON Lines of requests and operations.

use super::{
    TimeUnit,
    json::{self, Object},
    lines, number, time,
};
use crate::{
    record::{Caller, Details, Event, MAX_COST, MAX_REPEAT, Op, Record, Request},
    replay::timeline::Timeline,
    text::quoted,
};
use anyhow::{Context, Result, bail, ensure};
use memchr::memmem::{find, rfind_iter};
use ringlimit::{MAX_LIMIT, Money, Policy};
use serde::de::IgnoredAny;
use serde_json::from_slice;
use std::{borrow::Cow, io::BufRead};

/// The most attributes, and the most amounts, in one record.
const MAX_MEMBERS: usize = 1000;

pub(super) fn read(text: impl BufRead, timeline: &mut Timeline) -> Result<()> {
    // Only in a log of `serve` is a torn line no mistake, and a later line may show that it is one.
    let (mut is_log, mut torn, mut first_fault) = (false, lines::Skipped::default(), None);
    let read = lines::for_each(text, timeline, |number, line, timeline| {
        match parse_line(line) {
            Ok(record) => {
                is_log = is_log || line.ends_with(b"}}") && find(line, br#""result":"#).is_some();
                timeline.push(number, record)?;
            }
            Err(fault) if is_torn(line) => {
                first_fault.get_or_insert_with(|| fault.context(format!("line {number}")));
                torn.add(number);
            }
            Err(fault) => return Err(fault),
        }
        Ok(())
    });
    match first_fault {
        Some(fault) if !is_log => return Err(fault),
        _ => read?,
    }
    torn.report("an end, as a full disk leaves them", timeline);
    Ok(())
}

/// Whether a record breaks off: at the end of the line, or where the next one was written after it.
fn is_torn(line: &[u8]) -> bool {
    let wants_more = |text: &[u8]| from_slice::<IgnoredAny>(text).is_err_and(|it| it.is_eof());
    // The parser calls a number that ends in its point wrong, and not unfinished.
    let breaks_off = |text: &[u8]| wants_more(text.strip_suffix(b".").unwrap_or(text));
    let is_joined = |at| breaks_off(&line[..at]) && parse_line(&line[at..]).is_ok();
    line.starts_with(b"{")
        && from_slice::<IgnoredAny>(line).is_err()
        && (breaks_off(line) || rfind_iter(line, br#"{""#).take(8).any(is_joined))
}

/// Reads one line that is not blank.
pub fn parse_line(line: &[u8]) -> Result<Record> {
    let fields = Fields(Object::parse(lines::utf8(line.trim_ascii())?)?);
    let event = match fields.text("op")? {
        None => Event::Request(fields.request()?),
        Some(op) => Event::Op(fields.op(&op)?),
    };
    let t = fields.number("t")?.context("t is missing")?;
    let t = time::from_number(t, TimeUnit::S)?;
    Ok(Record { t, event })
}

/// Reads a request record that has no `t`. The fields in `beside` are let pass.
pub fn parse_request<'a>(json: &'a str, beside: &[&str]) -> Result<Request<Cow<'a, str>>> {
    let mut object = Object::parse(json)?;
    object.0.retain(|(name, _)| !beside.contains(&&**name));
    let fields = Fields(object);
    for name in ["t", "op"] {
        ensure!(fields.get(name).is_none(), "unknown field {}", quoted(name));
    }
    Ok(fields.request()?.map(|name| name.clone().into()))
}

/// Reads the text under `id_field`, and the true `amounts` if there are any.
pub fn parse_settlement(json: &str, id_field: &str) -> Result<(String, Vec<(String, u64)>)> {
    let fields = Fields(Object::parse(json)?);
    fields.only(&[id_field, "amounts"])?;
    let id = fields.text(id_field)?;
    let id = id.with_context(|| format!("{id_field} is missing"))?;
    Ok((id, fields.amounts(0)?))
}

struct Fields<'a>(Object<'a>);

impl<'a> Fields<'a> {
    fn request(&self) -> Result<Request> {
        // `result` is what `serve --log` decided at the time.
        self.only(&[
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
            "result",
        ])?;
        ensure!(
            self.present("id").is_none() || self.present("repeat").is_none(),
            "an id names one request, so it cannot stand beside repeat"
        );
        let address = |ip: String| {
            let parsed = ip.parse().ok();
            parsed.with_context(|| format!("ip is {}, which is not an address", quoted(&ip)))
        };
        let count = |name, most| match self.number(name)? {
            Some(count) => number::whole(name, count, 1..=most),
            None => Ok(1),
        };
        Ok(Request {
            ip: self.text("ip")?.map(address).transpose()?,
            caller: match (self.text("key")?, self.text("account")?) {
                (None, None) => Caller::Anonymous,
                (Some(key), None) => Caller::Key(key),
                (None, Some(account)) => Caller::Account(account),
                (Some(_), Some(_)) => bail!("a request has a key or an account, never both"),
            },
            action: self.text("action")?,
            cost: count("cost", MAX_COST)?,
            repeat: count("repeat", MAX_REPEAT.into())? as u32,
            details: Details {
                method: self.text("method")?,
                path: self.text("path")?,
                query: None,
                attributes: self.members("attributes", Fields::text)?,
                amounts: self.amounts(1)?,
                id: self.text("id")?,
            },
        })
    }

    fn amounts(&self, least: u64) -> Result<Vec<(String, u64)>> {
        self.members("amounts", |amounts, name| {
            let read = |amount| number::whole(name, amount, least..=MAX_COST);
            amounts.number(name)?.map(read).transpose()
        })
    }

    /// The members of an object, by name, without those that are `null`.
    fn members<T>(
        &self,
        field: &str,
        read: impl Fn(&Self, &str) -> Result<Option<T>>,
    ) -> Result<Vec<(String, T)>> {
        let Some(object) = self.present(field) else {
            return Ok(Vec::new());
        };
        ensure!(object.starts_with('{'), "{field} must be an object");
        let mut object = Object::parse(object)?;
        ensure!(
            object.0.len() <= MAX_MEMBERS,
            "{field} has more than {MAX_MEMBERS} members"
        );
        object.0.sort();
        if let Some(pair) = object.0.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            bail!("in {field}: {} is given twice", quoted(&pair[0].0));
        }
        let (object, mut members) = (Fields(object), Vec::new());
        for (name, _) in &object.0.0 {
            let value = read(&object, name).with_context(|| format!("in {field}"))?;
            members.extend(value.map(|value| (name.to_string(), value)));
        }
        Ok(members)
    }

    fn op(&self, op: &str) -> Result<Op> {
        let text = |name| {
            self.text(name)?
                .with_context(|| format!("{name} is missing"))
        };
        Ok(match op {
            "key" => {
                self.only(&["key", "account"])?;
                let (key, account) = (text("key")?, text("account")?);
                Op::Key { key, account }
            }
            "revoke" => {
                self.only(&["key"])?;
                Op::Revoke { key: text("key")? }
            }
            "spend" | "refund" | "total" => {
                self.only(&["account", "amount"])?;
                let (account, amount) = (text("account")?, self.amount()?);
                match op {
                    "spend" => Op::Spend { account, amount },
                    "refund" => Op::Refund { account, amount },
                    _ => Op::Total { account, amount },
                }
            }
            "override" => {
                self.only(&["account", "rpm"])?;
                ensure!(
                    self.get("rpm").is_some(),
                    "rpm is missing; null clears the override"
                );
                let limit = |rpm| number::whole("rpm", rpm, 0..=MAX_LIMIT.into());
                let rpm = self.number("rpm")?.map(limit).transpose()?;
                Op::Override {
                    account: text("account")?,
                    rpm: rpm.map(|rpm| rpm as u32),
                }
            }
            "plan" => {
                self.only(&["account", "plan"])?;
                ensure!(
                    self.get("plan").is_some(),
                    "plan is missing; null clears the plan"
                );
                Op::Plan {
                    account: text("account")?,
                    plan: self.text("plan")?,
                }
            }
            "settle" => {
                self.only(&["id", "amounts", "result"])?;
                ensure!(self.present("amounts").is_some(), "amounts is missing");
                Op::Settle {
                    id: text("id")?,
                    amounts: self.amounts(0)?,
                }
            }
            "policy" => {
                self.only(&["toml"])?;
                let policy = Policy::from_toml(&text("toml")?).context("in its policy")?;
                Op::Policy(policy.into())
            }
            _ => bail!(
                "op is {}, but must be key, revoke, spend, refund, total, override, plan, settle or policy",
                quoted(op)
            ),
        })
    }

    /// Refuses a field twice, and any beside these, `t` and `op`.
    fn only(&self, allowed: &[&str]) -> Result<()> {
        let fields = &self.0.0;
        for (at, (name, _)) in fields.iter().enumerate() {
            ensure!(
                ["t", "op"].iter().chain(allowed).any(|known| known == name),
                "unknown field {}; beside t, this record takes {}",
                quoted(name),
                allowed.join(", ")
            );
            let repeated = fields[..at].iter().any(|(earlier, _)| earlier == name);
            ensure!(!repeated, "{name} is given twice");
        }
        Ok(())
    }

    fn get(&self, name: &str) -> Option<&'a str> {
        let found = self.0.0.iter().find(|(field, _)| field == name);
        found.map(|&(_, value)| value)
    }

    /// `null` is as good as absent.
    fn present(&self, name: &str) -> Option<&'a str> {
        self.get(name).filter(|&value| value != "null")
    }

    fn text(&self, name: &str) -> Result<Option<String>> {
        let text = |value| json::string(value).with_context(|| format!("{name} must be a string"));
        Ok(self.present(name).map(text).transpose()?.map(String::from))
    }

    fn number(&self, name: &str) -> Result<Option<&'a str>> {
        let value = self.present(name);
        let is_number = |value: &str| value.starts_with(|first| matches!(first, '0'..='9' | '-'));
        ensure!(value.is_none_or(is_number), "{name} must be a number");
        Ok(value)
    }

    fn amount(&self) -> Result<Money> {
        let value = self.present("amount").context("amount is missing")?;
        Ok(json::string(value).unwrap_or(value.into()).parse()?)
    }
}
