//! What tables and JSON logs share: which columns count, and how their cells make a request.

use super::{
    Options,
    log_line::address,
    number::{Decimal, Notation},
    time,
};
use crate::{
    record::{Caller, MAX_COST, Request},
    replay::timeline::Timeline,
    text::quoted,
};
use anyhow::{Context, Result, bail};
use std::{ops::Range, str::FromStr};

/// The account of a file that names no address, key or account.
pub(super) const SOLE_ACCOUNT: &str = "all";
/// As seconds since 1970 this is the year 5138; as milliseconds, 1973.
const UNLIKELY_SECONDS: u64 = 100_000_000_000;
/// The numbers that spreadsheets give the days from 2009 to 2050.
const DAY_NUMBERS: Range<u64> = 40_000..55_000;
/// No traffic runs for this long, which is about 30 years.
const UNLIKELY_SPAN: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    T,
    Ip,
    Key,
    Account,
    Action,
    Cost,
}

impl Field {
    pub(super) const ALL: [Field; 6] = [
        Field::T,
        Field::Ip,
        Field::Key,
        Field::Account,
        Field::Action,
        Field::Cost,
    ];

    /// The columns that hold it unless `--field` says otherwise. The first is its name.
    fn usual_columns(self) -> &'static [&'static str] {
        match self {
            Field::T => &["t", "time", "timestamp"],
            Field::Ip => &["ip"],
            Field::Key => &["key"],
            Field::Account => &["account"],
            Field::Action => &["action"],
            Field::Cost => &["cost"],
        }
    }

    pub(super) fn name(self) -> &'static str {
        self.usual_columns()[0]
    }
}

/// One `--field NAME=COLUMN`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldColumn(Field, String);

impl FromStr for FieldColumn {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parsed = text.split_once('=').and_then(|(name, column)| {
            let named = |field: &Field| {
                field
                    .usual_columns()
                    .iter()
                    .any(|usual| usual.eq_ignore_ascii_case(name.trim()))
            };
            let column = Some(column.trim()).filter(|column| !column.is_empty())?;
            Some(FieldColumn(
                Field::ALL.into_iter().find(named)?,
                column.into(),
            ))
        });
        parsed.ok_or("write NAME=COLUMN, where NAME is t, ip, key, account, action or cost")
    }
}

/// The column that `--field` gives for a field.
pub(super) fn chosen(flags: &[FieldColumn], field: Field) -> Option<&str> {
    flags
        .iter()
        .rev()
        .find(|flag| flag.0 == field)
        .map(|flag| flag.1.as_str())
}

/// The columns of one file. Arrays are in the order of [`Field::ALL`].
pub(super) struct Columns<'a> {
    options: &'a Options,
    /// The names under which each field is looked for.
    pub(super) names: [Vec<&'a str>; 6],
    first_record: usize,
    earliest_second: u64,
    latest_second: u64,
}

impl<'a> Columns<'a> {
    pub(super) fn new(options: &'a Options, timeline: &Timeline) -> Columns<'a> {
        let choices = Field::ALL.map(|field| chosen(&options.field, field));
        // A column that was chosen for one field no longer stands for another.
        let is_free = |usual: &&str| {
            !choices
                .iter()
                .flatten()
                .any(|c| c.eq_ignore_ascii_case(usual))
        };
        let names = Field::ALL.map(|field| match choices[field as usize] {
            Some(column) => vec![column],
            None => field
                .usual_columns()
                .iter()
                .copied()
                .filter(is_free)
                .collect(),
        });
        Columns {
            options,
            names,
            first_record: timeline.len(),
            earliest_second: u64::MAX,
            latest_second: 0,
        }
    }

    pub(super) fn no_time(&self) -> String {
        match chosen(&self.options.field, Field::T) {
            Some(column) => format!("there is no column {}, which --field names", quoted(column)),
            None => {
                "there is no column t, time or timestamp; --field t=COLUMN names another".into()
            }
        }
    }

    /// The one match for a field among a header's or an object's columns.
    pub(super) fn only<T>(field: Field, mut matches: impl Iterator<Item = T>) -> Result<Option<T>> {
        let (first, name) = (matches.next(), field.name());
        if matches.next().is_some() {
            bail!(
                "more than one column could hold {name}; rename one, or choose with --field {name}=COLUMN"
            );
        }
        Ok(first)
    }

    /// Refuses a `--field` that names a column which the file lacks.
    pub(super) fn check_chosen(&self, found: [bool; 6]) -> Result<()> {
        for field in Field::ALL
            .into_iter()
            .filter(|&field| !found[field as usize])
        {
            if let Some(column) = chosen(&self.options.field, field) {
                bail!("there is no column {}, which --field names", quoted(column));
            }
        }
        Ok(())
    }

    pub(super) fn push(
        &mut self,
        line: u32,
        cells: [Option<&str>; 6],
        notation: Notation,
        timeline: &mut Timeline,
    ) -> Result<()> {
        // Web servers write a dash for what they lack.
        let [t, ip, key, account, action, cost] =
            cells.map(|cell| cell.filter(|&cell| !matches!(cell, "" | "-")));
        let t = notation.plain(t.context("the time is missing")?)?;
        let t = match Decimal::parse(&t) {
            Some(_) => time::from_number(&t, self.options.time_unit.unwrap_or_default())?,
            None => time::from_date(&t)?,
        };
        self.earliest_second = self.earliest_second.min(t.as_secs());
        self.latest_second = self.latest_second.max(t.as_secs());
        let read_ip = |ip| {
            address(ip).with_context(|| format!("ip is {}, which is not an address", quoted(ip)))
        };
        let request = Request {
            ip: ip.map(read_ip).transpose()?,
            // Whoever recorded an account had already looked the key up.
            caller: account
                .map(Caller::Account)
                .or(key.map(Caller::Key))
                .unwrap_or(Caller::Anonymous),
            action,
            cost: cost.map_or(Ok(1), |cost| notation.whole("cost", cost, 1..=MAX_COST))?,
            repeat: 1,
        };
        timeline.push_request(line, t, request)
    }

    /// Ends a file that had these columns.
    pub(super) fn finish(self, found: [bool; 6], timeline: &mut Timeline) {
        let [_, ip, key, account, ..] = found;
        if !(ip || key || account) {
            timeline.give_to_account(self.first_record, SOLE_ACCOUNT);
            timeline.warn_of_file(&format!(
                "it has no ip, key or account column, so all rows are the one account \
                 \"{SOLE_ACCOUNT}\"; --field names such a column"
            ));
        }
        let doubt = match (self.earliest_second, self.latest_second) {
            _ if self.options.time_unit.is_some() => return,
            (_, UNLIKELY_SECONDS..) => "a smaller unit; see --time-unit",
            (first, last) if DAY_NUMBERS.contains(&first) && DAY_NUMBERS.contains(&last) => {
                "a spreadsheet's day numbers; save them as ISO 8601, or confirm with --time-unit s"
            }
            (first, last) if last.saturating_sub(first) > UNLIKELY_SPAN => {
                "a mix of dates and small numbers, such as a spreadsheet's day numbers"
            }
            _ => return,
        };
        timeline.warn_of_file(&format!(
            "its times were read as seconds, but look like {doubt}"
        ));
    }
}
