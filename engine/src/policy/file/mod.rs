//! The policy file.

mod fields;
mod limits;
mod plans;
mod routes;

use super::{Actions, Networks, Policy, check_limit};
use crate::{Error, Money, value::style::Styles};
use fields::{Located, unplaced};
use limits::LimitTable;
use plans::PlanTable;
use routes::RouteTable;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, ops::Range, str::FromStr};
use toml::{Spanned, Value};

const MAX_FILE_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default)]
    strict: bool,
    header_styles: Option<Vec<Spanned<String>>>,
    #[serde(default)]
    ip: Ip,
    tiers: Option<Spanned<Vec<Tier>>>,
    actions: Option<BTreeMap<String, Spanned<i64>>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    limits: Vec<LimitTable>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    plans: BTreeMap<Spanned<String>, PlanTable>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    attributes: BTreeMap<String, Spanned<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    routes: Vec<RouteTable>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table with limit, ipv6_prefix, exempt or blocked"
)]
struct Ip {
    limit: Option<Spanned<i64>>,
    ipv6_prefix: Option<Spanned<i64>>,
    #[serde(default)]
    exempt: Vec<Spanned<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    blocked: Vec<Spanned<String>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with min_spend and rpm")]
struct Tier {
    min_spend: Spanned<Value>,
    rpm: Spanned<i64>,
}

/// A number is read from its spelling in the file, so that it never passes through a float.
fn money(value: &Spanned<Value>, text: &str) -> Result<Money, Error> {
    match value.get_ref() {
        Value::String(amount) => amount.parse(),
        Value::Integer(amount) => amount.to_string().parse(),
        _ => text
            .get(value.span())
            .unwrap_or_default()
            .trim_start_matches('+')
            .replace('_', "")
            .parse(),
    }
}

fn parse_each<T: FromStr<Err = Error>>(list: &[Spanned<String>]) -> Result<Vec<T>, Located> {
    let parse = |item: &Spanned<String>| item.get_ref().parse().map_err(|it| (item.span(), it));
    list.iter().map(parse).collect()
}

fn read_networks(field: &str, list: &[Spanned<String>]) -> Result<Networks, Located> {
    let last = list.last().map_or(0..0, Spanned::span);
    Networks::new(field, parse_each(list)?).map_err(|error| (last, error))
}

fn spell_networks(networks: &Networks) -> Vec<Spanned<String>> {
    let given = networks.as_given.iter();
    given.map(|it| unplaced(it.to_string())).collect()
}

/// The parser's message in the file's own terms, with the field whose value it is about.
fn explain(error: &toml::de::Error, text: &str) -> String {
    let cause = (error.message())
        .replace("expected i64", "expected a whole number")
        .replace(
            "expected a sequence",
            "expected a list, as [..] or [[NAME]] tables",
        )
        .replace("expected a map", "expected a table");
    let field = || {
        let span = error.span()?;
        let line = text.get(..span.start)?.rsplit('\n').next()?;
        match line.rsplit_once('=') {
            Some((before, _)) => before.trim_end().rsplit([' ', '\t', '{', ',']).next(),
            None if cause.starts_with("invalid type") => {
                let header = text.get(span)?.lines().next()?.strip_prefix('[')?;
                header.trim_start_matches('[').split(']').next()
            }
            None => None,
        }
    };
    match field() {
        Some("plans") if cause.starts_with("invalid type") => {
            format!("plans: {cause}, as [plans.NAME]")
        }
        Some(field) if !cause.starts_with("unknown field") => format!("{field}: {cause}"),
        _ => cause,
    }
}

impl File {
    /// Plans come after the limits that they name.
    fn add_sections(&self, policy: &mut Policy) -> Result<(), Located> {
        policy.exempt = read_networks("exempt", &self.ip.exempt)?;
        policy.blocked = read_networks("blocked", &self.ip.blocked)?;
        if let Some(styles) = &self.header_styles {
            policy.styles = parse_each(styles)?.into_iter().collect();
        }
        for limit in &self.limits {
            limit.add_to(policy)?;
        }
        for (name, plan) in &self.plans {
            plan.add_to(name, policy)?;
        }
        for (name, source) in &self.attributes {
            let added = policy.add_attribute(name, source.get_ref());
            added.map_err(|error| (source.span(), error))?;
        }
        self.routes
            .iter()
            .try_for_each(|route| route.add_to(policy))
    }
}

impl Policy {
    /// Reads a policy file of at most 1 MiB. An error names the line, the field and the cause.
    ///
    /// ```
    /// let policy = ringlimit::Policy::from_toml("[ip]\nlimit = 600")?;
    /// assert_eq!(policy.ip_limit(), 600);
    /// # Ok::<(), ringlimit::Error>(())
    /// ```
    pub fn from_toml(text: &str) -> Result<Policy, Error> {
        if text.len() > MAX_FILE_BYTES {
            return Err(Error::invalid("a policy file holds at most 1 MiB"));
        }
        let line = |span: Range<usize>| {
            1 + text
                .bytes()
                .take(span.start)
                .filter(|&byte| byte == b'\n')
                .count()
        };
        let at = |span| move |error: Error| error.at_line(Some(line(span)));

        let file: File = toml::from_str(text).map_err(|error| {
            Error::invalid(explain(&error, text)).at_line(error.span().map(line))
        })?;
        let mut policy = Policy {
            strict: file.strict,
            ..Policy::draft()
        };
        let added = file.add_sections(&mut policy);
        added.map_err(|(span, error)| at(span)(error))?;
        if let Some(limit) = file.ip.limit {
            policy
                .set_ip_limit(*limit.get_ref())
                .map_err(at(limit.span()))?;
        }
        if let Some(bits) = file.ip.ipv6_prefix {
            policy
                .set_ipv6_prefix(*bits.get_ref())
                .map_err(at(bits.span()))?;
        }
        if let Some(tiers) = file.tiers {
            policy.tiers.clear();
            for Tier { min_spend, rpm } in tiers.get_ref() {
                let rpm = check_limit(*rpm.get_ref()).map_err(at(rpm.span()))?;
                let added =
                    money(min_spend, text).and_then(|minimum| policy.add_tier(minimum, rpm));
                added.map_err(at(min_spend.span()))?;
            }
        } else {
            let checked = policy.check_default_tiers();
            checked.map_err(|(limit, error)| at(file.limits[limit].limit.span())(error))?;
        }
        if let Some(actions) = file.actions {
            policy.actions = Actions::default();
            let mut actions = Vec::from_iter(actions);
            actions.sort_by_key(|(_, limit)| limit.span().start);
            for (name, limit) in actions {
                policy
                    .actions
                    .add(&name, *limit.get_ref())
                    .map_err(at(limit.span()))?;
            }
        }
        Ok(policy.compiled())
    }

