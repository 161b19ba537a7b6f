//! What Redis keeps of an account's terms.
//!
//! The terms that few accounts have share the field `own`, so that a script can tell at once
//! whether a node knows them. It is a list of ` name=value`, and ends are in Unix milliseconds.
//!
//! | Name | Value |
//! |---|---|
//! | that of a limit | `VALUE` or `VALUE@END` |
//! | `@rpm` | `VALUE@END`; an override with no end is the field `rpm` |
//! | `@day`, `@days` | the billing day, and its last changes as `steps.lua` writes them |

use super::{calendar::DayChange, wire::Reader};
use crate::{
    Money, OwnLimit,
    store::{
        AccountTerms, Timed, check_billing_day, check_override, end_from_millis, end_to_millis,
    },
};
use smol_str::SmolStr;
use std::{sync::Arc, time::SystemTime};

pub(in crate::redis) const TIMED_OVERRIDE: &str = "@rpm";
/// The last that nanoseconds can count.
const LAST_SECOND: u64 = 18_000_000_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct AccountRecord {
    /// `None` if the account was never written.
    pub(crate) spend: Option<Money>,
    pub(crate) custom: Option<u32>,
    pub(crate) plan: Option<SmolStr>,
    pub(crate) own: Option<Arc<Own>>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Own {
    text: Box<str>,
    pub(super) custom: Option<Timed<u32>>,
    pub(super) limits: Vec<OwnLimit>,
    pub(super) billing_day: Option<u8>,
    pub(super) day_changes: Vec<DayChange>,
}

/// A value as `own` holds it.
pub(in crate::redis) fn timed_text(value: u64, until: Option<SystemTime>) -> String {
    match until {
        Some(end) => format!("{value}@{}", end_to_millis(end)),
        None => value.to_string(),
    }
}

fn timed(text: &str) -> Option<Timed<u64>> {
    let (value, until) = match text.split_once('@') {
        Some((value, end)) => (value, Some(end_from_millis(end.parse().ok()?))),
        None => (text, None),
    };
    let value = value.parse().ok()?;
    Some(Timed { value, until })
}

fn day(text: &str) -> Option<u8> {
    check_billing_day(Some(text.parse().ok()?)).ok()?
}

fn day_change(text: &str) -> Option<DayChange> {
    let mut parts = text.split(':');
    Some(DayChange {
        number: parts.next()?.parse().ok()?,
        second: parts.next()?.parse::<u64>().ok()?.min(LAST_SECOND),
        day: day(parts.next()?)?,
    })
}

impl Own {
    fn parse(text: &str) -> Option<Own> {
        let mut own = Own {
            text: text.into(),
            ..Own::default()
        };
        for item in text.split_ascii_whitespace() {
            match item.split_once('=')? {
                ("@day", value) => own.billing_day = Some(day(value)?),
                ("@days", list) => {
                    let changes = list.split(',').skip(1).map(day_change);
                    own.day_changes = changes.collect::<Option<_>>()?;
                }
                (TIMED_OVERRIDE, value) => {
                    let Timed { value, until } = timed(value)?;
                    let value = check_override(Some(value.try_into().ok()?)).ok()??;
                    own.custom = Some(Timed { value, until });
                }
                (name, value) => {
                    let Timed { value, until } = timed(value)?;
                    own.limits.push(OwnLimit::new(name, value).until(until));
                }
            }
        }
        Some(own)
    }
}

impl AccountRecord {
    /// Reads the fields as `decide.lua` gives them. `expected` spares parsing the same again.
    pub(super) fn read(reply: &mut Reader<'_>, expected: &AccountRecord) -> Option<AccountRecord> {
        let mut field = || reply.text().map(|it| (!it.is_empty()).then_some(it));
        Some(AccountRecord {
            spend: match field()? {
                Some(units) => Some(Money::from_units(units.parse().ok()?)?),
                None => None,
            },
            custom: match field()? {
                Some(limit) => check_override(Some(limit.parse().ok()?)).ok()?,
                None => None,
            },
            plan: field()?.map(SmolStr::new),
            own: match field()? {
                Some(text) if text == expected.own_text() => expected.own.clone(),
                Some(text) => Some(Arc::new(Own::parse(text)?)),
                None => None,
            },
        })
    }

    pub(super) fn own_text(&self) -> &str {
        self.own.as_ref().map_or("", |own| &own.text)
    }

    /// With what has ended too.
    pub(crate) fn to_terms(&self) -> AccountTerms {
        let (own, until) = (self.own.as_deref(), None);
        let limits = own.iter().flat_map(|own| &own.limits).map(|limit| {
            let (value, until) = (limit.value(), limit.end());
            (limit.name().to_owned(), Timed { value, until })
        });
        AccountTerms {
            spend: self.spend,
            plan: self.plan.as_deref().map(str::to_owned),
            rpm: (self.custom.map(|value| Timed { value, until })).or(own.and_then(|it| it.custom)),
            limits: limits.collect(),
            billing_day: own.and_then(|own| own.billing_day),
        }
    }
}
