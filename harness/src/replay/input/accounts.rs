//! The accounts file: an existing customer base, one row a key.

use super::{
    number::{Decimal, Notation},
    sheet::Sheet,
};
use crate::{
    files::{open, source_name},
    record::Op,
    text::warn,
    text::{masked, quoted},
};
use anyhow::{Context, Result, bail, ensure};
use ringlimit::{MAX_LIMIT, Money};
use std::{collections::HashMap, io::Read, path::Path};

const COLUMNS: [&str; 4] = ["account", "key", "spend", "rpm"];
const TOTALS: [&str; 5] = ["total", "totals", "subtotal", "grand total", "sum"];

/// One row. What an earlier row has already said of its account or key is `None` here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccountRow {
    pub line: u32,
    pub account: String,
    pub key: Option<String>,
    /// Lifetime spend.
    pub spend: Option<Money>,
    /// The override.
    pub rpm: Option<u32>,
    pub plan: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AccountsFile {
    pub rows: Vec<AccountRow>,
    pub ignored_columns: Vec<String>,
}

/// Reads a file, and warns of what may be a slip. An error names the file and the line.
pub fn load(path: &Path) -> Result<Vec<AccountRow>> {
    let name = source_name(path);
    let file = read(open(path)?).context(name.clone())?;
    if !file.ignored_columns.is_empty() {
        let ignored: Vec<String> = file
            .ignored_columns
            .iter()
            .map(|name| quoted(name))
            .collect();
        warn(&format!(
            "{name}: only the columns account, key, spend and rpm are read, and not {}",
            ignored.join(", ")
        ));
    }
    if let Some((first, second)) = differing_in_case(&file.rows) {
        warn(&format!(
            "{name}: line {}: {} is another account than {} on line {}, because letter case counts",
            second.line,
            quoted(&second.account),
            quoted(&first.account),
            first.line
        ));
    }
    if let Some(row) = file.rows.iter().find(|row| looks_like_a_footer(row)) {
        warn(&format!(
            "{name}: line {}: {} was read as an account, but looks like a total or a divider",
            row.line,
            quoted(&row.account)
        ));
    }
    Ok(file.rows)
}

fn looks_like_a_footer(row: &AccountRow) -> bool {
    let word = row.account.trim_matches(|c: char| !c.is_alphanumeric());
    let is_total = TOTALS.iter().any(|total| total.eq_ignore_ascii_case(word));
    row.key.is_none() && (is_total || word.is_empty())
}

fn differing_in_case(rows: &[AccountRow]) -> Option<(&AccountRow, &AccountRow)> {
    let mut seen = HashMap::new();
    rows.iter().find_map(|row| {
        let first = *seen.entry(row.account.to_lowercase()).or_insert(row);
        (first.account != row.account).then_some((first, row))
    })
}

/// Reads CSV or TSV. Rows that contradict each other are an error.
pub fn read(text: impl Read) -> Result<AccountsFile> {
    let known = |header: &[String]| {
        let has = |name: &&str| {
            header
                .iter()
                .any(|column| column.eq_ignore_ascii_case(name))
        };
        if has(&"account") {
            COLUMNS.into_iter().filter(has).count()
        } else {
            0
        }
    };
    let sheet =
        Sheet::open(text, known)?.context("line 1: no header row has the column account")?;
    let mut positions = [None; 4];
    let mut ignored_columns = Vec::new();
    for (at, column) in sheet.header.iter().enumerate() {
        match COLUMNS
            .iter()
            .position(|name| name.eq_ignore_ascii_case(column))
        {
            Some(known) => ensure!(
                positions[known].replace(at).is_none(),
                "line {}: the column {} is there twice",
                sheet.header_line,
                COLUMNS[known]
            ),
            None if column.is_empty() => {}
            None => ignored_columns.push(column.clone()),
        }
    }

    let [account, key, spend, rpm] = positions;
    let notation = sheet.notation;
    let mut rows = Vec::new();
    let (mut owners, mut spends, mut overrides) =
        (Said::default(), Said::default(), Said::default());
    sheet.for_each(|line, row| {
        let account = row.cell(account)?.context("the account is missing")?;
        let mut new = AccountRow {
            line,
            account: account.into(),
            key: None,
            spend: None,
            rpm: None,
            plan: None,
        };
        let differs = |what| format!("the {what} of the account {} differs from", quoted(account));
        if let Some(key) = row.cell(key)? {
            let fault = || format!("the key {} belongs to another account on", masked(key));
            new.key = owners
                .first(key, account.to_owned(), line, fault)?
                .map(|_| key.into());
        }
        if let Some(spend) = row.cell(spend)? {
            new.spend =
                spends.first(account, money(spend, notation)?, line, || differs("spend"))?;
        }
        if let Some(rpm) = row.cell(rpm)? {
            let rpm = notation.whole("rpm", rpm, 0..=MAX_LIMIT.into())? as u32;
            new.rpm = overrides.first(account, rpm, line, || differs("rpm"))?;
        }
        rows.push(new);
        Ok(())
    })?;
    Ok(AccountsFile {
        rows,
        ignored_columns,
    })
}

fn money(cell: &str, notation: Notation) -> Result<Money> {
    let plain = notation.plain_amount(cell.trim_matches('$').trim())?;
    let fault = |cause| format!("spend is {}, which {cause}", quoted(cell));
    let number = Decimal::parse(&plain).with_context(|| fault("is no amount such as 1250.50"))?;
    ensure!(!number.is_negative(), fault("is negative"));
    let amount = |units: u128| Money::from_units(units.try_into().ok()?);
    number
        .scaled(8)
        .and_then(amount)
        .with_context(|| fault("is too large"))?;
    number
        .exactly_scaled(8)
        .and_then(amount)
        .with_context(|| fault("has more than 8 decimals"))
}

/// What earlier rows said of each name, and on which line.
#[derive(Default)]
struct Said<T>(HashMap<String, (T, u32)>);

impl<T: Clone + Eq> Said<T> {
    /// The value, if it is said for the first time.
    fn first(
        &mut self,
        name: &str,
        value: T,
        line: u32,
        fault: impl Fn() -> String,
    ) -> Result<Option<T>> {
        match self.0.get(name) {
            Some((earlier, _)) if *earlier == value => Ok(None),
            Some((_, earlier_line)) => bail!("{} line {earlier_line}", fault()),
            None => {
                self.0.insert(name.into(), (value.clone(), line));
                Ok(Some(value))
            }
        }
    }
}

impl AccountRow {
    /// The operations that bring this row into a limiter that starts empty.
    pub fn into_ops(self) -> impl Iterator<Item = Op> {
        let account = || self.account.clone();
        let ops = [
            Some(Op::Spend {
                account: account(),
                amount: self.spend.unwrap_or_default(),
            }),
            self.rpm.map(|rpm| Op::Override {
                account: account(),
                rpm: Some(rpm),
            }),
            self.key.clone().map(|key| Op::Key {
                key,
                account: account(),
            }),
        ];
        ops.into_iter().flatten()
    }
}
