//! The columns for an account's own limits, for ends, and for its billing day.

use super::{AccountRow, Said};
use crate::{
    replay::input::{
        TimeUnit, cell,
        number::{Decimal, Notation},
        sheet::Row,
        time,
    },
    text::quoted,
};
use anyhow::{Context, Result, bail, ensure};
use ringlimit::Plan;
use std::{collections::BTreeMap, ops::Range, time::Duration};

/// The highest value of any kind of limit.
const MAX_VALUE: u64 = 10_000_000_000_000;
/// The numbers that spreadsheets give the days from 2009 to 2118.
const DAY_NUMBERS: Range<u64> = 40_000..80_000;
/// The year 5138. A larger number is in a smaller unit.
const LAST_SECOND: u64 = 100_000_000_000;

#[derive(Default)]
pub(super) struct OwnTerms {
    rpm_until: Option<usize>,
    billing_day: Option<usize>,
    days: Said<u8>,
    limits: BTreeMap<String, LimitColumns>,
}

#[derive(Default)]
struct LimitColumns {
    value: Option<usize>,
    until: Option<usize>,
    said: Said<(u64, Option<Duration>)>,
}

impl OwnTerms {
    /// Whether it is one of these columns.
    pub(super) fn add_column(&mut self, at: usize, header: &str) -> Result<bool> {
        let lower = header.to_ascii_lowercase();
        let place = match lower.split_once(':').map(|(a, b)| (a.trim(), b.trim())) {
            Some((field @ ("limit" | "until"), name)) => {
                ensure!(
                    Plan::is_name(name),
                    "the column {} names no limit (1 to 64 of a-z, 0-9, _ and -)",
                    quoted(header)
                );
                let columns = self.limits.entry(name.into()).or_default();
                match field {
                    "limit" => &mut columns.value,
                    _ => &mut columns.until,
                }
            }
            _ => match &*lower.replace(|letter: char| !letter.is_alphanumeric(), "") {
                "rpmuntil" => &mut self.rpm_until,
                "billingday" => &mut self.billing_day,
                _ => return Ok(false),
            },
        };
        ensure!(
            place.replace(at).is_none(),
            "the column {header} is there twice"
        );
        Ok(true)
    }

    pub(super) fn check_columns(&self) -> Result<()> {
        match self.limits.iter().find(|(_, it)| it.value.is_none()) {
            Some((name, _)) => bail!("the column until:{name} needs a column limit:{name}"),
            None => Ok(()),
        }
    }

    pub(super) fn with_end_of_rpm<'a>(
        &self,
        row: &Row,
        rpm: Option<&'a str>,
    ) -> Result<Option<(&'a str, Option<Duration>)>> {
        with_end("rpm", rpm, row.cell(self.rpm_until)?)
    }

    /// Puts the billing day and the own limits into `new`, unless an earlier row has said them.
    pub(super) fn read(
        &mut self,
        row: &Row,
        notation: Notation,
        new: &mut AccountRow,
    ) -> Result<()> {
        let (account, line) = (&new.account, new.line);
        let differs =
            |what: &str| format!("the {what} of the account {} differs from", quoted(account));
        if let Some(day) = row.cell(self.billing_day)?.and_then(cell::present) {
            let day = notation.whole("billing_day", day, 1..=31)? as u8;
            new.billing_day = (self.days).first(account, day, line, || differs("billing_day"))?;
        }
        for (name, columns) in &mut self.limits {
            let column = format!("limit:{name}");
            let cells = with_end(&column, row.cell(columns.value)?, row.cell(columns.until)?)?;
            let Some((value, until)) = cells else {
                continue;
            };
            let limit = (notation.whole(&column, value, 0..=MAX_VALUE)?, until);
            if (columns
                .said
                .first(account, limit, line, || differs(&column))?)
            .is_some()
            {
                new.limits.push((name.clone(), limit.0, until));
            }
        }
        Ok(())
    }
}

fn with_end<'a>(
    column: &str,
    value: Option<&'a str>,
    until: Option<&str>,
) -> Result<Option<(&'a str, Option<Duration>)>> {
    let until = until.and_then(cell::present).map(parse_end).transpose();
    let until = until.with_context(|| format!("the end of {column}"))?;
    let value = value.and_then(cell::present);
    ensure!(
        value.is_some() || until.is_none(),
        "{column} has an end, but no value"
    );
    Ok(value.map(|value| (value, until)))
}

/// The end of an override or an own limit, since 1970: seconds, a date and time, or a date, which
/// means its first instant. It is in UTC unless it has an offset.
pub fn parse_end(text: &str) -> Result<Duration> {
    if Decimal::parse(text).is_none() {
        let as_date = || time::from_date(&format!("{text} 00:00:00"));
        return time::from_date(text).or_else(|fault| as_date().or(Err(fault)));
    }
    let end = time::from_number(text, TimeUnit::S)?;
    let doubt = match end.as_secs() {
        days if DAY_NUMBERS.contains(&days) => "a spreadsheet's day number",
        19_700_101..=21_001_231 => "a date without its hyphens",
        LAST_SECOND.. => "a time in a smaller unit than seconds",
        _ => return Ok(end),
    };
    bail!(
        "{} looks like {doubt}; write it as in 2027-02-01T00:00:00Z",
        quoted(text)
    )
}