    /// The policy as a file, with every value spelled out.
    pub fn to_toml(&self) -> String {
        let tier = |(minimum, rpm): (Money, u32)| {
            let minimum = minimum.to_string();
            Tier {
                min_spend: unplaced(minimum.trim_end_matches('0').trim_end_matches('.').into()),
                rpm: unplaced(rpm.into()),
            }
        };
        let file = File {
            strict: self.strict,
            header_styles: (self.styles != Styles::default()).then(|| {
                self.header_styles()
                    .map(|it| unplaced(it.as_str().into()))
                    .collect()
            }),
            ip: Ip {
                limit: Some(unplaced(self.ip_limit.into())),
                ipv6_prefix: Some(unplaced(self.ipv6_prefix.into())),
                exempt: spell_networks(&self.exempt),
                blocked: spell_networks(&self.blocked),
            },
            tiers: Some(unplaced(self.tiers().map(tier).collect())),
            // Beside routes, writing the built-in ones would have the `action` parameter read.
            actions: (self.routes().is_empty() || !self.actions.is_built_in()).then(|| {
                self.actions()
                    .map(|(name, rpm)| (name.into(), unplaced(rpm.into())))
                    .collect()
            }),
            limits: self.limits().iter().map(LimitTable::of).collect(),
            plans: (self.plans().iter())
                .map(|plan| (unplaced(plan.name().into()), PlanTable::of(plan)))
                .collect(),
            attributes: (self.attributes())
                .map(|(name, source)| (name.into(), unplaced(source.to_string())))
                .collect(),
            routes: self.routes().iter().map(RouteTable::of).collect(),
        };
        toml::to_string(&file).expect("tables of strings and integers are always TOML")
    }
}
